use std::path::PathBuf;

use adapter_api::Result;
use serde_json::json;

use crate::cli::Global;
use crate::{adapters, terminal};

/// Allow another logon after a refused one
///
/// A few failed logons lock an SAP user, so a refused one is not tried again until its secret
/// changes or this command is run.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agent resume erp")]
pub struct Args {
    /// A source, or a sync that uses it
    name: String,
}

pub fn run(args: Args, global: &Global) -> Result<u8> {
    let path = PathBuf::from(&args.name);
    let project = global.load_project(std::slice::from_ref(&path))?;
    let source = match project.source_file(&args.name) {
        Ok((source, _)) => source.clone(),
        Err(error) if project.syncs(std::slice::from_ref(&path)).is_err() => return Err(error),
        Err(_) => project.sync(&path)?.source.name.clone(),
    };
    let cleared = adapters::clear_refused_logon(&project.state_dir(), &source)?;
    if global.json {
        terminal::json(&json!({"source": source, "cleared": cleared}));
    } else if cleared {
        terminal::result(format_args!("{source}: the next run will log on again"));
    } else {
        terminal::result(format_args!("{source}: no refused logon was remembered"));
    }
    Ok(0)
}
