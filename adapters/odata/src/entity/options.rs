//! The read options of a sync, checked against each other and against the entity.

use adapter_api::config::{SyncConfig, TransactionType};
use adapter_api::filter::Value;
use adapter_api::{Error, Result};

use super::columns::{Columns, names};
use crate::query::encoded;
use crate::{Field, Version};

/// Query options that have a key of their own, or that paging must control.
const RESERVED: [(&str, &str); 9] = [
    ("$filter", "Use filter or odataFilter."),
    ("$select", "Use select."),
    ("$expand", "Use expand."),
    ("$orderby", "Use orderBy."),
    ("$top", "Use limit."),
    ("$skip", "Use offset."),
    ("$skiptoken", "Pages are followed automatically."),
    ("$deltatoken", "Changes are followed automatically."),
    ("$format", "JSON is always asked for."),
];

const COUNT_OPTIONS: [&str; 2] = ["$inlinecount", "$count"];

/// What can be checked without the service.
pub fn validate(sync: &SyncConfig) -> Result<()> {
    for (key, pairs) in [("key", &sync.key), ("urlParameters", &sync.url_parameters)] {
        if let Some((name, _)) =
            pairs.iter().find(|(name, value)| name.trim().is_empty() || value.trim().is_empty())
        {
            return Err(Error::config(format!("{key} has an empty name or value at `{name}`"))
                .remedy("Give each entry a name and a value.")
                .key(key));
        }
    }
    for (name, remedy) in RESERVED {
        if sync.url_parameters.keys().any(|given| given.eq_ignore_ascii_case(name)) {
            return Err(Error::config(format!("urlParameters cannot set {name}"))
                .remedy(remedy)
                .key("urlParameters"));
        }
    }
    let window = [("limit", sync.limit), ("offset", sync.offset)]
        .into_iter()
        .find(|(_, value)| value.is_some());
    if let Some((key, _)) =
        window.filter(|_| sync.transaction_type != Some(TransactionType::Snapshot))
    {
        return Err(Error::config(format!(
            "{key} reads only a part, so it cannot keep a dataset current"
        ))
        .remedy(format!("Set transactionType: SNAPSHOT, or remove {key}."))
        .key(key));
    }
    if sync.keys_from.is_some() && !sync.key.is_empty() {
        return Err(Error::config("key and keysFrom exclude each other")
            .remedy("Keep one of them.")
            .key("keysFrom"));
    }
    if !sync.key.is_empty() && sync.odata_filter.is_some() {
        return Err(Error::config("a record that is read by key cannot take an odataFilter")
            .remedy("Use filter.")
            .key("odataFilter"));
    }
    Ok(())
}

pub fn is_count_option(name: &str) -> bool {
    COUNT_OPTIONS.contains(&name)
}

/// Whether reads are checked against the server's count. `$inlinecount: none` turns that off.
pub fn is_counted(sync: &SyncConfig) -> bool {
    !sync
        .url_parameters
        .iter()
        .any(|(name, value)| is_count_option(name) && matches!(value.as_str(), "none" | "false"))
}

pub fn order_by(sync: &SyncConfig, known: &[Field]) -> Result<Vec<String>> {
    let term =
        |text: &str| {
            let mut words = text.split_whitespace();
            let field = Field::find(known, words.next().unwrap_or_default())?;
            if !field.property.sortable {
                return Err(Error::config(format!("the server cannot sort by {}", field.name)));
            }
            match words.collect::<Vec<_>>().join(" ").to_lowercase().as_str() {
                "" | "asc" | "ascending" => Ok(field.query_path()),
                "desc" | "descending" => Ok(format!("{} desc", field.query_path())),
                other => Err(Error::config(format!("`{other}` is no direction"))
                    .remedy("Write asc or desc.")),
            }
        };
    names(&sync.order_by).map(term).collect::<Result<_>>().map_err(|error| error.key("orderBy"))
}

/// The sync's `key` as it stands in a path, such as `(seqNumber=1L,userId='u1')`, not yet encoded.
pub fn key_predicate(
    sync: &SyncConfig,
    columns: &Columns,
    key: &[String],
    version: Version,
) -> Result<String> {
    let mut given: Vec<(&Field, Value)> = Vec::new();
    for (name, text) in &sync.key {
        let field = Field::find(&columns.known, name)?;
        given.push((field, field.filter_field().value(text)?));
    }
    let wrong =
        |problem: String| Error::config(problem).remedy(format!("The key is {}.", key.join(", ")));
    if let Some((stray, _)) = given.iter().find(|(field, _)| !key.contains(&field.query_path())) {
        return Err(wrong(format!("{} is not part of the key", stray.name)));
    }
    let part = |name: &String| {
        let (field, value) = given
            .iter()
            .find(|(field, _)| field.query_path() == *name)
            .ok_or_else(|| wrong(format!("key lacks {name}")))?;
        let literal = field.literal(value, version).ok_or_else(|| {
            Error::config(format!("{value} is no value of {name} ({})", field.property.type_name))
        })?;
        Ok(if key.len() == 1 { literal } else { format!("{name}={literal}") })
    };
    Ok(format!("({})", key.iter().map(part).collect::<Result<Vec<_>>>()?.join(",")))
}

/// Servers look for `=` and quotes in the path before they decode it.
pub fn encoded_predicate(predicate: &str) -> String {
    let piece = |(index, text): (usize, &str)| {
        if index % 2 == 0 { encoded(text).replace("%3D", "=") } else { encoded(text) }
    };
    predicate.split('\'').enumerate().map(piece).collect::<Vec<_>>().join("'")
}
