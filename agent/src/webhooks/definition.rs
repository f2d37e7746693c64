//! A file in `webhooks/`.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use adapter_api::config::{Secret, SourceType, Switch};
use adapter_api::{Error, Result, did_you_mean};
use adapter_sap::call::{Call, Transport};
use adapter_sap::writeback::Writer;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::inputs::{Declared, Input};
use super::template::Task;
use crate::project::{Project, SourceDef};
use crate::secrets;
use crate::yaml::Node;

/// A function that callers may run.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WebhookConfig {
    /// The kind of task.
    #[serde(rename = "type")]
    _kind: Option<TaskType>,
    /// The SAP source. Optional where there is only one.
    source: Option<String>,
    /// What it does, for those who call it.
    pub description: Option<String>,
    /// Each input's type; one that ends in `?` may be left out. Default: those that the task names.
    inputs: Option<std::collections::BTreeMap<String, Declared>>,
    /// JSON with `function-name`, `inputs`, `output` and `remote`, and `{{json NAME}}` for each input.
    task: String,
    /// Whether the change is committed. Default: true.
    commit: Option<Switch>,
    /// Whose logon the function runs under. Default: `technical`, the source's.
    #[serde(default)]
    pub run_as: RunAs,
    /// A token that admits to this webhook alone. Its `{{placeholder}}` is a secret of the source.
    pub token: Option<Secret>,
}

#[derive(Deserialize, JsonSchema)]
enum TaskType {
    #[serde(rename = "sap-run-function-webhook-task-v0")]
    RunFunction,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RunAs {
    #[default]
    Technical,
    Caller,
}

pub struct Webhook {
    pub config: WebhookConfig,
    pub source: Arc<SourceDef>,
    pub task: Task,
    /// In the order in which the task names them.
    pub inputs: Vec<Input>,
    pub(super) writer: OnceCell<Writer>,
    token: OnceLock<Result<Option<String>>>,
    tree: Node,
}

impl Webhook {
    pub(super) fn load(project: &Project, path: &Path) -> Result<Self> {
        let tree = Node::read(path, &project.label(path))?;
        Self::define(project, tree.to()?, &tree).map_err(|error| match error.key {
            Some(_) => tree.locate(error),
            None => error,
        })
    }

    fn define(project: &Project, config: WebhookConfig, tree: &Node) -> Result<Self> {
        let source = source_of(project, config.source.as_deref())?;
        let task = Task::parse(&config.task).map_err(|error| error.key("task"))?;
        let inputs = inputs_of(&config, &task).map_err(|error| error.key("inputs"))?;
        // A blank one would otherwise pass for none.
        if config.token.as_ref().is_some_and(|token| token.expose().trim().is_empty()) {
            return Err(Error::config("the token is empty").key("token"));
        }

        let (writer, token) = Default::default();
        let webhook = Self { config, source, task, inputs, writer, token, tree: tree.clone() };
        for name in webhook.secret_names() {
            secrets::check_name(&name).map_err(|error| error.key("token"))?;
        }
        webhook.check_route().map_err(|error| error.key("task"))?;
        Ok(webhook)
    }

    fn check_route(&self) -> Result<()> {
        let source = &self.source.config;
        let url = match &self.task.context {
            Some(name) => &adapter_sap::find_context(&source.contexts, name)?.url,
            None => &source.url,
        };
        let call = Call::once(&self.task.function);
        // A URL that is a secret is checked when it is known.
        let transport = Transport::of(url).unwrap_or(Transport::Addon);
        if self.commits() { call.commit() } else { call }.check(transport)
    }

    pub fn commits(&self) -> bool {
        self.config.commit.is_none_or(|switch| switch.0)
    }

    pub(super) fn secret_names(&self) -> Vec<String> {
        let placeholders = self.tree.get("token").into_iter().flat_map(secrets::placeholders);
        placeholders.map(|(name, _)| name.into()).collect()
    }

    /// Its own token, if it has one, with the secrets filled in.
    pub fn token(&self, project: &Project) -> Result<Option<&str>> {
        let fill = || {
            let Some(node) = self.tree.get("token") else { return Ok(None) };
            let filled = secrets::fill(node, &self.source.name, &project.secrets())?;
            Ok(filled.text().map(str::trim).filter(|it| !it.is_empty()).map(String::from))
        };
        self.token.get_or_init(fill).as_ref().map(Option::as_deref).map_err(Error::clone)
    }

    /// Adds the file and line of the task.
    pub fn locate(&self, error: Error) -> Error {
        self.tree.locate(error.key("task"))
    }
}

fn source_of(project: &Project, named: Option<&str>) -> Result<Arc<SourceDef>> {
    let is_sap = |source: &SourceDef| source.config.kind == SourceType::Sap;
    let source = match named {
        Some(name) => project.source_file(name).map_err(|error| error.key("source"))?.1,
        None => {
            // A broken source counts, or a slip in one file would send writes to another system.
            let all = project.sources().values();
            let mut fitting = all.filter(|file| file.loaded.as_deref().map_or(true, is_sap));
            fitting.next().filter(|_| fitting.next().is_none()).ok_or_else(|| {
                Error::config("the key `source` is missing")
                    .remedy("Name the SAP source that it writes to.")
                    .key("source")
            })?
        }
    };
    Some(source.loaded.clone()?).filter(|source| is_sap(source)).ok_or_else(|| {
        Error::config("a webhook needs a source of type magritte-sap-source").key("source")
    })
}

fn inputs_of(config: &WebhookConfig, task: &Task) -> Result<Vec<Input>> {
    let used = task.input_names();
    let Some(declared) = &config.inputs else {
        return Ok(used.into_iter().map(|name| Input::new(name, Declared::ANY)).collect());
    };
    let inputs = used.iter().map(|&name| {
        declared.get(name).map(|kind| Input::new(name, *kind)).ok_or_else(|| {
            let near = did_you_mean(name, declared.keys().map(String::as_str));
            let remedy = near.map_or("Add it there.".into(), |it| format!("Did you mean `{it}`?"));
            Error::config(format!("the task uses `{name}`, which `inputs` lacks")).remedy(remedy)
        })
    });
    let inputs = inputs.collect::<Result<_>>()?;
    match declared.keys().find(|name| !used.contains(name.as_str())) {
        Some(name) => Err(Error::config(format!("the task does not use the input `{name}`"))
            .remedy(format!("Write {{{{json {name}}}}} where its value belongs, or remove it."))),
        None => Ok(inputs),
    }
}
