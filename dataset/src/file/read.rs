//! Reads chosen columns and rows of a file, fetching only the bytes that hold them.

use std::sync::Arc;

use adapter_api::{Error, Result};
use arrow_array::{BooleanArray, RecordBatch, RecordBatchOptions, new_null_array};
use arrow_buffer::BooleanBuffer;
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{ArrowError, FieldRef, SchemaRef};
use parquet::DecodeResult;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, RowSelection};
use parquet::arrow::push_decoder::ParquetPushDecoderBuilder;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataPushDecoder};

use super::DataFile;
use crate::store::Table;
use crate::store::disk::At;

const BATCH_CELLS: usize = 400_000;

/// Enough to get most footers with the first request.
const TAIL_BYTES: u64 = 64 << 10;

impl DataFile {
    /// Yields the schema's columns by name, for every row or for the set bits of `rows`.
    /// A narrower column is widened, and one that the file lacks is null.
    pub fn read(
        &self,
        table: &Table,
        schema: &SchemaRef,
        rows: Option<&BooleanBuffer>,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        let (table, path, schema) = (table.clone(), self.stored_path(), schema.clone());
        let place = table.show(&path);
        let metadata = Arc::new(self.footer(&table)?);
        let found = metadata.file_metadata().num_rows() as u64;
        if found != self.rows() {
            return Err(Error::storage(format!("{place} has {found} rows, not {}", self.rows())));
        }
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let mut builder =
            ParquetPushDecoderBuilder::try_new_decoder_with_options(metadata, options)
                .at(&place)?;
        let stored = builder.schema().clone();
        let wanted =
            schema.fields().iter().filter_map(|field| Some(stored.fields().find(field.name())?.0));
        let projection = ProjectionMask::roots(builder.parquet_schema(), wanted);
        if let Some(rows) = rows {
            let filter = BooleanArray::new(rows.clone(), None);
            builder = builder.with_row_selection(RowSelection::from_filters(&[filter]));
        }
        let batch_rows = (BATCH_CELLS / schema.fields().len().max(1)).clamp(256, 8192);
        let mut decoder =
            builder.with_projection(projection).with_batch_size(batch_rows).build().at(&place)?;
        let mut next = move || loop {
            match decoder.try_decode().at(&place)? {
                DecodeResult::NeedsData(ranges) => {
                    let bytes = table.read_ranges(&path, &ranges)?;
                    decoder.push_ranges(ranges, bytes).at(&place)?;
                }
                DecodeResult::Data(batch) => return conform(&batch, &schema).map(Some).at(&place),
                DecodeResult::Finished => return Ok(None),
            }
        };
        Ok(std::iter::from_fn(move || next().transpose()))
    }

    pub(crate) fn footer(&self, table: &Table) -> Result<ParquetMetaData> {
        let path = self.stored_path();
        let place = table.show(&path);
        let decoder = ParquetMetaDataPushDecoder::try_new(self.bytes).at(&place)?;
        let mut decoder = decoder.with_page_index_policy(PageIndexPolicy::Skip);
        let mut ranges = Vec::from([self.bytes.saturating_sub(TAIL_BYTES)..self.bytes; 1]);
        loop {
            let bytes = table.read_ranges(&path, &ranges)?;
            decoder.push_ranges(ranges, bytes).at(&place)?;
            match decoder.try_decode().at(&place)? {
                DecodeResult::NeedsData(more) => ranges = more,
                DecodeResult::Data(metadata) => return Ok(metadata),
                DecodeResult::Finished => {
                    return Err(Error::storage(format!("{place} has no footer")));
                }
            }
        }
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
