//! What a service's `$metadata` says, with names resolved and inheritance applied.

mod parse;
mod resolve;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

use adapter_api::Result;

use crate::{EdmType, Version};

#[derive(Debug, Default)]
pub struct Metadata {
    pub version: Version,
    /// In the document's order.
    pub sets: Vec<EntitySet>,
    /// Entity and complex types by qualified name.
    types: HashMap<String, Arc<Structure>>,
}

#[derive(Debug, Clone)]
pub struct EntitySet {
    pub name: String,
    pub label: Option<String>,
    pub entity: Arc<Structure>,
}

/// An entity type or a complex type.
#[derive(Debug, Clone, Default)]
pub struct Structure {
    /// Qualified by its namespace.
    pub name: String,
    pub label: Option<String>,
    pub key: Vec<String>,
    pub properties: Vec<Property>,
    pub navigations: Vec<Navigation>,
}

#[derive(Debug, Clone)]
pub struct Property {
    pub name: String,
    pub kind: EdmType,
    /// Such as `Edm.Decimal`, or a complex type's qualified name.
    pub type_name: String,
    pub label: Option<String>,
    /// The property that holds this amount's currency or this quantity's unit.
    pub unit: Option<String>,
    pub max_length: Option<u32>,
    /// SAP's `display-format`: `Date`, `NonNegative` or `UpperCase`.
    pub display_format: Option<String>,
    /// SAP's `semantics`, such as `change-mode`.
    pub semantics: Option<String>,
    pub nullable: bool,
    pub visible: bool,
    pub filterable: bool,
    pub sortable: bool,
}

#[derive(Debug, Clone)]
pub struct Navigation {
    pub name: String,
    /// The qualified name of the type that it leads to; empty if the document does not say.
    pub target: String,
    pub many: bool,
}

impl Metadata {
    /// Reads every version of EDMX. Elements and attributes count by their local names, and unknown ones are skipped.
    pub fn parse(document: &[u8]) -> Result<Self> {
        resolve::resolve(parse::parse(&String::from_utf8_lossy(document))?)
    }

    /// The set with exactly this name.
    pub fn set(&self, name: &str) -> Option<&EntitySet> {
        self.sets.iter().find(|set| set.name == name)
    }

    pub fn structure(&self, qualified_name: &str) -> Option<&Arc<Structure>> {
        self.types.get(qualified_name)
    }
}

impl Structure {
    pub fn property(&self, name: &str) -> Option<&Property> {
        self.properties.iter().find(|property| property.name == name)
    }
}

impl Property {
    /// One that nothing restricts.
    pub fn new(name: impl Into<String>, kind: EdmType, type_name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            kind,
            type_name: type_name.into(),
            label: None,
            unit: None,
            max_length: None,
            display_format: None,
            semantics: None,
            nullable: true,
            visible: true,
            filterable: true,
            sortable: true,
        }
    }
}
