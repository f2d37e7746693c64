//! Removes superseded files and old log entries.

use std::time::{Duration, SystemTime};

use adapter_api::Result;

use crate::file::stored_path;
use crate::log::{checkpoint, entry_path, is_inside, read_entries};
use crate::store::OWN_FOLDER;
use crate::{Dataset, failpoint};

/// How far retention has come.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Expiry {
    /// The first version whose superseded files are still kept.
    next: u64,
    /// When that version was committed, once known.
    committed: Option<SystemTime>,
}

impl Dataset {
    pub(crate) fn expire(&mut self, retain: Duration) -> Result<()> {
        let (Some(snapshot), Some(oldest)) = (&self.snapshot, self.listing.oldest) else {
            return Ok(());
        };
        let Some(horizon) = SystemTime::now().checked_sub(retain) else { return Ok(()) };
        let table = self.stage.table();
        // Losing this note only repeats work.
        let note = format!("{OWN_FOLDER}/expired");
        let mut expiry = match self.expiry {
            Some(expiry) => expiry,
            None => {
                let noted =
                    table.read(&note)?.and_then(|text| serde_json::from_slice::<u64>(&text).ok());
                let next = noted.filter(|noted| (oldest..=snapshot.version + 1).contains(noted));
                Expiry { next: next.unwrap_or(oldest), committed: None }
            }
        };

        let first = expiry.next;
        while expiry.next <= snapshot.version {
            if expiry.committed.is_none() {
                expiry.committed = table.modified(&entry_path(expiry.next))?;
            }
            if expiry.committed.is_some_and(|committed| committed > horizon) {
                break;
            }
            let actions =
                read_entries(table, std::iter::once(expiry.next))?.into_iter().flatten().flatten();
            let removed = actions.filter_map(|action| Some(action.remove?.path));
            // A RESTORE may have brought a file back.
            for path in removed.filter(|path| is_inside(path) && !snapshot.holds(path)) {
                table.remove(&stored_path(&path))?;
                failpoint::pass("file-expired");
            }
            expiry = Expiry { next: expiry.next + 1, committed: None };
        }
        self.expiry = Some(expiry);
        if expiry.next == first {
            return Ok(());
        }
        table.sync("")?;
        table.put(&note, expiry.next.to_string().into())?;

        // The oldest version still kept needs the checkpoint at or before it, and the entries since.
        let Some((&base, _)) = self.listing.checkpoints.range(..expiry.next).next_back() else {
            return Ok(());
        };
        let kept = self.listing.checkpoints.split_off(&base);
        let expired = std::mem::replace(&mut self.listing.checkpoints, kept);
        self.listing.oldest = Some(base.max(oldest));
        if !expired.is_empty() {
            checkpoint::drop_hint_before(table, base)?;
        }
        expired.values().flatten().try_for_each(|path| table.remove(path))?;
        (oldest..base).try_for_each(|version| table.remove(&entry_path(version)))
    }
}
