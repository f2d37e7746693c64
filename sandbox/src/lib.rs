//! Simulated source systems, served over their real protocols. See `docs/sandbox.md`.

mod control;
mod counters;
mod error;
mod faults;
mod host;
mod http;
mod masterdata;
mod random;
mod sap;
mod server;
pub mod settings;
mod successfactors;
#[cfg(test)]
mod tests;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};
use url::Url;

pub use error::{Error, Result};
pub use server::Server;
pub use settings::Settings;

pub const SCHEME: &str = "sandbox";
pub const USER: &str = "FOUNDRY";
pub const PASSWORD: &str = "sandbox";
pub const CLIENT: &str = "100";
const DEFAULT_SYSTEM: &str = "erp";
const DEFAULT_TENANT: &str = "hr";

/// Starts the system that a `sandbox://` URL names, and returns the same path as an `http://` URL on loopback.
///
/// One server runs for each system and settings, until the process ends. Its data is kept in `state_dir`.
pub async fn resolve(url: &Url, state_dir: &Path) -> Result<Url> {
    type Identity = (PathBuf, String, Settings);
    static RUNNING: tokio::sync::Mutex<Vec<(Identity, Server)>> =
        tokio::sync::Mutex::const_new(Vec::new());

    let system = system_name(url.host_str().unwrap_or_default())?;
    let settings = Settings::from_query(url.query().unwrap_or_default())?;
    let identity = (state_dir.to_owned(), system.clone(), settings.clone());
    let mut running = RUNNING.lock().await;
    let mut resolved = match running.iter().find(|(known, _)| *known == identity) {
        Some((_, server)) => server.system_url().clone(),
        None => {
            let listen = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
            let server = Server::start(listen, state_dir, &system, settings).await?;
            let root = server.system_url().clone();
            running.push((identity, server));
            root
        }
    };
    resolved.set_path(url.path());
    Ok(resolved)
}

/// Serves every system on one port until the returned server is dropped: `erp` at `/`, any other at `/<name>/`.
pub async fn serve(listen: SocketAddr, state_dir: &Path, settings: Settings) -> Result<Server> {
    Server::start(listen, state_dir, DEFAULT_SYSTEM, settings).await
}

/// What [`change`] is to do. With no count given it makes 10 inserts, 10 updates and 2 deletes.
#[derive(clap::Args, Clone, Debug, Default, Deserialize)]
#[command(about = None, long_about = None)]
#[serde(default, deny_unknown_fields)]
pub struct Changes {
    /// Rows to create
    #[arg(long, default_value_t = 0)]
    pub inserts: u32,
    /// Rows to change
    #[arg(long, default_value_t = 0)]
    pub updates: u32,
    /// Rows to delete
    #[arg(long, default_value_t = 0)]
    pub deletes: u32,
    /// Makes the choice of rows and values repeatable
    #[arg(long)]
    pub seed: Option<u64>,
    /// Stamp the changes this many seconds in the past, as a late commit does
    #[arg(long, default_value_t = 0, value_name = "SECONDS")]
    pub late: u32,
    /// The system, as in sandbox://SYSTEM/ [default: erp, or hr for one of its entity sets]
    #[arg(long)]
    pub system: Option<String>,
}

/// How many rows of the object were changed. Rows of its headers and items are not counted.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Changed {
    pub object: String,
    pub inserted: u32,
    pub updated: u32,
    pub deleted: u32,
}

/// Changes an object's rows as an application would, in one transaction. Blocks; safe beside running servers.
pub fn change(state_dir: &Path, object: &str, changes: Changes) -> Result<Changed> {
    let usual = if successfactors::has_entity(object) { DEFAULT_TENANT } else { DEFAULT_SYSTEM };
    let system = system_name(changes.system.as_deref().unwrap_or(usual))?;
    if let Some(product) = masterdata::product(&system) {
        return masterdata::change(state_dir, &system, product, object, &changes);
    }
    if successfactors::is_tenant(&system) {
        return successfactors::change(state_dir, &system, object, &changes);
    }
    let store = sap::store::Store::open(state_dir, &system, &Settings::from_query("")?)?;
    store.with(|database| {
        database.begin()?;
        let now = sap::Moment::remembered(database)?;
        let changed = sap::model::change(database, now, object, &changes)?;
        database.end(true).map(|()| changed)
    })
}

/// Nothing here is left half-changed by a panic, so a poisoned lock is still good.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The name becomes a file name, so it is kept plain.
fn system_name(name: &str) -> Result<String> {
    let plain = |c: char| c.is_ascii_alphanumeric() || c == '-';
    if (1..=30).contains(&name.len()) && name.chars().all(plain) {
        return Ok(name.to_ascii_lowercase());
    }
    Err(Error::Usage(format!(
        "`{name}` cannot name a system; use up to 30 letters, digits and hyphens, as in sandbox://erp/sap/palantir"
    )))
}
