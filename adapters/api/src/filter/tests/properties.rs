//! `PROPTEST_CASES=1000000` turns these into a fuzzing run.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StringArray};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::evaluation::batch;
use super::{TODAY, fields, typed};
use crate::filter::{Decimal, Filter, Item, Predicate};

/// Text that is often a filter and often nearly one.
fn near_filter() -> impl Strategy<Value = String> {
    let pieces = "1 -7 0.5 0aFF a ä * '' 'a;''b' 20240229 99991231 00010101 00000000 2024 31.12.2023 \
        083000 08:30:00 T23:59:59.999-12:00 T24:00 Z [TODAY] [CURRENTYEAR] [ADDMONTH([TODAY],-1)] \
        [GETDAY( [ADDYEAR( )] ' [ ] , : ; = true 99999999999999999999999999999999999999";
    let piece = prop_oneof![
        20 => select(Vec::from_iter(pieces.split(' '))).prop_map(str::to_owned),
        1 => any::<char>().prop_map(String::from),
        1 => Just(" ".to_owned()),
    ];
    let value = prop_oneof![3 => piece.clone(), 1 => vec(piece, 2..5).prop_map(|all| all.concat())];
    let operator = select(&["=", "=", "!=", "<", "<=", ">", ">="][..]);
    let clause = (select(fields()), operator, vec(value, 1..3), select(&[",", ":"][..])).prop_map(
        |(field, operator, values, between)| {
            format!("{}{operator}{}", field.name, values.join(between))
        },
    );
    vec(clause, 1..3).prop_map(|clauses| clauses.join(";"))
}

fn matches(pattern: &[u8], text: &[u8]) -> bool {
    match pattern.split_first() {
        None => text.is_empty(),
        Some((b'*', rest)) => (0..=text.len()).any(|skipped| matches(rest, &text[skipped..])),
        Some((byte, rest)) => text.first() == Some(byte) && matches(rest, &text[1..]),
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn what_parses_keeps_its_meaning_in_every_spelling(text in near_filter()) {
        let Ok(filter) = Filter::parse(&text) else { return Ok(()) };
        let canonical = filter.canonical();
        prop_assert_eq!(&Filter::parse(&canonical).unwrap().canonical(), &canonical);
        let Ok(predicate) = typed(&text) else { return Ok(()) };
        let passing = |predicate: &Predicate| predicate.evaluate(&batch()).unwrap().values().clone();
        prop_assert_eq!(passing(&typed(&canonical).unwrap()), passing(&predicate));
        prop_assert_eq!(passing(&!predicate.clone()), !&passing(&predicate));
        if !filter.is_rolling() {
            prop_assert_eq!(&typed(&filter.resolve(TODAY).unwrap().to_string()).unwrap(), &predicate);
        }
        let stored = serde_json::to_value(&predicate).unwrap();
        prop_assert_eq!(serde_json::from_value::<Predicate>(stored).unwrap(), predicate);
    }

    #[test]
    fn quotes_protect_any_text(text in "\\PC{0,12}") {
        let filter = Filter::parse(&format!("A='{}'", text.replace('\'', "''"))).unwrap();
        prop_assert_eq!(&filter.resolve(TODAY).unwrap().conditions[0].items, &[Item::Value(text)]);
    }

    #[test]
    fn wildcards_match_as_a_backtracking_search_does(pattern in "[ab*]{1,6}", text in "[ab]{0,6}") {
        let cells: ArrayRef = Arc::new(StringArray::from(vec![text.as_str()]));
        let batch = RecordBatch::try_from_iter([("NAME", cells)]).unwrap();
        let passes = typed(&format!("NAME={pattern}")).unwrap().evaluate(&batch).unwrap().value(0);
        prop_assert_eq!(passes, matches(pattern.as_bytes(), text.as_bytes()));
    }

    #[test]
    fn decimals_keep_every_digit(left: i64, right: i64, scale in 0..38u8, shift in 0..19u8) {
        let number = Decimal::new(left.into(), scale);
        prop_assert_eq!(number.to_string().parse(), Ok(number));
        let expected = (i128::from(left) * 10i128.pow(shift.into())).cmp(&right.into());
        prop_assert_eq!(number.cmp(&Decimal::new(right.into(), scale + shift)), expected);
    }
}
