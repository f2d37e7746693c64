//! The resources under `/odata/v2`.

use std::fmt::Write;
use std::sync::Arc;

use axum::http::StatusCode;
use serde_json::json;

use super::failure::Failure;
use super::odata::edm::EntitySet;
use super::odata::query::{Query, Shape, wants_json};
use super::odata::value::{Row, Type, Value};
use super::odata::{Page, Service, atom, filter, json};
use super::paging::Pager;
use super::view::View;
use super::{Tenant, clock, model};
use crate::Settings;
use crate::counters::Counters;
use crate::http::{Reply, Request};
use crate::settings::{FaultKind, lists};

const XML: &str = "application/xml;charset=utf-8";

/// One request of a user who has logged on.
pub struct Call<'a> {
    pub tenant: &'a Tenant,
    pub request: &'a Request,
    pub settings: &'a Settings,
    pub counters: &'a Counters,
    pub fault: FaultKind,
}

impl<'a> Call<'a> {
    /// `path` is decoded, and relative to the service root.
    pub fn answer(&self, path: &str) -> Result<Reply, Failure> {
        let store = &self.tenant.store;
        if path == "$metadata" {
            self.counters.called("$metadata");
            let all = || model::metadata(&store.schema, &Vec::from_iter(&store.schema.sets));
            return Ok(Reply::new(StatusCode::OK, XML, store.metadata.clone().unwrap_or_else(all)));
        }
        if let Some(names) = path.strip_suffix("/$metadata") {
            self.counters.called(path);
            let sets: Vec<_> =
                names.split(',').map(|name| self.set(name)).collect::<Result<_, _>>()?;
            return Ok(Reply::new(StatusCode::OK, XML, model::metadata(&store.schema, &sets)));
        }
        if path.is_empty() {
            return Ok(self.service_document());
        }
        if path == "refreshMetadata" {
            self.counters.called(path);
            return Ok(Reply::new(StatusCode::NO_CONTENT, "text/plain", ""));
        }
        let view = View::new(store, self.request, clock(self.settings))?;
        let (name, rest) = path.split_at(path.find(['(', '/']).unwrap_or(path.len()));
        let set = self.set(name)?;
        match rest.strip_prefix('(').and_then(|rest| rest.rsplit_once(')')) {
            Some((key, rest)) => self.entry(&view, set, key, rest),
            None if rest.is_empty() => self.collection(&view, set),
            None if rest == "/$count" => {
                self.counters.called("$count");
                let count = view.find(set, self.query(set)?.filter)?.len();
                Ok(Reply::new(StatusCode::OK, "text/plain;charset=utf-8", count.to_string()))
            }
            None => Err(Failure::not_found(format!("Resource {path} is not found."))),
        }
    }

    fn set(&self, name: &str) -> Result<&'a EntitySet, Failure> {
        self.tenant.store.schema.set(name).ok_or_else(|| Failure::unknown_set(name))
    }

    fn service_document(&self) -> Reply {
        let names = self.tenant.store.schema.sets.iter().map(|set| &set.name);
        if wants_json(self.request) {
            return Reply::json(
                StatusCode::OK,
                &json!({"d": {"EntitySets": Vec::from_iter(names)}}),
            );
        }
        let mut xml =
            format!(r#"{}<service xmlns="http://www.w3.org/2007/app"><workspace>"#, atom::PROLOGUE);
        names.for_each(|name| _ = write!(xml, r#"<collection href="{name}"/>"#));
        Reply::new(StatusCode::OK, XML, xml + "</workspace></service>")
    }

    fn query(&self, set: &'a EntitySet) -> Result<Query<'a>, Failure> {
        let denied = &self.settings.tenant.denied_fields;
        let viewable = |set: &EntitySet, at: usize| {
            let property = &set.properties[at];
            property.visible && !lists(denied, &format!("{}.{}", set.name, property.name))
        };
        let query = Query::parse(self.request, &self.tenant.store.schema, set, &viewable)?;
        self.permit(&query.shape)?;
        Ok(query)
    }

    fn permit(&self, shape: &Shape) -> Result<(), Failure> {
        if lists(&self.settings.tenant.denied_sets, &shape.set.name) {
            return Err(Failure::forbidden(&shape.set.name));
        }
        shape
            .links
            .iter()
            .flat_map(|(_, expanded)| expanded)
            .try_for_each(|shape| self.permit(shape))
    }

    fn collection(&self, view: &View, set: &'a EntitySet) -> Result<Reply, Failure> {
        let mut query = self.query(set)?;
        let Self { request, fault, .. } = *self;
        let (settings, snapshots) = (&self.settings.tenant, &self.tenant.snapshots);
        let (mut page, mode) =
            Pager { view, set, request, settings, snapshots, fault }.page(&mut query)?;
        self.counters.called(mode);
        self.spoil(&query.shape, &mut page);
        Ok(self.feed(view, &query.shape, &page).with_header("x-sf-paging", mode.to_owned()))
    }

    /// A read by key finds a row whatever its status or dates.
    fn entry(
        &self,
        view: &View,
        set: &'a EntitySet,
        key: &str,
        rest: &str,
    ) -> Result<Reply, Failure> {
        let missing = || Failure::not_found(format!("{} with key ({key}) not found!", set.name));
        let row = self.tenant.store.table(set).rows.get(&filter::key(key, set)?).cloned();
        let Some(name) = rest.strip_prefix('/') else {
            let shape = self.query(set)?.shape;
            return Ok(self.single(
                view,
                &shape,
                &row.filter(|_| rest.is_empty()).ok_or_else(missing)?,
            ));
        };
        let navigation = set.navigation(name)?;
        let shape = self.query(&self.tenant.store.schema.sets[navigation.target])?.shape;
        let rows = view.related(navigation, &row.ok_or_else(missing)?);
        if navigation.many {
            return Ok(self.feed(view, &shape, &Page { rows, count: None, next: None }));
        }
        Ok(self.single(view, &shape, rows.first().ok_or_else(missing)?))
    }

    fn spoil(&self, shape: &Shape, page: &mut Page) {
        let Request { base, path, query, .. } = self.request;
        match self.fault {
            FaultKind::ShortPage => page.rows.truncate(page.rows.len() * 9 / 10),
            FaultKind::NextLoop => page.next = Some(format!("{base}{path}?{query}")),
            // Another origin to a client, yet this same server.
            FaultKind::NextForeign => {
                let names = ["//127.0.0.1", "//localhost"];
                let here = usize::from(base.contains(names[1]));
                page.next =
                    page.next.take().map(|next| next.replacen(names[here], names[1 - here], 1));
            }
            FaultKind::BadValue => {
                let is_typed = |at: &&usize| shape.set.properties[**at].kind != Type::String;
                if let (Some(row), Some(at)) =
                    (page.rows.last_mut(), shape.properties.iter().rfind(is_typed))
                {
                    Arc::make_mut(row)[*at] = Value::text("n/a");
                }
            }
            _ => {}
        }
    }

    fn is_json(&self) -> bool {
        wants_json(self.request) && self.fault != FaultKind::Atom
    }

    fn feed(&self, view: &View, shape: &Shape, page: &Page) -> Reply {
        let render = if self.is_json() { json::feed } else { atom::feed };
        self.reply(shape, page.rows.len(), render(view, shape, page))
    }

    fn single(&self, view: &View, shape: &Shape, row: &Row) -> Reply {
        let render = if self.is_json() { json::single } else { atom::single };
        self.reply(shape, 1, render(view, shape, row))
    }

    fn reply(&self, shape: &Shape, rows: usize, mut body: String) -> Reply {
        if let (FaultKind::RepeatedKey, Some(at)) = (self.fault, shape.properties.last()) {
            let member = format!("\"{}\" : ", shape.set.properties[*at].name);
            body = body.replacen(&member, &format!("{member}null, {member}"), 1);
        }
        let cells = (rows * shape.properties.len()) as u64;
        self.counters.read(&shape.set.name, rows as u64, cells);
        let format = if self.is_json() { "json" } else { "atom+xml" };
        let reply =
            Reply::new(StatusCode::OK, &format!("application/{format};charset=utf-8"), body);
        Reply { cells, ..reply }.with_header("dataserviceversion", "2.0".to_owned())
    }
}
