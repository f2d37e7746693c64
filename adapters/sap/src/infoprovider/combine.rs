//! Adds up rows that BW returned more than once, as it does for the parts of a MultiProvider and for
//! a cube's compressed and uncompressed rows.

use std::collections::HashMap;
use std::sync::Arc;

use adapter_api::{Error, Result};
use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Decimal128Type, Float64Type, Int32Type, Int64Type};
use arrow_array::{
    Array, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, PrimitiveArray, RecordBatch,
    StringArray, UInt32Array,
};
use arrow_schema::DataType;

use super::fetch::Grid;
use super::provider::{Aggregation, Role};

/// `batch` is `grid` decoded, and `roles` has one for each of its columns.
pub fn combine(batch: &RecordBatch, grid: &Grid, roles: &[Role]) -> Result<RecordBatch> {
    let grouping: Vec<usize> =
        (0..roles.len()).filter(|at| !matches!(roles[*at], Role::KeyFigure(_))).collect();
    let keys: Vec<&[u8]> =
        (0..grid.rows).flat_map(|row| grouping.iter().map(move |at| grid.cell(*at, row))).collect();
    let (mut known, mut firsts) = (HashMap::with_capacity(grid.rows), Vec::new());
    let group = |row: usize| {
        *known.entry(&keys[row * grouping.len()..][..grouping.len()]).or_insert_with(|| {
            firsts.push(row as u32);
            firsts.len() - 1
        })
    };
    let groups: Vec<usize> = (0..grid.rows).map(group).collect();
    if firsts.len() == grid.rows {
        return Ok(batch.clone());
    }
    let firsts = UInt32Array::from(firsts);
    let column = |(array, role): (&ArrayRef, &Role)| {
        let Role::KeyFigure(how) = *role else {
            return Ok(arrow_select::take::take(array, &firsts, None)?);
        };
        let groups = Groups { of_row: &groups, count: firsts.len(), how };
        match array.data_type() {
            DataType::Decimal128(precision, _) => {
                let sums = groups.numbers::<Decimal128Type>(array)?;
                sums.as_primitive::<Decimal128Type>().validate_decimal_precision(*precision)?;
                Ok(sums)
            }
            DataType::Int32 => groups.numbers::<Int32Type>(array),
            DataType::Int64 => groups.numbers::<Int64Type>(array),
            DataType::Float64 => groups.numbers::<Float64Type>(array),
            DataType::Date32 if how != Aggregation::Sum => groups.numbers::<Date32Type>(array),
            DataType::Utf8 if how != Aggregation::Sum => {
                let texts = groups.fold(array.as_string::<i32>().iter(), |a, _| Ok(a))?;
                Ok(Arc::new(StringArray::from(texts)) as ArrayRef)
            }
            other => Err(Error::source(format!("key figures of type {other} cannot be added up"))),
        }
    };
    let columns = batch.columns().iter().zip(roles).map(column).collect::<Result<_>>()?;
    Ok(RecordBatch::try_new(batch.schema(), columns)?)
}

struct Groups<'a> {
    of_row: &'a [usize],
    count: usize,
    how: Aggregation,
}

impl Groups<'_> {
    fn numbers<T: ArrowPrimitiveType>(&self, array: &ArrayRef) -> Result<ArrayRef> {
        let values = self.fold(array.as_primitive::<T>().iter(), |a, b| Ok(a.add_checked(b)?))?;
        let values: PrimitiveArray<T> = values.into_iter().collect();
        Ok(Arc::new(values.with_data_type(array.data_type().clone())))
    }

    fn fold<V: PartialOrd + Copy>(
        &self,
        values: impl Iterator<Item = Option<V>>,
        add: impl Fn(V, V) -> Result<V>,
    ) -> Result<Vec<Option<V>>> {
        let mut totals = vec![None; self.count];
        for (value, group) in values.zip(self.of_row) {
            totals[*group] = match (totals[*group], value, self.how) {
                (Some(a), Some(b), Aggregation::Sum) => Some(add(a, b)?),
                (Some(a), Some(b), Aggregation::Min) => Some(if b < a { b } else { a }),
                (Some(a), Some(b), Aggregation::Max) => Some(if b > a { b } else { a }),
                (total, value, _) => total.or(value),
            };
        }
        Ok(totals)
    }
}
