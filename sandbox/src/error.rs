//! What can go wrong in running the sandbox, as opposed to the failures that it simulates.

use std::path::PathBuf;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The caller asked for something that the sandbox does not have: a setting, a system, a table.
    #[error("sandbox: {0}")]
    Usage(String),
    #[error("sandbox: cannot use {}: {cause}", path.display())]
    File { path: PathBuf, cause: String },
    #[error("sandbox: cannot listen on {address}: {cause}")]
    Listen { address: std::net::SocketAddr, cause: std::io::Error },
    #[error("sandbox: {0}")]
    Database(#[from] rusqlite::Error),
    #[error("sandbox: {0}")]
    Stopped(#[from] tokio::task::JoinError),
}

impl Error {
    /// Whether the remedy is to change the command line or the source's URL.
    pub fn is_usage(&self) -> bool {
        matches!(self, Self::Usage(_))
    }
}
