//! The listener.

use std::net::SocketAddr;
use std::path::Path;

use url::Url;

use crate::{Error, Result, Settings};

/// A running sandbox. Dropping it stops it.
pub struct Server {
    url: Url,
}

impl Server {
    pub(crate) async fn start(_: SocketAddr, _: &Path, name: &str, _: Settings) -> Result<Self> {
        Err(Error::Usage(format!("there is no system {name}")))
    }

    /// The root, such as `http://127.0.0.1:8000/`.
    pub fn url(&self) -> &Url {
        &self.url
    }

    pub(crate) fn detach(self) -> Url {
        self.url
    }
}
