//! Dates and times as people type them.

use std::borrow::Cow;

use chrono::{Datelike, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};

pub(crate) const SECONDS_A_DAY: u32 = 86_400;

/// Whether `text` has the shape of `template`, in which `%Y` is four digits and the others two.
/// chrono alone would also read `1.2.24` and `2024011`.
fn has_shape(text: &str, template: &str) -> bool {
    let shape = ["%m", "%d", "%H", "%M", "%S"]
        .iter()
        .fold(template.replace("%Y", "9999"), |shape, part| shape.replace(part, "99"));
    let fits = |(byte, wanted): (u8, u8)| byte == wanted || wanted == b'9' && byte.is_ascii_digit();
    text.len() == shape.len() && text.bytes().zip(shape.bytes()).all(fits)
}

/// A date and the format in which it was spelled.
pub(crate) fn spelled_date(text: &str) -> Option<(NaiveDate, &'static str)> {
    ["%Y%m%d", "%Y-%m-%d", "%d.%m.%Y", "%d%m%Y"].into_iter().find_map(|format| {
        let date = NaiveDate::parse_from_str(text, format).ok()?;
        // In these years the fifth and sixth digit are no month, so only one reading is a date.
        let is_plain = format != "%d%m%Y" || matches!(date.year(), 1900..=2099 | 9999);
        (has_shape(text, format) && date.year() > 0 && is_plain).then_some((date, format))
    })
}

/// Reads `20240131`, `2024-01-31`, `31.01.2024` or `31012024`.
pub fn parse_date(text: &str) -> Option<NaiveDate> {
    spelled_date(text).map(|(date, _)| date)
}

/// Reads `083000`, `08:30:00` or `08:30` as seconds since midnight. `24:00:00` is legal.
pub(crate) fn parse_time(text: &str) -> Option<u32> {
    ["%H%M%S", "%H:%M:%S", "%H:%M"].iter().find(|format| has_shape(text, format))?;
    let digits: u32 = format!("{:0<6}", text.replace(':', "")).parse().ok()?;
    let (hours, minutes, seconds) = (digits / 10_000, digits / 100 % 100, digits % 100);
    let total = hours * 3600 + minutes * 60 + seconds;
    (minutes < 60 && seconds < 60 && total <= SECONDS_A_DAY).then_some(total)
}

/// A date and time, with the offset from UTC if one was typed.
pub(crate) struct Moment {
    pub at: NaiveDateTime,
    pub offset: Option<FixedOffset>,
}

impl Moment {
    /// Reads a date, `20240131083000` or `2024-01-31T08:30:00`, with a fraction and a zone or without.
    pub fn parse(text: &str) -> Option<Self> {
        if let Some(date) = parse_date(text) {
            return Some(Self { at: date.and_time(NaiveTime::MIN), offset: None });
        }
        let text = text.to_ascii_uppercase();
        let text =
            text.strip_suffix("UTC").map_or(Cow::from(&text), |rest| format!("{rest}Z").into());
        let (date, rest) = text.split_once(['T', ' ']).or_else(|| text.split_at_checked(8))?;
        let (time, zone) = rest.split_at(rest.find(['Z', '+', '-']).unwrap_or(rest.len()));
        let time = time.trim();
        let (time, fraction) = time.split_once('.').unwrap_or((time, "0"));
        if fraction.len() > 9 || !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let nanoseconds = format!("{fraction:0<9}").parse().ok()?;
        let since_midnight = TimeDelta::new(parse_time(time)?.into(), nanoseconds)?;
        let offset = match zone {
            "" => None,
            "Z" => FixedOffset::east_opt(0),
            _ if ["%H:%M", "%H%M"].iter().any(|shape| has_shape(&zone[1..], shape)) => {
                Some(zone.parse().ok()?)
            }
            _ => return None,
        };
        let moment =
            Self { at: parse_date(date)?.and_time(NaiveTime::MIN) + since_midnight, offset };
        (1..=9999).contains(&moment.utc().year()).then_some(moment)
    }

    /// Takes a moment without a zone to be in UTC.
    pub fn utc(&self) -> NaiveDateTime {
        self.offset.map_or(self.at, |offset| self.at - offset)
    }
}
