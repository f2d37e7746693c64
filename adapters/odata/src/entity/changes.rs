//! Which property shows that a record changed, and where a run starts.

use std::collections::BTreeMap;

use adapter_api::config::SyncConfig;
use adapter_api::cursor::{Bound, Clock, Stamp};
use adapter_api::filter::{Operator, Predicate, Value};
use adapter_api::{Error, Result};
use chrono::NaiveDate;
use serde::{Deserialize, Serialize};

use super::columns::names;
use crate::{EdmType, Field};

/// The first of these that is a filterable time is the stamp, unless the sync names one.
const STAMP_NAMES: [&str; 3] = ["lastModifiedDateTime", "lastModifiedOn", "lastModifiedDate"];

pub type Bounds = BTreeMap<String, Bound>;

/// The stored cursor.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Position {
    pub from: Bounds,
    /// The day against which a rolling filter was last resolved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filter_date: Option<NaiveDate>,
    /// The source has records without a stamp, which every run must read.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unstamped: bool,
}

/// A record has changed if any of these has grown.
#[derive(Default)]
pub struct Stamps(pub Vec<(Field, Stamp)>);

impl Stamps {
    pub fn choose(known: &[Field], sync: &SyncConfig) -> Result<Self> {
        let stamp = |field: &Field| {
            let stamp = match field.kind() {
                EdmType::DateTime => Stamp::local_timestamp(&field.name),
                _ => Stamp::new(field.filter_field())?,
            };
            Ok((field.clone(), stamp))
        };
        let named = |name| match Field::find(known, name)? {
            field if field.property.filterable => stamp(field),
            field => Err(Error::config(format!("the server cannot filter by {}", field.name))),
        };
        let given = names(&sync.incremental_field).map(named).collect::<Result<Vec<_>>>();
        let given = given.map_err(|error| error.key("incrementalField"))?;
        if !given.is_empty() {
            return Ok(Self(given));
        }
        let is_time =
            |field: &&Field| matches!(field.kind(), EdmType::DateTime | EdmType::DateTimeOffset);
        let usable = |name| {
            known
                .iter()
                .filter(is_time)
                .find(|field| field.name == name && field.property.filterable)
        };
        STAMP_NAMES
            .into_iter()
            .find_map(usable)
            .into_iter()
            .map(stamp)
            .collect::<Result<_>>()
            .map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn names(&self) -> String {
        self.0.iter().map(|(field, _)| field.name.as_str()).collect::<Vec<_>>().join(", ")
    }

    pub fn since(&self, text: &str, clock: &Clock) -> Result<Bounds> {
        self.0.iter().map(|(_, stamp)| Ok((stamp.name(), stamp.since(text, clock)?))).collect()
    }

    /// The records that have changed since the bounds.
    pub fn changed(&self, bounds: &Bounds, unstamped: bool) -> Result<Predicate> {
        let since = |(_, stamp): &(Field, Stamp)| {
            bounds.get(&stamp.name()).map_or(Ok(Predicate::ALWAYS), |bound| stamp.predicate(bound))
        };
        let blank = |(field, _): &(Field, Stamp)| {
            Predicate::compare(&field.name, Operator::Equal, Value::Blank)
        };
        let mut members = self.0.iter().map(since).collect::<Result<Vec<_>>>()?;
        members.extend(unstamped.then(|| Predicate::all(self.0.iter().map(blank))));
        Ok(Predicate::any(members))
    }
}
