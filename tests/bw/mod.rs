//! InfoProviders, BEx queries and reports.

mod providers;
mod queries;
mod reports;
mod requests;

use serde_json::Value;

use crate::support::{Project, Rows, Sandbox};

const TRANSPORTS: [&str; 2] = ["/sap/palantir", "/sap/bc/soap/rfc"];

/// A project whose sync `it` has these keys.
fn project(sandbox: &Sandbox, kind: &str, keys: &str) -> Project {
    let project = sandbox.project();
    define(&project, kind, keys);
    project
}

fn define(project: &Project, kind: &str, keys: &str) {
    project
        .add_sync("it", &format!("type: magritte-sap-source-adapter\nsapType: {kind}\n{keys}\n"));
}

/// Makes another sandbox the context B50.
fn add_context(project: &Project, other: &Sandbox) {
    let url = other.url(TRANSPORTS[1]);
    let context =
        format!("contexts:\n  B50: {{url: '{url}', usernamePassword: 'FOUNDRY:sandbox'}}\n");
    project.write("sources/erp.yaml", project.read("sources/erp.yaml") + &context);
}

fn load(project: &Project) -> Rows {
    project.sync("it");
    project.dataset("it")
}

/// The sorted rows of an SQL query on the sandbox's own storage.
fn stored(sandbox: &Sandbox, sql: &str) -> Vec<Vec<String>> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    let row = |row: &Value| row.as_object().unwrap().values().map(text).collect();
    let reply = sandbox.post("/sandbox/sql", sql);
    let mut rows: Vec<Vec<String>> = reply["rows"].as_array().unwrap().iter().map(row).collect();
    rows.sort();
    rows
}

/// The sum of a decimal column, in units of its last place.
fn total(rows: &Rows, column: &str) -> i64 {
    rows.column(column).iter().map(|text| text.replace('.', "").parse::<i64>().unwrap()).sum()
}

fn number(sandbox: &Sandbox, sql: &str) -> i64 {
    stored(sandbox, sql)[0][0].parse().unwrap()
}

fn calls(sandbox: &Sandbox, function: &str) -> u64 {
    sandbox.get("/sandbox/counters")["calls"][function].as_u64().unwrap_or(0)
}
