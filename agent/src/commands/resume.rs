use std::path::PathBuf;

use adapter_api::Result;
use serde_json::json;

use crate::cli::Global;
use crate::history::History;
use crate::pauses::{self, Resumed, Subject};
use crate::terminal;

/// End a sync's or a source's pause, and allow another logon after a refused one
///
/// A few failed logons lock an SAP user, so a refused one is not tried again until its secret
/// changes or this command is run. Resuming a source also resumes the syncs that failures paused.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  agent resume vbap\n  agent resume erp")]
pub struct Args {
    /// A source or a sync, by name or file
    name: String,
}

pub fn run(args: Args, global: &Global) -> Result<u8> {
    let project = global.load_project(&[PathBuf::from(&args.name)])?;
    let (source, syncs) = super::pause::named(&project, &args.name)?;
    // A damaged history must not keep a logon refused.
    let history = History::existing(&project.state_dir()).map_err(terminal::warning).ok().flatten();
    let sources = source.iter().map(|name| (name, Subject::Source(name)));
    for (name, subject) in sources.chain(syncs.iter().map(|name| (name, Subject::Sync(name)))) {
        let done = pauses::resume(&project, history.as_ref(), subject)?;
        if global.json {
            terminal::json(&json!(done));
        } else {
            tell(name, &done);
        }
    }
    Ok(0)
}

fn tell(name: &str, done: &Resumed) {
    let source = done.source.as_deref().unwrap_or_default();
    done.resumed.iter().for_each(|name| terminal::result(format_args!("{name}: resumed")));
    if done.cleared {
        terminal::result(format_args!("{source}: the next run will log on again"));
    }
    if done.source_is_paused {
        terminal::result(format_args!(
            "{name}: its source is paused until `agent resume {source}`"
        ));
    } else if done.resumed.is_empty() && !done.cleared {
        terminal::result(format_args!("{name}: not paused, and no refused logon was remembered"));
    }
}
