//! A filter whose values are plain text, and its typing against fields.

use std::collections::{HashMap, HashSet};
use std::fmt;

use chrono::{Datelike, Months, NaiveDate, NaiveTime};
use serde::{Deserialize, Serialize};

use super::syntax::{located, quote};
use super::{Field, FieldType, Operator, Predicate, Value, parse_date};
use crate::{Error, Result};

/// Conditions in the order typed. A name may repeat.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resolved {
    pub conditions: Vec<Condition>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Condition {
    /// As typed.
    pub name: String,
    pub operator: Operator,
    /// `=` means any of them and `!=` none. The other operators have exactly one [`Item::Value`].
    pub items: Vec<Item>,
    /// The character at which the condition starts, counted from 1.
    pub position: usize,
    /// Whether its values came from the day's date. Such a range may be empty on some days.
    pub is_rolling: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Item {
    Value(String),
    /// Both ends are included.
    Range(String, String),
    /// The texts around the wildcards, as in [`Predicate::Like`].
    Pattern(Vec<String>),
}

impl Resolved {
    /// Checks each name and value, and joins the conditions with AND.
    pub fn typed(&self, fields: &[Field]) -> Result<Predicate> {
        let mut possible = HashMap::new();
        let mut members = Vec::new();
        for condition in &self.conditions {
            let member = Field::find(fields, &condition.name).and_then(|field| {
                let member = condition.typed(field)?;
                if !condition.is_rolling {
                    narrow(&mut possible, field, &member)?;
                }
                Ok(member)
            });
            members.push(member.map_err(|error| condition.locate(error))?);
        }
        Ok(Predicate::all(members))
    }
}

/// Refuses `A=1;A=2`, which is meant as `A=1,2` and would empty the dataset.
fn narrow<'a>(
    possible: &mut HashMap<&'a str, HashSet<Value>>,
    field: &'a Field,
    member: &Predicate,
) -> Result<()> {
    let Some(mut values) = listed_values(member) else { return Ok(()) };
    if let Some(earlier) = possible.get(field.name.as_str()) {
        values.retain(|value| earlier.contains(value));
        if values.is_empty() {
            let name = &field.name;
            return Err(Error::config(format!("no row can meet both conditions on {name}"))
                .remedy(format!("`;` means AND. For either value, write {name}=A,B.")));
        }
    }
    possible.insert(&field.name, values);
    Ok(())
}

fn listed_values(predicate: &Predicate) -> Option<HashSet<Value>> {
    let value = |member: &Predicate| match member {
        Predicate::Compare { operator: Operator::Equal, value, .. } => Some(value.clone()),
        _ => None,
    };
    match predicate {
        Predicate::Or(members) => members.iter().map(value).collect(),
        single => value(single).map(|value| HashSet::from([value])),
    }
}

impl Condition {
    /// Puts this condition's place in front of an error about it.
    pub fn locate(&self, error: Error) -> Error {
        located(error, self.position)
    }

    /// This condition alone, as a test of `field`.
    pub fn typed(&self, field: &Field) -> Result<Predicate> {
        let operator =
            if self.operator == Operator::NotEqual { Operator::Equal } else { self.operator };
        let members = self.items.iter().map(|item| match item {
            Item::Value(text) => compare(field, operator, text),
            Item::Range(low, high) if !self.is_rolling && is_reversed(field, low, high) => {
                Err(Error::config(format!("the range {item} of {} is empty", field.name))
                    .remedy("Put the lower end first. Text is ordered character by character."))
            }
            Item::Range(low, high) => between(field, low, high),
            Item::Pattern(parts) => like(field, parts),
        });
        let any = Predicate::any(members.collect::<Result<Vec<_>>>()?);
        Ok(if self.operator == Operator::NotEqual { !any } else { any })
    }
}

fn is_timestamp(field: &Field) -> bool {
    matches!(field.kind, FieldType::Timestamp | FieldType::PackedTimestamp { .. })
}

fn compare(field: &Field, operator: Operator, text: &str) -> Result<Predicate> {
    match parse_date(text) {
        Some(day) if is_timestamp(field) => Ok(compare_with_day(field, operator, day)),
        _ => Ok(Predicate::compare(&field.name, operator, field.value(text)?)),
    }
}

/// Beside a timestamp, a date stands for its whole day in UTC.
fn compare_with_day(field: &Field, operator: Operator, day: NaiveDate) -> Predicate {
    let before = |day: Option<NaiveDate>| {
        day.filter(|day| day.year() <= 9999)
            .and_then(|day| field.kind.moment(day.and_time(NaiveTime::MIN)))
            .map_or(Predicate::ALWAYS, |at| Predicate::compare(&field.name, Operator::Less, at))
    };
    let (earlier, not_later) = (before(Some(day)), before(day.succ_opt()));
    match operator {
        Operator::Less => earlier,
        Operator::LessOrEqual => not_later,
        Operator::Greater => !not_later,
        Operator::GreaterOrEqual => !earlier,
        Operator::Equal => Predicate::all([!earlier, not_later]),
        Operator::NotEqual => Predicate::any([earlier, !not_later]),
    }
}

fn is_reversed(field: &Field, low: &str, high: &str) -> bool {
    let last_day = parse_date(high).filter(|_| is_timestamp(field));
    let high = last_day.map_or(high.to_owned(), |day| format!("{day}T23:59:59"));
    match (field.value(low), field.value(&high)) {
        (Ok(low), Ok(high)) => low > high && high != Value::Blank,
        _ => false,
    }
}

fn between(field: &Field, low: &str, high: &str) -> Result<Predicate> {
    if is_timestamp(field) {
        let from = compare(field, Operator::GreaterOrEqual, low)?;
        return Ok(Predicate::all([from, compare(field, Operator::LessOrEqual, high)?]));
    }
    let (low, high) = (field.value(low)?, field.value(high)?);
    Ok(Predicate::Between { field: field.name.clone(), low, high })
}

fn like(field: &Field, parts: &[String]) -> Result<Predicate> {
    match (field.kind, parts) {
        _ if parts.iter().all(String::is_empty) => Ok(Predicate::ALWAYS),
        (FieldType::Text { .. }, _) => {
            field.value(&parts.concat())?;
            let inner = 1..parts.len() - 1;
            let is_kept = |(at, part): &(usize, &String)| !inner.contains(at) || !part.is_empty();
            let parts = parts.iter().enumerate().filter(is_kept).map(|(_, part)| part.clone());
            Ok(Predicate::Like { field: field.name.clone(), parts: parts.collect() })
        }
        (kind, [start, end])
            if end.is_empty()
                && (kind == FieldType::Date || is_timestamp(field))
                && let Some((first, last)) = period(start) =>
        {
            between(field, &first.to_string(), &last.to_string())
        }
        _ => Err(Error::config(format!("{} is not text, so `*` cannot match it", field.name))
            .remedy("Use a range (LOW:HIGH). A date also takes 2024* and 202401*.")),
    }
}

/// The first and last day of the year or month that starts so.
fn period(start: &str) -> Option<(NaiveDate, NaiveDate)> {
    let digits = start.replace('-', "");
    let (rest, months) = if digits.len() == 4 { ("0101", 12) } else { ("01", 1) };
    let first = parse_date(&format!("{digits}{rest}"))?;
    Some((first, first.checked_add_months(Months::new(months))?.pred_opt()?))
}

/// In the filter language.
impl fmt::Display for Resolved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let conditions: Vec<_> = self.conditions.iter().map(Condition::to_string).collect();
        f.write_str(&conditions.join(";"))
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let items: Vec<_> = self.items.iter().map(Item::to_string).collect();
        write!(f, "{}{}{}", self.name, self.operator, items.join(","))
    }
}

impl fmt::Display for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value(text) => f.write_str(&quote(text)),
            Self::Range(low, high) => write!(f, "{}:{}", quote(low), quote(high)),
            Self::Pattern(parts) => {
                let part =
                    |part: &String| if part.is_empty() { String::new() } else { quote(part) };
                f.write_str(&parts.iter().map(part).collect::<Vec<_>>().join("*"))
            }
        }
    }
}
