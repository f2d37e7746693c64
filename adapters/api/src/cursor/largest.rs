//! The largest stamp in a batch.

use std::cmp::Ordering;
use std::ops::RangeInclusive;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Decimal128Type, TimestampMicrosecondType};
use arrow_array::{Array, RecordBatch};
use arrow_cast::display::array_value_to_string;
use arrow_schema::{DataType, SortOptions, TimeUnit};
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime};

use super::SEPARATOR;
use crate::filter::literal::SECONDS_A_DAY;
use crate::filter::{Decimal, Field, FieldType, Value, column};
use crate::{Error, Result};

/// For each row, seconds since 1970 if it holds a time.
type Seconds<'a> = Box<dyn Iterator<Item = Option<i64>> + 'a>;

/// The latest plausible moment in a timestamp, a date, or a date and a time.
pub(super) fn moment(
    fields: &[Field],
    batch: &RecordBatch,
    plausible: RangeInclusive<NaiveDateTime>,
) -> Result<Option<NaiveDateTime>> {
    let unfit = |field: &Field| Error::config(format!("{} does not hold times", field.name));
    let mut moments = seconds(column(batch, &fields[0].name)?).ok_or_else(|| unfit(&fields[0]))?;
    if let Some(time) = fields.get(1) {
        let times = column(batch, &time.name)?.as_string_opt::<i32>().ok_or_else(|| unfit(time))?;
        let times = times.iter().map(|time| time.and_then(digits).and_then(time_of_day));
        moments = Box::new(moments.zip(times).map(|(day, time)| Some(day? + time.unwrap_or(0))));
    }
    let plausible = plausible.start().and_utc().timestamp()..=plausible.end().and_utc().timestamp();
    let latest = moments.flatten().filter(|at| plausible.contains(at)).max();
    Ok(latest.and_then(|at| DateTime::from_timestamp(at, 0)).map(|at| at.naive_utc()))
}

fn seconds(cells: &dyn Array) -> Option<Seconds<'_>> {
    Some(match cells.data_type() {
        DataType::Date32 => {
            let days = cells.as_primitive::<Date32Type>().iter();
            Box::new(days.map(|days| Some(i64::from(days?) * i64::from(SECONDS_A_DAY))))
        }
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            let micros = cells.as_primitive::<TimestampMicrosecondType>().iter();
            Box::new(micros.map(|micros| Some(micros?.div_euclid(1_000_000))))
        }
        DataType::Decimal128(_, scale) => {
            let one = 10i128.checked_pow((*scale).try_into().ok()?)?;
            let units = cells.as_primitive::<Decimal128Type>().iter();
            Box::new(units.map(move |units| unpack((units? / one).try_into().ok()?)))
        }
        DataType::Utf8 => {
            Box::new(cells.as_string::<i32>().iter().map(|text| unpack(digits(text?)?)))
        }
        _ => return None,
    })
}

/// The digits of `20240131` or `08:30:00` as one number.
fn digits(text: &str) -> Option<u64> {
    let mut digits = text.chars().filter(|letter| *letter != ':').map(|letter| letter.to_digit(10));
    digits.try_fold(0u64, |number, digit| number.checked_mul(10)?.checked_add(digit?.into()))
}

/// Reads the number `YYYYMMDD` or `YYYYMMDDhhmmss`.
fn unpack(number: u64) -> Option<i64> {
    let (date, time) =
        if number < 100_000_000 { (number, 0) } else { (number / 1_000_000, number % 1_000_000) };
    let date = u32::try_from(date).ok()?;
    let date = NaiveDate::from_ymd_opt((date / 10_000) as i32, date / 100 % 100, date % 100)?;
    Some(date.and_time(NaiveTime::MIN).and_utc().timestamp() + time_of_day(time)?)
}

/// Reads the number `hhmmss`. 24:00:00 stays in its own day, or a bound would pass it.
fn time_of_day(number: u64) -> Option<i64> {
    let number = if number == 240_000 { 235_959 } else { i64::try_from(number).ok()? };
    let (hours, minutes, seconds) = (number / 10_000, number / 100 % 100, number % 100);
    (hours < 24 && minutes < 60 && seconds < 60).then_some(hours * 3600 + minutes * 60 + seconds)
}

/// The values of the row that sorts last, among those whose values the fields can take.
pub(super) fn counter(fields: &[Field], batch: &RecordBatch) -> Result<Option<Vec<Value>>> {
    let columns = fields.iter().map(|field| column(batch, &field.name));
    let columns = columns.collect::<Result<Vec<_>>>()?;
    let orders = columns
        .iter()
        .map(|cells| arrow_ord::ord::make_comparator(cells, cells, SortOptions::default()))
        .collect::<Result<Vec<_>, _>>()?;
    let order = |left: &usize, right: &usize| {
        let mut orders = orders.iter().map(|order| order(*left, *right));
        orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    };
    let values = |row| -> Option<Vec<Value>> {
        let texts = columns.iter().map(|cells| array_value_to_string(cells, row).ok());
        fields.iter().zip(texts).map(|(field, text)| field.value(&text?).ok()).collect()
    };
    let rows = || (0..batch.num_rows()).filter(|row| columns[0].is_valid(*row));
    Ok(rows()
        .max_by(order)
        .and_then(values)
        .or_else(|| rows().filter(|row| values(*row).is_some()).max_by(order).and_then(values)))
}

fn scale_of(field: &Field) -> Option<u8> {
    match field.kind {
        FieldType::Decimal { scale, .. } => Some(scale),
        FieldType::Integer { .. } => Some(0),
        _ => None,
    }
}

/// Spells a counter so that larger is greater as text: numbers are shifted above zero and padded.
pub(super) fn sortable(fields: &[Field], values: &[Value]) -> String {
    let spell = |(field, value): (&Field, &Value)| {
        let units = match value {
            Value::Text(text) => return text.clone(),
            Value::Integer(number) => Some((*number).into()),
            Value::Decimal(number) => scale_of(field).and_then(|scale| number.units_at(scale)),
            _ => None,
        };
        format!("{:039}", units.unwrap_or(0).abs_diff(i128::MIN))
    };
    fields.iter().zip(values).map(spell).collect::<Vec<_>>().join(SEPARATOR)
}

/// Undoes [`sortable`], giving the text that a bound holds.
pub(super) fn from_sortable(fields: &[Field], text: &str) -> String {
    let plain = |(field, text): (&Field, &str)| match (scale_of(field), text.parse()) {
        (Some(scale), Ok(shifted)) => {
            Decimal::new(i128::MIN.wrapping_add_unsigned(shifted), scale).to_string()
        }
        _ => text.to_owned(),
    };
    let texts = text.splitn(fields.len(), SEPARATOR);
    fields.iter().zip(texts).map(plain).collect::<Vec<_>>().join(SEPARATOR)
}
