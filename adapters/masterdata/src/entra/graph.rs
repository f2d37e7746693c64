//! Requests to Microsoft Graph, and its pages.

use std::collections::HashSet;

use adapter_api::{Error, Result};
use adapter_http::Url;
use adapter_odata::{Fault, Profile, Query, Service, Version};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

/// An object, or the part of it that changed. It has no fixed shape, since absent does not mean null.
pub type Record = Map<String, Value>;

pub struct GraphProfile;

impl Profile for GraphProfile {
    fn advise(&self, fault: &mut Fault) {
        if fault.status == Some(403) {
            fault.error.remedy = Some(
                "Grant the app User.Read.All and GroupMember.Read.All, with admin consent.".into(),
            );
        }
    }
}

#[derive(Deserialize)]
struct Page {
    value: Vec<Record>,
    #[serde(rename = "@odata.nextLink")]
    next: Option<String>,
    #[serde(rename = "@odata.deltaLink")]
    delta: Option<String>,
}

pub fn id_of(record: &Record) -> Result<&str> {
    let id = record.get("id").and_then(Value::as_str).filter(|id| !id.is_empty());
    id.ok_or_else(|| Error::source("Graph sent an object without an id"))
}

pub fn is_removed(record: &Record) -> bool {
    record.contains_key("@removed")
}

pub struct Graph(pub Service);

impl Graph {
    pub fn url(&self, segments: &[&str], options: &[(&str, &str)]) -> Url {
        let encoded = segments.iter().map(|segment| Query::new(segment, Version::V4).path);
        let mut query = Query::new("", Version::V4);
        query.path = encoded.collect::<Vec<_>>().join("/");
        query.parameters = options.iter().map(|&(name, to)| (name.into(), to.into())).collect();
        self.0.url(&query)
    }

    /// The delta of a collection, from the query of an earlier link. The token stays as it was written.
    pub fn resumed(&self, collection: &str, query: &str) -> Url {
        let mut url = self.url(&[collection, "delta"], &[]);
        url.set_query(Some(query));
        url
    }

    pub async fn get<T: DeserializeOwned>(&self, url: Url) -> Result<T, Fault> {
        let reply = self.0.get(url, &[]).await?;
        let unreadable = |error: serde_json::Error| {
            let place = format!("line {}, column {}", error.line(), error.column());
            Error::source(format!("the reply is not what Graph sends, at {place}"))
                .remedy("Check url, and any proxy in between.")
        };
        Ok(serde_json::from_slice(&reply.body).map_err(unreadable)?)
    }

    /// Visits every record, also behind empty pages. Returns the query of the delta link, if one came.
    async fn pages(
        &self,
        mut url: Url,
        mut visit: impl FnMut(Record) -> Result<()>,
    ) -> Result<Option<String>, Fault> {
        let mut asked = HashSet::new();
        while asked.insert(url.clone()) {
            let page: Page = self.get(url.clone()).await?;
            page.value.into_iter().try_for_each(&mut visit)?;
            let Some(next) = page.next else {
                let link = page.delta.and_then(|link| url.join(&link).ok());
                return Ok(link.and_then(|link| link.query().map(str::to_owned)));
            };
            url = self.0.follow(&url, &next)?;
        }
        Err(Error::source("the links to the next page go round in a circle").into())
    }

    /// One round of a delta. Only its link shows that the round is complete.
    pub async fn round(&self, url: Url, visit: impl FnMut(Record) -> Result<()>) -> Result<String> {
        let link = self.pages(url, visit).await?;
        link.ok_or_else(|| {
            Error::source("the pages ended without a delta link, so some may be missing")
        })
    }

    /// What an object is related to; nothing if it is gone.
    pub async fn related(&self, collection: &str, id: &str, relation: &str) -> Result<Vec<Record>> {
        let url = self.url(&[collection, id, relation], &[("$select", "id"), ("$top", "999")]);
        let mut records = Vec::new();
        let read = self.pages(url, |record| {
            records.push(record);
            Ok(())
        });
        match read.await {
            Err(fault) if fault.status == Some(404) && records.is_empty() => Ok(records),
            Err(fault) => Err(fault.error),
            Ok(_) => Ok(records),
        }
    }
}
