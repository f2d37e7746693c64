//! Which keyed rows are new, changed, unchanged or gone. APPEND's de-duplication, MERGE, sweeps,
//! reviews and `verify` all ask here.
//!
//! Rows are reduced to digests, which spill to disk past a bound. Stored files are skipped by their key
//! statistics, and only rows with a wanted key are read whole, so the cost follows the change.

mod digest;
mod prune;
mod spill;

use std::collections::HashMap;

use adapter_api::Result;
use arrow_buffer::BooleanBufferBuilder;
use dataset::{Bound, DataFile, Shape, Table};

use crate::Job;
use crate::rows::{Rows, count};
pub use digest::hashes;
use digest::{Digest, Digester, Side};
use prune::WantedKeys;
use spill::Spill;

/// Up to this many incoming keys are kept in memory, to pick the stored rows that matter.
const INDEXED_KEYS: u64 = if cfg!(test) { 64 } else { 500_000 };

#[derive(Clone, Copy)]
pub struct Compare<'a> {
    pub job: &'a Job,
    pub table: &'a Table,
    /// Has every column named below. `_change` and `_sequence` count wherever it and a file have them.
    pub shape: &'a Shape,
    pub key: &'a [String],
    /// The columns that tell a changed row from an unchanged one.
    pub content: &'a [String],
    pub coverage: Coverage,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Coverage {
    /// The incoming rows are some of the source's.
    Partial,
    /// They are all of them, so a stored key that is not among them is gone.
    Whole,
    /// Likewise, but a key may occur many times, and rows are paired off one by one.
    Multiset,
}

#[derive(Debug, Default)]
pub struct Verdict {
    /// Incoming rows with a key that is not stored. Of several with one key, only the last counts.
    pub new: Rows,
    /// Incoming rows that differ from their key's latest stored version.
    pub changed: Rows,
    /// Incoming rows whose key comes again later.
    pub repeated: Rows,
    /// Those of `repeated` that differ from the later row.
    pub contradicted: Rows,
    /// Stored rows whose key is incoming.
    pub matched: Rows,
    /// The latest stored version of each incoming key.
    pub latest: Rows,
    /// Stored rows that a changed row replaces.
    pub superseded: Rows,
    /// Stored rows that an incoming `delete` removes.
    pub deleted: Rows,
    /// Each stored key that is not incoming, by its latest version; not under [`Coverage::Partial`].
    pub unmatched: Rows,
    /// Further stored copies of a key, where no `_sequence` makes them versions.
    pub surplus: Rows,
}

impl Verdict {
    /// The incoming rows that have to be written.
    pub fn fresh(&self) -> Rows {
        self.new.clone().with(&self.changed)
    }
}

impl Compare<'_> {
    /// The same comparison, by key alone.
    #[must_use]
    pub fn keys(self) -> Self {
        Self { content: &[], ..self }
    }

    #[must_use]
    pub fn covering(self, coverage: Coverage) -> Self {
        Self { coverage, ..self }
    }

    /// The rows of `files` that have a key which `keys` has.
    pub fn locate(self, keys: &[DataFile], files: &[DataFile]) -> Result<Rows> {
        if files.is_empty() {
            return Ok(Rows::default());
        }
        Ok(self.keys().covering(Coverage::Partial).run(keys, files)?.matched)
    }

    pub fn run(self, incoming: &[DataFile], stored: &[DataFile]) -> Result<Verdict> {
        let partial = self.coverage == Coverage::Partial;
        if partial && count(incoming) == 0 {
            return Ok(Verdict::default());
        }
        let indexed = partial && count(incoming) <= INDEXED_KEYS;
        let expected = count(incoming) + if indexed { count(incoming) } else { count(stored) };
        let mut spill = Spill::new(self.table, expected)?;
        let whole = Digester::new(self.shape, self.key, self.content);
        let table = self.table;

        // For each incoming key, the greatest sequence found for it among the stored rows.
        let mut latest = HashMap::<u128, i64>::new();
        let mut wanted = WantedKeys::new(self.key, indexed);
        for (place, file) in incoming.iter().enumerate() {
            whole.scan(table, Side::Incoming, place, file, None, |batch, digests| {
                self.job.check_cancelled()?;
                if partial && !stored.is_empty() {
                    wanted.add(batch)?;
                }
                if indexed {
                    latest.extend(digests.iter().map(|digest| (digest.key, i64::MIN)));
                }
                spill.extend(digests)
            })?;
        }

        wanted.seal();
        let mut candidates: Vec<_> = stored
            .iter()
            .enumerate()
            .filter(|(_, file)| !partial || wanted.may_be_in(file))
            .collect();
        candidates.sort_by_key(|(_, file)| std::cmp::Reverse(last_sequence(file)));
        let keys_only = Digester::new(self.shape, self.key, &[]);
        for (place, file) in candidates {
            self.job.check_cancelled()?;
            let mut mask = None;
            if indexed {
                if latest.values().all(|found| *found > last_sequence(file)) {
                    break;
                }
                let mut picked = BooleanBufferBuilder::new(file.rows() as usize);
                picked.append_n(file.rows() as usize, false);
                keys_only.scan(table, Side::Stored, place, file, None, |_, digests| {
                    for digest in digests {
                        if let Some(found) =
                            latest.get_mut(&digest.key).filter(|found| digest.order >= **found)
                        {
                            *found = digest.order;
                            picked.set_bit(digest.row as usize, true);
                        }
                    }
                    Ok(())
                })?;
                mask = Some(picked.finish());
            }
            if mask.as_ref().is_none_or(|mask| mask.count_set_bits() > 0) {
                whole.scan(table, Side::Stored, place, file, mask.as_ref(), |_, digests| {
                    spill.extend(digests)
                })?;
            }
        }

        let mut verdict = Verdict::default();
        spill.for_each_key(|group| {
            let (stored, incoming) =
                group.split_at(group.partition_point(|digest| digest.side == Side::Stored));
            match self.coverage {
                Coverage::Multiset => pair_off(&mut verdict, incoming, stored),
                _ => self.judge(&mut verdict, incoming, stored),
            }
        })?;
        Ok(verdict)
    }

    /// Both lists hold one key, oldest first.
    fn judge(&self, verdict: &mut Verdict, incoming: &[Digest], stored: &[Digest]) {
        if self.shape.column(Shape::SEQUENCE).is_none() {
            mark(&mut verdict.surplus, stored.iter().rev().skip(1));
        }
        let current = stored.last().filter(|digest| !digest.deletes);
        let Some((last, earlier)) = incoming.split_last() else {
            if self.coverage == Coverage::Whole {
                mark(&mut verdict.unmatched, current);
            }
            return;
        };
        mark(&mut verdict.repeated, earlier);
        mark(
            &mut verdict.contradicted,
            earlier.iter().filter(|digest| digest.content != last.content),
        );
        mark(&mut verdict.matched, stored);
        mark(&mut verdict.latest, current);
        match current {
            _ if last.deletes => mark(&mut verdict.deleted, stored),
            None => mark(&mut verdict.new, [last]),
            Some(current) if current.content != last.content => {
                mark(&mut verdict.changed, [last]);
                mark(&mut verdict.superseded, stored);
            }
            Some(_) => {}
        }
    }
}

fn pair_off(verdict: &mut Verdict, incoming: &[Digest], stored: &[Digest]) {
    mark(&mut verdict.new, incoming.iter().skip(stored.len()));
    mark(&mut verdict.unmatched, stored.iter().skip(incoming.len()));
}

fn mark<'a>(rows: &mut Rows, digests: impl IntoIterator<Item = &'a Digest>) {
    digests.into_iter().for_each(|digest| rows.insert(digest.file as usize, digest.row as usize));
}

fn last_sequence(file: &DataFile) -> i64 {
    match file.range(Shape::SEQUENCE) {
        Some((_, Bound::Number(last))) => last,
        _ => i64::MAX,
    }
}
