//! Rows as JSON messages, in record batches of format 2.

use std::collections::VecDeque;

use adapter_api::{Error, Result};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_cast::cast;
use arrow_json::WriterBuilder;
use arrow_json::writer::LineDelimited;
use arrow_schema::{DataType, FieldRef};
use bytes::BufMut;
use crc_fast::CrcAlgorithm;

use crate::wire::Put;

/// Half of what a topic takes by default.
const BATCH_BYTES: usize = 500_000;

const SEQUENCE: &str = "_sequence";

#[derive(Default, Clone)]
struct Partition {
    closed: VecDeque<Vec<u8>>,
    records: Vec<u8>,
    count: usize,
}

/// Each partition's batches, which keep the order of the rows.
pub fn encode(
    rows: &RecordBatch,
    key: &[String],
    partitions: usize,
) -> Result<Vec<VecDeque<Vec<u8>>>> {
    let place = |name: &String| rows.schema_ref().index_of(name);
    let keys = json(&rows.project(&key.iter().map(place).collect::<Result<Vec<_>, _>>()?)?)?;
    let numbers = rows
        .column_by_name(SEQUENCE)
        .and_then(|it| it.as_any().downcast_ref::<arrow_array::Int64Array>());
    let numbers = numbers.ok_or_else(|| Error::storage("the rows have no _sequence"))?;
    let (values, now) = (json(rows)?, chrono::Utc::now().timestamp_millis());

    let mut all = vec![Partition::default(); partitions];
    let (mut record, mut header) = (Vec::new(), Vec::new());
    let is_end = |byte: &u8| *byte == b'\n';
    for ((key, value), number) in keys.split(is_end).zip(values.split(is_end)).zip(numbers.values())
    {
        let partition = &mut all[(murmur2(key) & 0x7fff_ffff) as usize % partitions];
        if partition.records.len() + key.len() + value.len() > BATCH_BYTES {
            partition.close(now);
        }
        header.clear();
        _ = std::io::Write::write_fmt(&mut header, format_args!("{number}"));
        record.clear();
        // No attributes, and the batch's own time.
        record.extend([0, 0]);
        record.put_count(partition.count);
        record.put_counted(key);
        record.put_counted(value);
        record.put_count(1);
        record.put_counted(SEQUENCE.as_bytes());
        record.put_counted(&header);
        partition.records.put_counted(&record);
        partition.count += 1;
    }
    all.iter_mut().for_each(|partition| partition.close(now));
    Ok(all.into_iter().map(|partition| partition.closed).collect())
}

/// One object a line. Decimals become strings, since most consumers would round a number.
fn json(rows: &RecordBatch) -> Result<Vec<u8>> {
    let exact = |(field, cells): (&FieldRef, &ArrayRef)| match field.data_type() {
        DataType::Decimal128(..) => Ok((field.name().clone(), cast(cells, &DataType::Utf8)?)),
        _ => Ok((field.name().clone(), cells.clone())),
    };
    let columns = rows.schema_ref().fields().iter().zip(rows.columns()).map(exact);
    let rows = &RecordBatch::try_from_iter(columns.collect::<Result<Vec<_>>>()?)?;
    let builder = WriterBuilder::new().with_explicit_nulls(true);
    let mut writer = builder.build::<_, LineDelimited>(Vec::new());
    writer.write(rows).and_then(|()| writer.finish())?;
    Ok(writer.into_inner())
}

impl Partition {
    fn close(&mut self, now: i64) {
        let count = std::mem::take(&mut self.count) as i32;
        if count == 0 {
            return;
        }
        let mut checked = Vec::with_capacity(self.records.len() + 40);
        checked.put_i16(0);
        checked.put_i32(count - 1);
        checked.put_i64(now);
        checked.put_i64(now);
        // No producer ID, epoch or sequence.
        checked.put_bytes(0xff, 8 + 2 + 4);
        checked.put_i32(count);
        checked.append(&mut self.records);

        let mut batch = Vec::with_capacity(checked.len() + 21);
        batch.put_i64(0);
        batch.put_i32(checked.len() as i32 + 9);
        // No leader epoch, and format 2.
        batch.put_i32(-1);
        batch.put_u8(2);
        batch.put_u32(crc_fast::checksum(CrcAlgorithm::Crc32Iscsi, &checked) as u32);
        batch.append(&mut checked);
        self.closed.push_back(batch);
    }
}

/// The hash by which Java's producer picks a key's partition.
fn murmur2(bytes: &[u8]) -> u32 {
    const MIX: u32 = 0x5bd1_e995;
    let (words, tail) = bytes.as_chunks::<4>();
    let mut hash = 0x9747_b28c ^ bytes.len() as u32;
    for word in words {
        let mixed = u32::from_le_bytes(*word).wrapping_mul(MIX);
        hash = hash.wrapping_mul(MIX) ^ (mixed ^ (mixed >> 24)).wrapping_mul(MIX);
    }
    if !tail.is_empty() {
        let word = tail.iter().rev().fold(0, |word, byte| word << 8 | u32::from(*byte));
        hash = (hash ^ word).wrapping_mul(MIX);
    }
    hash = (hash ^ (hash >> 13)).wrapping_mul(MIX);
    hash ^ (hash >> 15)
}

#[cfg(test)]
mod tests {
    #[test]
    fn keys_hash_as_in_kafkas_own_client() {
        let hash = |text: &str| super::murmur2(text.as_bytes()).cast_signed();
        assert_eq!(
            [hash("21"), hash("foobar"), hash("abc")],
            [-973_932_308, -790_332_482, 479_470_107]
        );
    }
}
