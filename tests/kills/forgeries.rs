//! The checker must fail. Each test forges on the disk what a bug in the product would leave there.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::Verdict;
use super::delta::{self, entry_path};
use super::disk::Disk;
use super::tables::append_single;
use super::trial::{Fault, Scenario, Trial};

const STAMPED: &str = "incrementalField: UPD_TMSTMP";

fn loaded(sync: &'static [&'static str]) -> Trial {
    let mut trial = Trial::new(Scenario { sync, ..append_single::SCENARIO });
    let verdict = trial.run(Fault::None, &[]);
    trial.assert(verdict);
    trial
}

fn in_table(trial: &Trial, path: &str) -> PathBuf {
    trial.project.path("datasets/_delta/data").join(path)
}

fn write_entry(trial: &Trial, version: u64, actions: &[Value]) {
    let lines: String = actions.iter().map(|action| format!("{action}\n")).collect();
    fs::write(in_table(trial, &entry_path(version)), lines).unwrap();
}

fn first_add(trial: &Trial) -> Value {
    let actions = delta::entry(&*trial.table, 0).unwrap();
    actions.into_iter().find(|action| action["add"].is_object()).unwrap()["add"].take()
}

#[track_caller]
fn assert_found<T>(verdict: Verdict<T>, complaint: &str) {
    let found = verdict.err().expect("the checker found nothing wrong");
    assert!(found.contains(complaint), "{found}");
}

#[test]
fn a_cursor_that_is_saved_before_its_rows_is_caught() {
    for sync in [&[STAMPED, "transactionType: APPEND"], &[STAMPED, "transactionType: MERGE"]] {
        let mut trial = loaded(sync);
        for _ in 0..2 {
            trial.leap(24 * 3600);
            trial.change();
        }
        let mut dying = trial.command(&["sync", "data"]);
        assert_eq!(
            dying.env("AGENT_FAILPOINT", "log-published").output().unwrap().status.code(),
            None
        );
        // The cursor is in the metadata. The files that should have come with it never do.
        let mut actions = delta::entry(&*trial.table, 1).unwrap();
        actions.retain(|action| action["metaData"].is_object());
        write_entry(&trial, 1, &actions);
        assert_found(trial.settle(), "lost: ");
    }
}

#[test]
fn rows_that_are_committed_twice_are_caught() {
    for sync in [&[STAMPED, "transactionType: APPEND"], &[STAMPED, "transactionType: MERGE"]] {
        let mut trial = loaded(sync);
        let mut add = first_add(&trial);
        let original = in_table(&trial, add["path"].as_str().unwrap());
        fs::copy(original, in_table(&trial, "again.parquet")).unwrap();
        add["path"] = "again.parquet".into();
        write_entry(&trial, 1, &[json!({"add": add})]);
        let verdict = trial.examine(0, &[]);
        assert_found(
            verdict,
            if sync[1].ends_with("MERGE") { "repeated: " } else { "rewritten: " },
        );
    }
}

#[test]
fn a_value_that_the_source_never_had_is_caught() {
    let mut trial = loaded(&[]);
    trial.sandbox.post("/sandbox/sql", "UPDATE VBAK SET NETWR = '0.01' WHERE VBELN = '0000004711'");
    assert_found(trial.settle(), "corrupt: the source never had 100|0000004711 with NETWR 0.01");
}

#[test]
fn a_commit_that_is_reported_before_it_is_synced_is_caught() {
    let mut trial = loaded(&[STAMPED]);
    // With its notes going elsewhere, this run has synced nothing as far as the first disk knows.
    let elsewhere = Disk::new(trial.project.root());
    let disk = std::mem::replace(&mut trial.disk, elsewhere);
    trial.change();
    trial.run(Fault::None, &[]).unwrap();
    trial.disk = disk;
    trial.disk.lose_power(&mut trial.dice, 0.0);
    assert_found(trial.examine(0, &[]), "lost: the reported version");
}

#[test]
fn a_stray_file_is_caught() {
    let mut trial = loaded(&[STAMPED]);
    fs::write(in_table(&trial, "left.over"), "").unwrap();
    assert_found(trial.settle(), "stray: [\"left.over\"]");
}
