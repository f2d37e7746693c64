//! Never a silent full load, and never a silent gap.

use super::Stock;
use crate::support::Output;

/// Runs the sync until it has read from SAP, and kills it before it commits.
fn crash(stock: &Stock) {
    let mut command = stock.project.command(&["sync", "stock"]);
    assert_eq!(Output::of(command.env("AGENT_FAILPOINT", "before-commit")).code, None);
}

#[test]
fn every_way_of_handing_over_a_token_gives_the_same_changes() {
    for quirks in [
        "none",
        "no-delta-link",
        "delta-as-next",
        "preparing",
        "idle-tokens,growing-repeats",
        "no-delta-link,idle-tokens",
        "no-delta-link,growing-repeats",
    ] {
        let stock = Stock::new(&format!("quirks={quirks}"), "pageSize: 2");
        crash(&stock);
        assert_eq!([stock.sync(), stock.sync()], [5, 0], "{quirks}");
        (1..=3).for_each(|item| stock.delete(item));
        crash(&stock);
        stock.insert(6, "1000");
        assert_eq!([stock.sync(), stock.sync()], [4, 0], "{quirks}");
        stock.delete(6);
        stock.sync();
        assert_eq!(
            stock.changes(),
            ["delete 1", "delete 2", "delete 3", "insert 6", "delete 6"],
            "{quirks}"
        );
        assert_eq!(stock.calls("InitialLoad"), 2, "{quirks}");
    }
}

#[test]
fn a_lost_reply_is_asked_for_again() {
    let stock = Stock::new("", "pageSize: 2");
    stock.sync();
    (1..=5).for_each(|item| stock.delete(item));
    stock.configure("faults=drop:1,cut:3,down:5&fault-on=token=");
    assert_eq!([stock.sync(), stock.sync()], [5, 0]);
}

#[test]
fn deltas_that_another_program_took_are_read_again() {
    let stock = Stock::new("quirks=idle-tokens", "");
    let mut token = stock.project.sync("stock")["cursor"]["token"].as_str().unwrap().to_owned();
    for item in [None, Some(1), None, Some(2)] {
        item.into_iter().for_each(|item| stock.delete(item));
        let link = stock.rival(&format!("EntityOfZSTOCK?!deltatoken='{token}'"))["__delta"].take();
        token = link.as_str().unwrap().split('\'').nth(1).unwrap().to_owned();
    }
    stock.delete(3);
    stock.sync();
    assert_eq!(stock.changes(), ["delete 1", "delete 2", "delete 3"]);
}

#[test]
fn a_subscription_that_another_first_load_replaced_stops_the_sync() {
    for settings in ["", "quirks=lenient-tokens", "queue-retention=0s"] {
        let stock = Stock::new(settings, "");
        stock.sync();
        stock.delete(1);
        stock.rival("EntityOfZSTOCK");
        stock.project.try_sync("stock").exits(1).says("no longer in the queue").says("--full");
        assert_eq!(stock.project.dataset("stock").len(), 5);
        stock.project.run(&["sync", "stock", "--full"]).success();
        assert_eq!(stock.project.dataset("stock").len(), 4);
    }
}

#[test]
fn a_load_that_is_not_tracked_stores_nothing() {
    let stock = Stock::new("quirks=no-tracking", "");
    stock.project.try_sync("stock").exits(1).says("did not confirm").says("no delta token");
    assert!(!stock.project.path("datasets/stock").exists());
}

#[test]
fn an_open_extraction_is_reported_in_saps_words() {
    let stock = Stock::new("quirks=occupied", "");
    stock.project.try_sync("stock").exits(1).says("RSODP_ODATA/013").says("ODQMON");
}

#[test]
fn two_syncs_do_not_share_a_subscription() {
    let stock = Stock::new("", "");
    stock.define("other", "transactionType: MERGE");
    stock.project.run(&["check"]).exits(2).says("would also subscribe to ZZSTOCK_SRV");
    stock.sync();
    for command in [&["check", "other"][..], &["sync", "other"], &["sync", "other", "--full"]] {
        stock.project.run(command).exits(2).says("the sync stock is subscribed");
    }
    stock.project.run(&["unsubscribe", "other"]).exits(2).says("--force");
    stock.delete(1);
    assert_eq!(stock.sync(), 1);

    stock.project.run(&["unsubscribe", "stock"]).success().says("has ended");
    assert!(!stock.is_subscribed());
    stock.project.run(&["unsubscribe", "stock"]).success().says("no subscription");
    stock.project.try_sync("stock").exits(1).says("--full");
    assert_eq!(stock.project.sync("other")["rows"], 4);
}

#[test]
fn a_strangers_subscription_is_taken_over_only_on_request() {
    let stock = Stock::new("", "");
    stock.rival("EntityOfZSTOCK");
    stock.project.try_sync("stock").exits(2).says("would cancel that subscription");
    assert_eq!(stock.calls("InitialLoad"), 1);
    stock.project.run(&["sync", "stock", "--full"]).success();
}

#[test]
fn looking_leaves_the_subscription_alone() {
    let stock = Stock::new("", "transactionType: MERGE");
    for command in ["check", "plan", "preview"] {
        stock.project.run(&[command, "stock"]).success();
    }
    assert!(!stock.is_subscribed());
    stock.sync();
    for command in ["check", "plan", "preview", "verify"] {
        stock.project.run(&[command, "stock"]).success();
    }
    assert_eq!([stock.calls("InitialLoad"), stock.calls("Delta")], [1, 0]);
}

#[test]
fn a_token_from_the_user_is_used_or_refused() {
    let stock = Stock::new("", "");
    let link = stock.rival("EntityOfZSTOCK")["__delta"].take();
    let token = link.as_str().unwrap().split('\'').nth(1).unwrap();
    stock.delete(2);
    stock.project.run(&["sync", "stock", "--since", "2026-01-01"]).exits(2).says(token);
    stock.project.run(&["sync", "stock", "--since", token]).success();
    assert_eq!(stock.project.dataset("stock").sorted(&["_change", "ITEM"]), [["delete", "000002"]]);
}
