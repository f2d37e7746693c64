//! SLT queues and extractors, as syncs and as streams.

mod changes;
mod following;
mod kafka;
mod recovery;
mod services;

use std::fs::File;
use std::process::{Child, Command};

use reqwest::Method;
use serde_json::{Value, json};

use crate::serve::daemon::eventually;
use crate::support::{Output, Project, Sandbox, block_on};

const SERVICE: &str = "/sap/opu/odata/sap/ZZSTOCK_SRV";

const STOCK: &str = "table ZSTOCK | Stock
*MANDT CLNT
*ITEM NUMC 6
PLANT CHAR 4
AMOUNT CURR 13,2
COUNTED DATS";

/// A sandbox that replicates ZSTOCK, which starts with the items 1 to 5, and a project with the sync `stock`.
pub struct Stock {
    pub sandbox: Sandbox,
    pub project: Project,
}

impl Stock {
    pub fn new(settings: &str, keys: &str) -> Self {
        let sandbox = Sandbox::start(&format!("rows=10&slt-tables=ZSTOCK&{settings}"));
        sandbox.post("/sandbox/tables", STOCK);
        let stock = Self { project: sandbox.project(), sandbox };
        (1..=5).for_each(|item| stock.insert(item, "1000"));
        stock.define("stock", keys);
        stock
    }

    pub fn define(&self, name: &str, keys: &str) {
        self.project.add_sync(name, &format!("sapType: slt\nobj: ZSTOCK\nretryDelay: 5ms\n{keys}"));
    }

    pub fn sql(&self, statements: &str) -> Value {
        self.sandbox.post("/sandbox/sql", statements)
    }

    pub fn insert(&self, item: u32, plant: &str) {
        self.sql(&format!(
            "INSERT INTO ZSTOCK VALUES ('100', '{item:06}', '{plant}', '1.50', '20260131')"
        ));
    }

    pub fn set(&self, item: u32, assignment: &str) {
        self.sql(&format!("UPDATE ZSTOCK SET {assignment} WHERE ITEM = '{item:06}'"));
    }

    pub fn delete(&self, item: u32) {
        self.sql(&format!("DELETE FROM ZSTOCK WHERE ITEM = '{item:06}'"));
    }

    pub fn configure(&self, settings: &str) {
        self.sandbox.post("/sandbox/settings", settings);
    }

    pub fn calls(&self, name: &str) -> u64 {
        self.sandbox.get("/sandbox/counters")["calls"][name].as_u64().unwrap_or(0)
    }

    /// Runs the sync, and returns how many rows it wrote.
    #[track_caller]
    pub fn sync(&self) -> u64 {
        self.project.sync("stock")["rows"].as_u64().unwrap()
    }

    /// The dataset's records after the first five, such as `update 2`, in the order of `_sequence`.
    pub fn changes(&self) -> Vec<String> {
        let mut rows = self.project.dataset("stock").sorted(&["_sequence", "_change", "ITEM"]);
        rows.sort_by_key(|row| row[0].parse::<i64>().unwrap());
        rows.iter()
            .skip(5)
            .map(|row| format!("{} {}", row[1], row[2].trim_start_matches('0')))
            .collect()
    }

    /// Another program with the same SAP user reads from the service.
    pub fn rival(&self, resource: &str) -> Value {
        let url = self.sandbox.url(&format!("{SERVICE}/{resource}"));
        block_on(async {
            let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
            let request =
                client.request(Method::GET, url).basic_auth(sandbox::USER, Some(sandbox::PASSWORD));
            let request = request
                .header("accept", "application/json")
                .header("prefer", "odata.track-changes");
            let reply = request.send().await.unwrap().error_for_status().unwrap();
            reply.json::<Value>().await.unwrap()["d"].take()
        })
    }

    pub fn is_subscribed(&self) -> bool {
        let function = "SubscribedToEntityOfZSTOCK";
        self.rival(function)[function]["SubscribedFlag"] == json!(true)
    }
}

/// `agent stream --json` in the background. Killed when dropped.
pub struct Following<'a> {
    project: &'a Project,
    child: Child,
}

impl<'a> Following<'a> {
    pub fn start(project: &'a Project, args: &[&str]) -> Self {
        Self::spawn(project, project.command(&[&["stream", "--json"], args].concat()))
    }

    pub fn spawn(project: &'a Project, mut command: Command) -> Self {
        let file = |name| File::create(project.path(name)).unwrap();
        Self { child: command.stdout(file("out")).stderr(file("err")).spawn().unwrap(), project }
    }

    /// Waits until the polls have written this many rows in all.
    #[track_caller]
    pub fn until_written(&self, rows: u64) {
        eventually(&format!("{rows} rows are written"), || {
            let text = self.project.read("out");
            let polls = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
            let polls: Vec<_> = polls.collect();
            assert!(polls.iter().all(|poll| poll["status"] == "running"), "{text}");
            polls.iter().filter_map(|poll| poll["rows"].as_u64()).sum::<u64>() >= rows
        });
    }

    #[track_caller]
    pub fn until_warned(&self, text: &str) {
        eventually(text, || self.project.read("err").contains(text));
    }

    pub fn stop(self) -> Output {
        let pid = self.child.id().to_string();
        assert!(Command::new("kill").args(["-TERM", &pid]).status().unwrap().success());
        self.wait()
    }

    pub fn wait(mut self) -> Output {
        eventually("the stream ends", || self.child.try_wait().unwrap().is_some());
        let code = self.child.wait().unwrap().code();
        Output { code, stdout: self.project.read("out"), stderr: self.project.read("err") }
    }
}

impl Drop for Following<'_> {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
