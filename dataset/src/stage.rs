//! Files that are not committed yet, and the journal from which an interrupted run resumes.

use std::collections::HashSet;
use std::fs::{self, File, OpenOptions};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use adapter_api::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::disk::{self, At};
use crate::{DataFile, failpoint};

/// Delta's readers and its VACUUM pass over folders that begin with `_`.
const FOLDER: &str = "_staging";
const JOURNAL: &str = "journal.jsonl";

#[derive(Debug, Clone)]
pub struct Stage {
    table: PathBuf,
}

impl Stage {
    pub(crate) fn open(table: &Path) -> Result<Self> {
        disk::create_dir(&table.join(FOLDER))?;
        Ok(Self { table: table.to_owned() })
    }

    /// The folder that files' paths start from.
    pub fn table(&self) -> &Path {
        &self.table
    }

    pub(crate) fn folder(&self) -> PathBuf {
        self.table.join(FOLDER)
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder().join(name)
    }

    pub(crate) fn relative(name: &str) -> String {
        format!("{FOLDER}/{name}")
    }

    /// A nameless file on the dataset's disk, for what does not fit in memory.
    pub fn scratch(&self) -> Result<File> {
        let path = self.path(&format!("{}.spill", uuid::Uuid::new_v4()));
        let file =
            OpenOptions::new().read(true).write(true).create_new(true).open(&path).at(&path)?;
        disk::remove(&path)?;
        Ok(file)
    }

    /// Makes files durable, as they must be before a journal record names them.
    pub fn sync<'a>(&self, files: impl IntoIterator<Item = &'a DataFile>) -> Result<()> {
        failpoint::pass("part-written");
        files.into_iter().try_for_each(|file| disk::sync(&file.on_disk(&self.table)))
    }

    /// Adds records to the journal, durably.
    pub fn record(&self, records: &[impl Serialize]) -> Result<()> {
        let path = self.path(JOURNAL);
        let mut lines = Vec::new();
        for record in records {
            serde_json::to_writer(&mut lines, record).at(&path)?;
            lines.push(b'\n');
        }
        let mut journal = OpenOptions::new().create(true).append(true).open(&path).at(&path)?;
        disk::sync(&self.folder())?;
        journal.write_all(&lines).and_then(|()| journal.sync_data()).at(&path)?;
        failpoint::pass("part-journaled");
        Ok(())
    }

    /// The journal's records, up to the first that a crash tore; the journal is cut there.
    pub fn records<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        let path = self.path(JOURNAL);
        let content = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            content => content.at(&path)?,
        };
        let (mut records, mut whole) = (Vec::new(), 0);
        for line in content.split_inclusive(|byte| *byte == b'\n') {
            let Some(Ok(record)) = line.strip_suffix(b"\n").map(serde_json::from_slice) else {
                break;
            };
            records.push(record);
            whole += line.len();
        }
        if whole < content.len() {
            OpenOptions::new()
                .write(true)
                .open(&path)
                .and_then(|file| file.set_len(whole as u64))
                .at(&path)?;
        }
        Ok(records)
    }

    /// Whether the file is on disk, at its full length.
    pub fn has(&self, file: &DataFile) -> bool {
        fs::metadata(file.on_disk(&self.table)).is_ok_and(|found| found.len() == file.bytes)
    }

    pub fn discard_journal(&self) -> Result<()> {
        let path = self.path(JOURNAL);
        if path.exists() {
            disk::remove(&path)?;
            disk::sync(&self.folder())?;
        }
        Ok(())
    }

    /// Removes staged files but `keep`. A commit that died after linking a file into the table left
    /// it here too, so this is also where such orphans are found.
    pub(crate) fn clear(
        &self,
        keep: &[DataFile],
        is_committed: impl Fn(&str) -> bool,
    ) -> Result<()> {
        let keep: HashSet<_> = keep.iter().map(DataFile::name).chain([JOURNAL]).collect();
        for name in disk::list(&self.folder())?.iter().filter(|name| !keep.contains(name.as_str()))
        {
            if !is_committed(name) {
                disk::remove(&self.table.join(name))?;
            }
            disk::remove(&self.path(name))?;
        }
        Ok(())
    }
}
