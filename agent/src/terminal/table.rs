//! Aligned text, and a few Arrow rows as text or JSON.

use adapter_api::{Column, Result};
use arrow_array::{Array, RecordBatch};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::DataType;
use comfy_table::{Table, presets};
use serde_json::{Map, Value, json};

use super::{count, one_line};

const GAP: u16 = 2;
const WIDEST_VALUE: usize = 60;

fn build(lines: impl IntoIterator<Item = Vec<String>>) -> Table {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    for line in lines {
        table.add_row(line.iter().map(|cell| one_line(cell)));
    }
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, GAP)));
    table
}

pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let header = header.iter().map(ToString::to_string).collect();
    build(std::iter::once(header).chain(rows)).trim_fmt()
}

/// Labels beside their values.
pub fn fields<L: ToString>(lines: impl IntoIterator<Item = (L, String)>) -> String {
    build(lines.into_iter().map(|(label, value)| vec![label.to_string(), value])).trim_fmt()
}

pub fn columns(columns: &[Column], key: &[String]) -> String {
    let line = |column: &Column| {
        vec![
            column.name.clone(),
            column.kind.to_string(),
            if key.contains(&column.name) { "key".into() } else { String::new() },
            column.source_type.clone().unwrap_or_default(),
            column.description.clone().unwrap_or_default(),
        ]
    };
    table(&["COLUMN", "TYPE", "KEY", "SOURCE TYPE", "DESCRIPTION"], columns.iter().map(line))
}

pub fn columns_json(columns: &[Column]) -> Vec<Value> {
    let describe = |column: &Column| {
        json!({
            "name": column.name,
            "type": column.kind.to_string(),
            "source_type": column.source_type,
            "description": column.description,
            "reference": column.reference,
        })
    };
    columns.iter().map(describe).collect()
}

/// On a terminal, only the columns that fit.
pub fn rows(batch: &RecordBatch) -> Result<String> {
    let cell = |value: &Value| {
        let text = value.as_str().map_or_else(|| value.to_string(), String::from);
        let cut = text.char_indices().nth(WIDEST_VALUE);
        cut.map_or_else(|| text.clone(), |(end, _)| format!("{}…", &text[..end]))
    };
    let names = batch.schema().fields().iter().map(|field| field.name().clone()).collect();
    let mut lines: Vec<Vec<String>> = vec![names];
    lines.extend(rows_json(batch)?.iter().map(|row| row.values().map(cell).collect()));
    let whole = build(lines.clone());
    let mut room = whole.width().filter(|width| *width > 0).map_or(i64::MAX, i64::from);
    let fits = |width: &u16| {
        room -= i64::from(width + GAP);
        room >= 0
    };
    let shown = whole.column_max_content_widths().into_iter().take_while(fits).count().max(1);
    if shown >= batch.num_columns() {
        return Ok(whole.trim_fmt());
    }
    lines.iter_mut().for_each(|line| line.truncate(shown));
    let hidden = count((batch.num_columns() - shown) as u64, "more column");
    Ok(format!("{}\n({hidden}; --json or a pipe shows all)", build(lines).trim_fmt()))
}

/// Decimals are text, so that no reader rounds them.
pub fn rows_json(batch: &RecordBatch) -> Result<Vec<Map<String, Value>>> {
    let mut rows = vec![Map::new(); batch.num_rows()];
    for (field, column) in batch.schema().fields().iter().zip(batch.columns()) {
        let kind = column.data_type();
        let column = match kind {
            // Arrow prints an offset, but not a zone's name.
            DataType::Timestamp(unit, Some(_)) => {
                arrow_cast::cast(column, &DataType::Timestamp(*unit, Some("+00:00".into())))?
            }
            _ => column.clone(),
        };
        let is_literal = kind.is_integer() || kind.is_floating() || *kind == DataType::Boolean;
        let options = FormatOptions::new();
        let formatter = ArrayFormatter::try_new(&column, &options)?;
        for (index, row) in rows.iter_mut().enumerate() {
            let text = formatter.value(index).to_string();
            let value = match text.parse() {
                _ if column.is_null(index) => Value::Null,
                Ok(literal) if is_literal => literal,
                _ => Value::String(text),
            };
            row.insert(field.name().clone(), value);
        }
    }
    Ok(rows)
}
