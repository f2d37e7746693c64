//! Removes superseded files and old log entries.

use std::fs;
use std::time::{Duration, SystemTime};

use adapter_api::Result;

use crate::disk::{self, At};
use crate::file::on_disk;
use crate::log::{entry_path, is_inside, read_entry};
use crate::{Dataset, failpoint};

/// Holds the first version whose superseded files are still kept. Losing it only repeats work.
const PROGRESS: &str = "expired";

impl Dataset {
    pub(crate) fn expire(&mut self, retain: Duration) -> Result<()> {
        let (Some(snapshot), Some(oldest)) = (&self.snapshot, self.listing.oldest) else {
            return Ok(());
        };
        let Some(horizon) = SystemTime::now().checked_sub(retain) else { return Ok(()) };
        let (log, progress) = (self.location.log(), self.own_path(PROGRESS));
        let noted = fs::read_to_string(&progress).ok().and_then(|text| text.parse::<u64>().ok());
        let first =
            noted.filter(|noted| (oldest..=snapshot.version + 1).contains(noted)).unwrap_or(oldest);

        let mut next = first;
        while next <= snapshot.version {
            let entry = entry_path(&log, next);
            if entry.exists() {
                if fs::metadata(&entry).and_then(|found| found.modified()).at(&entry)? > horizon {
                    break;
                }
                let removed =
                    read_entry(&log, next)?.into_iter().filter_map(|action| action.remove);
                // A RESTORE may have brought a file back.
                for remove in removed
                    .filter(|remove| is_inside(&remove.path) && !snapshot.holds(&remove.path))
                {
                    disk::remove(&on_disk(self.location.table(), &remove.path))?;
                    failpoint::pass("file-expired");
                }
            }
            next += 1;
        }
        if next == first {
            return Ok(());
        }
        fs::write(&progress, next.to_string()).at(&progress)?;

        // The oldest version still kept needs the checkpoint at or before it, and the entries since.
        let Some((&base, _)) = self.listing.checkpoints.range(..next).next_back() else {
            return Ok(());
        };
        let kept = self.listing.checkpoints.split_off(&base);
        let expired = std::mem::replace(&mut self.listing.checkpoints, kept);
        self.listing.oldest = Some(base.max(oldest));
        expired.values().flatten().try_for_each(|name| disk::remove(&log.join(name)))?;
        (oldest..base).try_for_each(|version| disk::remove(&entry_path(&log, version)))
    }
}
