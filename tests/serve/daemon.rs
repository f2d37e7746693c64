//! `agent serve` in a process of its own, and calls to it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use reqwest::header::HeaderMap;
use reqwest::{Client, Method, RequestBuilder};
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::support::{Project, block_on};

pub const TOKEN: &str = "the-token-of-these-tests";

/// Killed when dropped.
pub struct Daemon {
    child: Child,
    log: NamedTempFile,
    pub client: Client,
    /// Without a slash at its end.
    pub url: String,
    pub sign_in: String,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Daemon {
    pub fn start(project: &Project, args: &[&str]) -> Self {
        Self::spawn(Self::command(project).args(args))
    }

    /// On a free loopback port, with [`TOKEN`].
    pub fn command(project: &Project) -> Command {
        let mut command = project.command(&["serve", "--json", "--listen", "127.0.0.1:0"]);
        command.env("AGENT_API_TOKEN", TOKEN);
        command
    }

    pub fn spawn(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let mut child = command.stderr(File::create(log.path()).unwrap()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let client = Client::builder().no_proxy().tls_certs_only([]).pool_max_idle_per_host(0);
        let client = client.redirect(reqwest::redirect::Policy::none()).build().unwrap();
        let mut daemon = Self { child, log, client, url: String::new(), sign_in: String::new() };
        let Ok(line) = serde_json::from_str::<Value>(&line) else { panic!("it did not start") };
        daemon.url = line["url"].as_str().unwrap().into();
        daemon.sign_in = line["sign_in"].as_str().unwrap().into();
        daemon
    }

    /// A request with no token.
    pub fn anonymous(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url))
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.anonymous(method, path).bearer_auth(TOKEN)
    }

    pub fn get(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::GET, path))
    }

    pub fn post(&self, path: &str, body: &str) -> Reply {
        Reply::to(self.request(Method::POST, path).body(body.to_owned()))
    }

    /// Asks until the reply is as wanted, and returns it.
    #[track_caller]
    pub fn until(&self, path: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        let mut last = Value::Null;
        let held = holds_soon(|| {
            last = self.get(path).json();
            wanted(&last)
        });
        assert!(held, "{path} stayed {last:#}");
        last
    }

    /// What it has written to stderr.
    pub fn log(&self) -> String {
        fs::read_to_string(self.log.path()).unwrap()
    }

    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// Waits for the process to end, and returns its exit code.
    pub fn wait(&mut self) -> Option<i32> {
        eventually("the daemon ends", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().code()
    }

    pub fn stop(mut self) {
        self.signal("TERM");
        assert_eq!(self.wait(), Some(0));
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }
    }
}

impl Reply {
    pub fn to(request: RequestBuilder) -> Self {
        block_on(async {
            let reply = request.send().await.unwrap();
            let (status, headers) = (reply.status().as_u16(), reply.headers().clone());
            Self { status, headers, text: reply.text().await.unwrap() }
        })
    }

    #[track_caller]
    pub fn is(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.text);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.text.contains(text), "`{text}` is not in:\n{}", self.text);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).expect(&self.text)
    }
}

#[track_caller]
pub fn eventually(what: &str, condition: impl FnMut() -> bool) {
    assert!(holds_soon(condition), "waited in vain until {what}");
}

fn holds_soon(mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(Duration::from_millis(40));
    }
    true
}
