//! A row, reduced to what comparing needs.

use adapter_api::{CHANGE_COLUMN, Change, Result};
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_buffer::BooleanBuffer;
use arrow_row::{RowConverter, SortField};
use arrow_schema::SchemaRef;
use dataset::{DataFile, Shape, Table};
use xxhash_rust::xxh3::xxh3_128;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    Stored,
    Incoming,
}

/// The order of the fields is the sort order: by key, and then oldest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Digest {
    /// With 128 bits, two of ten billion keys collide with a chance below 1 in 10^18.
    pub key: u128,
    pub side: Side,
    /// A stored row's `_sequence`. Incoming rows are ordered by their place.
    pub order: i64,
    pub file: u32,
    pub row: u32,
    /// Only ever compared with the same key's, so 64 bits are enough.
    pub content: u64,
    pub deletes: bool,
}

impl Digest {
    pub const BYTES: usize = 42;

    pub fn encode(&self, out: &mut Vec<u8>) {
        out.extend(self.key.to_le_bytes());
        out.extend(self.order.to_le_bytes());
        out.extend(self.content.to_le_bytes());
        out.extend(self.file.to_le_bytes());
        out.extend(self.row.to_le_bytes());
        out.extend([u8::from(self.side == Side::Incoming), u8::from(self.deletes)]);
    }

    pub fn decode(bytes: &[u8; Self::BYTES]) -> Self {
        fn at<const N: usize>(bytes: &[u8], start: usize) -> [u8; N] {
            std::array::from_fn(|index| bytes[start + index])
        }
        Self {
            key: u128::from_le_bytes(at(bytes, 0)),
            order: i64::from_le_bytes(at(bytes, 16)),
            content: u64::from_le_bytes(at(bytes, 24)),
            file: u32::from_le_bytes(at(bytes, 32)),
            row: u32::from_le_bytes(at(bytes, 36)),
            side: if bytes[40] == 1 { Side::Incoming } else { Side::Stored },
            deletes: bytes[41] == 1,
        }
    }
}

/// A hash of each row's values in the named columns; none if no column is named.
pub fn hashes(batch: &RecordBatch, names: &[String]) -> Result<Vec<u128>> {
    let columns: Vec<ArrayRef> =
        names.iter().filter_map(|name| batch.column_by_name(name).cloned()).collect();
    if columns.is_empty() {
        return Ok(Vec::new());
    }
    let fields = columns.iter().map(|column| SortField::new(column.data_type().clone())).collect();
    let rows = RowConverter::new(fields)?.convert_columns(&columns)?;
    Ok(rows.iter().map(|row| xxh3_128(row.as_ref())).collect())
}

pub struct Digester<'a> {
    key: &'a [String],
    content: &'a [String],
    schema: SchemaRef,
}

impl<'a> Digester<'a> {
    pub fn new(shape: &Shape, key: &'a [String], content: &'a [String]) -> Self {
        let mut read = shape.clone();
        read.columns.retain(|column| {
            [CHANGE_COLUMN, Shape::SEQUENCE].contains(&column.name.as_str())
                || key.contains(&column.name)
                || content.contains(&column.name)
        });
        Self { key, content, schema: read.arrow() }
    }

    /// Hands over each batch of the file, or of its masked rows, with its digests. Before-images have none.
    pub fn scan(
        &self,
        table: &Table,
        side: Side,
        place: usize,
        file: &DataFile,
        mask: Option<&BooleanBuffer>,
        mut each: impl FnMut(&RecordBatch, &[Digest]) -> Result<()>,
    ) -> Result<()> {
        let mut numbers: Box<dyn Iterator<Item = usize>> = match mask {
            Some(mask) => Box::new(mask.set_indices()),
            None => Box::new(0..),
        };
        let mut digests = Vec::new();
        for batch in file.read(table, &self.schema, mask)? {
            let batch = batch?;
            let contents = hashes(&batch, self.content)?;
            let changes = batch
                .column_by_name(CHANGE_COLUMN)
                .and_then(|column| column.as_string_opt::<i32>());
            let sequences = batch.column_by_name(Shape::SEQUENCE).filter(|_| side == Side::Stored);
            let sequences = sequences.and_then(|column| column.as_primitive_opt::<Int64Type>());
            digests.clear();
            for (index, (key, row)) in
                hashes(&batch, self.key)?.into_iter().zip(&mut numbers).enumerate()
            {
                let is = |change: Change| {
                    changes.is_some_and(|changes| changes.value(index) == change.as_str())
                };
                if !is(Change::Before) {
                    digests.push(Digest {
                        key,
                        side,
                        order: sequences
                            .filter(|all| all.is_valid(index))
                            .map_or(0, |all| all.value(index)),
                        file: place as u32,
                        row: row as u32,
                        content: contents.get(index).map_or(0, |hash| *hash as u64),
                        deletes: is(Change::Delete),
                    });
                }
            }
            each(&batch, &digests)?;
        }
        Ok(())
    }
}
