//! The listener, which hands each request to a system or to its control API.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{ConnectInfo, DefaultBodyLimit, State};
use axum::http::{StatusCode, request::Parts};
use axum::response::Response;
use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use url::Url;

use crate::host::Host;
use crate::http::{Reply, Request};
use crate::settings::FaultKind;
use crate::successfactors::is_tenant;
use crate::{DEFAULT_TENANT, Error, Result, Settings, control, faults, system_name};

const LARGEST_REQUEST: usize = 256 << 20;
const MOST_SYSTEMS: usize = 32;
/// The first segments of the paths that a system serves.
const ROOTS: [&str; 7] = ["sap", "sandbox", "odata", "oauth", "oauth2", "v1.0", "data"];

/// A running sandbox. It has its own threads, so it outlives the runtime that started it. Dropping it stops it.
pub struct Server {
    url: Url,
    own_url: Option<Url>,
    runtime: Option<Runtime>,
}

struct Systems {
    state_dir: PathBuf,
    /// The system at the root.
    main: String,
    settings: Settings,
    hosts: Mutex<HashMap<String, Arc<Host>>>,
}

impl Server {
    pub(crate) async fn start(
        address: SocketAddr,
        state_dir: &Path,
        main: &str,
        settings: Settings,
    ) -> Result<Self> {
        let systems = Arc::new(Systems {
            state_dir: state_dir.to_owned(),
            main: main.to_owned(),
            settings,
            hosts: Mutex::default(),
        });
        let own_url = systems.host(main).await?.own_url();
        Self::listen(address, systems, own_url).map_err(|cause| Error::Listen { address, cause })
    }

    fn listen(
        address: SocketAddr,
        systems: Arc<Systems>,
        own_url: Option<Url>,
    ) -> std::io::Result<Self> {
        let listener = std::net::TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        let url = Url::parse(&format!("http://{}/", listener.local_addr()?))
            .map_err(std::io::Error::other)?;
        let router = Router::new()
            .fallback(handle)
            .layer(DefaultBodyLimit::max(LARGEST_REQUEST))
            .with_state(systems);
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("sandbox")
            .enable_all()
            .build()?;
        runtime.spawn(async move {
            let listener =
                TcpListener::from_std(listener)?.tap_io(|stream| drop(stream.set_nodelay(true)));
            axum::serve(listener, router.into_make_service_with_connect_info::<SocketAddr>()).await
        });
        Ok(Self { url, own_url, runtime: Some(runtime) })
    }

    /// Where the main system answers, which for LDAP is another port.
    pub(crate) fn system_url(&self) -> &Url {
        self.own_url.as_ref().unwrap_or(&self.url)
    }

    /// The root, such as `http://127.0.0.1:8000/`.
    pub fn url(&self) -> &Url {
        &self.url
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

impl Systems {
    async fn host(&self, name: &str) -> Result<Arc<Host>> {
        let mut hosts = self.hosts.lock().await;
        if let Some(host) = hosts.get(name) {
            return Ok(host.clone());
        }
        if hosts.len() == MOST_SYSTEMS {
            return Err(Error::Usage(format!("one server holds at most {MOST_SYSTEMS} systems")));
        }
        let (state_dir, system, settings) =
            (self.state_dir.clone(), name.to_owned(), self.settings.clone());
        let host =
            Arc::new(spawn_blocking(move || Host::open(&state_dir, &system, settings)).await??);
        hosts.insert(name.to_owned(), host.clone());
        Ok(host)
    }

    /// The system that a path names, and the path within it.
    fn locate<'a>(&self, path: &'a str) -> Option<(String, &'a str)> {
        let mut segments = path.split('/').skip(1);
        let first = segments.next()?;
        if matches!(first, "odata" | "oauth") && !is_tenant(&self.main) {
            return Some((DEFAULT_TENANT.to_owned(), path));
        }
        if ROOTS.contains(&first) {
            return Some((self.main.clone(), path));
        }
        segments.next().filter(|second| ROOTS.contains(second))?;
        Some((system_name(first).ok()?, path.get(first.len() + 1..)?))
    }

    async fn answer(&self, peer: SocketAddr, head: Parts, body: Bytes) -> Result<Response> {
        let Some((name, path)) = self.locate(head.uri.path()) else {
            return Ok(plain(Reply::page(StatusCode::NOT_FOUND, "Service cannot be reached")));
        };
        let query = head.uri.query().unwrap_or_default();
        let authority = head.headers.get("host").and_then(|host| host.to_str().ok());
        let prefix = head.uri.path().strip_suffix(path).unwrap_or_default();
        let request = Request {
            base: format!("http://{}{prefix}", authority.unwrap_or_default()),
            method: head.method,
            path: path.to_owned(),
            query: query.to_owned(),
            parameters: url::form_urlencoded::parse(query.as_bytes()).into_owned().collect(),
            headers: head.headers,
            body,
        };
        let host = self.host(&name).await?;
        if !path.starts_with("/sandbox") {
            return host.answer(request).await;
        }
        // A web page could otherwise post to it from the user's own browser.
        if !peer.ip().to_canonical().is_loopback() || request.header("origin").is_some() {
            return Ok(plain(Reply::text(
                StatusCode::FORBIDDEN,
                "only programs on this machine may control the sandbox",
            )));
        }
        spawn_blocking(move || control::answer(&host, &request)).await?.map(plain)
    }
}

async fn handle(
    State(systems): State<Arc<Systems>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    head: Parts,
    body: Bytes,
) -> Response {
    systems.answer(peer, head, body).await.unwrap_or_else(|error| {
        let status = if error.is_usage() {
            StatusCode::BAD_REQUEST
        } else {
            StatusCode::INTERNAL_SERVER_ERROR
        };
        plain(Reply::text(status, error))
    })
}

fn plain(reply: Reply) -> Response {
    faults::send(reply, FaultKind::None)
}
