//! What a run did to one dataset.

use std::path::PathBuf;
use std::time::Duration;

use adapter_api::Error;
use engine::Outcome;
use serde_json::{Value, json};

use crate::secrets::redact;

pub struct Report {
    pub sync: String,
    /// For one of several entities.
    pub table: Option<String>,
    /// Unknown if the sync's file is broken.
    pub dataset: Option<PathBuf>,
    pub ending: Ending,
    pub took: Duration,
    pub sandbox: bool,
}

pub enum Ending {
    Done(Outcome),
    Skipped(String),
    Failed(Error),
}

impl Report {
    /// For a sync whose file cannot be loaded.
    pub fn broken(sync: &str, error: Error) -> Self {
        let (sync, ending) = (sync.into(), Ending::Failed(error));
        Self { sync, table: None, dataset: None, ending, took: Duration::ZERO, sandbox: false }
    }

    pub fn name(&self) -> String {
        self.table.iter().fold(self.sync.clone(), |sync, table| format!("{sync}/{table}"))
    }

    pub fn status(&self) -> &'static str {
        match &self.ending {
            Ending::Done(outcome) if outcome.awaits_review() => "pending_review",
            Ending::Done(_) => "ok",
            Ending::Skipped(_) => "skipped",
            Ending::Failed(_) => "failed",
        }
    }

    pub fn outcome(&self) -> Option<&Outcome> {
        if let Ending::Done(outcome) = &self.ending { Some(outcome) } else { None }
    }

    pub fn rows(&self) -> u64 {
        self.outcome().map_or(0, |outcome| outcome.rows)
    }

    /// Why it failed or was skipped, free of secrets.
    pub fn error(&self) -> Option<String> {
        match &self.ending {
            Ending::Done(_) => None,
            Ending::Skipped(reason) => Some(redact(reason)),
            Ending::Failed(error) => Some(redact(&error.to_string())),
        }
    }

    pub fn exit_code(&self) -> u8 {
        if let Ending::Failed(error) = &self.ending { error.kind.exit_code() } else { 0 }
    }

    pub fn to_json(&self) -> Value {
        let mut line = json!({
            "sync": self.sync,
            "table": self.table,
            "dataset": self.dataset.as_ref().map(|path| path.to_string_lossy()),
            "status": self.status(),
            "rows": self.rows(),
            "error": self.error(),
            "seconds": self.took.as_millis() as f64 / 1000.0,
            "sandbox": self.sandbox,
        });
        if let (Some(line), Value::Object(outcome)) = (line.as_object_mut(), json!(self.outcome()))
        {
            line.extend(outcome);
        }
        line
    }
}
