//! The members of groups. Graph's delta of groups says nothing when a member is deleted or restored, so
//! the delta of users is followed beside it.

use std::collections::{BTreeMap, BTreeSet};

use adapter_api::Result;
use adapter_http::Url;
use futures::{StreamExt, TryStreamExt};
use serde_json::Value;

use super::graph::{Graph, Record, id_of, is_removed};
use super::{GROUPS, Position, USERS, link};
use crate::directory::{GROUP_ID, MEMBER_ID, Sink, Task};

/// `user`, `group`, `device` and so on.
fn type_of(record: &Record) -> &str {
    let name = record.get("@odata.type").and_then(Value::as_str);
    name.and_then(|name| name.rsplit('.').next()).unwrap_or("user")
}

pub async fn read(graph: &Graph, task: Task, sink: &mut Sink) -> Result<Position> {
    match task {
        Task::All => all(graph, sink).await,
        Task::Changed(from) => changed(graph, &from.get()?, sink).await,
        Task::Lookup(groups) => of_groups(graph, groups, sink).await.map(|()| Position::new()),
    }
}

/// Each id in a round, with whether its object exists.
async fn ids(graph: &Graph, url: Url) -> Result<(BTreeMap<String, bool>, String)> {
    let mut ids = BTreeMap::new();
    let link = graph.round(url, |record| {
        ids.insert(id_of(&record)?.to_owned(), !is_removed(&record));
        Ok(())
    });
    let link = link.await?;
    Ok((ids, link))
}

async fn all(graph: &Graph, sink: &mut Sink) -> Result<Position> {
    let mut groups = BTreeMap::<String, BTreeMap<String, String>>::new();
    let url = graph.url(&[GROUPS, "delta"], &[("$select", "id,members")]);
    let group_link = graph.round(url, |group| {
        if is_removed(&group) {
            groups.remove(id_of(&group)?);
            return Ok(());
        }
        let members = groups.entry(id_of(&group)?.to_owned()).or_default();
        let changes = group.get("members@delta").and_then(Value::as_array);
        for member in changes.into_iter().flatten().filter_map(Value::as_object) {
            if is_removed(member) {
                members.remove(id_of(member)?);
            } else {
                members.insert(id_of(member)?.to_owned(), type_of(member).to_owned());
            }
        }
        Ok(())
    });
    let group_link = group_link.await?;
    // Read second, so that it has every user who was a member above.
    let (users, user_link) = ids(graph, graph.url(&[USERS, "delta"], &[("$select", "id")])).await?;
    for (group, members) in &groups {
        let mut living = Vec::new();
        for (id, kind) in members {
            let exists = match kind.as_str() {
                "user" => users.get(id) == Some(&true),
                "group" => groups.contains_key(id),
                _ => true,
            };
            living.extend(exists.then_some((id.as_str(), kind.as_str())));
        }
        sink.members(group, living.into_iter()).await?;
    }
    Ok([(GROUPS.to_owned(), group_link), (USERS.to_owned(), user_link)].into())
}

async fn changed(graph: &Graph, from: &Position, sink: &mut Sink) -> Result<Position> {
    let (mut next, mut groups, mut removed) = (Position::new(), BTreeSet::new(), Vec::new());
    for collection in [GROUPS, USERS] {
        let (ids, link) = ids(graph, graph.resumed(collection, link(from, collection)?)).await?;
        next.insert(collection.to_owned(), link);
        for (id, exists) in ids {
            if exists {
                // It may be restored, and its memberships with it.
                let holders = graph.related(collection, &id, "memberOf").await?;
                for holder in holders.iter().filter(|holder| type_of(holder) == "group") {
                    groups.insert(id_of(holder)?.to_owned());
                }
            } else {
                removed.push(id.clone());
            }
            groups.extend((collection == GROUPS).then_some(id));
        }
    }
    let groups = Vec::from_iter(groups);
    of_groups(graph, groups.clone(), sink).await?;
    sink.touch(GROUP_ID, groups).await?;
    sink.touch(MEMBER_ID, removed).await?;
    Ok(next)
}

async fn of_groups(graph: &Graph, groups: Vec<String>, sink: &mut Sink) -> Result<()> {
    let reads = futures::stream::iter(groups).map(|group| async move {
        graph.related(GROUPS, &group, "members").await.map(|members| (group, members))
    });
    let mut reads = reads.buffer_unordered(graph.0.client().concurrency());
    while let Some((group, records)) = reads.try_next().await? {
        let mut members = BTreeMap::new();
        for record in &records {
            members.insert(id_of(record)?, type_of(record));
        }
        sink.members(&group, members.into_iter()).await?;
    }
    Ok(())
}
