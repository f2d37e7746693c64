use std::fs;
use std::path::PathBuf;

use adapter_api::{Error, Result};
use serde_json::json;

use crate::cli::Global;
use crate::{files, terminal};

/// The repository's example project, as paths and contents; see `build.rs`.
const EXAMPLE: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/example.rs"));
const IGNORED: (&str, &str) = (".gitignore", "/datasets/\n/.agent/\n");

/// Write a project that runs on the built-in sandbox
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agent init demo && cd demo && agent sync syncs/vbap.yaml")]
pub struct Args {
    /// Where to write it [default: here]
    dir: Option<PathBuf>,
}

pub fn run(args: Args, global: &Global) -> Result<u8> {
    let dir = args.dir.or_else(|| global.project.clone()).unwrap_or_default();
    if fs::read_dir(dir.join("sources")).is_ok_and(|mut entries| entries.next().is_some()) {
        let dir = files::resolved(&PathBuf::from(".").join(dir));
        return Err(Error::config(format!("{} is a project already", dir.display()))
            .remedy("Name another folder."));
    }
    for (name, content) in EXAMPLE.iter().chain([&IGNORED]) {
        let path = dir.join(name);
        let written = files::create(&path, content)?;
        if global.json {
            terminal::json(&json!({"file": path.to_string_lossy(), "written": written}));
        } else {
            let verb = if written { "wrote" } else { "kept " };
            terminal::result(format_args!("{verb} {}", path.display()));
        }
    }
    if !global.json {
        let first = dir.join("syncs/vbap.yaml");
        terminal::result(format_args!(
            "\nIts sources are simulated. Try: agent sync {}",
            first.display()
        ));
    }
    Ok(0)
}
