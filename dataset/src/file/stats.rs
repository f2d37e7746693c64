//! The range of each key column in a file, which lets compare and other readers skip it.

use adapter_api::{ColumnType, Result};
use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Int64Type};
use arrow_schema::DataType;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::statistics::Statistics;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{DataFile, Shape};

/// Delta's `add.stats`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stats {
    pub num_records: u64,
    #[serde(default)]
    min_values: Map<String, Value>,
    #[serde(default)]
    max_values: Map<String, Value>,
    #[serde(default)]
    null_count: Map<String, Value>,
}

/// A value as statistics order it. Dates are ISO text.
///
/// Decimals, floats and timestamps have none: JSON readers round them, and a rounded bound loses rows.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bound {
    Number(i64),
    Text(String),
}

impl Bound {
    fn from_json(value: &Value) -> Option<Self> {
        value
            .as_i64()
            .map(Self::Number)
            .or_else(|| value.as_str().map(|text| Self::Text(text.into())))
    }

    fn into_json(self) -> Value {
        match self {
            Self::Number(number) => number.into(),
            Self::Text(text) => text.into(),
        }
    }

    fn date(days: i32) -> Option<Self> {
        let text = Date32Type::to_naive_date_opt(days)?.to_string();
        (text.len() == "0000-00-00".len()).then_some(Self::Text(text))
    }
}

/// The array's values, or nothing if any of them is not covered by statistics.
pub fn bounds_of(array: &dyn Array) -> Result<Option<Vec<Bound>>> {
    Ok(match array.data_type() {
        DataType::Utf8 => {
            array.as_string::<i32>().iter().map(|text| Some(Bound::Text(text?.into()))).collect()
        }
        DataType::Date32 => {
            array.as_primitive::<Date32Type>().iter().map(|days| Bound::date(days?)).collect()
        }
        kind if kind.is_signed_integer() => {
            let numbers = arrow_cast::cast(array, &DataType::Int64)?;
            numbers
                .as_primitive::<Int64Type>()
                .iter()
                .map(|number| number.map(Bound::Number))
                .collect()
        }
        _ => None,
    })
}

impl DataFile {
    /// The least and greatest value of a key column or of the sequence, where known.
    pub fn range(&self, column: &str) -> Option<(Bound, Bound)> {
        let bound = |values: &Map<String, Value>| Bound::from_json(values.get(column)?);
        Some((bound(&self.stats.min_values)?, bound(&self.stats.max_values)?))
    }
}

impl Stats {
    pub fn counted(rows: u64) -> Self {
        Self { num_records: rows, ..Self::default() }
    }

    pub fn of(shape: &Shape, groups: &[RowGroupMetaData]) -> Self {
        let mut stats = Self::counted(groups.iter().map(|group| group.num_rows() as u64).sum());
        for (index, column) in shape.columns.iter().enumerate() {
            let chunks = || groups.iter().map(|group| group.column(index).statistics());
            let nulls: Option<u64> = chunks().map(|chunk| chunk?.null_count_opt()).sum();
            let Some(nulls) = nulls.filter(|_| shape.is_indexed(&column.name)) else { continue };
            stats.null_count.insert(column.name.clone(), nulls.into());
            let ranges: Option<(Vec<_>, Vec<_>)> =
                chunks().map(|chunk| chunk_range(chunk?, column.kind)).collect();
            let (lows, highs) = ranges.unwrap_or_default();
            if let (Some(low), Some(high)) = (lows.into_iter().min(), highs.into_iter().max()) {
                stats.min_values.insert(column.name.clone(), low.into_json());
                stats.max_values.insert(column.name.clone(), high.into_json());
            }
        }
        stats
    }
}

fn chunk_range(statistics: &Statistics, kind: ColumnType) -> Option<(Bound, Bound)> {
    fn both<T>(
        low: Option<T>,
        high: Option<T>,
        bound: impl Fn(T) -> Option<Bound>,
    ) -> Option<(Bound, Bound)> {
        Some((bound(low?)?, bound(high?)?))
    }
    match (statistics, kind) {
        (Statistics::ByteArray(range), ColumnType::String) => {
            both(range.min_opt(), range.max_opt(), |text| {
                Some(Bound::Text(text.as_utf8().ok()?.into()))
            })
        }
        (Statistics::Int32(range), ColumnType::Date) => {
            both(range.min_opt(), range.max_opt(), |days| Bound::date(*days))
        }
        (Statistics::Int32(range), ColumnType::Int8 | ColumnType::Int16 | ColumnType::Int32) => {
            both(range.min_opt(), range.max_opt(), |number| Some(Bound::Number((*number).into())))
        }
        (Statistics::Int64(range), ColumnType::Int64) => {
            both(range.min_opt(), range.max_opt(), |number| Some(Bound::Number(*number)))
        }
        _ => None,
    }
}
