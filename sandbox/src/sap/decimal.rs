//! Exact decimals. SQLite has none, so they are stored as text and compared by a collation.

use std::borrow::Cow;
use std::cmp::Ordering;

/// The digits of a number, without the zeros that do not count.
struct Digits<'a> {
    negative: bool,
    whole: &'a str,
    fraction: &'a str,
}

impl<'a> Digits<'a> {
    /// The sign may stand at either end, as ABAP allows. Blank is zero.
    fn parse(text: &'a str) -> Option<Self> {
        let text = text.trim_matches(' ');
        let unsigned = text.strip_prefix('-').or(text.strip_suffix('-'));
        let digits = unsigned.or(text.strip_prefix('+')).unwrap_or(text);
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let numeric = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
        if !numeric(whole) || !numeric(fraction) {
            return None;
        }
        let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
        let negative = unsigned.is_some() && whole.len() + fraction.len() > 0;
        Some(Self { negative, whole, fraction })
    }

    fn magnitude(&self) -> (usize, &str, &str) {
        (self.whole.len(), self.whole, self.fraction)
    }
}

/// Orders by value; what is not a number comes first.
pub fn compare(left: &str, right: &str) -> Ordering {
    match (Digits::parse(left), Digits::parse(right)) {
        (Some(left), Some(right)) => match (left.negative, right.negative) {
            (false, false) => left.magnitude().cmp(&right.magnitude()),
            (true, true) => right.magnitude().cmp(&left.magnitude()),
            _ => right.negative.cmp(&left.negative),
        },
        (None, None) => left.cmp(right),
        (left, right) => left.is_some().cmp(&right.is_some()),
    }
}

/// How many digits count before and after the point.
pub fn size(text: &str) -> Option<(usize, usize)> {
    Digits::parse(text).map(|digits| (digits.whole.len(), digits.fraction.len()))
}

/// The number rounded to `scale` decimals, with its minus in front: `-12.50`.
pub fn with_scale(text: &str, scale: usize) -> Option<Cow<'_, str>> {
    let digits = Digits::parse(text)?;
    let length = usize::from(digits.negative) + digits.whole.len().max(1) + scale + scale.min(1);
    let point = text.len().checked_sub(scale + 1).map(|at| text.as_bytes()[at]);
    let plain = |c: char| c.is_ascii_digit() || c == '-' && digits.negative;
    let has_scale = if scale == 0 { !text.contains('.') } else { point == Some(b'.') };
    if text.len() == length
        && has_scale
        && text.starts_with(plain)
        && text.ends_with(|c: char| c.is_ascii_digit())
    {
        return Some(Cow::Borrowed(text));
    }
    let (kept, dropped) = digits.fraction.split_at(scale.min(digits.fraction.len()));
    let units: i128 = format!("0{}{kept:0<scale$}", digits.whole).parse().ok()?;
    let units = units.checked_add(i128::from(dropped >= "5"))?;
    Some(Cow::Owned(from_units(if digits.negative { -units } else { units }, scale)))
}

/// `1250` at scale 2 is `12.50`.
pub fn from_units(units: impl Into<i128>, scale: usize) -> String {
    let units = units.into();
    let mut text = format!("{:0width$}", units.unsigned_abs(), width = scale + 1);
    if scale > 0 {
        text.insert(text.len() - scale, '.');
    }
    if units < 0 {
        text.insert(0, '-');
    }
    text
}

/// The inverse of [`from_units`]; 0 for what is not a number of that size.
pub fn to_units(text: &str, scale: usize) -> i64 {
    let units = with_scale(text, scale).and_then(|text| text.replace('.', "").parse().ok());
    units.unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn orders_by_value() {
        let ascending = ["-10", "9.5-", "-0.01", "0.00", "0.1", "0.11", "9", "10.0"];
        for pair in ascending.windows(2) {
            assert_eq!(compare(pair[0], pair[1]), Ordering::Less, "{pair:?}");
        }
        assert_eq!(compare("-0.0", "0"), Ordering::Equal);
    }

    #[test]
    fn rounds_and_pads() {
        for (text, scale, expected) in [
            ("12.299999999", 2, "12.30"),
            (" 12.5-", 2, "-12.50"),
            ("1.5-", 1, "-1.5"),
            ("-0.001", 2, "0.00"),
            ("", 0, "0"),
            ("007", 0, "7"),
            ("9.5", 0, "10"),
        ] {
            assert_eq!(with_scale(text, scale).unwrap(), expected);
        }
        assert_eq!(with_scale("1,5", 1), None);
    }
}
