//! Which sync of the project a subscription belongs to.
//!
//! SAP keeps one subscription for each service and user, with no name on it, and a first load
//! cancels the one before. So the project notes the owner, and whoever reads holds a lock.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind::NotFound, Write};
use std::path::PathBuf;

use adapter_api::config::{SourceConfig, SyncConfig};
use adapter_api::{Context, Error, ErrorKind, Result};
use adapter_http::{Url, file_name, open_lock, storage_error};
use serde::{Deserialize, Serialize};

use super::provider::Provider;

const FORMAT: u32 = 1;

/// The subscriptions of one user in one system.
pub struct Claims {
    folder: PathBuf,
    host: String,
    client: String,
    user: String,
}

pub struct Claim {
    path: PathBuf,
    service: String,
    pub sync: String,
    /// Whether the user asked for a reload, which may cancel a subscription of unknown origin.
    pub takes_over: bool,
}

/// The right to read the subscription, until dropped.
pub struct Lock {
    file: File,
    path: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Note {
    format: u32,
    sync: String,
}

impl Claims {
    pub fn new(base: &Url, source: &SourceConfig, context: &Context) -> Self {
        let named = context.sandbox.as_deref().and_then(|url| Url::parse(url).ok());
        let url = named.as_ref().unwrap_or(base);
        let pair = source.username_password.as_ref().and_then(|it| it.expose().split_once(':'));
        let auth = source.auth.as_ref();
        let other = auth.and_then(|auth| auth.username.as_deref().or(auth.client_id.as_deref()));
        Self {
            folder: context.state_dir.join("subscriptions"),
            host: url[url::Position::BeforeHost..url::Position::AfterPort].to_owned(),
            client: source.client.clone().unwrap_or_else(|| "default client".into()),
            user: pair.map(|(user, _)| user).or(other).unwrap_or_default().to_uppercase(),
        }
    }

    /// What a token is valid for, besides its service. A host may change its name; a token of
    /// another system is found out by not being in its history.
    pub fn system(&self) -> String {
        self.client.clone()
    }

    pub fn on(&self, provider: &Provider, sync: &SyncConfig) -> Claim {
        let service = provider.service.root().path().to_uppercase();
        let identity = [&self.host, &self.client, &self.user, &service].map(String::as_str);
        Claim {
            path: self.folder.join(file_name(&identity)),
            service: provider.service_name.clone(),
            sync: sync.claim.sync.clone(),
            takes_over: sync.claim.takes_over
                || adapter_api::config::is_on(sync.reset_incremental_state),
        }
    }
}

impl Claim {
    /// The sync that last made a first load.
    pub fn owner(&self) -> Result<Option<String>> {
        let text = match fs::read(&self.path) {
            Err(error) if error.kind() == NotFound => return Ok(None),
            text => text.map_err(|error| storage_error(&self.path, error))?,
        };
        match serde_json::from_slice::<Note>(&text) {
            Ok(note) if note.format > FORMAT => {
                let message = format!("{} has format {}", self.path.display(), note.format);
                Err(Error::storage(message).remedy("Upgrade agent."))
            }
            note => Ok(note.ok().map(|note| note.sync)),
        }
    }

    pub fn lock(&self) -> Result<Lock> {
        let file = open_lock(&self.path).map_err(|error| storage_error(&self.path, error))?;
        match file.try_lock() {
            Ok(()) => Ok(Lock { file, path: self.path.clone() }),
            Err(TryLockError::Error(error)) => Err(storage_error(&self.path, error)),
            Err(TryLockError::WouldBlock) => match self.owner()? {
                Some(owner) if owner == self.sync => {
                    let message = format!("{owner} is reading {} at the moment", self.service);
                    Err(Error::new(ErrorKind::Busy, message).remedy("Stop it first."))
                }
                owner => Err(self.shared_with(owner.as_deref().unwrap_or("that is running"))),
            },
        }
    }

    pub fn shared_with(&self, owner: &str) -> Error {
        Error::config(format!(
            "the sync {owner} is subscribed to {} already, and SAP keeps one subscription for each service and user",
            self.service
        ))
        .remedy("Give this sync a `service` or an SAP user of its own, or end the other's subscription with `agent unsubscribe`.")
        .key("obj")
    }
}

impl Lock {
    pub fn claim_for(&mut self, sync: &str) -> Result<()> {
        let note = serde_json::json!(Note { format: FORMAT, sync: sync.to_owned() }).to_string();
        let written = self.file.set_len(0).and_then(|()| self.file.write_all(note.as_bytes()));
        written
            .and_then(|()| self.file.sync_all())
            .map_err(|error| storage_error(&self.path, error))
    }

    pub fn give_up(self) -> Result<()> {
        self.file.set_len(0).map_err(|error| storage_error(&self.path, error))
    }
}
