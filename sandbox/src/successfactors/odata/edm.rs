//! Entity sets, their properties and their navigations.

use std::fmt::Write;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::Refusal;
use super::value::{Key, Type, Value};

const ESCAPED_IN_KEY: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'\'').remove(b'-').remove(b'_').remove(b'.').remove(b':');

#[derive(Default)]
pub struct Schema {
    pub sets: Vec<EntitySet>,
}

#[derive(Clone, Default)]
pub struct EntitySet {
    pub name: String,
    /// With its namespace.
    pub type_name: String,
    pub properties: Vec<Property>,
    /// Indices into `properties`.
    pub key: Vec<usize>,
    pub navigations: Vec<Navigation>,
}

#[derive(Clone)]
pub struct Property {
    pub name: String,
    pub kind: Type,
    pub max_length: Option<usize>,
    pub precision: Option<usize>,
    pub scale: Option<usize>,
    pub visible: bool,
    pub sortable: bool,
    pub filterable: bool,
}

#[derive(Clone)]
pub struct Navigation {
    pub name: String,
    /// An index into the schema's sets.
    pub target: usize,
    pub many: bool,
    /// Properties here and in the target that are equal. With none, nothing is related.
    pub join: Vec<(usize, usize)>,
}

impl Schema {
    pub fn position(&self, name: &str) -> Option<usize> {
        self.sets.iter().position(|set| set.name == name)
    }

    pub fn set(&self, name: &str) -> Option<&EntitySet> {
        self.position(name).map(|at| &self.sets[at])
    }
}

impl EntitySet {
    pub fn position(&self, name: &str) -> Option<usize> {
        self.properties.iter().position(|property| property.name == name)
    }

    pub fn property(&self, name: &str) -> Result<usize, Refusal> {
        self.position(name).ok_or_else(|| self.unknown(name))
    }

    pub fn navigation(&self, name: &str) -> Result<&Navigation, Refusal> {
        self.navigations.iter().find(|each| each.name == name).ok_or_else(|| self.unknown(name))
    }

    fn unknown(&self, name: &str) -> Refusal {
        Refusal::UnknownProperty(format!("{}/{name}", self.name))
    }

    pub fn restricted(&self, property: usize, quality: &'static str) -> Refusal {
        Refusal::Restricted(format!("{}/{}", self.name, self.properties[property].name), quality)
    }

    pub fn key_of(&self, row: &[Value]) -> Key {
        self.key.iter().map(|at| row[*at].clone()).collect()
    }

    /// The row's address, such as `<root>/EmpJob(seqNumber=1L,userId='u1')`.
    pub fn uri(&self, root: &str, row: &[Value]) -> String {
        let mut uri = format!("{root}/{}", self.name);
        for (part, at) in self.key.iter().enumerate() {
            let property = &self.properties[*at];
            uri.push(if part == 0 { '(' } else { ',' });
            if self.key.len() > 1 {
                _ = write!(uri, "{}=", property.name);
            }
            uri.extend(utf8_percent_encode(&row[*at].literal(property.kind), ESCAPED_IN_KEY));
        }
        uri + ")"
    }
}

impl Property {
    pub fn new(name: &str, kind: Type) -> Self {
        Self {
            name: name.to_owned(),
            kind,
            max_length: None,
            precision: None,
            scale: None,
            visible: true,
            sortable: true,
            filterable: true,
        }
    }
}
