//! The Delta log, at reader version 1 and writer version 2: the subset that every engine reads.

pub(crate) mod actions;
pub(crate) mod checkpoint;
mod snapshot;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use adapter_api::{Error, Result};

use crate::disk::{self, At};
use actions::Action;
pub use snapshot::{HistoryEntry, Snapshot};
pub(crate) use snapshot::{STATE_PROPERTY, is_inside};

pub(crate) fn entry_path(log: &Path, version: u64) -> PathBuf {
    log.join(format!("{version:020}.json"))
}

pub(crate) fn read_entry(log: &Path, version: u64) -> Result<Vec<Action>> {
    let path = entry_path(log, version);
    let damaged = |error: Error| {
        error.remedy("The Delta log is damaged: restore it from a backup, or delete the dataset and sync again.")
    };
    let json = std::fs::read(&path).at(&path).map_err(damaged)?;
    let actions = actions::parse(&json).at(&path).map_err(damaged)?;
    if actions.is_empty() {
        return Err(damaged(Error::storage("the file is empty").within(path.display())));
    }
    Ok(actions)
}

/// What the log's folder holds.
#[derive(Debug, Default)]
pub(crate) struct Listing {
    pub oldest: Option<u64>,
    pub newest: Option<u64>,
    /// The files of each complete checkpoint.
    pub checkpoints: BTreeMap<u64, Vec<String>>,
}

impl Listing {
    pub fn of(log: &Path) -> Result<Self> {
        let mut listing = Self::default();
        let mut partial = BTreeMap::<(u64, usize), Vec<String>>::new();
        for name in disk::list(log)? {
            let pieces: Vec<_> = name.split('.').collect();
            let Some(version) = pieces.first().and_then(|digits| digits.parse::<u64>().ok()) else {
                continue;
            };
            let parts = match pieces[1..] {
                ["json"] => {
                    listing.oldest =
                        Some(listing.oldest.map_or(version, |oldest| oldest.min(version)));
                    listing.newest = listing.newest.max(Some(version));
                    continue;
                }
                ["checkpoint", "parquet"] => 1,
                ["checkpoint", _, parts, "parquet"] => parts.parse().unwrap_or(0),
                _ => continue,
            };
            partial.entry((version, parts)).or_default().push(name);
        }
        let complete = partial.into_iter().filter(|((_, parts), names)| names.len() == *parts);
        listing.checkpoints = complete.map(|((version, _), names)| (version, names)).collect();
        listing.newest = listing.newest.max(listing.checkpoints.keys().next_back().copied());
        Ok(listing)
    }
}
