//! The sandbox over real HTTP, against what is known of real systems.

mod control;
mod data;
mod readers;
mod transports;

use reqwest::{Client, RequestBuilder};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{PASSWORD, Server, Settings, USER};

struct Fixture {
    server: Server,
    client: Client,
    folder: TempDir,
}

impl Fixture {
    async fn start(query: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let settings = Settings::from_query("rows=120").unwrap().with_query(query).unwrap();
        let server =
            crate::serve(([127, 0, 0, 1], 0).into(), folder.path(), settings).await.unwrap();
        Self { server, client: Client::builder().no_proxy().build().unwrap(), folder }
    }

    fn url(&self, path: &str) -> url::Url {
        self.server.url().join(path).unwrap()
    }

    fn request(&self, function: &str, input: Value, output: &[&str]) -> RequestBuilder {
        let path = format!("sap/palantir/v2/function/{}/writeback", function.replace('/', "%2F"));
        self.client
            .post(self.url(&path))
            .json(&json!({"commit": false, "input": input, "output": output}))
    }

    async fn call(&self, function: &str, input: Value, output: &[&str]) -> Value {
        let request = self.request(function, input, output).basic_auth(USER, Some(PASSWORD));
        request.send().await.unwrap().json().await.unwrap()
    }

    /// The lines that RFC_READ_TABLE returns, or the name of its exception or dump.
    async fn read(
        &self,
        table: &str,
        fields: &str,
        options: &[&str],
        mut input: Value,
    ) -> Result<Vec<String>, String> {
        input["QUERY_TABLE"] = table.into();
        input["FIELDS"] =
            fields.split_whitespace().map(|name| json!({"FIELDNAME": name})).collect();
        input["OPTIONS"] = options.iter().map(|line| json!({"TEXT": line})).collect();
        let reply = self.call("RFC_READ_TABLE", input, &["DATA", "ET_DATA"]).await;
        if let Some(code) = reply["error"]["code"].as_str() {
            return Err(code.to_owned());
        }
        let lines = [("DATA", "WA"), ("ET_DATA", "LINE")].into_iter().flat_map(|(table, field)| {
            reply[table]
                .as_array()
                .into_iter()
                .flatten()
                .map(move |row| row[field].as_str().unwrap().to_owned())
        });
        Ok(lines.collect())
    }

    async fn control(&self, method: &str, path: &str, body: &str) -> Value {
        let request =
            self.client.request(method.parse().unwrap(), self.url(&format!("sandbox/{path}")));
        let text = request.body(body.to_owned()).send().await.unwrap().text().await.unwrap();
        serde_json::from_str(&text).unwrap_or(text.into())
    }

    async fn set(&self, query: &str) {
        assert_eq!(self.control("POST", "settings", query).await, json!({}));
    }

    /// The first value of the first row.
    async fn value(&self, sql: &str) -> Value {
        let reply = self.control("POST", "sql", sql).await;
        let row = reply["rows"][0].as_object().unwrap_or_else(|| panic!("{reply}"));
        row.values().next().unwrap().clone()
    }
}
