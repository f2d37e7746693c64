//! One column's values, gathered from tokens.

use std::sync::Arc;

use arrow_array::types::{
    Date32Type, Float32Type, Int8Type, Int16Type, Int32Type, Int64Type, TimestampMicrosecondType,
};
use arrow_array::{
    ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, Decimal128Array, Float64Array,
    PrimitiveArray, StringArray,
};
use arrow_buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow_schema::ArrowError;

use super::scalars::{self, MICROS_A_DAY};
use super::scanner::{Token, unescape};
use crate::EdmType;

/// Only the buffers that `kind` needs are used.
pub struct Cells {
    pub kind: EdmType,
    valid: Vec<bool>,
    ends: Vec<i32>,
    bytes: Vec<u8>,
    integers: Vec<i64>,
    floats: Vec<f64>,
    decimals: Vec<i128>,
    store: Store,
    /// The least and the greatest whole number, or a decimal's units.
    range: (i128, i128),
    scratch: Vec<u8>,
}

#[derive(Clone, Copy)]
enum Store {
    Bytes,
    Integers,
    Floats,
    Decimals,
}

impl Cells {
    pub fn new(kind: EdmType, rows: usize) -> Self {
        use EdmType::*;
        let store = match kind {
            String | Guid | Enum | Duration | Time | Json | Binary | Stream => Store::Bytes,
            Single | Double => Store::Floats,
            Decimal { .. } => Store::Decimals,
            _ => Store::Integers,
        };
        let signed = |bits: u32| (-(1 << (bits - 1)), (1 << (bits - 1)) - 1);
        let range = match kind {
            SByte => signed(8),
            Byte => (0, 255),
            Int16 => signed(16),
            Int32 => signed(32),
            Decimal { precision, .. } => {
                let most = 10_i128.saturating_pow(precision.into()) - 1;
                (-most, most)
            }
            _ => signed(64),
        };
        let mut cells = Self {
            kind,
            valid: Vec::with_capacity(rows),
            ends: vec![0],
            bytes: Vec::new(),
            integers: Vec::new(),
            floats: Vec::new(),
            decimals: Vec::new(),
            store,
            range,
            scratch: Vec::new(),
        };
        match store {
            Store::Bytes => {
                cells.ends.reserve(rows);
                cells.bytes.reserve(rows * 12);
            }
            Store::Integers => cells.integers.reserve(rows),
            Store::Floats => cells.floats.reserve(rows),
            Store::Decimals => cells.decimals.reserve(rows),
        }
        cells
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.valid.len()
    }

    #[inline(always)]
    pub fn push_null(&mut self) {
        self.valid.push(false);
        match self.store {
            Store::Bytes => self.ends.push(self.bytes.len() as i32),
            Store::Integers => self.integers.push(0),
            Store::Floats => self.floats.push(0.0),
            Store::Decimals => self.decimals.push(0),
        }
    }

    /// Adds a value. One that does not fit becomes null, and gives `false`.
    #[inline(always)]
    pub fn push(&mut self, token: Token) -> bool {
        let pushed = match (token, self.kind) {
            (Token::Null, _) => {
                self.push_null();
                return true;
            }
            (Token::Text(text, false) | Token::Bare(text), EdmType::String) => {
                self.bytes.extend_from_slice(text);
                self.end_bytes()
            }
            (
                Token::Text(text @ [b'/', ..], false),
                EdmType::DateTime | EdmType::DateTimeOffset,
            ) => scalars::micros(text.trim_ascii_end()).map(|micros| {
                self.integers.push(micros);
                self.valid.push(true);
            }),
            (Token::Text(text, true), _) => {
                let mut plain = std::mem::take(&mut self.scratch);
                plain.clear();
                let pushed = unescape(text, &mut plain).and_then(|()| self.push_text(&plain));
                self.scratch = plain;
                pushed
            }
            (Token::Text(text, false) | Token::Bare(text), _) => self.push_text(text),
            (Token::Composite(json), EdmType::Json) => {
                self.bytes.extend_from_slice(json);
                self.end_bytes()
            }
            (Token::Composite(_), _) => None,
        };
        if pushed.is_none() {
            self.bytes.truncate(self.ends.last().map_or(0, |end| *end as usize));
            self.push_null();
        }
        pushed.is_some()
    }

    /// Adds nothing if the text does not fit.
    fn push_text(&mut self, text: &[u8]) -> Option<()> {
        use EdmType::*;
        let trimmed = text.trim_ascii();
        let within = |number: &i128| (self.range.0..=self.range.1).contains(number);
        match self.kind {
            String | Enum | Duration | Json => self.bytes.extend_from_slice(text),
            Binary | Stream => scalars::binary(text, &mut self.bytes)?,
            _ if trimmed.is_empty() => {
                self.push_null();
                return Some(());
            }
            Guid => {
                let guid = uuid::Uuid::try_parse_ascii(trimmed).ok()?.hyphenated();
                self.bytes.extend_from_slice(guid.encode_lower(&mut [0; 36]).as_bytes());
            }
            Time => scalars::time_of_day(trimmed, &mut self.bytes)?,
            Boolean => self.integers.push(scalars::boolean(trimmed)?.into()),
            SByte | Byte | Int16 | Int32 | Int64 => {
                self.integers.push(scalars::scaled(trimmed, 0).filter(within)? as i64);
            }
            Single => self.floats.push(scalars::float::<f32>(trimmed)?),
            Double => self.floats.push(scalars::float::<f64>(trimmed)?),
            Decimal { scale, .. } => {
                self.decimals.push(scalars::scaled(trimmed, scale).filter(within)?)
            }
            Date => {
                let micros =
                    scalars::micros(trimmed).filter(|micros| micros % MICROS_A_DAY == 0)?;
                self.integers.push(micros / MICROS_A_DAY);
            }
            DateTime | DateTimeOffset => self.integers.push(scalars::micros(trimmed)?),
        }
        if let Store::Bytes = self.store {
            return self.end_bytes();
        }
        self.valid.push(true);
        Some(())
    }

    #[inline]
    fn end_bytes(&mut self) -> Option<()> {
        self.ends.push(i32::try_from(self.bytes.len()).ok()?);
        self.valid.push(true);
        Some(())
    }

    /// Fails if a text is not UTF-8.
    pub fn finish(self) -> Result<ArrayRef, ArrowError> {
        use EdmType::*;
        fn narrowed<T: ArrowPrimitiveType>(
            values: impl IntoIterator<Item = T::Native>,
            nulls: Option<NullBuffer>,
        ) -> ArrayRef {
            Arc::new(PrimitiveArray::<T>::new(values.into_iter().collect(), nulls))
        }
        let rows = self.len();
        let nulls = NullBuffer::new(BooleanBuffer::collect_bool(rows, |row| self.valid[row]));
        let nulls = Some(nulls).filter(|nulls| nulls.null_count() > 0);
        let integers = self.integers.iter().copied();
        Ok(match self.kind {
            String | Guid | Enum | Duration | Time | Json => Arc::new(StringArray::try_new(
                OffsetBuffer::new(self.ends.into()),
                self.bytes.into(),
                nulls,
            )?),
            Binary | Stream => Arc::new(BinaryArray::try_new(
                OffsetBuffer::new(self.ends.into()),
                self.bytes.into(),
                nulls,
            )?),
            Boolean => Arc::new(BooleanArray::new(integers.map(|bit| bit != 0).collect(), nulls)),
            SByte => narrowed::<Int8Type>(integers.map(|number| number as i8), nulls),
            Byte | Int16 => narrowed::<Int16Type>(integers.map(|number| number as i16), nulls),
            Int32 => narrowed::<Int32Type>(integers.map(|number| number as i32), nulls),
            Date => narrowed::<Date32Type>(integers.map(|days| days as i32), nulls),
            Int64 => Arc::new(PrimitiveArray::<Int64Type>::new(self.integers.into(), nulls)),
            Single => {
                narrowed::<Float32Type>(self.floats.iter().map(|number| *number as f32), nulls)
            }
            Double => Arc::new(Float64Array::new(self.floats.into(), nulls)),
            Decimal { precision, scale } => Arc::new(
                Decimal128Array::new(self.decimals.into(), nulls)
                    .with_precision_and_scale(precision, scale.cast_signed())?,
            ),
            DateTime | DateTimeOffset => Arc::new(
                PrimitiveArray::<TimestampMicrosecondType>::new(self.integers.into(), nulls)
                    .with_timezone("UTC"),
            ),
        })
    }
}
