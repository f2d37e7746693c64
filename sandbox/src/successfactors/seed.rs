//! The rows that a set starts with.

use super::odata::edm::{EntitySet, Property};
use super::odata::value::{Type, Value};
use super::rules::{Clock, DAY, Dating, FIRST_DAY, LAST_DAY};
use super::store::Recipe;
use super::workforce::{self, Facts};
use crate::random::Random;

/// The most rows of a generated set beside the built-in model.
const SMALL_SET: u32 = 25;
const WORDS: [&str; 8] = [
    "Standard",
    "North",
    "Global",
    "Level 2",
    "Größe",
    "said \"no\"",
    "a\\b <c>",
    "line one\nline two 🙂",
];

pub fn rows<'a>(recipe: &Recipe, set: &'a EntitySet) -> impl Iterator<Item = Vec<Value>> + use<'a> {
    let facts = match recipe.metadata {
        Some(_) => vec![Facts::new(); recipe.people as usize],
        None => workforce::facts(recipe, &set.name)
            .unwrap_or_else(|| vec![Facts::new(); recipe.people.min(SMALL_SET) as usize]),
    };
    let seed = set
        .name
        .bytes()
        .fold(u64::from(recipe.seed), |seed, byte| seed.wrapping_mul(31) ^ u64::from(byte));
    let (mut random, clock, made) = (Random::seeded(seed), recipe.clock(), recipe.made);
    facts.into_iter().zip(1..).map(move |(facts, number)| {
        let changed = made - DAY - random.below(700 * DAY / 1000) * 1000;
        let mut row = generated(set, number, &mut random, &clock, changed);
        for (name, value) in facts {
            if let Some(at) = set.position(name) {
                row[at] = value;
            }
        }
        row
    })
}

/// A row that queries find, whose key follows from its number.
pub fn generated(
    set: &EntitySet,
    number: i64,
    random: &mut Random,
    clock: &Clock,
    changed: i64,
) -> Vec<Value> {
    let end = Dating::of(set).and_then(|dating| dating.end);
    let cell = |(at, property): (usize, &Property)| match (property.name.as_str(), property.kind) {
        _ if set.key.contains(&at) => key_part(property, number),
        (_, Type::DateTime) if end == Some(at) => Value::Moment(LAST_DAY),
        ("effectiveLatestChange", Type::Boolean) => Value::Boolean(true),
        ("mdfSystemRecordStatus", Type::String) => Value::text("N"),
        ("status", Type::String) if set.name == "User" => {
            Value::text(*random.pick(&["t", "t", "f"]))
        }
        ("createdBy" | "lastModifiedBy", Type::String) => Value::text("admin"),
        (name, _) if name.starts_with("created") => Value::Null,
        (name, _) if random.chance(if name.starts_with("custom") { 0.8 } else { 0.15 }) => {
            Value::Null
        }
        _ => filler(property, random, changed),
    };
    let mut row: Vec<_> = set.properties.iter().enumerate().map(cell).collect();
    let key = set.key_of(&row);
    clock.stamp(set, &mut row, changed);
    set.key.iter().zip(key).for_each(|(at, part)| row[*at] = part);
    row
}

/// The same for parts of one type, so that sets join on those of one name.
pub fn key_part(property: &Property, number: i64) -> Value {
    const YEAR_2015: i64 = 1_420_070_400_000;
    match property.kind {
        Type::String | Type::Complex => {
            let digits = number.to_string();
            let excess = digits.len().saturating_sub(property.max_length.unwrap_or(usize::MAX));
            Value::text(&digits[excess..])
        }
        Type::Guid => Value::text(format!("00000000-0000-4000-8000-{number:012x}")),
        Type::Boolean => Value::Boolean(number % 2 == 0),
        Type::Byte | Type::SByte => Value::Integer(number % 128),
        Type::Int16 => Value::Integer(number % 32_768),
        Type::Int32 | Type::Int64 => Value::Integer(number),
        Type::Decimal | Type::Single | Type::Double => Value::Number(number.to_string()),
        Type::DateTime | Type::DateTimeOffset => Value::Moment(YEAR_2015 + number % 3000 * DAY),
        Type::Time => Value::Time((number % 86_400) as u32),
        Type::Binary => Value::Binary(number.to_be_bytes().to_vec()),
    }
}

pub fn filler(property: &Property, random: &mut Random, near: i64) -> Value {
    match property.kind {
        Type::String => {
            let text = format!("{} {}", random.pick(&WORDS), random.below(1000));
            Value::Text(text.chars().take(property.max_length.unwrap_or(usize::MAX)).collect())
        }
        Type::Decimal | Type::Single | Type::Double => {
            let scale = property.scale.unwrap_or(if property.precision.is_some() { 0 } else { 2 });
            let whole = property.precision.map_or(4, |digits| digits.saturating_sub(scale).min(4));
            let whole = random.below(10i64.pow(whole as u32));
            let fraction = &random.pick(&[".25", ".5", ".75", ""]);
            Value::Number(format!("{whole}{}", if scale < 2 { "" } else { fraction }))
        }
        Type::DateTime if random.chance(0.1) => Value::Moment(*random.pick(&[LAST_DAY, FIRST_DAY])),
        Type::DateTime => Value::Moment((near / DAY - random.below(3000)) * DAY),
        Type::DateTimeOffset => Value::Moment(near - random.below(1_000_000) * 1000),
        Type::Time => Value::Time(random.below(48) as u32 * 1800),
        Type::Binary => {
            let length = (random.below(90) as usize).min(property.max_length.unwrap_or(usize::MAX));
            Value::Binary((0..length).map(|_| random.next() as u8).collect())
        }
        Type::Complex => Value::Null,
        _ => key_part(property, random.below(1000)),
    }
}
