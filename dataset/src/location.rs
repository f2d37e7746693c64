//! Where a dataset is.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use adapter_api::{Error, Result};

use crate::store::disk::At;
use crate::store::{Local, Remote, Table};

const TABLES: &str = "_delta";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Location {
    folder: PathBuf,
    table: PathBuf,
}

/// Whether a place is an object store's URL rather than a local path.
pub fn is_url(place: &Path) -> bool {
    let scheme = place.to_str().and_then(|text| text.split_once("://")).map(|(scheme, _)| scheme);
    scheme.is_some_and(|scheme| scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()))
}

/// Opens a local folder or an object store's URL, sending no request yet.
pub fn open_store(place: &Path) -> Result<Table> {
    Ok(if is_url(place) {
        Arc::new(Remote::open(&place.to_string_lossy())?)
    } else {
        Arc::new(Local::new(place.to_owned()))
    })
}

impl Location {
    /// Locally `a/vbap` holds the current files, and `a/_delta/vbap` is the Delta table. A URL is the
    /// Delta table itself.
    pub fn new(place: PathBuf) -> Result<Self> {
        if is_url(&place) {
            return Ok(Self { table: place.clone(), folder: place });
        }
        let folder = std::path::absolute(&place).at(&place)?;
        match (folder.parent(), folder.file_name()) {
            (Some(parent), Some(name)) if name != TABLES => {
                Ok(Self { table: parent.join(TABLES).join(name), folder })
            }
            _ => Err(Error::config(format!("{} cannot be a dataset", folder.display()))
                .remedy("Name a folder of its own, such as datasets/vbap.")
                .key("dataset")),
        }
    }

    /// The place that the user named.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The Delta table, which owns the files.
    pub fn table(&self) -> &Path {
        &self.table
    }

    /// The folder that holds the current files and nothing else. An object store has none.
    pub fn plain_folder(&self) -> Option<&Path> {
        (!is_url(&self.folder)).then_some(&self.folder)
    }

    pub fn store(&self) -> Result<Table> {
        open_store(&self.table)
    }
}
