//! Users and groups.

use std::collections::BTreeMap;

use adapter_api::{Error, Result};
use adapter_http::Url;
use futures::{StreamExt, TryStreamExt};
use serde_json::Value;

use super::graph::{Graph, Record, id_of, is_removed};
use super::{Position, link};
use crate::SYNC_ID;
use crate::directory::{MANAGER_ID, Sink, Task};

/// Beyond so many objects, reading the whole collection takes fewer requests than asking for each.
const MOST_SINGLE_READS: usize = 500;

/// A value for each field: `None` if Graph has not mentioned it, `Some(None)` if it is cleared.
type Cells = Vec<Option<Option<Box<str>>>>;

/// By id; `None` for a removed object.
type Objects = BTreeMap<String, Option<Cells>>;

/// Several values stand on a line each.
fn text(value: &Value) -> Option<Box<str>> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.as_str().into()),
        Value::Array(items) if items.is_empty() => None,
        Value::Array(items) => {
            Some(items.iter().filter_map(text).collect::<Vec<_>>().join("\n").into())
        }
        other => Some(other.to_string().into()),
    }
}

/// Applies what a record mentions, and leaves the rest.
fn merge(cells: &mut Cells, fields: &[String], record: &Record) {
    for (cell, field) in cells.iter_mut().zip(fields) {
        if field != MANAGER_ID {
            let found = record.iter().find(|(name, _)| name.eq_ignore_ascii_case(field));
            *cell = found.map(|(_, value)| text(value)).or(cell.take());
        } else if let Some(manager) = record.get("manager") {
            *cell = Some(text(&manager["id"]));
        } else if let Some(changes) = record.get("manager@delta").and_then(Value::as_array) {
            for change in changes {
                let id = Some(text(&change["id"]));
                if change.get("@removed").is_none() {
                    *cell = id;
                } else if *cell == id {
                    *cell = None;
                }
            }
        }
    }
}

struct Collection<'a> {
    graph: &'a Graph,
    name: &'a str,
    fields: &'a [String],
}

impl Collection<'_> {
    fn select(&self, manager: Option<&str>) -> String {
        let spelled = self.fields.iter().map(String::as_str).filter(|field| *field != "id");
        let spelled = spelled.filter_map(|it| if it == MANAGER_ID { manager } else { Some(it) });
        ["id"].into_iter().chain(spelled).collect::<Vec<_>>().join(",")
    }

    /// An object may come in several parts, anywhere in the round, so it is whole only at the end.
    async fn round(&self, url: Url) -> Result<(Objects, String)> {
        let mut objects = Objects::new();
        let link = self.graph.round(url, |record| {
            let object = objects.entry(id_of(&record)?.to_owned()).or_default();
            if is_removed(&record) {
                *object = None;
            } else {
                let cells = object.get_or_insert_with(|| vec![None; self.fields.len()]);
                merge(cells, self.fields, &record);
            }
            Ok(())
        });
        let link = link.await?;
        Ok((objects, link))
    }

    async fn all(&self) -> Result<(Objects, String)> {
        let select = self.select(Some("manager"));
        self.round(self.graph.url(&[self.name, "delta"], &[("$select", &select)])).await
    }

    async fn one(&self, id: String) -> Result<(String, Option<Cells>)> {
        let select = self.select(None);
        let mut options = vec![("$select", select.as_str())];
        if self.fields.iter().any(|field| field == MANAGER_ID) {
            options.push(("$expand", "manager($select=id)"));
        }
        let record: Record = match self.graph.get(self.graph.url(&[self.name, &id], &options)).await
        {
            Err(fault) if fault.status == Some(404) => return Ok((id, None)),
            record => record?,
        };
        if !id_of(&record)?.eq_ignore_ascii_case(&id) {
            return Err(Error::source(format!("asked for {id}, Graph sent another object")));
        }
        let mut cells = vec![None; self.fields.len()];
        merge(&mut cells, self.fields, &record);
        Ok((id, Some(cells)))
    }

    async fn these(&self, ids: Vec<String>) -> Result<Objects> {
        if ids.len() > MOST_SINGLE_READS {
            let (mut all, _) = self.all().await?;
            return Ok(ids.into_iter().map(|id| (id.clone(), all.remove(&id).flatten())).collect());
        }
        let reads = futures::stream::iter(ids).map(|id| self.one(id));
        reads.buffer_unordered(self.graph.0.client().concurrency()).try_collect().await
    }

    /// A change names only the fields that changed, so the rest are fetched.
    async fn changed(&self, from: &str) -> Result<(Objects, String)> {
        let (mut changes, link) = self.round(self.graph.resumed(self.name, from)).await?;
        let present = changes.iter().filter(|(_, cells)| cells.is_some());
        let present = present.map(|(id, _)| id.clone()).collect();
        for (id, mut whole) in self.these(present).await? {
            // A replica that answers the second request may not have the change yet.
            let changed = changes.remove(&id).flatten().unwrap_or_default();
            for (cell, change) in whole.iter_mut().flatten().zip(changed) {
                *cell = change.or(cell.take());
            }
            changes.insert(id, whole);
        }
        Ok((changes, link))
    }
}

pub async fn read(
    graph: &Graph,
    name: &str,
    fields: &[String],
    task: Task,
    sink: &mut Sink,
) -> Result<Position> {
    let collection = Collection { graph, name, fields };
    let is_delta = matches!(task, Task::Changed(_));
    let (objects, next) = match task {
        Task::All => collection.all().await?,
        Task::Changed(from) => collection.changed(link(&from.get()?, name)?).await?,
        Task::Lookup(ids) => (collection.these(ids).await?, String::new()),
    };
    let mut removed = Vec::new();
    for (id, cells) in objects {
        match cells {
            Some(cells) => sink.row(&id, |at| cells[at].as_ref()?.as_deref()).await?,
            None => removed.extend(is_delta.then_some(id)),
        }
    }
    sink.touch(SYNC_ID, removed).await?;
    Ok([(name.to_owned(), next)].into())
}
