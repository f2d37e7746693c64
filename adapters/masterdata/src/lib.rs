//! Master data: directories, the profiles of Entra ID, SAP FI and Dynamics, and the targets that give
//! any of them the same columns.

pub mod directory;
mod dynamics;
mod entities;
mod entra;
mod microsoft;
mod sap_fi;
pub mod target;

pub use dynamics::dynamics;
pub use entra::Entra;
pub use sap_fi::SapFi;

use std::time::Duration;

use adapter_api::Error;
use adapter_api::config::{SyncConfig, is_on};
use chrono::{DateTime, Utc};

pub const SYNC_ID: &str = "_syncId";
pub const SYNC_SOURCE: &str = "_syncSource";

const SWEEP_EVERY: Duration = Duration::from_secs(24 * 3600);

/// A change can leave no trace on the records that it affects, as when their manager returns. So the
/// search for deletes is a full read, and this tells whether the last one still counts.
fn is_recent(sync: &SyncConfig, full_read: DateTime<Utc>) -> bool {
    let every = sync.sweep_every.map_or(SWEEP_EVERY, |span| span.0);
    (Utc::now() - full_read).to_std().is_ok_and(|age| age < every)
}

/// A lost permission or a wrong filter looks like an empty source, and would delete every record.
fn refuse_empty(sync: &SyncConfig, found: usize) -> adapter_api::Result<()> {
    if found > 0 || is_on(sync.allow_empty_result) {
        return Ok(());
    }
    Err(Error::source("the source returned no record, so nothing was changed").remedy(
        "Check the filters and the account's permissions. If it has none, set `allowEmptyResult: true`.",
    ))
}
