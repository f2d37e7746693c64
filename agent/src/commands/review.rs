use adapter_api::Result;
use engine::{Decision, Job};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::target::{Answer, Target, TargetArgs, key_text};
use crate::cli::Global;
use crate::terminal::{self, count};

/// Show or settle deletes that wait for approval
///
/// A MERGE holds its deletes back when they pass `maxDeletePercent`. Only --approve contacts the source.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  agent review syncs/mara.yaml\n  agent review syncs/mara.yaml --approve"
)]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// Delete the rows that are still gone from the source
    #[arg(long)]
    approve: bool,
    /// Keep the rows
    #[arg(long, conflicts_with = "approve")]
    reject: bool,
    /// How many keys to show
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: usize,
}

pub async fn run(args: Args, global: &Global, cancel: &CancellationToken) -> Result<u8> {
    let target = Target::load(args.target, global)?;
    let review = async |job: Job| {
        let name = job.name.clone();
        let decision =
            args.approve.then_some(Decision::Approve).or(args.reject.then_some(Decision::Reject));
        let review = engine::review(job, decision, args.limit).await?;
        let (held, total) = (count(review.held_deletes, "delete"), count(review.total_rows, "row"));
        let (status, text) = if review.deleted + review.kept > 0 {
            let (deleted, kept) = (count(review.deleted, "row"), count(review.kept, "row"));
            let status = if args.approve { "approved" } else { "rejected" };
            (status, vec![format!("{name}: {status}: {deleted} deleted, {kept} kept")])
        } else if review.held_deletes == 0 {
            ("ok", vec![format!("{name}: nothing waits for review")])
        } else {
            let keys = terminal::table(&["KEY"], review.keys.iter().map(|key| vec![key_text(key)]));
            let ask = format!("{name}: {held} wait, of {total}. Add --approve or --reject.");
            ("pending_review", vec![keys, ask])
        };
        let mut json = json!(review);
        json["status"] = status.into();
        Ok(Answer::new(&text, json))
    };
    let parts = if args.approve {
        let stored = target.sync.stored_tables();
        let selected = target.selected(cancel).await?.into_iter();
        selected.filter(|part| stored.is_empty() || stored.contains(&part.table)).collect()
    } else {
        target.stored()?
    };
    target.each(parts, cancel, review).await
}
