//! Files that are not committed yet, and the journal from which an interrupted run resumes.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use adapter_api::{Error, ErrorKind, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::store::disk::At;
use crate::store::{Table, Upload};
use crate::{DataFile, failpoint};

/// Delta's readers and its VACUUM pass over folders that begin with `_`.
pub(crate) const FOLDER: &str = "_staging";

/// The journal is one file for each entry, as an object store cannot append.
const JOURNAL: &str = "journal-";

#[derive(Debug)]
pub struct Stage {
    table: Table,
    untidy: AtomicBool,
}

fn entry_name(number: usize) -> String {
    format!("{JOURNAL}{number:08}.json")
}

impl Stage {
    pub(crate) fn new(table: Table) -> Self {
        Self { table, untidy: AtomicBool::new(true) }
    }

    pub fn table(&self) -> &Table {
        &self.table
    }

    pub(crate) fn path(name: &str) -> String {
        format!("{FOLDER}/{name}")
    }

    pub(crate) fn create(&self, name: &str) -> Result<Box<dyn Upload>> {
        self.set_untidy(true);
        self.table.create(&Self::path(name))
    }

    /// Whether there may be anything to clear away. A stream's quiet polls then cost the store nothing.
    pub fn is_untidy(&self) -> bool {
        self.untidy.load(Relaxed)
    }

    pub fn set_untidy(&self, untidy: bool) {
        self.untidy.store(untidy, Relaxed);
    }

    /// Makes files durable, as they must be before the journal names them.
    pub fn sync<'a>(&self, files: impl IntoIterator<Item = &'a DataFile>) -> Result<()> {
        failpoint::pass("part-written");
        files.into_iter().try_for_each(|file| self.table.sync(&file.stored_path()))?;
        self.table.sync(FOLDER)
    }

    /// Adds the journal's next entry, durably. Entries are numbered from 0.
    pub fn record(&self, number: usize, entry: &impl Serialize) -> Result<()> {
        let path = Self::path(&entry_name(number));
        if !self.table.put_new(&path, serde_json::to_vec(entry).at(&path)?.into())? {
            let message = format!("another run wrote {}", self.table.show(&path));
            return Err(Error::new(ErrorKind::Busy, message).remedy("Run again; nothing is lost."));
        }
        failpoint::pass("part-journaled");
        Ok(())
    }

    /// The journal's entries; none if one is missing or cannot be read.
    pub fn entries<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        let count =
            self.table.list(FOLDER)?.iter().filter(|name| name.starts_with(JOURNAL)).count();
        let paths: Vec<_> = (0..count).map(|number| Self::path(&entry_name(number))).collect();
        let entries = self
            .table
            .read_all(&paths)?
            .into_iter()
            .map(|json| serde_json::from_slice(&json?).ok());
        Ok(entries.collect::<Option<_>>().unwrap_or_default())
    }

    pub fn has_all(&self, files: &[DataFile]) -> Result<bool> {
        let names: HashSet<_> = self.table.list(FOLDER)?.into_iter().collect();
        Ok(files.iter().all(|file| names.contains(file.name())))
    }

    pub fn discard_journal(&self) -> Result<()> {
        let mut names = if self.is_untidy() { self.table.list(FOLDER)? } else { Vec::new() };
        names.retain(|name| name.starts_with(JOURNAL));
        if names.is_empty() {
            return Ok(());
        }
        // Without its first entry, what is left of a journal is none.
        names.sort();
        names.iter().try_for_each(|name| self.table.remove(&Self::path(name)))?;
        self.table.sync(FOLDER)
    }

    /// Removes staged files but `keep`. A commit that died after putting a file into the table left
    /// it here too, so this is also where such orphans are found.
    pub(crate) fn clear(
        &self,
        keep: &[DataFile],
        is_committed: impl Fn(&str) -> bool,
    ) -> Result<()> {
        let keep: HashSet<_> = keep.iter().map(DataFile::name).collect();
        let mut names = self.table.list(FOLDER)?;
        names.retain(|name| !keep.contains(name.as_str()) && !name.starts_with(JOURNAL));
        names
            .iter()
            .filter(|name| !is_committed(name))
            .try_for_each(|name| self.table.remove(name))?;
        if names.iter().any(|name| !is_committed(name)) {
            self.table.sync("")?;
        }
        names.iter().try_for_each(|name| self.table.remove(&Self::path(name)))
    }
}
