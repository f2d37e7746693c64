//! A function's parameters, in and out.

use adapter_api::config::Argument;
use indexmap::IndexMap;
use serde::ser::{Error as _, Serialize, Serializer};
use serde_json::value::RawValue;

/// Parameters or fields by upper-case name.
pub type Fields = IndexMap<String, Value>;

/// Scalars stay as they were written, so no digit is lost on the way.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Value {
    Text(String),
    /// A number in JSON's notation. SOAP replies hold none.
    Number(String),
    Structure(Fields),
    Table(Vec<Value>),
}

static ABSENT: Value = Value::Text(String::new());

impl Value {
    pub fn structure<V: Into<Value>>(fields: impl IntoIterator<Item = (&'static str, V)>) -> Self {
        Self::Structure(fields.into_iter().map(|(name, v)| (name.into(), v.into())).collect())
    }

    /// A table whose rows have the one field `field`.
    pub fn column<V: Into<Value>>(field: &'static str, rows: impl IntoIterator<Item = V>) -> Self {
        Self::Table(rows.into_iter().map(|row| Self::structure([(field, row)])).collect())
    }

    pub fn has(&self, field: &str) -> bool {
        matches!(self, Self::Structure(fields) if fields.contains_key(field))
    }

    /// A structure's field. An absent one is blank, as serialisers leave out initial values.
    pub fn get(&self, field: &str) -> &Value {
        match self {
            Self::Structure(fields) => fields.get(field).unwrap_or(&ABSENT),
            _ => &ABSENT,
        }
    }

    pub fn into_field(self, field: &str) -> Value {
        let Self::Structure(mut fields) = self else { return ABSENT.clone() };
        fields.swap_remove(field).unwrap_or_else(|| ABSENT.clone())
    }

    /// A scalar as it came.
    pub fn as_str(&self) -> &str {
        match self {
            Self::Text(text) | Self::Number(text) => text,
            _ => "",
        }
    }

    /// A structure's field without surrounding blanks.
    pub fn text(&self, field: &str) -> &str {
        self.get(field).as_str().trim()
    }

    /// A structure's field as a count; blank is zero.
    pub fn count(&self, field: &str) -> Option<usize> {
        let text = self.text(field);
        if text.is_empty() { Some(0) } else { text.parse().ok() }
    }

    /// A table's rows. SOAP writes an empty table like a blank text.
    pub fn rows(&self) -> &[Value] {
        match self {
            Self::Table(rows) => rows,
            _ => &[],
        }
    }

    /// Every scalar inside that is not blank, in order.
    pub(super) fn texts(&self) -> Vec<&str> {
        match self {
            Self::Structure(fields) => fields.values().flat_map(Self::texts).collect(),
            Self::Table(rows) => rows.iter().flat_map(Self::texts).collect(),
            scalar => Some(scalar.as_str().trim()).into_iter().filter(|t| !t.is_empty()).collect(),
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<usize> for Value {
    fn from(number: usize) -> Self {
        Self::Number(number.to_string())
    }
}

impl From<&Argument> for Value {
    fn from(argument: &Argument) -> Self {
        match argument {
            Argument::Text(text) => Self::Text(text.clone()),
            Argument::Table(rows) => Self::Table(rows.iter().map(Self::from).collect()),
            Argument::Structure(fields) => Self::Structure(
                fields.iter().map(|(name, field)| (name.to_uppercase(), field.into())).collect(),
            ),
        }
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Text(text) => serializer.serialize_str(text),
            Self::Number(text) => {
                RawValue::from_string(text.clone()).map_err(S::Error::custom)?.serialize(serializer)
            }
            Self::Structure(fields) => fields.serialize(serializer),
            Self::Table(rows) => rows.serialize(serializer),
        }
    }
}
