//! A decoded value in SAP's internal form again.

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float64Type, Int32Type, Int64Type, TimestampMicrosecondType,
};
use arrow_schema::DataType;
use chrono::{DateTime, NaiveDate};

use crate::dictionary::{AbapType, Field};

/// The value as a WHERE clause compares it, without quotes; `None` for a null.
pub fn literal(field: &Field, array: &dyn Array, row: usize) -> Option<String> {
    if array.is_null(row) {
        return None;
    }
    Some(match array.data_type() {
        DataType::Utf8 if field.kind == AbapType::Time => {
            array.as_string::<i32>().value(row).replace(':', "")
        }
        DataType::Utf8 => array.as_string::<i32>().value(row).to_owned(),
        DataType::Binary => hex::encode_upper(array.as_binary::<i32>().value(row)),
        DataType::Int32 => array.as_primitive::<Int32Type>().value(row).to_string(),
        DataType::Int64 => array.as_primitive::<Int64Type>().value(row).to_string(),
        DataType::Float64 => format!("{:.16E}", array.as_primitive::<Float64Type>().value(row)),
        DataType::Decimal128(_, scale) => {
            let units = array.as_primitive::<Decimal128Type>().value(row);
            decimal_text(units, scale.unsigned_abs().into())
        }
        DataType::Date32 => {
            let days = array.as_primitive::<Date32Type>().value(row);
            NaiveDate::from_epoch_days(days)?.format("%Y%m%d").to_string()
        }
        DataType::Timestamp(..) => {
            let micros = array.as_primitive::<TimestampMicrosecondType>().value(row);
            DateTime::from_timestamp_micros(micros)?.format("%Y-%m-%d %H:%M:%S%.6f0").to_string()
        }
        _ => return None,
    })
}

pub fn decimal_text(units: i128, scale: usize) -> String {
    let mut text = format!("{:01$}", units.unsigned_abs(), scale + 1);
    if scale > 0 {
        text.insert(text.len() - scale, '.');
    }
    if units < 0 { format!("-{text}") } else { text }
}
