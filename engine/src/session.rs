//! A locked dataset beside its source: what sync, verify and review have in common.

use std::sync::Arc;

use adapter_api::config::TransactionType;
use adapter_api::{Description, Error, Reader, Request, Result};
use chrono::Utc;
use dataset::{Commit, DataFile, Dataset, Shape, Snapshot};

use crate::Job;
use crate::columns::{Filler, evolve, source_shape, wanted_shape};
use crate::compare::{Compare, Coverage};
use crate::edit::Edit;
use crate::fetch::Fetch;
use crate::journal::{Haul, Interrupted};
use crate::rows::{Rows, count, texts};
use crate::state::State;

/// The one writer of the job's dataset.
pub struct Held {
    pub dataset: Dataset,
    pub state: Option<State>,
}

/// The next version, ready to commit.
pub struct Next {
    shape: Shape,
    files: Vec<DataFile>,
    state: State,
    pub rows_written: u64,
    pub rows_deleted: u64,
}

impl Next {
    pub fn of(edit: &Edit, mut state: State) -> Result<Self> {
        let (files, sequence) = edit.files()?;
        if state.transaction == TransactionType::Append {
            state.sequence = sequence;
        }
        let (rows_written, rows_deleted) = (edit.rows_written(), edit.deleted.count());
        Ok(Self { shape: edit.shape.clone(), files, state, rows_written, rows_deleted })
    }
}

impl Held {
    pub fn lock(job: &Job) -> Result<Self> {
        let dataset = Dataset::lock(&job.location)?;
        let state = State::owned_by(job, dataset.snapshot(), dataset.stage().table())?;
        Ok(Self { dataset, state })
    }

    /// Locks a dataset that must exist already.
    pub fn lock_existing(job: &Job) -> Result<(Self, State)> {
        if job.location.store()?.list("")?.is_empty() {
            return Err(no_dataset(job));
        }
        let held = Self::lock(job)?;
        held.dataset.check_whole()?;
        let state = held.state.clone().ok_or_else(|| no_dataset(job))?;
        Ok((held, state))
    }

    pub fn version(&self) -> Option<u64> {
        self.dataset.snapshot().map(|snapshot| snapshot.version)
    }

    pub fn total_rows(&self) -> u64 {
        self.dataset.snapshot().map_or(0, |snapshot| snapshot.rows())
    }

    /// Commits, unless nothing would change.
    pub fn commit(&mut self, job: &Job, operation: &str, next: Next) -> Result<()> {
        job.check_cancelled()?;
        let Next { shape, files, state, rows_written, rows_deleted } = next;
        let json = state.json()?;
        let is_same = self.dataset.snapshot().is_some_and(|now| {
            now.shape == shape
                && now.state() == Some(&json)
                && rows_written == 0
                && now.rows() == count(&files)
        });
        if !is_same {
            let commit =
                Commit { operation, shape: &shape, files, state: json, rows_written, rows_deleted };
            self.dataset.commit(commit)?;
        }
        self.state = Some(state);
        Ok(())
    }

    /// Removes every staged file that no interrupted run needs, and returns that run.
    pub fn tidy(&self) -> Result<Option<Interrupted>> {
        if self.dataset.is_in_doubt() || !self.dataset.stage().is_untidy() {
            return Ok(None);
        }
        let interrupted = Interrupted::find(self.dataset.stage(), self.version())?;
        if interrupted.is_none() {
            self.dataset.stage().discard_journal()?;
        }
        self.dataset.clear_stage(interrupted.as_ref().map_or(&[], |run| &run.staged))?;
        let mut state = self.state.clone();
        self.dataset
            .clear_aside(state.iter_mut().flat_map(State::lists).flat_map(|list| &*list))?;
        self.dataset.stage().set_untidy(interrupted.is_some());
        Ok(interrupted)
    }

    /// Tidies up after any outcome. What is left over harms nothing, and goes with the next run.
    pub fn after<T>(&self, outcome: Result<T>) -> Result<T> {
        if let Err(error) = self.tidy() {
            tracing::warn!("staged files were not removed: {error}");
        }
        outcome
    }
}

pub fn no_dataset(job: &Job) -> Error {
    Error::config(format!("there is no dataset at {} yet", job.location.folder().display()))
        .remedy("Run `agent sync` first.")
}

/// The job's object.
pub struct Source {
    pub reader: Arc<dyn Reader>,
    /// Its columns under the dataset's names.
    pub shape: Shape,
    /// The columns whose values make up a row's content.
    pub content: Vec<String>,
}

impl Source {
    pub fn open(job: &Job) -> Result<Self> {
        Self::describe(job)?.executed(job)
    }

    /// Runs no code in the source, so a report's columns stay unknown.
    pub fn describe(job: &Job) -> Result<Self> {
        job.wait(job.adapter.open(&job.config)).map(Self::of)
    }

    pub fn executed(self, job: &Job) -> Result<Self> {
        Ok(job.wait(self.reader.execute())?.map_or(self, Self::of))
    }

    fn of(reader: Arc<dyn Reader>) -> Self {
        let shape = source_shape(reader.description());
        let columns =
            shape.columns.iter().enumerate().filter(|(place, _)| reader.is_content(*place));
        let content = columns.map(|(_, column)| column.name.clone()).collect();
        Self { reader, shape, content }
    }

    pub fn description(&self) -> &Description {
        self.reader.description()
    }

    /// The shape in which this source's rows join the dataset's outside a sync.
    pub fn shape_for(&self, job: &Job, snapshot: &Snapshot, state: &State) -> Result<Shape> {
        state.check_identity(self.description())?;
        let stored_as =
            Description { transaction: state.transaction, ..self.description().clone() };
        Ok(evolve(&snapshot.shape, wanted_shape(&stored_as, &job.config), false, &job.config)?.0)
    }
}

/// The steps that runs are made of, for rows in one shape.
#[derive(Clone, Copy)]
pub struct Session<'a> {
    pub job: &'a Job,
    pub dataset: &'a Dataset,
    pub source: &'a Source,
    pub filler: &'a Filler,
}

impl<'a> Session<'a> {
    pub fn compare(self) -> Compare<'a> {
        Compare {
            job: self.job,
            table: self.dataset.stage().table(),
            shape: &self.filler.shape,
            key: &self.source.shape.key,
            content: &self.source.content,
            coverage: Coverage::Partial,
        }
    }

    /// Stages all that a request yields.
    pub fn read(self, request: Request) -> Result<Vec<DataFile>> {
        let reader = self.source.reader.as_ref();
        let plan = self.job.wait(reader.plan(request))?;
        let keys;
        let filler = match request {
            Request::Keys => {
                keys = Filler::new(&self.key_shape(), self.key_shape(), Utc::now(), 0);
                &keys
            }
            _ => self.filler,
        };
        let fetch = Fetch {
            job: self.job,
            reader,
            stage: self.dataset.stage(),
            plan: &plan,
            filler,
            most_rows: None,
        };
        Ok(fetch.run(Haul::before(&plan), None)?.files)
    }

    /// Stages the source's current rows for the keys of these rows.
    pub fn look_up(self, files: &[DataFile], rows: &Rows) -> Result<Vec<DataFile>> {
        const KEYS_AT_ONCE: usize = 5000;
        let shape = self.key_shape();
        let mut batches = rows.read(self.dataset.stage().table(), files, &shape).peekable();
        let (mut found, mut gathered, mut count) = (Vec::new(), Vec::new(), 0);
        while let Some(batch) = batches.next().transpose()? {
            count += batch.num_rows();
            gathered.push(batch);
            if count >= KEYS_AT_ONCE || batches.peek().is_none() {
                let keys = arrow_select::concat::concat_batches(&shape.arrow(), &gathered)?;
                found.extend(self.read(Request::Lookup(&keys))?);
                (gathered, count) = (Vec::new(), 0);
            }
        }
        Ok(found)
    }

    pub fn keys_of(self, files: &[DataFile], rows: &Rows) -> Result<Vec<DataFile>> {
        rows.stage_keys(self.dataset.stage(), files, &self.source.shape)
    }

    fn key_shape(self) -> Shape {
        self.source.shape.project(&self.source.shape.key)
    }

    /// Fails if any of these rows exist: each has a key that another row has too.
    pub fn refuse_repeats(self, files: &[DataFile], repeated: &Rows) -> Result<()> {
        if repeated.is_empty() {
            return Ok(());
        }
        let first = repeated.head(self.dataset.stage().table(), files, &self.key_shape(), 1)?;
        let key = texts(&first, &self.source.shape.key, 0)?;
        let key: Vec<_> = key.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let description = self.source.description();
        Err(Error::config(format!(
            "{} has several rows with the key {}, so {} would lose some",
            description.object,
            key.join(", "),
            description.transaction
        ))
        .remedy(
            "Set `primaryKey` to columns that identify a row, or use `transactionType: SNAPSHOT`.",
        )
        .key("primaryKey"))
    }
}
