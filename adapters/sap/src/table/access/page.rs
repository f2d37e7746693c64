//! A page: the calls for its groups of columns, joined by key and decoded.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering;

use adapter_api::{Error, schema_of};
use arrow_array::{ArrayRef, RecordBatch};
use futures::future::try_join_all;

use super::Access;
use super::fetch::{Setback, Sheet};
use super::grid::GridRow;
use super::recover::Damaged;
use crate::table::keys::{KeyList, Row};
use crate::table::sql::Clause;
use crate::values::{Flaw, Notation, Unexpected, decode, trim_end};

const BATCH_BYTES: usize = 3 << 20;

/// Keeps a column's cells of one batch in the processor's cache.
const BATCH_ROWS: usize = 4096;

/// Reads of a row that changes between the calls for its groups.
const JOIN_TRIES: usize = 8;

/// The calls for one clause.
pub struct Page<'a> {
    pub columns: &'a [usize],
    pub clause: &'a Clause,
    pub cap: usize,
}

/// For each sheet, its rows in one common order.
type Matches = Vec<Vec<usize>>;

impl Access {
    /// Completes a page whose first call gave `first`, and decodes it.
    pub(super) async fn complete(
        &self,
        page: &Page<'_>,
        groups: &[Vec<usize>],
        first: Sheet,
    ) -> Result<Vec<RecordBatch>, Setback> {
        let route = first.route;
        if groups.len() == 1 || first.len() == 0 {
            let rows = (0..first.len()).collect();
            return self.batches(page, &[first], &vec![rows]).await;
        }
        let mut sheets = vec![first];
        let (mut batches, mut clause, mut pending) = (Vec::new(), page.clause.clone(), None);
        for _ in 0..JOIN_TRIES {
            let calls = groups[sheets.len()..]
                .iter()
                .map(|group| self.fetch(route, group, &clause, page.cap));
            sheets.extend(try_join_all(calls).await?);
            if sheets.iter().any(|sheet| sheet.len() >= page.cap) {
                return Err(Setback::Moved);
            }
            let (matches, strays) = self.join(&sheets, pending.as_ref())?;
            batches.extend(self.batches(page, &sheets, &matches).await?);
            if strays.is_empty() {
                return Ok(batches);
            }
            let mut keys = Vec::new();
            for (sheet, row) in strays.values() {
                keys.extend(self.keys(&sheets[*sheet], [*row])?);
            }
            clause = self.narrowed(page.clause, keys)?;
            pending = Some(strays.into_keys().collect());
            sheets.clear();
        }
        Err(Setback::Moved)
    }

    /// A clause for at least those rows of `clause` that have these keys.
    pub(super) fn narrowed(&self, clause: &Clause, keys: Vec<Row>) -> Result<Clause, Error> {
        // A key that could not be decoded is blank here, and would not find its row.
        let sound = keys.iter().flatten().all(|value| !value.is_empty());
        Ok(match &KeyList::batches(&self.fields(&self.key), keys)[..] {
            [list] if sound => {
                Clause::all([clause.clone(), self.condition(&list.predicate(&self.table)?)?.clause])
            }
            _ => clause.clone(),
        })
    }

    /// Matches rows by key. A stray is missing from a sheet or differs in a stamp; it is given with a place where it is.
    #[expect(clippy::type_complexity)]
    fn join(
        &self,
        sheets: &[Sheet],
        pending: Option<&HashSet<Vec<u8>>>,
    ) -> Result<(Matches, HashMap<Vec<u8>, (usize, usize)>), Error> {
        let in_all = |column: &&usize| sheets.iter().all(|sheet| sheet.place(**column).is_some());
        let stamps: Vec<usize> = self.options.stamps.iter().filter(in_all).copied().collect();
        let (mut indexes, mut stamp_texts) = (Vec::new(), Vec::new());
        for sheet in sheets {
            let mut index = indexmap::IndexMap::with_capacity(sheet.len());
            for (row, key) in joined_cells(sheet, &self.key).enumerate() {
                if index.insert(key, row).is_some() {
                    return Err(self
                        .unjoinable(&format!("the {} is not unique", self.name_key(sheet, row))));
                }
            }
            indexes.push(index);
            stamp_texts.push(joined_cells(sheet, &stamps).collect::<Vec<_>>());
        }
        let (mut matches, mut strays) = (vec![Vec::new(); sheets.len()], HashMap::new());
        let is_wanted = |key: &Vec<u8>| pending.is_none_or(|pending| pending.contains(key));
        for (key, first) in indexes[0].iter().filter(|(key, _)| is_wanted(key)) {
            let agreeing = indexes.iter().zip(&stamp_texts).map(|(index, stamps)| {
                index.get(key).copied().filter(|row| stamps[*row] == stamp_texts[0][*first])
            });
            match agreeing.collect::<Option<Vec<_>>>() {
                Some(rows) => matches.iter_mut().zip(rows).for_each(|(all, row)| all.push(row)),
                None => _ = strays.insert(key.clone(), (0, *first)),
            }
        }
        for (sheet, index) in indexes.iter().enumerate().skip(1) {
            let newcomers =
                index.iter().filter(|(key, _)| is_wanted(key) && !indexes[0].contains_key(*key));
            strays.extend(newcomers.map(|(key, row)| (key.clone(), (sheet, *row))));
        }
        Ok((matches, strays))
    }

    pub(super) async fn batches(
        &self,
        page: &Page<'_>,
        sheets: &[Sheet],
        matches: &Matches,
    ) -> Result<Vec<RecordBatch>, Setback> {
        let total = matches[0].len();
        if total == 0 {
            return Ok(Vec::new());
        }
        let row_bytes = sheets.iter().map(|sheet| sheet.grid.bytes() / sheet.len()).sum::<usize>();
        if self.has_strings(page.columns) {
            self.learned.bytes_per_row.store(row_bytes, Ordering::Relaxed);
        }
        // Decoded, even an empty cell takes a few bytes.
        let size = (BATCH_BYTES / (row_bytes + 6 * page.columns.len())).clamp(1, BATCH_ROWS);
        let size = total.div_ceil(total.div_ceil(size));
        let home = |column: &usize| {
            sheets.iter().position(|sheet| sheet.place(*column).is_some()).unwrap_or(0)
        };
        let homes: Vec<usize> = page.columns.iter().map(home).collect();

        let mut chunks: Vec<Vec<ArrayRef>> = Vec::new();
        let mut flaws: Vec<Vec<(usize, Flaw)>> = vec![Vec::new(); page.columns.len()];
        for start in (0..total).step_by(size) {
            let rows = sheets.iter().zip(matches).map(|(sheet, rows)| {
                rows[start..total.min(start + size)]
                    .iter()
                    .map(|row| sheet.grid.row(*row))
                    .collect()
            });
            let rows: Vec<Vec<GridRow>> = rows.collect();
            let mut arrays = Vec::with_capacity(page.columns.len());
            for ((column, home), flaws) in page.columns.iter().zip(&homes).zip(&mut flaws) {
                let decoded = self.decode(&sheets[*home], &rows[*home], *column)?;
                flaws.extend(decoded.flaws.into_iter().map(|(row, flaw)| (start + row, flaw)));
                arrays.push(decoded.array);
            }
            chunks.push(arrays);
        }

        let mut unexpected = Vec::new();
        for (at, flaws) in flaws.iter().enumerate().filter(|(_, flaws)| !flaws.is_empty()) {
            let (column, sheet, rows) = (page.columns[at], &sheets[homes[at]], &matches[homes[at]]);
            let cells = flaws.iter().map(|(row, flaw)| (rows[*row], *flaw)).collect();
            let values = self.recover(page, Damaged { sheet, column, cells }).await?;
            let mut patches = vec![Vec::new(); chunks.len()];
            for ((row, _), value) in flaws.iter().zip(values) {
                match value {
                    Some(value) => patches[row / size].push((row % size, value)),
                    None => unexpected.push((sheet, rows[*row], column)),
                }
            }
            for (arrays, patches) in chunks.iter_mut().zip(patches).filter(|(_, p)| !p.is_empty()) {
                arrays[at] = self.patched(column, &arrays[at], &patches)?;
            }
        }
        // Counted last, so that a page that is read again does not count twice.
        for (sheet, row, column) in unexpected {
            let (field, text) = (&self.table.fields[column], sheet.text(row, column));
            let place = || format!("{}, {}", self.table.name, self.name_key(sheet, row));
            if self.options.strict.contains(&column) {
                let remedy = "It is part of the key, so it cannot be null: correct it in SAP, or set convertDatesToStrings if it is a date.";
                return Err(Unexpected::error(field, &text, &place()).remedy(remedy).into());
            }
            self.unexpected.meet(field, &text, place)?;
        }

        let described = self
            .fields(page.columns)
            .into_iter()
            .map(|field| field.column(self.options.dates_as_text));
        let schema = schema_of(&described.collect::<Vec<_>>());
        let batches = chunks.into_iter().map(|arrays| RecordBatch::try_new(schema.clone(), arrays));
        Ok(batches.collect::<Result<_, _>>().map_err(Error::from)?)
    }

    fn patched(
        &self,
        column: usize,
        array: &ArrayRef,
        patches: &[(usize, String)],
    ) -> Result<ArrayRef, Error> {
        let field = &self.table.fields[column];
        let cells = patches.iter().map(|(_, value)| value.as_bytes());
        let values = decode(field, self.options.dates_as_text, Notation::LITERAL, cells)?;
        if let Some((at, _)) = values.flaws.first() {
            return Err(Unexpected::error(field, &patches[*at].1, &self.table.name));
        }
        let mut picks: Vec<(usize, usize)> = (0..array.len()).map(|row| (0, row)).collect();
        patches.iter().enumerate().for_each(|(at, (row, _))| picks[*row] = (1, at));
        Ok(arrow_select::interleave::interleave(&[array, &values.array], &picks)?)
    }

    /// Such as `key VBELN=0000004711, POSNR=000010`.
    pub(super) fn name_key(&self, sheet: &Sheet, row: usize) -> String {
        let columns = if self.key.is_empty() { &self.paging_key } else { &self.key };
        let pair = |column: &usize| {
            format!("{}={}", self.table.fields[*column].name, sheet.text(row, *column).trim())
        };
        format!("key {}", columns.iter().map(pair).collect::<Vec<_>>().join(", "))
    }
}

/// Each row's cells of these columns as one comparable value.
fn joined_cells<'a>(sheet: &'a Sheet, columns: &[usize]) -> impl Iterator<Item = Vec<u8>> + 'a {
    let places: Vec<usize> = columns.iter().filter_map(|column| sheet.place(*column)).collect();
    (0..sheet.len()).map(move |row| {
        let (row, mut joined) = (sheet.grid.row(row), Vec::new());
        for place in &places {
            joined.extend_from_slice(trim_end(row.cell(*place)));
            // No text holds this byte.
            joined.push(0xff);
        }
        joined
    })
}
