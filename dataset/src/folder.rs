//! The plain folder: hard links to the current files, for readers that know nothing of Delta.

use std::collections::BTreeMap;

use adapter_api::{Error, Result};

use crate::file::{is_ours, name_for};
use crate::store::disk;
use crate::{Location, Snapshot, failpoint, open_store};

/// Refuses to make a dataset among someone else's Parquet files, which readers would mix in.
pub fn check_unused(location: &Location) -> Result<()> {
    let names = open_store(location.folder())?.list("")?;
    match names.iter().find(|name| {
        (*name == "_delta_log" && location.plain_folder().is_some())
            || (name.ends_with(".parquet") && !is_ours(name))
    }) {
        None => Ok(()),
        Some(name) => Err(Error::config(format!(
            "{} already holds {name}, which is not this sync's",
            location.folder().display()
        ))
        .remedy("Point `dataset` at an empty folder.")
        .key("dataset")),
    }
}

/// Makes the folder show the snapshot.
pub fn mirror(location: &Location, snapshot: &Snapshot) -> Result<()> {
    let Some(folder) = location.plain_folder() else { return Ok(()) };
    disk::create_dir(folder)?;
    let link_name = |path: &str| {
        if is_ours(path) {
            path.to_owned()
        } else {
            name_for(xxhash_rust::xxh3::xxh3_128(path.as_bytes()))
        }
    };
    let mut missing: BTreeMap<_, _> =
        snapshot.files().map(|file| (link_name(&file.path), file)).collect();
    let mut stale = disk::list(folder)?;
    stale.retain(|name| is_ours(name) && missing.remove(name).is_none());
    if missing.is_empty() && stale.is_empty() {
        return Ok(());
    }
    for (name, file) in missing {
        let path = location.table().join(file.stored_path());
        if !path.exists() {
            return Err(Error::storage(format!("the dataset's file {} is gone", path.display()))
                .remedy("Restore it, or reload the dataset with `agent sync --full`."));
        }
        disk::link(&path, &folder.join(name))?;
    }
    failpoint::pass("folder-half-updated");
    stale.iter().try_for_each(|name| disk::remove(&folder.join(name)))?;
    disk::sync(folder)
}
