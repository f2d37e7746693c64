//! The keywords and date functions.

use chrono::{Datelike, Months, NaiveDate, TimeDelta};

use super::literal::spelled_date;

/// Each name, with the number of arguments that it takes. A keyword takes none.
pub(super) const FUNCTIONS: [(&str, usize); 12] = [
    ("CURRENTYEAR", 0),
    ("TODAY", 0),
    ("LASTDAYOFMONTH", 0),
    ("LASTDAYOFLASTMONTH", 0),
    ("FIRSTDAYOFMONTH", 0),
    ("FIRSTDAYOFLASTMONTH", 0),
    ("ADDDAY", 2),
    ("ADDMONTH", 2),
    ("ADDYEAR", 2),
    ("GETMONTH", 1),
    ("GETDAY", 1),
    ("GETYEAR", 1),
];

/// The text that stands for a call of one of [`FUNCTIONS`], or why there is none.
pub(super) fn call(name: &str, arguments: &[String], today: NaiveDate) -> Result<String, String> {
    let (date, format) = match arguments {
        [] => (keyword(name, today), if name == "CURRENTYEAR" { "%Y" } else { "%Y%m%d" }),
        [date] => {
            let part = match name {
                "GETDAY" => "%d",
                "GETMONTH" => "%m",
                _ => "%Y",
            };
            (Some(date_argument(name, date)?.0), part)
        }
        [date, count, ..] => {
            let (date, format) = date_argument(name, date)?;
            let count = count.parse().map_err(|_| format!("`{count}` is not a whole number"))?;
            (add(name, date, count), format)
        }
    };
    date.filter(|date| (1..=9999).contains(&date.year()))
        .map(|date| date.format(format).to_string())
        .ok_or_else(|| format!("{name} gives a date outside the years 1 to 9999"))
}

fn keyword(name: &str, today: NaiveDate) -> Option<NaiveDate> {
    let first = today.with_day(1)?;
    match name {
        "FIRSTDAYOFMONTH" => Some(first),
        "LASTDAYOFMONTH" => add_months(first, 1)?.pred_opt(),
        "FIRSTDAYOFLASTMONTH" => add_months(first, -1),
        "LASTDAYOFLASTMONTH" => first.pred_opt(),
        _ => Some(today),
    }
}

/// `ADDYEAR` also takes a year alone, so that it combines with `[CURRENTYEAR]`.
fn date_argument(name: &str, text: &str) -> Result<(NaiveDate, &'static str), String> {
    let year = || spelled_date(&format!("{text}-01-01")).map(|(date, _)| (date, "%Y"));
    spelled_date(text)
        .or_else(|| year().filter(|_| name == "ADDYEAR"))
        .ok_or_else(|| format!("{name} needs a date such as 20240131, not `{text}`"))
}

fn add(name: &str, date: NaiveDate, count: i32) -> Option<NaiveDate> {
    match name {
        "ADDDAY" => date.checked_add_signed(TimeDelta::days(count.into())),
        "ADDMONTH" => add_months(date, count),
        _ => add_months(date, count.checked_mul(12)?),
    }
}

fn add_months(date: NaiveDate, count: i32) -> Option<NaiveDate> {
    let months = Months::new(count.unsigned_abs());
    if count < 0 { date.checked_sub_months(months) } else { date.checked_add_months(months) }
}
