//! Past runs, in SQLite. Cursors are not here but in the datasets, so losing this file loses no data.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use adapter_api::{Error, Result};
use chrono::{DateTime, TimeDelta, Utc};
use rusqlite::{Connection, Row, params};
use serde::Serialize;
use tempfile::NamedTempFile;

use crate::files;

const FILE: &str = "history.db";
const VERSION: u32 = 1;
const KEPT: TimeDelta = TimeDelta::days(90);

const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    BEGIN;
    CREATE TABLE runs (
        id INTEGER PRIMARY KEY,
        run TEXT NOT NULL,      -- shared by the datasets of one run of a sync
        process TEXT NOT NULL,  -- the file in running/ that is locked while the process lives
        sync TEXT NOT NULL,
        entity TEXT,
        started INTEGER NOT NULL,
        ended INTEGER,
        status TEXT NOT NULL,
        rows INTEGER NOT NULL DEFAULT 0,
        error TEXT
    );
    CREATE INDEX by_dataset ON runs (sync, entity, id);
    CREATE INDEX by_sync ON runs (sync, id);
    CREATE INDEX by_run ON runs (run);
    PRAGMA user_version = 1;
    COMMIT;";

pub struct History {
    path: PathBuf,
    database: Mutex<Connection>,
    running: PathBuf,
    /// Locked while this process lives, which tells a run in progress from one that was killed.
    alive: NamedTempFile,
}

/// One run's work on one dataset.
#[derive(Serialize)]
pub struct Entry {
    #[serde(skip)]
    pub table: Option<String>,
    pub started: DateTime<Utc>,
    pub ended: Option<DateTime<Utc>>,
    /// `running`, or a sync's status.
    pub status: String,
    pub rows: u64,
    pub error: Option<String>,
}

impl History {
    /// Opens the history only if there is one.
    pub fn existing(state_dir: &Path) -> Result<Option<Self>> {
        state_dir.join(FILE).exists().then(|| Self::open(state_dir)).transpose()
    }

    pub fn open(state_dir: &Path) -> Result<Self> {
        let path = state_dir.join(FILE);
        // SQLite does not wait for its turn to switch a new file to WAL.
        let _lock = files::lock(&path.with_extension("lock"))?;
        let database = Connection::open(&path).map_err(failed(&path))?;
        let version: u32 = (database.busy_timeout(Duration::from_secs(30)))
            .and_then(|()| database.pragma_update(None, "synchronous", "NORMAL"))
            .and_then(|()| database.pragma_query_value(None, "user_version", |row| row.get(0)))
            .map_err(failed(&path))?;
        files::check_version(&path, version.into(), VERSION.into())?;
        if version == 0 {
            database.execute_batch(SCHEMA).map_err(failed(&path))?;
        }
        let running = state_dir.join("running");
        let alive = announce(&running).map_err(files::cannot("write", &running))?;
        Ok(Self { path, database: Mutex::new(database), running, alive })
    }

    /// Records that work on a dataset begins, and drops its entries that are past keeping.
    pub fn start(&self, run: &str, sync: &str, table: Option<&str>) -> Result<i64> {
        let process = self.alive.path().file_name().unwrap_or_default().to_string_lossy();
        let now = Utc::now();
        self.with(|database| {
            database.execute(
                "DELETE FROM runs WHERE started < ?3 AND id IN
                 (SELECT id FROM runs WHERE sync = ?1 AND entity IS ?2 ORDER BY id LIMIT 10)",
                params![sync, table, (now - KEPT).timestamp_millis()],
            )?;
            database.execute(
                "INSERT INTO runs (run, process, sync, entity, started, status)
                 VALUES (?, ?, ?, ?, ?, 'running')",
                params![run, process, sync, table, now.timestamp_millis()],
            )?;
            Ok(database.last_insert_rowid())
        })
    }

    pub fn end(&self, entry: i64, status: &str, rows: u64, error: Option<&str>) -> Result<()> {
        let sql = "UPDATE runs SET ended = ?, status = ?, rows = ?, error = ? WHERE id = ?";
        let (now, rows) = (Utc::now().timestamp_millis(), rows.cast_signed());
        self.with(|database| {
            database.execute(sql, params![now, status, rows, error, entry]).map(drop)
        })
    }

    pub fn forget(&self, entry: i64) -> Result<()> {
        self.with(|database| database.execute("DELETE FROM runs WHERE id = ?", [entry]).map(drop))
    }

    /// The entries of a sync's latest run, one for each dataset.
    pub fn last_run(&self, sync: &str) -> Result<Vec<Entry>> {
        let sql = "SELECT entity, started, ended, status, rows, error, process FROM runs
                   WHERE run = (SELECT run FROM runs WHERE sync = ? ORDER BY id DESC LIMIT 1)
                   ORDER BY entity";
        self.with(|database| {
            database.prepare(sql)?.query_map([sync], |row| self.entry(row))?.collect()
        })
    }

    pub fn last_success(&self, sync: &str, table: Option<&str>) -> Result<Option<DateTime<Utc>>> {
        let sql = "SELECT (SELECT ended FROM runs WHERE sync = ? AND entity IS ?
                   AND status IN ('ok', 'pending_review') ORDER BY id DESC LIMIT 1)";
        let ended = self.with(|database| database.query_row(sql, (sync, table), |row| row.get(0)));
        ended.map(|ended: Option<i64>| ended.and_then(DateTime::from_timestamp_millis))
    }

    fn entry(&self, row: &Row) -> rusqlite::Result<Entry> {
        let mut entry = Entry {
            table: row.get(0)?,
            started: DateTime::from_timestamp_millis(row.get(1)?).unwrap_or_default(),
            ended: row.get::<_, Option<i64>>(2)?.and_then(DateTime::from_timestamp_millis),
            status: row.get(3)?,
            rows: row.get::<_, i64>(4)?.cast_unsigned(),
            error: row.get(5)?,
        };
        if entry.ended.is_none() && !is_locked(&self.running.join(row.get::<_, String>(6)?)) {
            entry.status = "failed".into();
            entry.error = Some("the process ended before the run did".into());
        }
        Ok(entry)
    }

    fn with<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let database = self.database.lock().unwrap_or_else(PoisonError::into_inner);
        work(&database).map_err(failed(&self.path))
    }
}

/// Makes this process's file, and removes those of processes that were killed.
fn announce(folder: &Path) -> std::io::Result<NamedTempFile> {
    fs::create_dir_all(folder)?;
    for dead in fs::read_dir(folder)?.flatten().filter(|entry| !is_locked(&entry.path())) {
        // Its owner may just have removed it.
        let _ = fs::remove_file(dead.path());
    }
    let file = NamedTempFile::with_prefix_in("", folder)?;
    file.as_file().lock()?;
    Ok(file)
}

fn is_locked(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| file.try_lock_shared().is_err())
}

fn failed(path: &Path) -> impl Fn(rusqlite::Error) -> Error {
    move |error| {
        Error::storage(format!("cannot use {}: {error}", path.display()))
            .remedy("If it is damaged, delete it: it holds no cursor.")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_whose_process_is_gone_has_failed() {
        let folder = tempfile::tempdir().unwrap();
        let [writer, reader] = [(); 2].map(|()| History::open(folder.path()).unwrap());
        writer.end(writer.start("1", "hr", Some("user")).unwrap(), "ok", 5, None).unwrap();
        writer.start("2", "hr", Some("user")).unwrap();
        assert_eq!(reader.last_run("hr").unwrap()[0].status, "running");
        drop(writer);
        assert_eq!(reader.last_run("hr").unwrap()[0].status, "failed");
        assert!(reader.last_success("hr", Some("user")).unwrap().is_some());
        assert!(reader.last_success("hr", None).unwrap().is_none());
    }

    #[test]
    fn a_newer_format_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let history = History::open(folder.path()).unwrap();
        history.with(|database| database.pragma_update(None, "user_version", 2)).unwrap();
        assert!(History::open(folder.path()).err().unwrap().message.contains("has format 2"));
    }
}
