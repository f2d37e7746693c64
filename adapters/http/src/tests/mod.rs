//! The client against a scripted server on loopback.

mod limits;
mod logon;
mod replies;
mod tls;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use adapter_api::Context;
use adapter_api::config::SourceConfig;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use crate::{Client, Failure, Reply, Request, Retry};

const PASSWORD: &str = "pa55 w&rd";

/// Gives the raw reply to a request, from its text and its number. An empty one closes the connection.
type Script = Box<dyn Fn(&str, usize) -> Vec<u8> + Send + Sync>;

struct Server {
    url: String,
    state: Arc<State>,
}

struct State {
    script: Script,
    delay: Duration,
    requests: Mutex<Vec<String>>,
    connections: AtomicUsize,
    running: AtomicUsize,
    peak: AtomicUsize,
}

impl Server {
    async fn start(script: impl Fn(&str, usize) -> Vec<u8> + Send + Sync + 'static) -> Self {
        Self::with(Box::new(script), Duration::ZERO, None).await
    }

    async fn with(script: Script, delay: Duration, tls: Option<TlsAcceptor>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let [connections, running, peak] = [0; 3].map(AtomicUsize::new);
        let state = Arc::new(State {
            script,
            delay,
            requests: Mutex::default(),
            connections,
            running,
            peak,
        });
        let shared = state.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let (state, tls) = (shared.clone(), tls.clone());
                state.connections.fetch_add(1, Ordering::SeqCst);
                tokio::spawn(async move {
                    match tls {
                        Some(tls) => state.converse(tls.accept(socket).await?).await,
                        None => state.converse(socket).await,
                    }
                });
            }
        });
        Self { url, state }
    }

    fn requests(&self) -> Vec<String> {
        self.state.requests.lock().unwrap().clone()
    }
}

impl State {
    async fn converse(&self, socket: impl AsyncRead + AsyncWrite + Unpin) -> std::io::Result<()> {
        let mut socket = BufReader::new(socket);
        loop {
            let mut request = String::new();
            while !request.ends_with("\r\n\r\n") {
                if socket.read_line(&mut request).await? == 0 {
                    return Ok(());
                }
            }
            let length = request.lines().find_map(|line| line.strip_prefix("content-length: "));
            let length = length.map_or(0, |length| length.parse().unwrap());
            (&mut socket).take(length).read_to_string(&mut request).await?;
            let reply = {
                let mut requests = self.requests.lock().unwrap();
                requests.push(request.clone());
                (self.script)(&request, requests.len())
            };
            self.peak.fetch_max(self.running.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
            tokio::time::sleep(self.delay).await;
            self.running.fetch_sub(1, Ordering::SeqCst);
            socket.write_all(&reply).await?;
            socket.flush().await?;
            if reply.is_empty() || String::from_utf8_lossy(&reply).contains("connection: close") {
                return socket.shutdown().await;
            }
        }
    }
}

fn reply(status: u16, headers: &[&str], body: impl AsRef<[u8]>) -> Vec<u8> {
    let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
    let length = body.as_ref().len();
    let head = format!("HTTP/1.1 {status} X\r\n{headers}content-length: {length}\r\n\r\n");
    [head.as_bytes(), body.as_ref()].concat()
}

fn ok(_: &str, _: usize) -> Vec<u8> {
    reply(200, &[], "fine")
}

/// A project's folder, in which any number of clients stand for as many processes.
struct Project(TempDir);

impl Project {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn context(&self, name: &str) -> Context {
        let project_dir = self.0.path().to_owned();
        Context {
            name: name.into(),
            state_dir: project_dir.join(".agent"),
            project_dir,
            sandbox: None,
        }
    }

    fn client(&self, config: &SourceConfig) -> Client {
        Client::new(config, &self.context("erp")).unwrap()
    }
}

fn source(server: &Server) -> SourceConfig {
    let username_password = Some(format!("USER:{PASSWORD}").into());
    SourceConfig { url: server.url.clone(), username_password, ..SourceConfig::default() }
}

fn request(client: &Client) -> Request {
    Request::get(client.base().clone())
}

async fn get(client: &Client) -> Result<Reply, Failure> {
    client.send(request(client)).await
}

fn quickly() -> Retry {
    Retry { delay: Duration::from_millis(1), ..Retry::default() }
}
