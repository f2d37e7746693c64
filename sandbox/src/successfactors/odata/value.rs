//! EDM types, and their values in each spelling.

use std::cmp::Ordering;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime};

/// One value for each property of its set.
pub type Row = Arc<[Value]>;
pub type Key = Vec<Value>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    String,
    Guid,
    Boolean,
    Byte,
    SByte,
    Int16,
    Int32,
    Int64,
    Decimal,
    Single,
    Double,
    DateTime,
    DateTimeOffset,
    Time,
    Binary,
    /// A complex type. Its value is always null.
    Complex,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Value {
    #[default]
    Null,
    Text(String),
    Boolean(bool),
    Integer(i64),
    /// A decimal or a float, as it is written.
    Number(String),
    /// Milliseconds since 1970: in UTC for a DateTimeOffset, on the wall clock for a DateTime.
    Moment(i64),
    /// Seconds since midnight.
    Time(u32),
    Binary(Vec<u8>),
}

impl Type {
    /// From a name such as `Edm.Int64` or `Int64`.
    pub fn named(name: &str) -> Self {
        use Type::*;
        let name = name.strip_prefix("Edm.").unwrap_or(name);
        let numbers = [Byte, SByte, Int16, Int32, Int64, Decimal, Single, Double];
        let others = [String, Guid, Boolean, DateTime, DateTimeOffset, Time, Binary];
        others
            .into_iter()
            .chain(numbers)
            .find(|kind| format!("{kind:?}") == name)
            .unwrap_or(Complex)
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Self::Byte | Self::SByte | Self::Int16 | Self::Int32 | Self::Int64)
    }

    pub fn is_fraction(self) -> bool {
        matches!(self, Self::Decimal | Self::Single | Self::Double)
    }

    pub fn is_moment(self) -> bool {
        matches!(self, Self::DateTime | Self::DateTimeOffset)
    }

    /// Reads what [`Value::plain`] writes.
    pub fn read(self, text: &str) -> Option<Value> {
        Some(match self {
            Self::String | Self::Guid => Value::Text(text.to_owned()),
            Self::Boolean => Value::Boolean(text.parse().ok()?),
            Self::Time => Value::Time(seconds(text)?),
            Self::Binary => Value::Binary(STANDARD.decode(text).ok()?),
            Self::Complex => return None,
            _ if self.is_integer() => Value::Integer(text.parse().ok()?),
            _ if self.is_fraction() => {
                text.parse::<f64>().ok().map(|_| Value::Number(text.into()))?
            }
            _ => Value::Moment(milliseconds(text)?),
        })
    }
}

fn milliseconds(text: &str) -> Option<i64> {
    let zoned = DateTime::parse_from_rfc3339(text).map(|at| at.naive_utc());
    let at = zoned
        .or_else(|_| text.parse())
        .or_else(|_| NaiveDateTime::parse_from_str(text, "%Y-%m-%dT%H:%M"))
        .or_else(|_| text.parse().map(|date: NaiveDate| date.and_time(NaiveTime::MIN)));
    Some(at.ok()?.and_utc().timestamp_millis())
}

/// Reads a duration such as `PT8H30M`.
fn seconds(text: &str) -> Option<u32> {
    let mut rest = text.strip_prefix("PT")?;
    let mut total = 0u32;
    for (unit, size) in [('H', 3600), ('M', 60), ('S', 1)] {
        if let Some((count, after)) = rest.split_once(unit) {
            total += u32::from(count.parse::<u16>().ok()?) * size;
            rest = after;
        }
    }
    rest.is_empty().then_some(total)
}

impl Value {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(text.into())
    }

    /// As Atom writes it. A null is empty.
    pub fn plain(&self, kind: Type) -> String {
        match self {
            Self::Null => String::new(),
            Self::Text(text) | Self::Number(text) => text.clone(),
            Self::Boolean(truth) => truth.to_string(),
            Self::Integer(number) => number.to_string(),
            Self::Moment(at) => {
                let at = DateTime::from_timestamp_millis(*at).unwrap_or_default();
                let zone = if kind == Type::DateTimeOffset { "Z" } else { "" };
                format!("{}{zone}", at.format("%Y-%m-%dT%H:%M:%S%.f"))
            }
            Self::Time(0) => "PT0S".to_owned(),
            Self::Time(time) => [(time / 3600, 'H'), (time / 60 % 60, 'M'), (time % 60, 'S')]
                .iter()
                .filter(|(count, _)| *count > 0)
                .fold("PT".to_owned(), |text, (count, unit)| format!("{text}{count}{unit}")),
            Self::Binary(bytes) => STANDARD.encode(bytes),
        }
    }

    /// As a URL writes it.
    pub fn literal(&self, kind: Type) -> String {
        let plain = self.plain(kind);
        match kind {
            Type::String => format!("'{}'", plain.replace('\'', "''")),
            Type::Int64 => plain + "L",
            Type::Decimal => plain + "M",
            Type::Guid | Type::DateTime | Type::DateTimeOffset | Type::Time => {
                format!("{}'{plain}'", format!("{kind:?}").to_lowercase())
            }
            _ => plain,
        }
    }

    /// Numbers by their size, all else by its natural order, and null first.
    pub fn order(&self, other: &Self) -> Ordering {
        let size = |value: &Self| match value {
            Self::Integer(number) => Some(*number as f64),
            Self::Number(text) => text.parse().ok(),
            _ => None,
        };
        match (self, other) {
            (Self::Number(_), _) | (_, Self::Number(_)) => {
                size(self).partial_cmp(&size(other)).unwrap_or(Ordering::Equal)
            }
            _ => self.cmp(other),
        }
    }
}
