//! Which documents a sync asks for.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use adapter_api::config::SyncConfig;
use adapter_api::filter::{self, FieldType, Filter, Item, Operator, Padding, Predicate, Resolved};
use adapter_api::{Error, Result};
use arrow_array::{ArrayRef, RecordBatch, StringArray};
use chrono::NaiveDate;

const TYPE: &str = "DOCUMENTTYPE";
/// What the add-on's list takes: one value of each.
const PARAMETERS: [&str; 3] = [TYPE, "FILEFORMAT", "OBJECTLINK"];
const NAME: &str = "DOCUMENT_NAME";
const TYPE_LENGTH: usize = 3;
const MOST_QUERIES: usize = 10_000;

pub struct Selection {
    values: BTreeMap<&'static str, Vec<String>>,
    /// Tested here.
    names: Predicate,
    pub warning: Option<String>,
}

impl Selection {
    pub fn of(sync: &SyncConfig, today: NaiveDate) -> Result<Self> {
        let filter = Filter::parse(sync.filter.as_deref().unwrap_or_default())?.resolve(today)?;
        let (on_names, sent): (Vec<_>, Vec<_>) =
            filter.conditions.into_iter().partition(|it| it.name.eq_ignore_ascii_case(NAME));
        let mut values = BTreeMap::new();
        for condition in sent {
            let refuse = |message: String, remedy: String| {
                Err(condition.locate(Error::config(message).remedy(remedy)))
            };
            let known = PARAMETERS.into_iter().find(|it| it.eq_ignore_ascii_case(&condition.name));
            let Some(parameter) = known else {
                let message = format!("documents cannot be filtered by {}", condition.name);
                return refuse(message, format!("Use {} or {NAME}.", PARAMETERS.join(", ")));
            };
            // To SAP, a blank value is no condition at all.
            let plain = |item: &Item| match item {
                Item::Value(text) if !text.trim().is_empty() => Some(text.clone()),
                _ => None,
            };
            let listed: Option<Vec<String>> = condition.items.iter().map(plain).collect();
            let listed = listed.filter(|_| condition.operator == Operator::Equal);
            if listed.is_none_or(|listed| values.insert(parameter, listed).is_some()) {
                let message = format!("SAP takes only a list of values for {parameter}");
                return refuse(message, format!("Write it once, as {parameter}=A,B."));
            }
        }
        let queries = values.values().fold(1_usize, |count, of| count.saturating_mul(of.len()));
        if queries > MOST_QUERIES {
            let message =
                format!("the filter takes {queries} lists, and the limit is {MOST_QUERIES}");
            return Err(Error::config(message).remedy("Divide it among syncs.").key("filter"));
        }
        let object = sync.obj.as_deref().map(|name| name.trim().to_uppercase());
        let warning = match object.filter(|name| !matches!(name.as_str(), "" | "*")) {
            None => None,
            Some(_) if values.contains_key(TYPE) => None,
            Some(name) if name.len() > TYPE_LENGTH => {
                Some(format!("{name} is too long for a document type, so all types are read"))
            }
            Some(name) => values.insert(TYPE, vec![name]).and(None),
        };
        let name =
            filter::Field::new(NAME, FieldType::Text { length: None, padding: Padding::Blanks });
        Ok(Self { values, names: Resolved { conditions: on_names }.typed(&[name])?, warning })
    }

    /// One for each combination of values.
    pub fn queries(&self) -> Vec<Vec<(&str, &str)>> {
        self.values.iter().fold(vec![Vec::new()], |queries, (name, values)| {
            let longer = queries.iter().flat_map(|query| {
                values.iter().map(move |value| [&query[..], &[(*name, value.as_str())]].concat())
            });
            longer.collect()
        })
    }

    pub fn retain_named(&self, names_by_id: &mut BTreeMap<String, String>) -> Result<()> {
        let names: ArrayRef = Arc::new(StringArray::from_iter_values(names_by_id.values()));
        let passes = self.names.evaluate(&RecordBatch::try_from_iter([(NAME, names)])?)?;
        let mut passes = passes.iter();
        names_by_id.retain(|_, _| passes.next() == Some(Some(true)));
        Ok(())
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sent = self.values.iter().map(|(name, values)| format!("{name}={}", values.join(",")));
        let tested = (!self.names.is_always()).then(|| self.names.to_string());
        match sent.chain(tested).collect::<Vec<_>>() {
            conditions if conditions.is_empty() => f.write_str("all documents"),
            conditions => write!(f, "the documents with {}", conditions.join(" and ")),
        }
    }
}
