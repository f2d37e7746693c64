//! Sets that can be read only through a parent: finding that out, and the rows that parents hold.

use std::sync::Arc;
use std::time::Duration;

use adapter_api::{Column, Error, Result};
use arrow_array::cast::AsArray;
use arrow_array::{RecordBatch, UInt32Array};
use serde::{Deserialize, Serialize};

use super::matching::{Matched, groups};
use crate::metadata::{EntitySet, Metadata, Property};
use crate::{
    Decoder, EdmType, Fault, Field, Pages, Parent, Query, Route, Scope, Service, Version,
    table_name,
};

/// Each costs one or two requests.
const MAX_PARENTS_TRIED: usize = 4;

/// How a set that the user may read is reached.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Access {
    Direct,
    Through(Parent),
}

/// Asks for one record. Only a success is kept, so a permission that is granted counts at once.
///
/// `keep` is how old a kept answer may be.
pub async fn probe(
    service: &Service,
    set: &EntitySet,
    version: Version,
    scope: Scope,
    keep: Duration,
) -> Result<Access, Fault> {
    let (cache, key) = (service.client().cache(), format!("access {}", set.name));
    if let Some(access) = cache.get(&key, keep) {
        return Ok(access);
    }
    let query = Query {
        parameters: scope.parameters,
        conditions: scope.conditions,
        ..one_key(set, version)
    };
    let access = match ask(service, &query).await {
        Ok(()) => Access::Direct,
        Err(fault) if fault.is_rejection() => {
            Access::Through(find_parent(service, set).await?.ok_or(fault)?)
        }
        Err(fault) => return Err(fault),
    };
    cache.put(&key, &access);
    Ok(access)
}

fn one_key(set: &EntitySet, version: Version) -> Query {
    Query { select: set.entity.key.clone(), top: Some(1), ..Query::new(&set.name, version) }
}

async fn ask(service: &Service, query: &Query) -> Result<(), Fault> {
    service.get(service.url(query), &Service::headers(query)).await.map(drop)
}

async fn find_parent(service: &Service, set: &EntitySet) -> Result<Option<Parent>, Fault> {
    let metadata = service.metadata_at_hand().await?;
    let Some(set) = metadata.set(&set.name) else { return Ok(None) };
    for parent in service.profile().parents(set, &metadata).into_iter().take(MAX_PARENTS_TRIED) {
        match try_parent(service, set, &Child::new(parent.clone(), &metadata)?).await {
            Ok(()) => return Ok(Some(parent)),
            Err(fault) if fault.is_denial() => {}
            Err(fault) => return Err(fault),
        }
    }
    Ok(None)
}

async fn try_parent(service: &Service, set: &EntitySet, child: &Child) -> Result<(), Fault> {
    let version = child.version;
    let mut parents = one_key(&child.parent, version);
    let pairs = match &child.route {
        Route::Filter(pairs) => pairs,
        Route::Expand(navigation) => {
            parents.select.push(navigation.clone());
            parents.expand.push(navigation.clone());
            return ask(service, &parents).await;
        }
    };
    parents.select = child.link.iter().map(Field::query_path).collect();
    let decoder = Arc::new(Decoder::new(child.link.clone(), Vec::new()));
    let Some((page, _)) = Pages::of(service, &parents, None, decoder).on_demand().next().await?
    else {
        return Ok(());
    };
    let fields: Vec<_> = pairs
        .iter()
        .filter_map(|(_, own)| set.entity.property(own).cloned().map(Field::new))
        .collect();
    // Without any parent there is no child to read either.
    match groups(&fields, &page.rows.slice(0, page.rows.num_rows().min(1)), version).pop() {
        Some(group) => {
            ask(service, &Query { conditions: group.conditions, ..one_key(set, version) }).await
        }
        None => Ok(()),
    }
}

/// The way to a child set's records.
pub struct Child {
    pub parent: EntitySet,
    pub route: Route,
    /// The parent's fields whose values each child row carries.
    pub link: Vec<Field>,
    version: Version,
}

impl Child {
    pub fn new(Parent { set, route }: Parent, metadata: &Metadata) -> Result<Self> {
        let gone = || {
            Error::source(format!("its parent {set} has changed in the metadata"))
                .remedy("Set refreshMetadata.")
        };
        let parent = metadata.set(&set).ok_or_else(gone)?.clone();
        let names: Vec<&String> = match &route {
            Route::Filter(pairs) => pairs.iter().map(|(name, _)| name).collect(),
            Route::Expand(_) => parent.entity.key.iter().collect(),
        };
        let link =
            names.into_iter().map(|name| parent.entity.property(name).cloned().map(Field::new));
        let link = link.collect::<Option<_>>().ok_or_else(gone)?;
        Ok(Self { parent, route, link, version: metadata.version })
    }

    pub fn columns(&self) -> impl Iterator<Item = Column> {
        let table = table_name(&self.parent.name);
        self.link.iter().map(move |field| Column {
            name: format!("__parent_{table}_{}", field.name),
            ..field.column()
        })
    }

    /// What is read of each parent: the link, the rest of its key, and last any expanded navigation.
    pub fn parent_fields(&self) -> Vec<Field> {
        let entity = &self.parent.entity;
        let unlinked =
            entity.key.iter().filter(|name| !self.link.iter().any(|field| field.name == **name));
        let unlinked = unlinked.filter_map(|name| entity.property(name).cloned());
        let expanded = self.navigation().map(|name| Property::new(name, EdmType::Json, ""));
        self.link.iter().cloned().chain(unlinked.chain(expanded).map(Field::new)).collect()
    }

    pub fn navigation(&self) -> Option<&String> {
        if let Route::Expand(navigation) = &self.route { Some(navigation) } else { None }
    }
}

/// The children in the last column of `parents`, each with its parent's row.
pub fn expanded(parents: &RecordBatch, decoder: &Decoder) -> Result<Matched> {
    let mut records = Vec::new();
    let mut owners = Vec::new();
    let cells = parents.columns().last().and_then(|cells| cells.as_string_opt::<i32>());
    for (row, json) in cells.into_iter().flatten().enumerate() {
        let children = match json.unwrap_or("[]") {
            many if many.starts_with('[') => serde_json::from_str(many),
            one => serde_json::from_str(one).map(|child| vec![child]),
        };
        let children: Vec<&serde_json::value::RawValue> =
            children.map_err(|error| Error::source(error.to_string()))?;
        owners.extend(std::iter::repeat_n(row as u32, children.len()));
        records.extend(children.into_iter().map(|child| child.get()));
    }
    let page = decoder.page(format!("[{}]", records.join(",")).as_bytes())?;
    Ok(Matched { records: page.rows, wanted: UInt32Array::from(owners) })
}
