//! Where a dataset's two folders are.

use std::path::{Path, PathBuf};

use adapter_api::{Error, Result};

use crate::disk::At;

const TABLES: &str = "_delta";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Location {
    folder: PathBuf,
    table: PathBuf,
}

impl Location {
    /// `a/vbap` holds the current files, and `a/_delta/vbap` is the Delta table.
    pub fn local(folder: PathBuf) -> Result<Self> {
        let folder = std::path::absolute(&folder).at(&folder)?;
        match (folder.parent(), folder.file_name()) {
            (Some(parent), Some(name)) if name != TABLES => {
                Ok(Self { table: parent.join(TABLES).join(name), folder })
            }
            _ => Err(Error::config(format!("{} cannot be a dataset", folder.display()))
                .remedy("Name a folder of its own, such as datasets/vbap.")
                .key("dataset")),
        }
    }

    /// The current files and nothing else, for any Parquet reader.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The Delta table, which owns the files.
    pub fn table(&self) -> &Path {
        &self.table
    }

    pub(crate) fn log(&self) -> PathBuf {
        self.table.join("_delta_log")
    }
}
