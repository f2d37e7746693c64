//! Rules out stored files by their key statistics.

use adapter_api::Result;
use arrow_array::RecordBatch;
use dataset::{Bound, DataFile, bounds_of};

/// For each key column, ranges that cover its incoming values.
pub struct WantedKeys<'a> {
    /// A column drops out when it has a value that statistics do not cover.
    columns: Vec<(&'a str, Vec<(Bound, Bound)>)>,
    /// One range for each value, or else for each batch.
    exact: bool,
}

impl<'a> WantedKeys<'a> {
    pub fn new(key: &'a [String], exact: bool) -> Self {
        Self { columns: key.iter().map(|name| (name.as_str(), Vec::new())).collect(), exact }
    }

    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        for (name, mut ranges) in std::mem::take(&mut self.columns) {
            let values = batch.column_by_name(name).map(|column| bounds_of(column)).transpose()?;
            let Some(mut values) = values.flatten() else { continue };
            values.sort_unstable();
            values.dedup();
            if self.exact {
                ranges.extend(values.into_iter().map(|value| (value.clone(), value)));
            } else {
                ranges.extend(values.first().cloned().zip(values.last().cloned()));
            }
            self.columns.push((name, ranges));
        }
        Ok(())
    }

    /// Sorts the ranges and joins those that overlap.
    pub fn seal(&mut self) {
        for (_, ranges) in &mut self.columns {
            ranges.sort_unstable();
            ranges.dedup_by(|next, kept| {
                let overlaps = next.0 <= kept.1;
                if overlaps && next.1 > kept.1 {
                    std::mem::swap(&mut next.1, &mut kept.1);
                }
                overlaps
            });
        }
    }

    pub fn may_be_in(&self, file: &DataFile) -> bool {
        self.columns.iter().all(|(name, ranges)| {
            file.range(name).is_none_or(|(least, greatest)| {
                let first = ranges.partition_point(|(_, end)| *end < least);
                ranges.get(first).is_some_and(|(start, _)| *start <= greatest)
            })
        })
    }
}
