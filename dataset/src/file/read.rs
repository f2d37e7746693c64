//! Reads chosen columns and rows of a file.

use std::fs::File;
use std::path::Path;

use adapter_api::Result;
use arrow_array::{BooleanArray, RecordBatch, RecordBatchOptions, new_null_array};
use arrow_buffer::BooleanBuffer;
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{ArrowError, FieldRef, SchemaRef};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection,
};

use super::DataFile;
use crate::disk::At;

const BATCH_CELLS: usize = 400_000;

impl DataFile {
    /// Yields the schema's columns by name, for every row or for the set bits of `rows`.
    /// A narrower column is widened, and one that the file lacks is null.
    pub fn read(
        &self,
        table: &Path,
        schema: &SchemaRef,
        rows: Option<&BooleanBuffer>,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        let path = self.on_disk(table);
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let file = File::open(&path).at(&path)?;
        let mut builder =
            ParquetRecordBatchReaderBuilder::try_new_with_options(file, options).at(&path)?;
        let stored = builder.schema().clone();
        let wanted =
            schema.fields().iter().filter_map(|field| Some(stored.fields().find(field.name())?.0));
        let projection = ProjectionMask::roots(builder.parquet_schema(), wanted);
        if let Some(rows) = rows {
            // A row group without a wanted row is not even opened.
            let (mut start, mut groups, mut filters) = (0, Vec::new(), Vec::new());
            for (index, group) in builder.metadata().row_groups().iter().enumerate() {
                let length = (group.num_rows() as usize).min(rows.len() - start);
                let filter = rows.slice(start, length);
                start += length;
                if filter.count_set_bits() > 0 {
                    groups.push(index);
                    filters.push(BooleanArray::new(filter, None));
                }
            }
            builder = builder
                .with_row_groups(groups)
                .with_row_selection(RowSelection::from_filters(&filters));
        }
        let batch_rows = (BATCH_CELLS / schema.fields().len().max(1)).clamp(256, 8192);
        let reader =
            builder.with_projection(projection).with_batch_size(batch_rows).build().at(&path)?;
        let schema = schema.clone();
        Ok(reader.map(move |batch| batch.and_then(|batch| conform(&batch, &schema)).at(&path)))
    }

    pub(crate) fn count_rows(path: &Path) -> Result<u64> {
        let builder =
            ParquetRecordBatchReaderBuilder::try_new(File::open(path).at(path)?).at(path)?;
        Ok(builder.metadata().file_metadata().num_rows() as u64)
    }
}

fn conform(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch, ArrowError> {
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    let column = |field: &FieldRef| match batch.column_by_name(field.name()) {
        Some(stored) => cast_with_options(stored, field.data_type(), &strict),
        None => Ok(new_null_array(field.data_type(), batch.num_rows())),
    };
    let columns = schema.fields().iter().map(column).collect::<Result<_, _>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(schema.clone(), columns, &options)
}
