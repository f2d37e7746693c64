//! The tenant as a client sees it over HTTP.

mod changes;
mod logon;
mod paging;
mod queries;

use std::net::{Ipv4Addr, SocketAddr};

use reqwest::header::HeaderMap;
use reqwest::{Client, Method, RequestBuilder};
use serde_json::Value;
use tempfile::TempDir;

use crate::{Server, Settings};

const HISTORY: &str = "fromDate=1900-01-01&toDate=9999-12-31";

struct Hr {
    server: Server,
    state: TempDir,
    client: Client,
}

struct Answer {
    status: u16,
    headers: HeaderMap,
    text: String,
}

impl Answer {
    async fn to(request: RequestBuilder) -> Self {
        let reply = request.send().await.unwrap();
        let (status, headers) = (reply.status().as_u16(), reply.headers().clone());
        Self { status, headers, text: reply.text().await.unwrap() }
    }

    #[track_caller]
    fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text);
        serde_json::from_str(&self.text).unwrap()
    }

    #[track_caller]
    fn rows(&self) -> Vec<Value> {
        self.json()["d"]["results"].as_array().unwrap().clone()
    }

    fn next(&self) -> Option<String> {
        self.json()["d"]["__next"].as_str().map(str::to_owned)
    }

    #[track_caller]
    fn fails(&self, status: u16, text: &str) {
        assert!(
            self.status == status && self.text.contains(text),
            "{}: {}",
            self.status,
            self.text
        );
    }
}

impl Hr {
    async fn start(settings: &str) -> Self {
        let state = TempDir::new().unwrap();
        let listen = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
        let settings = Settings::from_query(settings).unwrap();
        let server = crate::serve(listen, state.path(), settings).await.unwrap();
        Self {
            server,
            state,
            client: Client::builder().no_proxy().tls_certs_only([]).build().unwrap(),
        }
    }

    /// A path is relative to the service root.
    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client
            .request(method, self.server.url().join("odata/v2/").unwrap().join(path).unwrap())
    }

    fn logged_on(&self, path: &str) -> RequestBuilder {
        self.request(Method::GET, path).basic_auth("api@ACME", Some("sandbox"))
    }

    async fn get(&self, path: &str) -> Answer {
        Answer::to(self.logged_on(path).header("accept", "application/json")).await
    }

    /// The rows of every page.
    async fn all(&self, path: &str) -> Vec<Value> {
        let (mut rows, mut next) = (Vec::new(), Some(path.to_owned()));
        while let Some(path) = next {
            let page = self.get(&path).await;
            rows.extend(page.rows());
            next = page.next();
        }
        rows
    }

    async fn control(&self, method: Method, path: &str, body: impl ToString) -> Value {
        Answer::to(self.request(method, &format!("/hr/sandbox/{path}")).body(body.to_string()))
            .await
            .json()
    }

    async fn post(&self, path: &str, body: impl ToString) -> Value {
        self.control(Method::POST, path, body).await
    }
}

fn column<'a>(rows: &'a [Value], name: &str) -> Vec<&'a str> {
    rows.iter().map(|row| row[name].as_str().unwrap()).collect()
}
