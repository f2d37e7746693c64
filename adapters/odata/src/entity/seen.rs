//! The keys that a read has met, as hashes of 16 bytes each.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::{BuildHasherDefault, Hash, Hasher};

use adapter_api::{Error, Result};
use arrow_array::{BooleanArray, RecordBatch};
use arrow_row::{RowConverter, SortField};
use xxhash_rust::xxh3::xxh3_128;

use crate::Decoder;

/// A count is only a claim, so it gets no more room than this in advance.
const MAX_EXPECTED: u64 = 2_000_000;

/// 96 bits: two of a billion keys agree once in 10^11 reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct KeyHash([u32; 3]);

impl Hash for KeyHash {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(u64::from(self.0[0]) << 32 | u64::from(self.0[1]));
    }
}

/// Passes on a hash that is already well mixed.
#[derive(Default)]
pub struct Mixed(u64);

impl Hasher for Mixed {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = xxh3_128(bytes) as u64;
    }

    fn write_u64(&mut self, hash: u64) {
        self.0 = hash;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

pub type KeyMap<T> = HashMap<KeyHash, T, BuildHasherDefault<Mixed>>;

/// A hash of these columns for each row.
pub fn hashes(rows: &RecordBatch, columns: &[usize]) -> Result<Vec<KeyHash>> {
    let cells: Vec<_> = columns.iter().map(|column| rows.column(*column).clone()).collect();
    let fields = cells.iter().map(|cells| SortField::new(cells.data_type().clone())).collect();
    let rows = RowConverter::new(fields)?.convert_columns(&cells)?;
    let split = |hash: u128| KeyHash([hash as u32, (hash >> 32) as u32, (hash >> 64) as u32]);
    Ok(rows.iter().map(|row| split(xxh3_128(row.data()))).collect())
}

pub fn keep(rows: RecordBatch, wanted: Vec<bool>) -> Result<RecordBatch> {
    if !wanted.contains(&false) {
        return Ok(rows);
    }
    Ok(arrow_select::filter::filter_record_batch(&rows, &BooleanArray::from(wanted))?)
}

#[derive(Clone, Copy)]
struct Met {
    /// The last pass that had the key.
    pass: u16,
    /// Whether its row has been handed on; a pass over keys alone does not do that.
    delivered: bool,
}

#[derive(Default)]
pub struct Seen {
    keys: KeyMap<Met>,
    pass: u16,
    pub delivered: u64,
}

pub struct Sifted {
    /// The rows that had not been delivered.
    pub new: RecordBatch,
    /// How many keys were new to this pass.
    pub distinct: u64,
}

impl Seen {
    pub fn begin_pass(&mut self) {
        self.pass = self.pass.wrapping_add(1);
    }

    /// Makes room for the keys that the server has announced.
    pub fn make_room(&mut self, keys: u64) {
        self.keys.reserve((keys.min(MAX_EXPECTED) as usize).saturating_sub(self.keys.len()));
    }

    /// `delivers` says whether the new rows will be handed on.
    pub fn sift(&mut self, rows: RecordBatch, decoder: &Decoder, delivers: bool) -> Result<Sifted> {
        if decoder.key().is_empty() {
            self.delivered += rows.num_rows() as u64;
            return Ok(Sifted { distinct: rows.num_rows() as u64, new: rows });
        }
        let keys = hashes(&rows, decoder.key())?;
        let mut distinct = 0;
        let mut wanted = Vec::with_capacity(keys.len());
        for key in &keys {
            let (is_new, was_delivered) = match self.keys.entry(*key) {
                Entry::Vacant(entry) => {
                    entry.insert(Met { pass: self.pass, delivered: delivers });
                    (true, false)
                }
                Entry::Occupied(mut entry) => {
                    let before = *entry.get();
                    entry.insert(Met { pass: self.pass, delivered: before.delivered || delivers });
                    (before.pass != self.pass, before.delivered)
                }
            };
            distinct += u64::from(is_new);
            self.delivered += u64::from(delivers && !was_delivered);
            wanted.push(!was_delivered && (is_new || delivers));
        }
        if delivers && distinct < keys.len() as u64 {
            refuse_shared_keys(&rows, &keys, decoder)?;
        }
        Ok(Sifted { new: keep(rows, wanted)?, distinct })
    }
}

/// One page shows one moment, so two different records in it with one key are not one record met twice.
fn refuse_shared_keys(rows: &RecordBatch, keys: &[KeyHash], decoder: &Decoder) -> Result<()> {
    let contents = hashes(rows, &(0..rows.num_columns()).collect::<Vec<_>>())?;
    let mut first = KeyMap::default();
    for (row, (key, content)) in keys.iter().zip(contents).enumerate() {
        if *first.entry(*key).or_insert(content) != content {
            let record = decoder.name_record(rows.columns(), row);
            return Err(Error::source(format!("two different records have the key {record}"))
                .remedy("Set primaryKey to the properties that tell them apart."));
        }
    }
    Ok(())
}
