//! Compaction, checkpoints and `retain`, none of which anyone asks for.

use std::fs::File;
use std::time::{Duration, SystemTime};

use serde_json::json;

use super::{APPEND, Orders, SNAPSHOT, expect};

#[test]
fn many_small_runs_leave_few_files_and_a_short_log() {
    let orders = Orders::loaded(3, &format!("{APPEND}retain: 0s"));
    let texts: Vec<_> = (0..24).map(|run| format!("change {run}")).collect();
    for text in &texts {
        orders.rename(2, 2, text);
        assert_eq!(orders.sync()["rows"], 1);
    }
    assert_eq!(orders.history(2)[1..], texts);
    let files = orders.dataset().files.len();
    assert!(files <= 8, "{files}");
    assert_eq!(orders.names("", ".parquet").len(), files);
    assert_eq!(orders.names("_delta_log", ".checkpoint.parquet").len(), 1);
    assert!(orders.names("_delta_log", ".json").len() <= 11);
    // The cursor has outlived the entries that first held it.
    expect(orders.sync(), json!({"replaced": false, "rows": 0}));
}

#[test]
fn a_superseded_file_stays_for_seven_days() {
    let orders = Orders::loaded(3, SNAPSHOT);
    let first = orders.names("", ".parquet").remove(0);
    orders.sync();
    for (days, stays) in [(6, true), (8, false)] {
        let then = SystemTime::now() - Duration::from_secs(days * 24 * 3600);
        for entry in orders.names("_delta_log", ".json") {
            File::open(orders.table("_delta_log").join(entry)).unwrap().set_modified(then).unwrap();
        }
        orders.sync();
        assert_eq!(orders.table(&first).exists(), stays, "after {days} days");
    }
    orders.assert_current();
}
