use std::path::PathBuf;
use std::sync::Arc;

use adapter_api::Result;
use engine::{Outcome, Progress, Start};
use futures::future::join_all;
use tokio_util::sync::CancellationToken;

use crate::cli::Global;
use crate::run::{Ending, Observer, Report, Runner, Task};
use crate::shard::Shard;
use crate::terminal::{self, Watch, count};

/// Copy what is new in the source into each sync's dataset
///
/// Syncs run side by side, and one failure does not stop the others. An interrupted run leaves its
/// dataset at the last commit, and the next one goes on from the parts that were finished.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  agent sync syncs/vbap.yaml\n  agent sync syncs/ --json")]
pub struct Args {
    /// Syncs' files, folders or names
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    start: StartArgs,
    /// Run only the Ith of N stable shares of the syncs
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// How many machines sync at once; each takes that share of a source's maxConcurrentRequests
    #[arg(long, value_name = "N", default_value = "1")]
    workers: std::num::NonZeroUsize,
}

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct StartArgs {
    /// Reload from nothing, replacing what the dataset holds
    #[arg(long)]
    full: bool,
    /// Read the changes since this value of the incremental field, such as 2024-01-31
    #[arg(long, value_name = "VALUE", conflicts_with = "full")]
    since: Option<String>,
}

impl From<StartArgs> for Start {
    fn from(StartArgs { full, since }: StartArgs) -> Self {
        Self { full, since }
    }
}

pub async fn run(args: Args, global: &Global, cancel: &CancellationToken) -> Result<u8> {
    let mut project = global.load_project(&args.paths)?;
    project.workers = args.workers.get();
    let runner = Runner::new(project);
    let mut files = runner.project.syncs(&args.paths)?;
    files.retain(|file| args.shard.is_none_or(|shard| shard.takes(&file.name)));
    let task = Task::Sync(args.start.into());
    let printer = Printer { json: global.json, watch: Watch::new(global.quiet) };
    let runs = files.iter().map(async |file| match &file.loaded {
        Ok(sync) => runner.run(sync, &task, cancel, &printer).await,
        Err(error) => {
            let report = Report::broken(&file.name, error.clone());
            printer.ended(&report);
            vec![report]
        }
    });
    let reports: Vec<Report> =
        printer.watch.during(join_all(runs)).await.into_iter().flatten().collect();
    if reports.len() > 1 && !global.json {
        terminal::result(totals(&reports));
    }
    Ok(reports.iter().map(Report::exit_code).max().unwrap_or(0))
}

struct Printer {
    json: bool,
    watch: Watch,
}

impl Observer for Printer {
    fn started(&self, name: &str, progress: Arc<Progress>) {
        self.watch.add(name, progress);
    }

    fn ended(&self, report: &Report) {
        let name = report.name();
        self.watch.remove(&name);
        for warning in report.outcome().iter().flat_map(|outcome| &outcome.warnings) {
            terminal::warning(format_args!("{name}: {warning}"));
        }
        match &report.ending {
            Ending::Failed(error) => terminal::error(format_args!("{name}: {error}")),
            _ if self.json => {}
            Ending::Done(outcome) => terminal::result(summary(report, outcome)),
            Ending::Skipped(_) => {
                let reason = terminal::one_line(&report.error().unwrap_or_default());
                terminal::result(format_args!("{name}: skipped: {reason}"));
            }
        }
        if self.json {
            terminal::json(&report.to_json());
        }
    }
}

fn summary(report: &Report, outcome: &Outcome) -> String {
    let mut text = match (outcome.rows, outcome.deleted) {
        (0, 0) if !outcome.replaced => "nothing new".into(),
        (rows, 0) => format!("{} written", count(rows, "row")),
        (rows, deleted) => format!("{} written, {deleted} deleted", count(rows, "row")),
    };
    text += &format!(" in {:.1}s", report.took.as_secs_f64());
    if outcome.resumed {
        text += ", resuming an earlier run";
    }
    let folder = report.dataset.as_deref().map(terminal::path).unwrap_or_default();
    text += &format!("; {folder} holds {}", count(outcome.total_rows, "row"));
    if report.sandbox {
        text += " (simulated data from the sandbox)";
    }
    if outcome.unfinished {
        text += "\n  Stopped at maxRowsPerSync; the next run goes on from there.";
    }
    if outcome.awaits_review() {
        let waiting = count(
            outcome.held_deletes + outcome.drafts,
            if outcome.drafts > 0 { "change" } else { "delete" },
        );
        text += &format!("\n  Waiting for review: {waiting}. Run `agent review {}`.", report.sync);
    }
    if outcome.incomplete > 0 {
        text += &format!(
            "\n  Not in the dataset for lack of a required field: {}.",
            count(outcome.incomplete, "draft")
        );
    }
    format!("{}: {text}", report.name())
}

fn totals(reports: &[Report]) -> String {
    let tally = ["ok", "pending_review", "skipped", "failed"].map(|status| {
        let number = reports.iter().filter(|report| report.status() == status).count();
        (number > 0).then(|| format!("{number} {}", status.replace('_', " ")))
    });
    let tally: Vec<String> = tally.into_iter().flatten().collect();
    let rows = count(reports.iter().map(Report::rows).sum(), "row");
    format!("{}: {}; {rows} written", count(reports.len() as u64, "dataset"), tally.join(", "))
}
