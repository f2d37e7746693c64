//! Embeds the repository's example project for `agent init`, and the console's files.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    embed("example.rs", "..", &["sources", "syncs", "webhooks"], &["yaml"])?;
    embed("console.rs", ".", &["console"], &["html", "css", "js", "svg"])
}

/// Writes a slice of `("folder/name", text)`.
fn embed(
    output: &str,
    base: &str,
    folders: &[&str],
    extensions: &[&str],
) -> Result<(), Box<dyn Error>> {
    let base = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join(base);
    let mut entries = Vec::new();
    for folder in folders {
        let path = base.join(folder);
        // Watching a folder that does not exist would rebuild the agent every time.
        let Ok(files) = fs::read_dir(&path) else { continue };
        println!("cargo::rerun-if-changed={}", path.display());
        for file in files {
            let (path, name) = file.map(|file| (file.path(), file.file_name()))?;
            if path.extension().is_some_and(|found| extensions.iter().any(|it| found == *it)) {
                let name = format!("{folder}/{}", name.display());
                entries.push(format!("({name:?}, include_str!({path:?}))"));
            }
        }
    }
    entries.sort();
    let list = format!("&[{}]", entries.join(", "));
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join(output), list)?)
}
