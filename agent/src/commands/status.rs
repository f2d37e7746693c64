use std::path::PathBuf;

use adapter_api::{Cursor, Result};
use chrono::{DateTime, Utc};
use serde::Serialize;
use serde_json::json;

use crate::cli::Global;
use crate::history::{Entry, History};
use crate::project::{SyncDef, SyncFile};
use crate::secrets::redact;
use crate::terminal;

/// Show each sync's last run, rows, cursor and next run
///
/// Contacts no source and needs no secret.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  agent status\n  agent status syncs/vbap.yaml --check")]
pub struct Args {
    /// Syncs' files, folders or names [default: all]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Exit with 1 if a sync has failed, or has not succeeded within its staleAfter
    #[arg(long)]
    check: bool,
}

/// The state of one dataset.
#[derive(Default, Serialize)]
pub struct Status {
    sync: String,
    table: Option<String>,
    dataset: Option<String>,
    /// The last run's status, or `never_run`, `disabled` or `stale`.
    status: String,
    stale: bool,
    error: Option<String>,
    last_run: Option<Entry>,
    last_success: Option<DateTime<Utc>>,
    next_run: Option<DateTime<Utc>>,
    total_rows: Option<u64>,
    held_deletes: u64,
    cursor: Option<Cursor>,
}

pub async fn run(args: Args, global: &Global) -> Result<u8> {
    let project = global.load_project(&args.paths)?;
    let history = History::existing(&project.state_dir())?;
    let mut all = Vec::new();
    for file in project.syncs(&args.paths)? {
        all.extend(of_sync(&file, history.as_ref()).await?);
    }
    if global.json {
        all.iter().for_each(|status| terminal::json(&json!(status)));
    } else {
        let header = ["SYNC", "STATUS", "LAST RUN", "WRITTEN", "ROWS", "NEXT RUN", "CURSOR"];
        terminal::result(terminal::table(&header, all.iter().map(Status::cells)));
        for (status, error) in all.iter().filter_map(|it| Some((it, it.error.as_ref()?))) {
            terminal::result(terminal::one_line(&format!("{}: {error}", status.name())));
        }
    }
    let is_unwell = |status: &Status| status.stale || status.status == "failed";
    Ok(u8::from(args.check && all.iter().any(is_unwell)))
}

/// One status for each dataset of the sync's last run.
pub async fn of_sync(file: &SyncFile, history: Option<&History>) -> Result<Vec<Status>> {
    let sync = match &file.loaded {
        Ok(sync) => sync,
        Err(error) => {
            let (sync, status, error) =
                (file.name.clone(), "failed".into(), Some(error.to_string()));
            return Ok(vec![Status { sync, status, error, ..Status::default() }]);
        }
    };
    let entries = history.map_or(Ok(Vec::new()), |history| history.last_run(&sync.name))?;
    let mut datasets: Vec<_> = entries.into_iter().map(|it| (it.table.clone(), Some(it))).collect();
    if datasets.is_empty() {
        datasets.extend(sync.stored_tables().into_iter().map(|table| (table, None)));
    }
    if datasets.is_empty() {
        datasets.push((None, None));
    }
    let mut all = Vec::new();
    for (table, last_run) in datasets {
        let success = history.map(|history| history.last_success(&sync.name, table.as_deref()));
        all.push(of_dataset(sync, table, last_run, success.transpose()?.flatten()).await);
    }
    Ok(all)
}

async fn of_dataset(
    sync: &SyncDef,
    table: Option<String>,
    last_run: Option<Entry>,
    last_success: Option<DateTime<Utc>>,
) -> Status {
    let now = Utc::now();
    let inspected = async { engine::inspect(sync.location(table.as_deref())?, 0).await }.await;
    let unreadable = inspected.as_ref().err().map(ToString::to_string);
    let stored = inspected.ok().flatten();
    let held_deletes = stored.as_ref().map_or(0, |stored| stored.held_deletes);
    let last_status = last_run.as_ref().map_or("never_run", |run| &run.status);
    let limit = sync.config.stale_after.filter(|_| sync.is_enabled() && last_status != "skipped");
    let stale = limit.is_some_and(|limit| last_success.is_none_or(|time| time + limit.0 < now));
    let status = match last_status {
        _ if !sync.is_enabled() => "disabled",
        _ if unreadable.is_some() => "failed",
        "ok" | "pending_review" if stale => "stale",
        "ok" | "pending_review" if held_deletes > 0 => "pending_review",
        "pending_review" => "ok",
        other => other,
    };
    let next_run = sync.schedule.as_ref().filter(|_| sync.is_enabled()).and_then(|schedule| {
        last_run.as_ref().map_or(Some(now), |run| schedule.next_after(run.started))
    });
    Status {
        sync: sync.name.clone(),
        dataset: Some(sync.dataset_folder(table.as_deref()).display().to_string()),
        table,
        status: status.into(),
        stale,
        error: unreadable.or_else(|| last_run.as_ref()?.error.clone()),
        last_run,
        last_success,
        next_run: next_run.map(|next| next.max(now)),
        total_rows: stored.as_ref().map(|stored| stored.total_rows),
        held_deletes,
        cursor: stored.and_then(|stored| stored.cursor),
    }
}

impl Status {
    fn name(&self) -> String {
        self.table.iter().fold(self.sync.clone(), |sync, table| format!("{sync}/{table}"))
    }

    fn cells(&self) -> Vec<String> {
        let run = self.last_run.as_ref();
        let cells = [
            Some(self.name()),
            Some(self.status.replace('_', " ")),
            run.map(|run| terminal::time(run.started)),
            run.map(|run| run.rows.to_string()),
            self.total_rows.map(|rows| rows.to_string()),
            self.next_run.map(terminal::time),
            self.cursor.as_ref().map(|cursor| redact(&cursor.0.to_string())),
        ];
        cells.map(|cell| cell.unwrap_or_else(|| "-".into())).into()
    }
}
