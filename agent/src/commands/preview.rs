use adapter_api::Result;
use engine::Job;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::target::{Answer, Target, TargetArgs, key_names};
use crate::cli::Global;
use crate::terminal;

/// Show the source's columns and first rows, changing nothing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agent preview syncs/vbap.yaml --limit 3")]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// How many rows to show
    #[arg(long, value_name = "N", default_value_t = 10)]
    limit: u16,
    /// Allow a function or a report to run in the source
    #[arg(long)]
    execute: bool,
}

pub async fn run(args: Args, global: &Global, cancel: &CancellationToken) -> Result<u8> {
    let target = Target::load(args.target, global)?;
    let preview = async |job: Job| {
        let name = job.name.clone();
        let preview = engine::preview(job, args.limit.into(), args.execute).await?;
        let (description, rows) = (preview.description, preview.rows.as_ref());
        let key = key_names(&description);
        let not_run = "Reading rows runs code in the source. Add --execute to allow it.";
        let text = [
            format!("{name}: {}", description.object),
            terminal::columns(&description.columns, &key),
            rows.map_or(Ok(not_run.into()), terminal::rows)?,
        ];
        let json = json!({
            "object": description.object,
            "key": key,
            "columns": terminal::columns_json(&description.columns),
            "rows": rows.map(terminal::rows_json).transpose()?,
        });
        Ok(Answer::new(&text, json))
    };
    target.each(target.selected(cancel).await?, cancel, preview).await
}
