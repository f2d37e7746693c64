//! An entry of a sync's `entities`.

use std::fmt;

use schemars::{JsonSchema, Schema};
use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Deserializer, MapAccess, Visitor};

use super::Names;

/// An entity set's name or a pattern, alone or with its own `select` and `filter`.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(remote = "Self", deny_unknown_fields)]
#[schemars(rename = "EntityEntry", transform = or_text)]
pub struct EntityEntry {
    /// An entity set's name, or a pattern in which `*` is any text.
    pub name: String,
    /// The properties to read from this entity.
    pub select: Option<Names>,
    /// Which of this entity's records to read.
    pub filter: Option<String>,
}

fn or_text(schema: &mut Schema) {
    schema.insert("type".into(), serde_json::json!(["object", "string"]));
}

impl<'de> Deserialize<'de> for EntityEntry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(EntryVisitor)
    }
}

struct EntryVisitor;

impl<'de> Visitor<'de> for EntryVisitor {
    type Value = EntityEntry;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a name, or a mapping with `name`")
    }

    fn visit_str<E>(self, name: &str) -> Result<EntityEntry, E> {
        Ok(EntityEntry { name: name.trim().into(), ..EntityEntry::default() })
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<EntityEntry, A::Error> {
        // The inherent function that `remote = "Self"` derives, not this trait's.
        EntityEntry::deserialize(MapAccessDeserializer::new(fields))
    }
}
