//! A dataset's plain folder, read as any Parquet reader would.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{DataType, SchemaRef};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

/// Values as text by column: dates as `2024-01-31`, timestamps as `2024-01-31T12:00:00` in UTC,
/// binary as hex, decimals with their scale, and null as [`Rows::NULL`].
pub type Row = BTreeMap<String, String>;

#[derive(Debug)]
pub struct Rows {
    pub schema: SchemaRef,
    pub files: Vec<PathBuf>,
    pub rows: Vec<Row>,
}

impl Rows {
    pub const NULL: &str = "<null>";

    /// Reads every Parquet file in the folder. They must share one schema.
    pub fn read(folder: &Path) -> Self {
        let entries = fs::read_dir(folder).unwrap_or_else(|_| panic!("no dataset in {folder:?}"));
        let mut files: Vec<PathBuf> = entries.map(|entry| entry.unwrap().path()).collect();
        files.retain(|path| path.extension().is_some_and(|extension| extension == "parquet"));
        files.sort();
        let mut schema: Option<SchemaRef> = None;
        let mut rows = Vec::new();
        for path in &files {
            let file = ParquetRecordBatchReaderBuilder::try_new(File::open(path).unwrap()).unwrap();
            let first = schema.get_or_insert_with(|| file.schema().clone());
            assert_eq!(types(first), types(file.schema()), "{path:?} has another schema");
            rows.extend(file.build().unwrap().flat_map(|batch| as_text(&batch.unwrap())));
        }
        Self { schema: schema.expect("the dataset has no file"), files, rows }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn names(&self) -> Vec<&str> {
        self.schema.fields().iter().map(|field| field.name().as_str()).collect()
    }

    pub fn type_of(&self, column: &str) -> &DataType {
        self.schema.field_with_name(column).unwrap().data_type()
    }

    /// One column's values, in the files' order.
    pub fn column(&self, name: &str) -> Vec<&str> {
        self.rows.iter().map(|row| row[name].as_str()).collect()
    }

    /// These columns of every row, sorted.
    pub fn sorted(&self, columns: &[&str]) -> Vec<Vec<String>> {
        let pick = |row: &Row| columns.iter().map(|name| row[*name].clone()).collect();
        let mut picked: Vec<Vec<String>> = self.rows.iter().map(pick).collect();
        picked.sort();
        picked
    }

    /// The rows that have this value in this column.
    pub fn having(&self, column: &str, value: &str) -> Vec<&Row> {
        self.rows.iter().filter(|row| row[column] == value).collect()
    }
}

fn types(schema: &SchemaRef) -> Vec<(&String, &DataType)> {
    schema.fields().iter().map(|field| (field.name(), field.data_type())).collect()
}

fn as_text(batch: &RecordBatch) -> Vec<Row> {
    let options = FormatOptions::new().with_null(Rows::NULL);
    let mut rows = vec![Row::new(); batch.num_rows()];
    for (field, column) in batch.schema().fields().iter().zip(batch.columns()) {
        let column = without_zone(column);
        let formatter = ArrayFormatter::try_new(&column, &options).unwrap();
        for (index, row) in rows.iter_mut().enumerate() {
            row.insert(field.name().clone(), formatter.value(index).to_string());
        }
    }
    rows
}

/// Arrow formats a named zone only with a feature that the workspace does not enable.
fn without_zone(column: &ArrayRef) -> ArrayRef {
    let DataType::Timestamp(unit, Some(_)) = column.data_type() else { return column.clone() };
    let data = column.to_data().into_builder().data_type(DataType::Timestamp(*unit, None));
    arrow_array::make_array(data.build().unwrap())
}
