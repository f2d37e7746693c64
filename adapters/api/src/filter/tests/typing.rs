use super::{assert_refused, typed};
use crate::filter::{Field, FieldType};

#[test]
fn values_take_their_fields_types() {
    for (text, expected) in [
        ("", "every row"),
        (
            "price=500:650.50;Name=A,B*",
            "PRICE between 500 and 650.5 and (NAME = 'A' or NAME like B*)",
        ),
        ("NAME!=A,B*,C:D", "NAME != 'A' and not (NAME like B*) and not (NAME between 'C' and 'D')"),
        ("NAME=' a ';/bic/znote=' a '", "NAME = ' a' and /BIC/ZNOTE = ' a '"),
        ("POSNR=10,''", "POSNR = '000010' or POSNR = '000000'"),
        (
            "KUNNR=4711,K1,'',47*",
            "KUNNR = '0000004711' or KUNNR = 'K1' or KUNNR = '' or KUNNR like 47*",
        ),
        ("MATNR=42", "MATNR = '000000000000000042'"),
        ("PRICE>123456789012345678901.010", "PRICE > 123456789012345678901.01"),
        ("PRICE<.5-;COUNT>=-7", "PRICE < -0.5 and COUNT >= -7"),
        ("ACTIVE=X;GUID=0aFF", "active = true and GUID = 0AFF"),
        ("BUDAT=00000000,''", "BUDAT = '' or BUDAT = ''"),
        ("BUDAT=202402*", "BUDAT between 2024-02-01 and 2024-02-29"),
        ("BUDAT=*", "every row"),
        ("UZEIT='08:30':240000", "UZEIT between 08:30:00 and 24:00:00"),
        ("STAMP>2024-01-31T08:30:00.5+01:00", "STAMP > 2024-01-31T07:30:00.500Z"),
        ("STAMP<=20240131", "STAMP < 2024-02-01T00:00:00Z"),
        ("STAMP<=99991231", "every row"),
        ("PACKED=[TODAY]", "PACKED >= 20240331000000 and PACKED < 20240401000000"),
        ("PACKED>20240131083000", "PACKED > 20240131083000"),
        ("BUDAT=[TODAY]:20240101", "BUDAT between 2024-03-31 and 2024-01-01"),
    ] {
        assert_eq!(typed(text).unwrap().to_string(), expected);
    }
    for date in ["20191012", "2019-10-12", "12.10.2019", "12102019"] {
        assert_eq!(typed(&format!("BUDAT>{date}")).unwrap().to_string(), "BUDAT > 2019-10-12");
    }
}

#[test]
fn what_a_field_cannot_hold_is_refused() {
    for (text, message) in [
        ("NAME=a;KUNR=1", "character 8: there is no field KUNR. Did you mean KUNNR?"),
        ("KUNNR=12345678901", "at most 10 characters"),
        ("KUNNR=12345*678901", "at most 10 characters"),
        ("POSNR=1a", "at most 6 digits"),
        ("COUNT=256", "from -100 to 255"),
        ("COUNT=1.5", "a whole number"),
        ("PRICE=0.001", "2 after it"),
        ("PRICE=1234567890123456789012", "21 digits before"),
        ("PRICE=5*", "not text"),
        ("PRICE=650:500", "lower end first"),
        ("BUDAT=20121301", "a date such as"),
        ("BUDAT=2024011", "a date such as"),
        ("BUDAT=01/02/2024", "a date such as"),
        ("UZEIT>240001", "a time such as"),
        ("PACKED>2024-01-31T08:30:00.5", "a timestamp such as"),
        ("GUID=0A", "4 hexadecimal digits"),
        ("NAME=A,B;NAME=C", "write NAME=A,B"),
    ] {
        assert_refused(text, message);
    }
}

#[test]
fn names_that_differ_only_by_case_must_be_exact() {
    let fields = ["stamp", "Stamp"].map(|name| Field::new(name, FieldType::Date));
    assert_eq!(Field::find(&fields, "Stamp").unwrap().name, "Stamp");
    assert!(Field::find(&fields, "STAMP").unwrap_err().message.contains("stamp or Stamp"));
}
