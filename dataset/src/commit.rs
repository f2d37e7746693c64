//! The one writer of a dataset, and the commit that moves files, schema and state together.

use std::collections::HashSet;
use std::fs::{File, TryLockError};
use std::path::PathBuf;

use adapter_api::{Error, ErrorKind, Result};

use crate::disk::{self, At};
use crate::log::actions::{self, Action, Add, PROTOCOL, Remove};
use crate::log::{Listing, STATE_PROPERTY, checkpoint, entry_path};
use crate::{DataFile, FileSize, Location, Shape, Snapshot, Stage, Writer, failpoint, folder};

/// Holds the lock and the files that belong to the state rather than to the table.
const OWN_FOLDER: &str = "_agent";

pub struct Dataset {
    pub(crate) location: Location,
    pub(crate) snapshot: Option<Snapshot>,
    pub(crate) listing: Listing,
    pub(crate) stage: Stage,
    /// Set when a commit failed at a point where it may be in the log all the same.
    in_doubt: bool,
    /// The system releases it when the process dies.
    _lock: File,
}

pub struct Commit<'a> {
    /// For the history.
    pub operation: &'a str,
    pub shape: &'a Shape,
    /// Every file of the new version, committed before or staged.
    pub files: Vec<DataFile>,
    pub state: String,
    pub rows_written: u64,
    pub rows_deleted: u64,
}

impl Dataset {
    /// Takes the lock, and mends the plain folder if a crash left it behind the log.
    pub fn lock(location: &Location) -> Result<Self> {
        if !location.log().exists() {
            folder::check_unused(location)?;
        }
        let own = location.table().join(OWN_FOLDER);
        disk::create_dir(&own)?;
        let path = own.join("lock");
        let lock = File::create(&path).at(&path)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                let message =
                    format!("another run holds the lock of {}", location.folder().display());
                return Err(
                    Error::new(ErrorKind::Busy, message).remedy("Wait for it to end, or stop it.")
                );
            }
            outcome => outcome.at(&path)?,
        }
        let listing = Listing::of(&location.log())?;
        let snapshot = Snapshot::replay(location, &listing)?;
        if let Some(snapshot) = snapshot.as_ref().filter(|snapshot| snapshot.state().is_some()) {
            // A killed run may have published its entry without syncing it; nothing may rest on that.
            disk::sync(&location.log())?;
            folder::mirror(location, snapshot)?;
        }
        let stage = Stage::open(location.table())?;
        Ok(Self {
            location: location.clone(),
            snapshot,
            listing,
            stage,
            in_doubt: false,
            _lock: lock,
        })
    }

    pub fn snapshot(&self) -> Option<&Snapshot> {
        self.snapshot.as_ref()
    }

    pub fn stage(&self) -> &Stage {
        &self.stage
    }

    /// Whether this handle may be behind the log, so that the dataset must be locked anew.
    pub fn is_in_doubt(&self) -> bool {
        self.in_doubt
    }

    /// Removes every staged file but `keep`.
    pub fn clear_stage(&self, keep: &[DataFile]) -> Result<()> {
        failpoint::pass("before-cleanup");
        if self.in_doubt {
            return Ok(());
        }
        self.stage.clear(keep, |name| self.snapshot().is_some_and(|snapshot| snapshot.holds(name)))
    }

    /// When this returns, the new version is durable and the plain folder shows it.
    pub fn commit(&mut self, commit: Commit) -> Result<()> {
        self.publish(commit, true)
    }

    pub(crate) fn publish(&mut self, mut commit: Commit, data_change: bool) -> Result<()> {
        failpoint::pass("before-commit");
        let files = self.adopt(commit.shape, std::mem::take(&mut commit.files))?;
        failpoint::pass("files-linked");
        let log = self.location.log();
        let version = self.snapshot().map_or(0, |snapshot| snapshot.version + 1);
        let entry = entry_path(&log, version);
        let actions = self.actions(&commit, &files, data_change).at(&entry)?;

        // Linking a finished file is atomic, and fails if another writer got there first.
        disk::create_dir(&log)?;
        let draft = log.join(".entry.tmp");
        disk::write(&draft, &actions::render(&actions).at(&entry)?)?;
        failpoint::pass("log-written");
        self.in_doubt = true;
        if !disk::link(&draft, &entry)? {
            let message = format!(
                "another program committed to {} meanwhile",
                self.location.table().display()
            );
            return Err(Error::new(ErrorKind::Busy, message).remedy("Run again; nothing is lost."));
        }
        failpoint::pass("log-published");
        disk::remove(&draft)?;
        disk::sync(&log)?;

        let snapshot = self.snapshot.get_or_insert_with(Snapshot::empty);
        snapshot.apply(self.location.table(), version, actions)?;
        self.in_doubt = false;
        self.listing.oldest.get_or_insert(version);
        folder::mirror(&self.location, snapshot)
    }

    /// Writes a checkpoint if enough entries have gathered since the last.
    pub(crate) fn checkpoint(&mut self) -> Result<()> {
        let last = self.listing.checkpoints.keys().next_back().copied().unwrap_or(0);
        if let Some(snapshot) =
            self.snapshot.as_ref().filter(|now| now.version >= last + checkpoint::INTERVAL)
        {
            let actions = snapshot.actions(chrono::Utc::now().timestamp_millis());
            let name = checkpoint::write(&self.location.log(), snapshot.version, &actions)?;
            self.listing.checkpoints.insert(snapshot.version, vec![name]);
        }
        Ok(())
    }

    /// Links staged files into the table. Only an empty dataset keeps a file without rows.
    fn adopt(&self, shape: &Shape, mut files: Vec<DataFile>) -> Result<Vec<DataFile>> {
        if files.iter().any(|file| file.rows() > 0) {
            files.retain(|file| file.rows() > 0);
        } else if files.is_empty()
            || !self.snapshot().is_some_and(|old| old.shape.has_layout_of(shape))
        {
            files = Writer::new(&self.stage, shape, FileSize::default()).empty_file()?;
        }
        self.link_staged(files, "")
    }

    /// Links those of the files that are staged to `prefix` below the table, durably.
    fn link_staged(&self, mut files: Vec<DataFile>, prefix: &str) -> Result<Vec<DataFile>> {
        let table = self.location.table();
        let mut staged =
            files.iter_mut().filter(|file| file.path == Stage::relative(file.name())).peekable();
        if staged.peek().is_some() {
            disk::sync(&self.stage.folder())?;
            for file in staged {
                let from = file.on_disk(table);
                disk::sync(&from)?;
                file.path = format!("{prefix}{}", file.name());
                disk::link(&from, &file.on_disk(table))?;
            }
            disk::sync(&table.join(prefix))?;
        }
        Ok(files)
    }

    /// Makes staged files durable beside the table, for the next commit's state to name.
    pub fn set_aside(&self, files: Vec<DataFile>) -> Result<Vec<DataFile>> {
        self.link_staged(files, &format!("{OWN_FOLDER}/"))
    }

    /// Removes what was set aside and the committed state no longer names.
    pub fn clear_aside<'a>(&self, keep: impl IntoIterator<Item = &'a DataFile>) -> Result<()> {
        let keep: HashSet<_> = keep.into_iter().map(DataFile::name).collect();
        let mut names = disk::list(&self.own_path(""))?;
        names.retain(|name| crate::file::is_ours(name) && !keep.contains(name.as_str()));
        names.iter().try_for_each(|name| disk::remove(&self.own_path(name)))
    }

    pub(crate) fn own_path(&self, name: &str) -> PathBuf {
        self.location.table().join(OWN_FOLDER).join(name)
    }

    fn actions(
        &self,
        commit: &Commit,
        files: &[DataFile],
        data_change: bool,
    ) -> serde_json::Result<Vec<Action>> {
        let now = chrono::Utc::now().timestamp_millis();
        let info = serde_json::json!({
            "timestamp": now,
            "operation": commit.operation,
            "operationParameters": {},
            "operationMetrics": {
                "numOutputRows": commit.rows_written.to_string(),
                "numDeletedRows": commit.rows_deleted.to_string(),
            },
            "engineInfo": concat!("agent/", env!("CARGO_PKG_VERSION")),
        });
        let mut actions = vec![Action { commit_info: Some(info), ..Action::default() }];
        let nothing = Snapshot::empty();
        let old = self.snapshot().unwrap_or(&nothing);
        if old.shape != *commit.shape || old.state() != Some(&commit.state) {
            let mut metadata = old.metadata.clone();
            if self.snapshot.is_none() {
                actions.push(Action { protocol: Some(PROTOCOL), ..Action::default() });
                metadata.id = uuid::Uuid::new_v4().to_string();
                metadata.created_time = Some(now);
            }
            metadata.schema_string = commit.shape.to_delta()?;
            metadata.configuration.insert(STATE_PROPERTY.into(), commit.state.clone());
            actions.push(Action { meta_data: Some(metadata), ..Action::default() });
        }
        let kept: HashSet<_> = files.iter().map(|file| &file.path).collect();
        for file in old.files().filter(|file| !kept.contains(&file.path)) {
            let remove =
                Remove { path: file.path.clone(), deletion_timestamp: Some(now), data_change };
            actions.push(Action { remove: Some(remove), ..Action::default() });
        }
        for file in files.iter().filter(|file| !old.holds(&file.path)) {
            actions
                .push(Action { add: Some(Add::of(file, now, data_change)), ..Action::default() });
        }
        Ok(actions)
    }
}
