mod evaluation;
mod properties;
mod syntax;
mod typing;

use chrono::NaiveDate;

use super::{Field, FieldType, Filter, Padding, Predicate};
use crate::Result;

const TODAY: NaiveDate = NaiveDate::from_ymd_opt(2024, 3, 31).unwrap();

fn fields() -> Vec<Field> {
    let text = |length, padding| FieldType::Text { length: Some(length), padding };
    let fields = [
        ("NAME", text(20, Padding::Blanks)),
        ("POSNR", text(6, Padding::Numc)),
        ("KUNNR", text(10, Padding::Alpha)),
        ("MATNR", text(40, Padding::Material)),
        ("/BIC/ZNOTE", FieldType::Text { length: None, padding: Padding::None }),
        ("COUNT", FieldType::Integer { min: -100, max: 255 }),
        ("PRICE", FieldType::Decimal { precision: 23, scale: 2 }),
        ("RATIO", FieldType::Float),
        ("active", FieldType::Boolean),
        ("BUDAT", FieldType::Date),
        ("UZEIT", FieldType::Time),
        ("STAMP", FieldType::Timestamp),
        ("PACKED", FieldType::PackedTimestamp { scale: 0 }),
        ("GUID", FieldType::Binary { length: Some(2) }),
    ];
    fields.map(|(name, kind)| Field::new(name, kind)).to_vec()
}

fn typed(text: &str) -> Result<Predicate> {
    Filter::parse(text)?.resolve(TODAY)?.typed(&fields())
}

#[track_caller]
fn assert_refused(text: &str, message: &str) {
    let error = typed(text).expect_err(text);
    assert!(error.to_string().contains(message), "{text}: {error}");
    assert_eq!((error.kind.exit_code(), error.key), (2, Some("filter")));
}
