use adapter_api::Result;
use engine::{Job, Start};
use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;

use super::sync::StartArgs;
use super::target::{Answer, Target, TargetArgs, key_names};
use crate::cli::Global;
use crate::project::SyncDef;
use crate::secrets::redact;
use crate::terminal;

/// Show what the next run would do, reading no rows
///
/// Prints the filter with its dates resolved, the cursor, the reader, and the interfaces and
/// authorisations that the run needs.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agent plan syncs/vbap.yaml")]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    start: StartArgs,
}

pub async fn run(args: Args, global: &Global, cancel: &CancellationToken) -> Result<u8> {
    let target = Target::load(args.target, global)?;
    let start: Start = args.start.into();
    let explain = async |job: Job| {
        let mut lines = vec![("sync".to_owned(), job.name.clone())];
        let plan = engine::plan(job, start.clone()).await?;
        lines.extend(plan.lines.into_iter().chain(without_effect(&target.sync)));
        for (label, value) in &mut lines {
            (*label, *value) = (label.to_lowercase(), redact(value));
        }
        let description = plan.description;
        let warnings: Vec<String> = description.warnings.iter().map(|it| redact(it)).collect();
        warnings.iter().for_each(terminal::warning);
        let json = json!({
            "object": description.object,
            "transaction": description.transaction,
            "key": key_names(&description),
            "plan": by_label(&lines[1..]),
            "warnings": warnings,
        });
        Ok(Answer::new(&[terminal::fields(lines)], json))
    };
    target.each(target.selected(cancel).await?, cancel, explain).await
}

/// Keys that only steer the paging of Foundry's add-on.
fn without_effect(sync: &SyncDef) -> Option<(String, String)> {
    let (source, sync) = (&sync.source.config, &sync.config);
    let mut fields = sync.incremental_field.iter().flat_map(|names| &names.0);
    let keys = [
        source.use_tsv_format.map(|_| "useTsvFormat"),
        source.use_kernel_json_serialization.map(|_| "useKernelJsonSerialization"),
        sync.fetch_option.map(|_| "fetchOption"),
        fields.any(|field| field == "pointer").then_some("incrementalField: pointer"),
    ];
    let keys: Vec<&str> = keys.into_iter().flatten().collect();
    (!keys.is_empty()).then(|| ("no effect".into(), keys.join(", ")))
}

/// The values of a label that repeats are joined.
fn by_label(lines: &[(String, String)]) -> Map<String, Value> {
    let mut labelled = Map::new();
    for (label, value) in lines {
        let earlier = labelled.get(label).and_then(Value::as_str);
        let value = earlier.map_or_else(|| value.clone(), |earlier| format!("{earlier}; {value}"));
        labelled.insert(label.clone(), value.into());
    }
    labelled
}
