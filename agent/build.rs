//! Embeds the repository's example project for `agent init`.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let repository = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("..");
    let mut entries = Vec::new();
    for folder in ["sources", "syncs", "webhooks"] {
        let path = repository.join(folder);
        // Watching a folder that does not exist would rebuild the agent every time.
        let Ok(files) = fs::read_dir(&path) else { continue };
        println!("cargo::rerun-if-changed={}", path.display());
        for file in files {
            let (path, name) = file.map(|file| (file.path(), file.file_name()))?;
            if path.extension().is_some_and(|extension| extension == "yaml") {
                let name = format!("{folder}/{}", name.display());
                entries.push(format!("({name:?}, include_str!({path:?}))"));
            }
        }
    }
    entries.sort();
    let list = format!("&[{}]", entries.join(", "));
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("example.rs"), list)?)
}
