//! Runs syncs and records them. Prints nothing, so a command and a daemon can both use it.

mod connection;
mod report;

use std::collections::HashMap;
use std::future::Future;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use adapter_api::{Adapter, Error, ErrorKind, Result, Selection};
use engine::{Job, Progress, Start};
use futures::future::join_all;
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

pub use connection::{Connection, sandbox_error};
pub use report::{Ending, Report};

use self::connection::Logon;
use crate::history::History;
use crate::project::{Project, SyncDef};
use crate::secrets::redact;

/// Follows datasets as they start and end. One may end without having started.
pub trait Observer: Sync {
    fn started(&self, name: &str, progress: Arc<Progress>);
    fn ended(&self, report: &Report);
}

pub struct Runner {
    pub project: Arc<Project>,
    connections: Mutex<HashMap<String, Arc<Connection>>>,
    history: OnceCell<Arc<History>>,
}

/// One run of one sync.
struct Run<'a> {
    id: String,
    sync: &'a SyncDef,
    start: &'a Start,
    observer: &'a dyn Observer,
    connection: Arc<Connection>,
    logon: Arc<Logon>,
    /// Cancelled by the caller or by a refused logon.
    cancel: CancellationToken,
    history: Option<Arc<History>>,
}

impl Runner {
    pub fn new(project: Project) -> Self {
        Self { project: project.into(), connections: Mutex::default(), history: OnceCell::new() }
    }

    pub fn connection(&self, source: &Arc<crate::project::SourceDef>) -> Arc<Connection> {
        let mut connections = self.connections.lock().unwrap_or_else(PoisonError::into_inner);
        let new = || Arc::new(Connection::new(self.project.clone(), source.clone()));
        connections.entry(source.name.clone()).or_insert_with(new).clone()
    }

    pub fn is_sandbox(&self, sync: &SyncDef) -> bool {
        self.connection(&sync.source).is_sandbox(sync.config.context.as_deref())
    }

    /// Asks the source which datasets a sync feeds.
    pub async fn select(&self, sync: &SyncDef) -> Result<Vec<Selection>> {
        self.connection(&sync.source).select(&sync.config).await.map_err(|error| sync.locate(error))
    }

    /// Waits until the source has room for one more dataset, then does the work.
    pub async fn in_turn<T>(&self, sync: &SyncDef, work: impl Future<Output = T>) -> T {
        let connection = self.connection(&sync.source);
        let _slot = connection.slots.acquire().await;
        work.await
    }

    /// What the engine needs for any work on one dataset.
    pub fn job(&self, sync: &SyncDef, part: &Selection, cancel: &CancellationToken) -> Result<Job> {
        Ok(Job {
            name: sync.dataset_name(part.table.as_deref()),
            location: sync.location(part.table.as_deref())?,
            config: part.sync.clone(),
            file_size: sync.file_size,
            adapter: self.connection(&sync.source),
            progress: Arc::default(),
            cancel: cancel.clone(),
        })
    }

    /// Runs a sync, its datasets side by side, and records each in the history.
    pub async fn sync(
        &self,
        sync: &SyncDef,
        start: &Start,
        cancel: &CancellationToken,
        observer: &dyn Observer,
    ) -> Vec<Report> {
        let connection = self.connection(&sync.source);
        let logon = connection.logon(sync.config.context.as_deref());
        let (id, cancel) = (uuid::Uuid::new_v4().to_string(), cancel.child_token());
        let mut run = Run { id, sync, start, observer, connection, logon, cancel, history: None };
        let began = Instant::now();
        if !sync.is_enabled() {
            return vec![run.end(None, Ending::Skipped("`enabled` is false".into()), began)];
        }
        match self.history().await {
            Ok(history) => run.history = Some(history),
            // A newer format is refused. Mere damage should not keep data from being copied.
            Err(error) if error.kind == ErrorKind::Config => {
                return vec![run.end(None, Ending::Failed(error), began)];
            }
            Err(error) => tracing::warn!("{}: this run is not recorded: {error}", sync.name),
        }
        let stop_on_refusal = async {
            run.logon.refused.cancelled().await;
            run.cancel.cancel();
            std::future::pending().await
        };
        tokio::select! {
            reports = self.all_datasets(&run) => reports,
            never = stop_on_refusal => never,
        }
    }

    async fn history(&self) -> Result<Arc<History>> {
        let state_dir = self.project.state_dir();
        let open = || blocking(move || History::open(&state_dir).map(Arc::new));
        self.history.get_or_try_init(open).await.cloned()
    }

    async fn all_datasets(&self, run: &Run<'_>) -> Vec<Report> {
        let began = Instant::now();
        let ending = match until_cancelled(&run.cancel, self.select(run.sync)).await {
            Ok(parts) if parts.is_empty() => {
                let error = Error::config("no entity is selected").key("entities");
                run.failure(error)
            }
            Ok(parts) => {
                let each = parts.iter().map(|part| self.in_turn(run.sync, self.dataset(run, part)));
                return join_all(each).await;
            }
            Err(error) => run.failure(error),
        };
        let entry = run.record_start(None).await;
        let report = run.end(None, ending, began);
        run.record_end(entry, &report).await;
        vec![report]
    }

    async fn dataset(&self, run: &Run<'_>, part: &Selection) -> Report {
        let began = Instant::now();
        let entry = run.record_start(part.table.clone()).await;
        let synced = async {
            if run.cancel.is_cancelled() || run.logon.refused.is_cancelled() {
                return Err(Error::cancelled());
            }
            let job = self.job(run.sync, part, &run.cancel)?;
            run.observer.started(&job.name, job.progress.clone());
            let span = tracing::info_span!("sync", name = job.name);
            engine::sync(job, run.start.clone()).instrument(span).await
        };
        let ending = match synced.await {
            Ok(mut outcome) => {
                outcome.warnings.iter_mut().for_each(|warning| *warning = redact(warning));
                Ending::Done(outcome)
            }
            Err(error) if is_skipped(run.sync, part, &error).await => {
                Ending::Skipped(error.to_string())
            }
            Err(error) => run.failure(error),
        };
        let report = run.end(part.table.clone(), ending, began);
        run.record_end(entry, &report).await;
        report
    }
}

impl Run<'_> {
    fn failure(&self, error: Error) -> Ending {
        let error = self.sync.locate(error);
        if error.kind == ErrorKind::Logon {
            self.logon.error.get_or_init(|| error.clone());
            self.logon.refused.cancel();
        }
        let cause = self.logon.error.get().filter(|_| error.kind == ErrorKind::Cancelled);
        Ending::Failed(cause.cloned().unwrap_or(error))
    }

    fn end(&self, table: Option<String>, ending: Ending, began: Instant) -> Report {
        let report = Report {
            sync: self.sync.name.clone(),
            dataset: Some(self.sync.dataset_folder(table.as_deref())),
            table,
            ending,
            took: began.elapsed(),
            sandbox: self.connection.is_sandbox(self.sync.config.context.as_deref()),
        };
        self.observer.ended(&report);
        report
    }

    async fn record_start(&self, table: Option<String>) -> Option<i64> {
        let (run, sync) = (self.id.clone(), self.sync.name.clone());
        self.record(move |history| history.start(&run, &sync, table.as_deref())).await
    }

    async fn record_end(&self, entry: Option<i64>, report: &Report) -> Option<()> {
        let (entry, status, rows, error) = (entry?, report.status(), report.rows(), report.error());
        // The run that holds the dataset speaks for it, not the one that was turned away.
        if matches!(&report.ending, Ending::Failed(error) if error.kind == ErrorKind::Busy) {
            return self.record(move |history| history.forget(entry)).await;
        }
        self.record(move |history| history.end(entry, status, rows, error.as_deref())).await
    }

    async fn record<T: Send + 'static>(
        &self,
        write: impl FnOnce(&History) -> Result<T> + Send + 'static,
    ) -> Option<T> {
        let history = self.history.clone()?;
        let warn = |error| tracing::warn!("{}: this run is not recorded: {error}", self.sync.name);
        blocking(move || write(&history)).await.map_err(warn).ok()
    }
}

/// Whether only a pattern matched an entity that the source will not serve and that was never synced.
pub async fn is_skipped(sync: &SyncDef, part: &Selection, error: &Error) -> bool {
    // A fault in another key, such as `filter`, is the sync's own.
    let unreadable = error.kind == ErrorKind::Forbidden
        || error.kind == ErrorKind::Config
            && matches!(error.key, None | Some("entity" | "entities"));
    let Ok(location) = sync.location(part.table.as_deref()) else { return false };
    part.optional && unreadable && matches!(engine::inspect(location, 0).await, Ok(None))
}

/// For work that may be dropped at any point.
pub async fn until_cancelled<T>(
    cancel: &CancellationToken,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    cancel.run_until_cancelled(work).await.unwrap_or_else(|| Err(Error::cancelled()))
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::storage(error.to_string()))?
}
