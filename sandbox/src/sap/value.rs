//! Values of function parameters, their types, and the conversions that both transports share.

use std::borrow::Cow;
use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::call::Failure;
use super::decimal;
use super::dictionary::{Class, Field, Kind};
use super::store::Database;
use crate::{Error, Result};

/// Scalars are text in internal form (see [`Field::internal`]). What a record lacks is initial.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Text(String),
    Record(Record),
    /// A row may be given as text where the row type has one field.
    Table(Vec<Value>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record(BTreeMap<String, Value>);

impl Record {
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.set(name, value);
        self
    }

    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.0.insert(name.to_owned(), value.into());
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name)
    }

    pub fn text(&self, name: &str) -> &str {
        self.get(name).map_or("", Value::text)
    }

    pub fn number(&self, name: &str) -> i64 {
        self.text(name).parse().unwrap_or_default()
    }

    /// The rows of a table, or a structure as one row.
    pub fn rows(&self, name: &str) -> impl Iterator<Item = &Record> {
        let rows = match self.get(name) {
            Some(Value::Table(rows)) => rows,
            Some(single) => std::slice::from_ref(single),
            None => &[],
        };
        rows.iter().filter_map(|row| match row {
            Value::Record(record) => Some(record),
            _ => None,
        })
    }
}

impl<'a, V: Into<Value>> FromIterator<(&'a str, V)> for Record {
    fn from_iter<I: IntoIterator<Item = (&'a str, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.to_owned(), value.into())).collect())
    }
}

/// Stands for whatever was not set, in any shape.
pub static INITIAL: Value = Value::Table(Vec::new());

impl Value {
    pub fn text(&self) -> &str {
        match self {
            Self::Text(text) => text,
            _ => "",
        }
    }

    pub fn component(&self, name: &str) -> &Value {
        match self {
            Self::Record(record) => record.get(name).unwrap_or(&INITIAL),
            other => other,
        }
    }

    pub fn rows(&self) -> &[Value] {
        match self {
            Self::Table(rows) => rows,
            _ => &[],
        }
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<usize> for Value {
    fn from(number: usize) -> Self {
        Self::Text(number.to_string())
    }
}

impl From<bool> for Value {
    fn from(set: bool) -> Self {
        if set { "X" } else { "" }.into()
    }
}

impl From<Record> for Value {
    fn from(record: Record) -> Self {
        Self::Record(record)
    }
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(rows: Vec<T>) -> Self {
        Self::Table(rows.into_iter().map(Into::into).collect())
    }
}

/// A parameter's type, resolved down to its scalars.
pub enum Shape {
    Scalar(Box<Field>),
    Structure(Vec<(String, Shape)>),
    Table(Box<Shape>),
}

impl Shape {
    /// `name` is `TABLE-FIELD`, a structure, a table type, `STRING` or `XSTRING`.
    pub fn resolve(database: &Database, name: &str) -> Result<Self> {
        let built_in = match name {
            "STRING" => Some("STRING STRG"),
            "XSTRING" => Some("XSTRING RSTR"),
            _ => None,
        };
        if let Some(line) = built_in {
            return Self::of_field(database, &Field::parse(line, 0).map_err(Error::Usage)?);
        }
        if let Some((table, field)) = name.split_once('-') {
            let missing = || Error::Usage(format!("there is no field {name}"));
            return Self::of_field(
                database,
                database.object(table)?.field(field).ok_or_else(missing)?,
            );
        }
        let definition = database.object(name)?;
        if let Class::Rows(row_type) = &definition.class {
            return Ok(Self::Table(Box::new(Self::resolve(database, row_type)?)));
        }
        let component = |field: &Field| Ok((field.name.clone(), Self::of_field(database, field)?));
        definition.fields.iter().map(component).collect::<Result<_>>().map(Self::Structure)
    }

    fn of_field(database: &Database, field: &Field) -> Result<Self> {
        match field.kind {
            Kind::Nested => Self::resolve(database, &field.element),
            _ => Ok(Self::Scalar(Box::new(field.clone()))),
        }
    }
}

/// How a transport spells dates, times and bytes.
#[derive(Clone, Copy)]
pub struct Notation {
    pub iso_dates: bool,
    pub base64: bool,
}

impl Notation {
    /// Converts as an ABAP assignment does: text that is too long is cut without notice.
    pub fn read(self, field: &Field, text: &str) -> Result<String, Failure> {
        let unreadable = || {
            Failure::Unreadable(format!(
                "\"{text}\" is not a value of type {} for {}",
                field.data_type, field.name
            ))
        };
        let number = text.trim();
        Ok(match field.kind {
            Kind::String => text.to_owned(),
            Kind::Date | Kind::Time if self.iso_dates => {
                cut(&text.replace(['-', ':'], ""), field.length).to_owned()
            }
            Kind::Numc => digits(text, field.length),
            Kind::Packed | Kind::DecimalFloat => decimal::with_scale(text, field.decimals)
                .filter(|rounded| {
                    decimal::size(rounded)
                        .is_some_and(|(whole, _)| whole + field.decimals <= field.length)
                })
                .ok_or_else(unreadable)?
                .into_owned(),
            Kind::Integer | Kind::Float if number.is_empty() => field.initial(),
            Kind::Integer => integer(field, number).ok_or_else(unreadable)?.to_string(),
            Kind::Float => format!("{:e}", number.parse::<f64>().map_err(|_| unreadable())?),
            Kind::Raw | Kind::RawString => {
                let bytes =
                    if self.base64 { STANDARD.decode(text).ok() } else { hex::decode(text).ok() };
                hex::encode_upper(bytes.ok_or_else(unreadable)?)
            }
            _ => cut(text, field.length).trim_end_matches(' ').to_owned(),
        })
    }

    pub fn write<'a>(self, field: &Field, value: &'a Value) -> Cow<'a, str> {
        let text = match value.text() {
            "" => Cow::Owned(field.initial()),
            text => Cow::Borrowed(text),
        };
        let separated = |first: usize, mark: char| match (
            text.get(..first),
            text.get(first..first + 2),
            text.get(first + 2..),
        ) {
            (Some(a), Some(b), Some(c)) => Cow::Owned(format!("{a}{mark}{b}{mark}{c}")),
            _ => text.clone(),
        };
        match field.kind {
            Kind::Date if self.iso_dates => separated(4, '-'),
            Kind::Time if self.iso_dates => separated(2, ':'),
            Kind::Numc => digits(&text, field.length).into(),
            Kind::Packed => decimal::with_scale(&text, field.decimals)
                .unwrap_or(Cow::Borrowed(&text))
                .into_owned()
                .into(),
            Kind::Raw | Kind::RawString if self.base64 => {
                STANDARD.encode(hex::decode(&*text).unwrap_or_default()).into()
            }
            Kind::Char => cut(value.text(), field.length).trim_end_matches(' ').into(),
            _ => text,
        }
    }
}

/// The number, if it is whole and within the field's range.
pub fn integer(field: &Field, text: &str) -> Option<i64> {
    decimal::size(text).filter(|(_, decimals)| *decimals == 0)?;
    let number: i64 = decimal::with_scale(text, 0)?.parse().ok()?;
    let fits = match field.data_type {
        "INT1" => u8::try_from(number).is_ok(),
        "INT2" => i16::try_from(number).is_ok(),
        "INT4" => i32::try_from(number).is_ok(),
        _ => true,
    };
    fits.then_some(number)
}

/// As ABAP fills a NUMC field: only the digits, at the right.
pub fn digits(text: &str, length: usize) -> String {
    let digits: String = text.chars().filter(char::is_ascii_digit).collect();
    format!("{:0>length$}", &digits[digits.len().saturating_sub(length)..])
}

/// ABAP counts UTF-16 units, so an emoji is two characters.
pub fn width(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.encode_utf16().count() }
}

pub fn cut(text: &str, length: usize) -> &str {
    if text.len() <= length {
        return text;
    }
    let mut used = 0;
    let beyond = text.char_indices().find(|(_, c)| {
        used += c.len_utf16();
        used > length
    });
    beyond.map_or(text, |(at, _)| &text[..at])
}
