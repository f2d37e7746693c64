use std::path::{Path, PathBuf};

use adapter_api::Result;
use serde_json::json;

use crate::cli::Global;
use crate::pauses::{self, Subject};
use crate::project::Project;
use crate::terminal;

/// Keep `serve` from starting a sync, or all of a source's syncs
///
/// A run in progress finishes and a stream stops. The pause lasts until `agent resume`, across
/// restarts. `agent sync` and webhooks are not affected.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  agent pause vbap\n  agent pause erp")]
pub struct Args {
    /// A source or a sync, by name or file
    name: String,
}

pub fn run(args: Args, global: &Global) -> Result<u8> {
    let project = global.load_project(&[PathBuf::from(&args.name)])?;
    let (source, syncs) = named(&project, &args.name)?;
    // Of a source and a sync with one name, the source's pause covers both meanings.
    let subjects: Vec<Subject> = match &source {
        Some(source) => vec![Subject::Source(source)],
        None => syncs.iter().map(|sync| Subject::Sync(sync)).collect(),
    };
    for subject in subjects {
        pauses::pause(&project.state_dir(), subject, None)?;
        let (kind, name, what) = match subject {
            Subject::Sync(name) => ("sync", name, "paused"),
            Subject::Source(name) => ("source", name, "all of this source's syncs are paused"),
        };
        if global.json {
            terminal::json(&json!({kind: name, "paused": true}));
        } else {
            terminal::result(format_args!("{name}: {what} until `agent resume {name}`"));
        }
    }
    Ok(0)
}

/// The source and the syncs that a name, a file or a folder stands for; at least one of them.
pub(super) fn named(project: &Project, name: &str) -> Result<(Option<String>, Vec<String>)> {
    let source = project.source_file(name).map(|(source, _)| source.clone());
    let syncs = project.syncs(&[Path::new(name).into()]);
    match (source, syncs) {
        (Err(_), Err(error)) if error.remedy.is_some() => Err(error),
        (Err(error), Err(_)) => Err(adapter_api::Error {
            message: format!("there is no source or sync `{name}`"),
            ..error
        }),
        (source, syncs) => {
            Ok((source.ok(), syncs.into_iter().flatten().map(|file| file.name).collect()))
        }
    }
}
