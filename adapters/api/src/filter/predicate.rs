//! The typed tree.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::fmt;

use chrono::{DateTime, NaiveDate, SecondsFormat, Utc};
use serde::{Deserialize, Serialize};

use super::Decimal;

/// A test of rows. Fields are named as the source spells them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Predicate {
    /// With no members, every row passes.
    And(Vec<Predicate>),
    /// With no members, no row passes.
    Or(Vec<Predicate>),
    Not(Box<Predicate>),
    Compare {
        field: String,
        operator: Operator,
        value: Value,
    },
    /// Both ends are included.
    Between {
        field: String,
        low: Value,
        high: Value,
    },
    /// `parts` are the texts around the wildcards, so there are at least two: `A*` is `["A", ""]`.
    /// Only the first and the last can be empty.
    Like {
        field: String,
        parts: Vec<String>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Operator {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Value {
    /// `''` for a field that is not text: the type's initial value in SAP, null in OData.
    Blank,
    /// Padded as the field asks.
    Text(String),
    Integer(i64),
    /// Also for floating-point fields and packed timestamps.
    Decimal(Decimal),
    Boolean(bool),
    Date(NaiveDate),
    /// Seconds since midnight, up to 86,400.
    Time(u32),
    Timestamp(DateTime<Utc>),
    Binary(Vec<u8>),
}

impl Predicate {
    /// Passes every row. [`all`](Self::all), [`any`](Self::any) and `!` never leave this or
    /// [`NEVER`](Self::NEVER) inside a tree.
    pub const ALWAYS: Self = Self::And(Vec::new());
    pub const NEVER: Self = Self::Or(Vec::new());

    pub fn compare(field: impl Into<String>, operator: Operator, value: Value) -> Self {
        Self::Compare { field: field.into(), operator, value }
    }

    pub fn is_always(&self) -> bool {
        *self == Self::ALWAYS
    }

    pub fn is_never(&self) -> bool {
        *self == Self::NEVER
    }

    /// AND, flattened.
    pub fn all(members: impl IntoIterator<Item = Self>) -> Self {
        let flatten = |member| if let Self::And(inner) = member { inner } else { vec![member] };
        Self::group(members.into_iter().flat_map(flatten).collect(), Self::And, Self::NEVER)
    }

    /// OR, flattened.
    pub fn any(members: impl IntoIterator<Item = Self>) -> Self {
        let flatten = |member| if let Self::Or(inner) = member { inner } else { vec![member] };
        Self::group(members.into_iter().flat_map(flatten).collect(), Self::Or, Self::ALWAYS)
    }

    fn group(mut members: Vec<Self>, join: fn(Vec<Self>) -> Self, decisive: Self) -> Self {
        match members.len() {
            1 => members.remove(0),
            _ if members.contains(&decisive) => decisive,
            _ => join(members),
        }
    }

    /// The predicates that must all hold, so that each can be pushed down or kept on its own.
    pub fn conjuncts(&self) -> &[Self] {
        match self {
            Self::And(members) => members,
            other => std::slice::from_ref(other),
        }
    }

    /// The fields that it reads.
    pub fn fields(&self) -> BTreeSet<&str> {
        match self {
            Self::And(members) | Self::Or(members) => {
                members.iter().flat_map(Self::fields).collect()
            }
            Self::Not(inner) => inner.fields(),
            Self::Compare { field, .. }
            | Self::Between { field, .. }
            | Self::Like { field, .. } => BTreeSet::from([field.as_str()]),
        }
    }
}

impl Default for Predicate {
    fn default() -> Self {
        Self::ALWAYS
    }
}

/// Moves the negation to the leaves, so that `Not` holds only a `Between` or a `Like`.
/// This is exact because a blank is a value like any other.
impl std::ops::Not for Predicate {
    type Output = Self;

    fn not(self) -> Self {
        match self {
            Self::And(members) => Self::any(members.into_iter().map(Self::not)),
            Self::Or(members) => Self::all(members.into_iter().map(Self::not)),
            Self::Not(inner) => *inner,
            Self::Compare { field, operator, value } => Self::compare(field, !operator, value),
            leaf => Self::Not(Box::new(leaf)),
        }
    }
}

impl Operator {
    /// Whether a field that stands in this order to the value passes.
    pub fn admits(self, order: Ordering) -> bool {
        match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterOrEqual => order.is_ge(),
        }
    }
}

impl std::ops::Not for Operator {
    type Output = Self;

    fn not(self) -> Self {
        match self {
            Self::Equal => Self::NotEqual,
            Self::NotEqual => Self::Equal,
            Self::Less => Self::GreaterOrEqual,
            Self::LessOrEqual => Self::Greater,
            Self::Greater => Self::LessOrEqual,
            Self::GreaterOrEqual => Self::Less,
        }
    }
}

impl fmt::Display for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Equal => "=",
            Self::NotEqual => "!=",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
        })
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Blank => f.write_str("''"),
            Self::Text(text) => write!(f, "'{}'", text.replace('\'', "''")),
            Self::Integer(number) => number.fmt(f),
            Self::Decimal(number) => number.fmt(f),
            Self::Boolean(truth) => truth.fmt(f),
            Self::Date(date) => date.fmt(f),
            Self::Time(time) => {
                write!(f, "{:02}:{:02}:{:02}", time / 3600, time / 60 % 60, time % 60)
            }
            Self::Timestamp(at) => f.write_str(&at.to_rfc3339_opts(SecondsFormat::AutoSi, true)),
            Self::Binary(bytes) => f.write_str(&hex::encode_upper(bytes)),
        }
    }
}

/// For people; no source reads this.
impl fmt::Display for Predicate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let join = |members: &[Self], word| {
            let member = |member: &Self| match member {
                Self::And(_) | Self::Or(_) => format!("({member})"),
                _ => member.to_string(),
            };
            members.iter().map(member).collect::<Vec<_>>().join(word)
        };
        match self {
            _ if self.is_always() => f.write_str("every row"),
            _ if self.is_never() => f.write_str("no row"),
            Self::And(members) => f.write_str(&join(members, " and ")),
            Self::Or(members) => f.write_str(&join(members, " or ")),
            Self::Not(inner) => write!(f, "not ({inner})"),
            Self::Compare { field, operator, value } => write!(f, "{field} {operator} {value}"),
            Self::Between { field, low, high } => write!(f, "{field} between {low} and {high}"),
            Self::Like { field, parts } => {
                write!(f, "{field} like {}", super::Item::Pattern(parts.clone()))
            }
        }
    }
}
