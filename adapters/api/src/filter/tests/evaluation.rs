use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float32Array, Int32Array,
    RecordBatch, StringArray, TimestampMicrosecondArray,
};

use super::typed;

/// Row 0 is null throughout.
pub fn batch() -> RecordBatch {
    let text = |one, two| Arc::new(StringArray::from(vec![None, Some(one), Some(two)]));
    let decimals = |scale, one, two| {
        let cells = Decimal128Array::from(vec![None, Some(one), Some(two)]);
        Arc::new(cells.with_precision_and_scale(23, scale).unwrap())
    };
    let columns: [(_, ArrayRef); 14] = [
        ("NAME", text("aba", "50%")),
        ("POSNR", text("000010", "000020")),
        ("KUNNR", text("0000004711", "K1")),
        ("MATNR", text("", "M")),
        ("/BIC/ZNOTE", text("a ", "ä")),
        ("COUNT", Arc::new(Int32Array::from(vec![None, Some(-1), Some(7)]))),
        ("PRICE", decimals(2, 900_719_925_474_099_301, 900_719_925_474_099_302)),
        ("RATIO", Arc::new(Float32Array::from(vec![None, Some(0.1), Some(2.0)]))),
        ("active", Arc::new(BooleanArray::from(vec![None, Some(true), Some(false)]))),
        ("BUDAT", Arc::new(Date32Array::from(vec![None, Some(-1), Some(19_813)]))),
        ("UZEIT", text("08:30:00", "24:00:00")),
        ("STAMP", Arc::new(TimestampMicrosecondArray::from(vec![None, Some(0), Some(1)]))),
        ("PACKED", decimals(0, 0, 20_240_331_235_959)),
        ("GUID", Arc::new(BinaryArray::from(vec![None, Some(&[0u8, 0][..]), Some(&[10, 255])]))),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

fn passing(text: &str, batch: &RecordBatch) -> Vec<usize> {
    typed(text).unwrap().evaluate(batch).unwrap().values().set_indices().collect()
}

#[test]
fn a_null_is_the_initial_value() {
    for (text, rows) in [
        ("NAME=''", &[0][..]),
        ("NAME=a*a,*%", &[1, 2]),
        ("NAME=ab*ba,a_a*", &[]),
        ("NAME!=*b*", &[0, 2]),
        ("POSNR=10:15;KUNNR=4711", &[1]),
        ("COUNT>=0", &[0, 2]),
        ("PRICE>9007199254740993.01", &[2]),
        ("RATIO=0.1,0", &[0, 1]),
        ("active=false", &[0, 2]),
        ("BUDAT<19700101", &[0, 1]),
        ("BUDAT!=[TODAY]", &[0, 1]),
        ("BUDAT>''", &[1, 2]),
        ("UZEIT=000000,240000", &[0, 2]),
        ("STAMP<1970-01-01T00:00:00.0000005Z", &[0, 1]),
        ("PACKED=[TODAY]", &[2]),
        ("PACKED=''", &[0, 1]),
        ("GUID=''", &[0, 1]),
    ] {
        assert_eq!(passing(text, &batch()), rows, "{text}");
    }
}

#[test]
fn dates_kept_as_text_compare_as_dates() {
    let dates: ArrayRef = Arc::new(StringArray::from(vec!["00000000", "", "20240331"]));
    let batch = RecordBatch::try_from_iter([("BUDAT", dates)]).unwrap();
    assert_eq!(passing("BUDAT=''", &batch), [0, 1]);
    assert_eq!(typed("BUDAT>=2024-03-31").unwrap().apply(&batch).unwrap().num_rows(), 1);
    assert!(typed("NAME=a").unwrap().apply(&batch).unwrap_err().message.contains("NAME is needed"));
}
