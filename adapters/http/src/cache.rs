//! Descriptions and listings, kept on disk for a while.

use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::state::{file_name, replace};

/// Begins each entry. An entry of any other format version is a miss.
const HEADER: &[u8] = b"agent-cache 1\n";

/// The entries of one service, client, language and user. A cache that cannot be used only costs time.
#[derive(Debug, Clone)]
pub struct Cache {
    folder: PathBuf,
}

impl Cache {
    pub(crate) fn new(folder: PathBuf) -> Self {
        Self { folder }
    }

    /// The entry, if it is younger than `time_to_live`.
    pub fn get<T: DeserializeOwned>(&self, key: &str, time_to_live: Duration) -> Option<T> {
        serde_json::from_slice(&self.get_bytes(key, time_to_live)?).ok()
    }

    pub fn put(&self, key: &str, value: &impl Serialize) {
        if let Ok(bytes) = serde_json::to_vec(value) {
            self.put_bytes(key, &bytes);
        }
    }

    pub fn get_bytes(&self, key: &str, time_to_live: Duration) -> Option<Bytes> {
        let path = self.path(key);
        if path.metadata().ok()?.modified().ok()?.elapsed().ok()? >= time_to_live {
            return None;
        }
        let entry = Bytes::from(std::fs::read(path).ok()?);
        entry.starts_with(HEADER).then(|| entry.slice(HEADER.len()..))
    }

    pub fn put_bytes(&self, key: &str, bytes: &[u8]) {
        if let Err(error) = replace(&self.path(key), &[HEADER, bytes]) {
            tracing::warn!("cannot write to the cache {}: {error}", self.folder.display());
        }
    }

    pub fn remove(&self, key: &str) {
        let _ = std::fs::remove_file(self.path(key));
    }

    fn path(&self, key: &str) -> PathBuf {
        self.folder.join(file_name(&[key]))
    }
}
