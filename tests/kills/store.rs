//! Where a dataset's bytes come from.

use std::fs;
use std::path::{Path, PathBuf};

pub trait Store {
    /// Every file, by its path from the root with `/` between the names.
    fn list(&self) -> Vec<String>;

    fn read(&self, path: &str) -> Option<Vec<u8>>;
}

pub struct Folder(pub PathBuf);

impl Store for Folder {
    fn list(&self) -> Vec<String> {
        let mut paths = Vec::new();
        walk(&self.0, "", &mut paths);
        paths.sort();
        paths
    }

    fn read(&self, path: &str) -> Option<Vec<u8>> {
        fs::read(self.0.join(path)).ok()
    }
}

fn walk(folder: &Path, prefix: &str, paths: &mut Vec<String>) {
    for entry in fs::read_dir(folder).into_iter().flatten().map(Result::unwrap) {
        let path = format!("{prefix}{}", entry.file_name().to_str().unwrap());
        if entry.file_type().unwrap().is_dir() {
            walk(&entry.path(), &format!("{path}/"), paths);
        } else {
            paths.push(path);
        }
    }
}
