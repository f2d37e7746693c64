//! Divides a selection by ranges of its characteristics until each piece fits one call.

use std::collections::{BTreeMap, HashSet};

use adapter_api::filter::{Operator, Predicate, Value};
use adapter_api::{Error, Result};
use serde::{Deserialize, Serialize};

use super::fetch::{Fetcher, Grid};
use super::provider::{REQUEST, Role};
use crate::ranges::{Key, KeyValue, Pivots, Range};
use crate::values::trim_end;

/// Rows of a cut result that are looked at to choose a characteristic.
pub const SAMPLE_ROWS: usize = 2000;

/// Where BW does not count rows.
const BLIND_PIECES: usize = 8;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Slice {
    ranges: BTreeMap<String, Range>,
    /// The stored rows that a survey counted. A result has at most as many.
    pub rows: Option<usize>,
}

fn key(text: &str) -> Key {
    vec![KeyValue::Text(text.into())]
}

impl Slice {
    pub fn predicate(&self) -> Predicate {
        let bounds = self.ranges.iter().flat_map(|(name, range)| {
            let bound = move |operator, key: &Key| {
                let text = key.first().map_or("", KeyValue::text);
                Predicate::compare(name, operator, Value::Text(text.into()))
            };
            let above = range.above.iter().map(move |key| bound(Operator::Greater, key));
            above.chain(range.up_to.iter().map(move |key| bound(Operator::LessOrEqual, key)))
        });
        Predicate::all(bounds)
    }

    /// A system that ignored a bound would return the same rows for several slices.
    pub fn check(&self, fetcher: &Fetcher, grid: &Grid) -> Result<()> {
        let columns = &fetcher.columns;
        for (place, field) in columns.fields(&columns.kept).into_iter().enumerate() {
            let Some(range) = self.ranges.get(&field.name) else { continue };
            let cells = || (0..grid.rows).map(|row| grid.cell(place, row));
            for value in cells().min().into_iter().chain(cells().max()).map(String::from_utf8_lossy)
            {
                if range.excludes(&key(&value)) {
                    return Err(Error::source(format!(
                        "{}: BW returned {} '{value}' when asked for {}",
                        columns.table.name,
                        field.name,
                        self.predicate()
                    )));
                }
            }
        }
        Ok(())
    }

    /// Pieces of about `most` rows. `sample` holds rows of this slice, and `selection` is without it.
    pub async fn divide(
        &self,
        fetcher: &Fetcher,
        selection: &Predicate,
        sample: &Grid,
        most: usize,
    ) -> Result<Vec<Self>> {
        let options =
            fetcher.selection(&Predicate::all([selection.clone(), self.predicate()]))?.options;
        for name in candidates(fetcher, sample) {
            let (values, is_whole) = fetcher.survey(name, &options).await?;
            let range = self.ranges.get(name).cloned().unwrap_or_default();
            let pieces = pieces(&range, values, is_whole, most);
            if pieces.len() > 1 {
                let slice = |(range, rows)| {
                    let mut ranges = self.ranges.clone();
                    ranges.insert(name.into(), range);
                    Self { ranges, rows }
                };
                return Ok(pieces.into_iter().map(slice).collect());
            }
        }
        Err(Error::source(format!(
            "{}: BW cuts the result for {}, and no characteristic divides it further",
            fetcher.columns.table.name,
            Predicate::all([selection.clone(), self.predicate()])
        ))
        .remedy("Raise pageSize if the sync sets it, or else look for a dump or a limit in BW."))
    }
}

/// The characteristics to slice by, best first: many values make even pieces, but too many a costly survey.
/// Only key fields count, as a row could move between two slices of any other while they are read.
fn candidates<'a>(fetcher: &'a Fetcher, sample: &Grid) -> Vec<&'a str> {
    let columns = &fetcher.columns;
    let rows = sample.rows.min(SAMPLE_ROWS);
    let has_whole_key = columns.table.key().iter().all(|at| columns.kept.contains(at));
    let rank = |(place, at): (usize, &usize)| {
        let field = &columns.table.fields[*at];
        let is_fit = fetcher.roles[*at] == Role::Characteristic
            && field.kind.is_character_like()
            && (field.is_key || !has_whole_key)
            && field.name != REQUEST;
        let values: HashSet<&[u8]> =
            (0..rows).map(|row| trim_end(sample.cell(place, row * sample.rows / rows))).collect();
        let is_crowded = rows == SAMPLE_ROWS && values.len() > rows / 2;
        let rank = (values.len() < 2, is_crowded, std::cmp::Reverse(values.len()));
        is_fit.then_some((rank, field.name.as_str()))
    };
    let mut ranked: Vec<_> = columns.kept.iter().enumerate().filter_map(rank).collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, name)| name).collect()
}

/// Cuts a range so that each piece has at most `most` rows, or else one value.
fn pieces(
    range: &Range,
    values: Vec<(String, Option<usize>)>,
    is_whole: bool,
    most: usize,
) -> Vec<(Range, Option<usize>)> {
    let is_counted = values.iter().all(|(_, rows)| rows.is_some());
    let mut weights = BTreeMap::<String, usize>::new();
    for (value, rows) in values {
        *weights.entry(value).or_default() += rows.unwrap_or(1);
    }
    let total: usize = weights.values().sum();
    // Half at most, since the range has just proved too large whatever was counted.
    let room = if is_counted { most.min(total.div_ceil(2)) } else { total.div_ceil(BLIND_PIECES) };
    let (mut pivots, mut sizes, mut last) = (Vec::new(), vec![0], None::<Key>);
    for (value, weight) in weights {
        let is_new = |key: &Key| !range.up_to.contains(key) && !range.above.contains(key);
        let is_full = sizes.last().is_some_and(|size| size + weight > room);
        if let Some(pivot) = last.replace(key(&value)).filter(|key| is_full && is_new(key)) {
            pivots.push(pivot);
            sizes.push(0);
        }
        sizes.iter_mut().last().into_iter().for_each(|size| *size += weight);
    }
    let sizes = sizes.into_iter().map(|size| Some(size).filter(|_| is_counted && is_whole));
    range.cut(&pivots, Pivots::Anywhere).into_iter().zip(sizes).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_heavy_value_gets_a_piece_of_its_own() {
        let values = [("D", 3), ("", 4), ("A", 4), ("B", 90), ("C", 3), ("A", 1)];
        let values = values.map(|(value, rows)| (value.to_owned(), Some(rows))).into();
        let pieces = pieces(&Range::default(), values, true, 10);
        let ends: Vec<_> =
            pieces.iter().map(|(range, rows)| (range.up_to.clone(), *rows)).collect();
        assert_eq!(
            ends,
            [(vec![key("A")], Some(9)), (vec![key("B")], Some(90)), (vec![], Some(6))]
        );
    }
}
