//! The files of a dataset, their sizes and our own columns.

use std::collections::BTreeSet;
use std::fs::{self, File};

use arrow_schema::{DataType, TimeUnit};
use chrono::{NaiveDateTime, Utc};
use parquet::file::reader::{FileReader, SerializedFileReader};
use serde_json::json;

use super::{APPEND, MERGE, Orders, SNAPSHOT, expect, files_of};

fn rows_in_files(orders: &Orders) -> Vec<i64> {
    let count = |path| {
        let file = SerializedFileReader::new(File::open(path).unwrap()).unwrap();
        file.metadata().file_metadata().num_rows()
    };
    let mut counts: Vec<_> = orders.dataset().files.iter().map(count).collect();
    counts.sort();
    counts
}

#[test]
fn the_source_sets_the_rows_in_a_file_and_a_sync_overrides_it() {
    let orders = Orders::loaded(250, SNAPSHOT);
    assert_eq!(rows_in_files(&orders), [250]);

    let output = "output: {maxFileSize: {type: rows, rows: {max: 100}}}\n";
    orders.project.write("sources/erp.yaml", orders.project.read("sources/erp.yaml") + output);
    orders.sync();
    assert_eq!(rows_in_files(&orders), [50, 100, 100]);

    orders.configure(&files_of(120)).sync();
    assert_eq!(rows_in_files(&orders), [10, 120, 120]);
    orders.assert_current();
}

#[test]
fn small_pages_do_not_make_small_files() {
    let orders = Orders::loaded(250, &format!("pageSize: 20\n{}", files_of(100)));
    assert_eq!(rows_in_files(&orders), [50, 100, 100]);
    orders.assert_current();
}

#[test]
fn files_are_cut_by_bytes() {
    let size =
        "outputSettingsOverride: {maxFileSize: {type: bytes, bytes: {approximateMax: 40KB}}}";
    let orders = Orders::new(5000, size);
    orders.sql("UPDATE ZORDERS SET TEXT = hex(randomblob(16))");
    orders.sync();
    let files = orders.dataset().files;
    let mut sizes: Vec<_> = files.iter().map(|path| fs::metadata(path).unwrap().len()).collect();
    sizes.sort();
    assert!(sizes.len() > 2, "{sizes:?}");
    assert!(sizes[1..].iter().all(|size| (20_000..60_000).contains(size)), "{sizes:?}");
    orders.assert_current();
}

#[test]
fn a_snapshot_holds_the_last_read_and_its_folder_nothing_else() {
    let orders = Orders::loaded(30, SNAPSHOT);
    orders.delete(1, 10);
    orders.rename(11, 12, "changed");
    expect(orders.sync(), json!({"rows": 20, "total_rows": 20, "replaced": true, "cursor": null}));
    orders.assert_current();
    assert_eq!(fs::read_dir(orders.project.path("datasets/orders")).unwrap().count(), 1);
}

#[test]
fn an_empty_dataset_has_one_file_that_shows_its_columns() {
    for settings in [SNAPSHOT, APPEND, MERGE] {
        let orders = Orders::loaded(0, settings);
        assert_eq!(rows_in_files(&orders), [0]);
        assert_eq!(orders.dataset().type_of("AMOUNT"), &DataType::Decimal128(11, 2));

        orders.insert(1, 3);
        orders.sync();
        assert_eq!(rows_in_files(&orders), [3]);

        orders.delete(1, 3);
        orders.run(&["sync", "--full"]).success();
        assert_eq!(rows_in_files(&orders), [0]);
    }
}

#[test]
fn timestamp_adds_the_time_of_the_run_and_a_row_number() {
    let before = Utc::now().naive_utc();
    let dataset = Orders::loaded(50, "timestamp: On\npageSize: 10").dataset();
    let kind = dataset.type_of("/PALANTIR/TIMESTAMP");
    assert!(matches!(kind, DataType::Timestamp(TimeUnit::Microsecond, Some(_))), "{kind}");
    let times = Vec::from_iter(BTreeSet::from_iter(dataset.column("/PALANTIR/TIMESTAMP")));
    let [time] = times[..] else { panic!("one run has the times {times:?}") };
    assert!((before..Utc::now().naive_utc()).contains(&time.parse::<NaiveDateTime>().unwrap()));

    let numbers = dataset.column("/PALANTIR/ROWNO");
    let numbers: BTreeSet<u32> = numbers.iter().map(|text| text.parse().unwrap()).collect();
    assert_eq!(numbers, (1..=50).collect());
}

#[test]
fn our_own_columns_do_not_make_a_row_look_changed() {
    for settings in [APPEND, MERGE] {
        let orders = Orders::loaded(5, &format!("{settings}timestamp: true"));
        let again = orders.run(&["sync", "--since", "20000101000000"]).success().line();
        expect(again, json!({"read": 5, "rows": 0}));
        orders.run(&["verify"]).success();
    }
}

#[test]
fn columns_carry_their_description_and_place_in_the_key() {
    let dataset = Orders::loaded(1, SNAPSHOT).dataset();
    let metadata = dataset.schema.field_with_name("ID").unwrap().metadata();
    assert_eq!((&*metadata["comment"], &*metadata["keyPosition"]), ("Order", "2"));
}
