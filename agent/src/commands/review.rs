use adapter_api::Result;
use engine::{Action, Decision, Draft, Job, ReviewRequest};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::target::{Answer, Target, TargetArgs};
use crate::cli::Global;
use crate::terminal::{self, count};

/// Show or settle changes that wait for approval
///
/// A MERGE holds back deletes past `maxDeletePercent`, records that lack a `required` field, and under
/// `approval: manual` every change. Only approving a delete contacts the source.
#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("decision").args(["approve", "reject"])))]
#[command(
    after_help = "Examples:\n  agent review syncs/materials.yaml\n  agent review syncs/materials.yaml --approve\n  \
                        agent review people --reject --only u1 --only u2"
)]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// Apply the changes; a row that the source has again is not deleted
    #[arg(long)]
    approve: bool,
    /// Drop the changes until the source changes those records
    #[arg(long)]
    reject: bool,
    /// Settle only the change with this id; may be repeated
    #[arg(long, value_name = "ID", requires = "decision")]
    only: Option<Vec<String>>,
    /// Settle only if what waits is still what was shown with this revision
    #[arg(long, requires = "decision")]
    revision: Option<String>,
    /// How many changes to show
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: usize,
    /// How many changes to pass over first
    #[arg(long, value_name = "N", default_value_t = 0)]
    offset: usize,
}

/// A line for each field that would change; a delete takes one line.
fn lines(draft: &Draft) -> Vec<Vec<String>> {
    let action = format!("{:?}", draft.action).to_lowercase();
    let value = |value: &Option<String>| value.clone().unwrap_or_default();
    let changed = draft
        .fields
        .iter()
        .filter(|field| draft.action != Action::Delete && !draft.lacks.contains(&field.column));
    let changed = changed.map(|field| [field.column.clone(), value(&field.old), value(&field.new)]);
    let lacking = draft.lacks.iter().map(|name| [name.clone(), String::new(), "(required)".into()]);
    let mut fields: Vec<_> = lacking.chain(changed).collect();
    if fields.is_empty() {
        fields.push(Default::default());
    }
    let heads =
        std::iter::once([draft.id.clone(), action]).chain(std::iter::repeat_with(Default::default));
    heads.zip(fields).map(|(head, field)| head.into_iter().chain(field).collect()).collect()
}

pub async fn run(args: Args, global: &Global, cancel: &CancellationToken) -> Result<u8> {
    let target = Target::load(args.target, global)?;
    let decision =
        args.approve.then_some(Decision::Approve).or(args.reject.then_some(Decision::Reject));
    let Args { only, revision, offset, limit, .. } = args;
    let request = ReviewRequest { decision, only, revision, offset, limit };
    let review = async |job: Job| {
        let name = job.name.clone();
        let review = engine::review(job, request.clone()).await?;
        let (status, text) = if review.written + review.deleted + review.kept > 0 {
            let [written, deleted, kept] =
                [review.written, review.deleted, review.kept].map(|rows| count(rows, "row"));
            let status = if args.approve { "approved" } else { "rejected" };
            let waiting = count(review.waiting, "change");
            (
                status,
                vec![format!(
                    "{name}: {status}: {written} written, {deleted} deleted, {kept} kept; {waiting} still waiting"
                )],
            )
        } else if review.waiting == 0 {
            ("ok", vec![format!("{name}: nothing waits for review")])
        } else {
            let table = terminal::table(
                &["ID", "CHANGE", "FIELD", "OLD", "NEW"],
                review.changes.iter().flat_map(lines),
            );
            let waiting = [
                (review.creates, "create"),
                (review.updates, "update"),
                (review.held_deletes, "delete"),
            ];
            let waiting = waiting.map(|(number, action)| count(number, action)).join(", ");
            let (total, revision) = (count(review.total_rows, "row"), &review.revision);
            let mut ask = format!(
                "{name}: {waiting} wait beside {total} (revision {revision}). Add --approve or --reject."
            );
            if review.incomplete > 0 {
                ask += &format!(
                    "\n  Cannot be approved for lack of a required field: {}.",
                    count(review.incomplete, "draft")
                );
            }
            ("pending_review", vec![table, ask])
        };
        let mut json = json!(review);
        json["status"] = status.into();
        Ok(Answer::new(&text, json))
    };
    // An entity's own settings come from the source, and approving its deletes needs them.
    let parts = if args.approve && target.sync.config.entities.is_some() {
        let stored = target.sync.stored_tables();
        let selected = target.selected(cancel).await?.into_iter();
        selected.filter(|part| stored.is_empty() || stored.contains(&part.table)).collect()
    } else {
        target.stored()?
    };
    target.each(parts, cancel, review).await
}
