//! `keysFrom`: a CSV or Parquet file of the keys to read, with columns to pass through.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use adapter_api::filter::Value;
use adapter_api::{Column, ColumnType, Error, Result, schema_of};
use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch, RecordBatchReader, StringArray};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::DataType;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::seen::{KeyMap, hashes, keep};
use crate::Field;
use crate::decode::{Cells, Token};

/// The file is held in memory, and each 40 keys cost a request.
const MAX_ROWS: usize = 1_000_000;

pub struct KeysFile {
    /// The names of the key's parts that the file gives.
    pub key: Vec<String>,
    pub passed: Vec<Column>,
    /// The key's parts, then the passed columns. No two rows have the same key.
    pub rows: RecordBatch,
}

impl KeysFile {
    /// `taken` are the dataset's other columns.
    pub fn read(path: &Path, key: &[&Field], taken: &[Field]) -> Result<Self> {
        let is_parquet =
            path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("parquet"));
        let columns = if is_parquet { parquet(path) } else { csv(path) };
        columns
            .and_then(|columns| Self::new(columns, key, taken))
            .map_err(|error| error.within(path.display()).key("keysFrom"))
    }

    fn new(columns: Vec<(String, ArrayRef)>, key: &[&Field], taken: &[Field]) -> Result<Self> {
        let mut parts: Vec<(Column, ArrayRef)> = Vec::new();
        let mut passed = Vec::new();
        for (mut name, cells) in columns {
            if parts
                .iter()
                .chain(&passed)
                .any(|(earlier, _)| earlier.name.eq_ignore_ascii_case(&name))
            {
                return Err(Error::config(format!("there are two columns {name}")));
            }
            if let Some(field) = key.iter().find(|field| field.name.eq_ignore_ascii_case(&name)) {
                parts.push((field.column(), typed(field, &cells)?));
                continue;
            }
            if taken.iter().any(|field| field.name.eq_ignore_ascii_case(&name)) {
                name = format!("original_{name}");
            }
            let kind = nearest(cells.data_type());
            passed.push((Column::new(name, kind), cast(&cells, &kind.arrow())?));
        }
        if parts.is_empty() {
            let names: Vec<_> = key.iter().map(|field| field.name.as_str()).collect();
            return Err(Error::config("no column is named as a part of the key").remedy(format!(
                "The first line must name the columns. The key is {}.",
                names.join(", ")
            )));
        }
        let all = || parts.iter().chain(&passed);
        let rows = RecordBatch::try_new(
            schema_of(all().map(|(column, _)| column)),
            all().map(|(_, cells)| cells.clone()).collect(),
        )?;
        Ok(Self {
            rows: without_repeats(rows, parts.len())?,
            key: parts.into_iter().map(|(column, _)| column.name).collect(),
            passed: passed.into_iter().map(|(column, _)| column).collect(),
        })
    }
}

fn unreadable(error: impl std::fmt::Display) -> Error {
    Error::config(error.to_string())
}

fn too_long() -> Error {
    Error::config(format!("it has more than {MAX_ROWS} rows"))
        .remedy("Sync the whole entity, with a filter.")
}

fn csv(path: &Path) -> Result<Vec<(String, ArrayRef)>> {
    let text = std::fs::read_to_string(path).map_err(|error| {
        unreadable(error).remedy("Name a CSV file in UTF-8, or a .parquet file.")
    })?;
    let header = text.lines().next().unwrap_or_default();
    let delimiter = [b',', b';', b'\t']
        .into_iter()
        .find(|byte| header.as_bytes().contains(byte))
        .unwrap_or(b',');
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes());
    let names = reader.headers().map_err(unreadable)?.clone();
    let is_filled = |record: &csv::Result<csv::StringRecord>| {
        !record.as_ref().is_ok_and(|cells| cells.as_slice().is_empty())
    };
    let records = reader
        .records()
        .filter(is_filled)
        .take(MAX_ROWS + 1)
        .collect::<Result<Vec<_>, _>>()
        .map_err(unreadable)?;
    if records.len() > MAX_ROWS {
        return Err(too_long());
    }
    if let Some(uneven) = records.iter().find(|record| record.len() != names.len()) {
        let line = uneven.position().map_or(0, csv::Position::line);
        let message = format!(
            "line {line} has {} values, but the first line has {}",
            uneven.len(),
            names.len()
        );
        return Err(Error::config(message)
            .remedy("The first line must name the columns, and each other line be one row."));
    }
    let column = |(index, name): (usize, &str)| {
        let cells: StringArray = records.iter().map(|record| record.get(index)).collect();
        (name.to_owned(), Arc::new(cells) as ArrayRef)
    };
    Ok(names.iter().enumerate().filter(|(_, name)| !name.is_empty()).map(column).collect())
}

fn parquet(path: &Path) -> Result<Vec<(String, ArrayRef)>> {
    let file = ParquetRecordBatchReaderBuilder::try_new(File::open(path).map_err(unreadable)?)
        .map_err(unreadable)?;
    if file.metadata().file_metadata().num_rows() > MAX_ROWS as i64 {
        return Err(too_long());
    }
    let reader = file.build().map_err(unreadable)?;
    let schema = reader.schema();
    let rows = arrow_select::concat::concat_batches(
        &schema,
        &reader.collect::<Result<Vec<_>, _>>().map_err(unreadable)?,
    )?;
    Ok(schema
        .fields()
        .iter()
        .map(|field| field.name().clone())
        .zip(rows.columns().iter().cloned())
        .collect())
}

fn cast(cells: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    cast_with_options(cells, to, &CastOptions { safe: false, ..CastOptions::default() })
        .map_err(unreadable)
}

/// Reads each cell as a filter's value is read, so that dates and numbers may be spelled in the same ways.
fn typed(field: &Field, cells: &ArrayRef) -> Result<ArrayRef> {
    let texts = cast(cells, &DataType::Utf8)?;
    let (typed, mut values) = (field.filter_field(), Cells::new(field.kind(), cells.len()));
    for (row, text) in texts.as_string::<i32>().iter().enumerate() {
        let place = |error: Error| error.within(format_args!("row {}", row + 1));
        let text = text.map(str::trim).filter(|text| !text.is_empty());
        let text = text.ok_or_else(|| place(Error::config(format!("{} is empty", field.name))))?;
        let spelled = match typed.value(text).map_err(place)? {
            Value::Text(text) => text,
            value => value.to_string(),
        };
        if !values.push(Token::Text(spelled.as_bytes(), false)) {
            return Err(place(Error::config(format!(
                "`{text}` is no value of {} ({})",
                field.name, field.property.type_name
            ))));
        }
    }
    Ok(values.finish()?)
}

fn nearest(kind: &DataType) -> ColumnType {
    match kind {
        DataType::Boolean => ColumnType::Boolean,
        DataType::Int8 | DataType::Int16 | DataType::Int32 | DataType::UInt8 | DataType::UInt16 => {
            ColumnType::Int32
        }
        DataType::Int64 | DataType::UInt32 | DataType::UInt64 => ColumnType::Int64,
        DataType::Float32 => ColumnType::Float32,
        DataType::Float64 => ColumnType::Float64,
        DataType::Decimal32(precision, scale)
        | DataType::Decimal64(precision, scale)
        | DataType::Decimal128(precision, scale) => {
            ColumnType::Decimal { precision: *precision, scale: *scale }
        }
        DataType::Date32 | DataType::Date64 => ColumnType::Date,
        DataType::Timestamp(..) => ColumnType::Timestamp,
        DataType::Binary
        | DataType::LargeBinary
        | DataType::BinaryView
        | DataType::FixedSizeBinary(_) => ColumnType::Binary,
        _ => ColumnType::String,
    }
}

fn without_repeats(rows: RecordBatch, key_columns: usize) -> Result<RecordBatch> {
    let first_columns = |count: usize| hashes(&rows, &(0..count).collect::<Vec<_>>());
    let mut first = KeyMap::default();
    let mut wanted = Vec::new();
    for (row, (key, content)) in
        first_columns(key_columns)?.into_iter().zip(first_columns(rows.num_columns())?).enumerate()
    {
        let (earlier, earlier_content) = *first.entry(key).or_insert((row, content));
        if earlier_content != content {
            return Err(Error::config(format!(
                "rows {} and {} have the same key but differ",
                earlier + 1,
                row + 1
            ))
            .remedy("Keep one of them."));
        }
        wanted.push(earlier == row);
    }
    keep(rows, wanted)
}
