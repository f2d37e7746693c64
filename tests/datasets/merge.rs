//! MERGE, its sweeps, and deletes that wait for review.

use serde_json::json;

use super::{MERGE, Orders, expect, files_of};

fn sweeping(count: usize, settings: &str) -> Orders {
    Orders::loaded(count, &format!("{MERGE}sweepEvery: 0s\n{settings}"))
}

/// 150 of 400 orders are gone from the source, and their deletes are held.
fn pending() -> Orders {
    let orders = sweeping(400, "");
    orders.delete(1, 150);
    let held = json!({"status": "pending_review", "held_deletes": 150, "total_rows": 400});
    expect(orders.sync(), held);
    orders
}

#[test]
fn only_the_files_that_hold_changed_keys_are_rewritten() {
    let orders = Orders::loaded(500, &format!("{MERGE}{}", files_of(100)));
    let before = orders.dataset().files;
    orders.rename(250, 252, "changed");
    orders.insert(501, 502);
    expect(orders.sync(), json!({"rows": 5, "total_rows": 502}));
    let after = orders.dataset().files;
    assert_eq!(before.iter().filter(|file| after.contains(file)).count(), 4);
    orders.assert_current();
}

#[test]
fn deletes_are_found_when_a_sweep_is_due() {
    let orders = Orders::loaded(30, MERGE);
    orders.delete(3, 5);
    expect(orders.sync(), json!({"deleted": 0, "total_rows": 30}));
    orders.configure(&format!("{MERGE}sweepEvery: 0s"));
    expect(orders.sync(), json!({"deleted": 3, "total_rows": 27}));
    orders.assert_current();
}

#[test]
fn a_sweep_that_fails_halfway_deletes_nothing() {
    let orders = sweeping(100, "pageSize: 10\nretryCount: 0");
    orders.delete(1, 1);
    orders.sandbox.post("/sandbox/settings", "faults=down:8-&fault-on=ZORDERS");
    orders.run(&["sync"]).exits(1);
    assert_eq!(orders.dataset().len(), 100);
    orders.sandbox.post("/sandbox/settings", "faults=none");
    assert_eq!(orders.sync()["deleted"], 1);
}

#[test]
fn a_row_goes_when_it_leaves_the_filter_and_comes_when_it_enters() {
    let orders = Orders::loaded(10, &format!("{MERGE}filter: TEXT!=closed"));
    orders.rename(4, 5, "closed");
    expect(orders.sync(), json!({"rows": 0, "deleted": 2, "total_rows": 8}));
    orders.rename(4, 5, "open again");
    orders.sync();
    orders.assert_current();
}

#[test]
fn without_a_cursor_each_run_compares_everything() {
    let orders = Orders::loaded(10, "transactionType: MERGE");
    orders.sql("UPDATE ZORDERS SET AMOUNT = '-0.01' WHERE PIECES = 2");
    orders.delete(9, 10);
    expect(orders.sync(), json!({"read": 8, "rows": 1, "deleted": 2}));
    orders.assert_current();
}

#[test]
fn a_primary_key_that_is_not_unique_is_refused() {
    let orders = Orders::loaded(10, &format!("{MERGE}primaryKey: TEXT"));
    orders.rename(2, 2, "order 1");
    orders.run(&["sync"]).exits(2).says("TEXT=order 1").says("primaryKey");
    orders.run(&["sync", "--full"]).exits(2).says("TEXT=order 1");
    assert_eq!(orders.dataset().having("TEXT", "order 2").len(), 1);
}

#[test]
fn deletes_are_held_only_past_both_the_share_and_100_rows() {
    for (count, deletes, settings) in
        [(120, 100, ""), (600, 120, ""), (300, 150, "maxDeletePercent: 50")]
    {
        let orders = sweeping(count, settings);
        orders.delete(1, deletes);
        expect(orders.sync(), json!({"status": "ok", "deleted": deletes}));
    }
}

#[test]
fn changes_flow_while_deletes_are_held() {
    let orders = pending();
    orders.rename(200, 201, "changed");
    expect(orders.sync(), json!({"status": "pending_review", "rows": 2, "held_deletes": 150}));
    let review = orders.run(&["review"]).success().line();
    assert_eq!(review["changes"][0]["key"]["ID"], "000001");
    expect(review, json!({"status": "pending_review", "held_deletes": 150, "deleted": 0}));
}

#[test]
fn approval_spares_the_rows_that_have_come_back() {
    let orders = pending();
    orders.insert(1, 10);
    orders.rename(1, 10, "back");
    let review = orders.run(&["review", "--approve"]).success().line();
    expect(review, json!({"status": "approved", "deleted": 140, "kept": 10}));
    orders.assert_current();
    assert_eq!(orders.sync()["status"], "ok");
    assert_eq!(orders.names("_agent", ".parquet"), [""; 0]);
}

#[test]
fn rejected_deletes_are_not_proposed_again_but_new_ones_are_made() {
    let orders = pending();
    expect(orders.run(&["review", "--reject"]).success().line(), json!({"kept": 150}));
    orders.delete(400, 400);
    expect(orders.sync(), json!({"status": "ok", "deleted": 1, "total_rows": 399}));
}

#[test]
fn held_deletes_lapse_when_the_source_has_the_rows_again() {
    let orders = pending();
    orders.insert(1, 150);
    expect(orders.sync(), json!({"status": "ok", "held_deletes": 0, "total_rows": 400}));
    orders.assert_current();
}

#[test]
fn a_few_rows_coming_back_does_not_release_the_held_deletes() {
    let orders = pending();
    orders.insert(1, 10);
    expect(orders.sync(), json!({"held_deletes": 140, "deleted": 0}));
}

#[test]
fn an_approval_that_dies_is_made_whole_or_not_at_all() {
    for (failpoint, rows) in [("log-written", 400), ("log-published", 250)] {
        let orders = pending();
        let mut approve = orders.project.command(&["review", "orders", "--approve"]);
        assert_eq!(approve.env("AGENT_FAILPOINT", failpoint).output().unwrap().status.code(), None);
        let review = orders.run(&["review"]).success().line();
        expect(review, json!({"total_rows": rows, "held_deletes": rows - 250}));
        orders.run(&["review", "--approve"]).success();
        orders.assert_current();
    }
}
