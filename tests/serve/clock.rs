//! A running server whose wall clock moves through the nights of the clock changes.

use std::fs;

use chrono::{DateTime, Utc};

use super::daemon::Daemon;
use super::{let_it_look, project_with, time};
use crate::support::Project;

fn set_clock(project: &Project, utc: &str) {
    let wanted: DateTime<Utc> = format!("{utc}Z").parse().unwrap();
    project.write("clock.new", format!("{:+}", (wanted - Utc::now()).num_seconds()));
    fs::rename(project.path("clock.new"), project.path("clock")).unwrap();
}

/// When runs started, in UTC, while the clock was set to each of these times in turn.
fn starts(cron: &str, times: &[&str]) -> Vec<String> {
    let (_sandbox, project) = project_with(&format!("schedule: '{cron}'\ntimeZone: Europe/Berlin"));
    set_clock(&project, times[0]);
    let daemon = Daemon::spawn(Daemon::command(&project).envs([
        ("LD_PRELOAD", std::env::var("LIBFAKETIME").unwrap().as_str()),
        ("FAKETIME_TIMESTAMP_FILE", project.path("clock").to_str().unwrap()),
        ("FAKETIME_NO_CACHE", "1"),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
        ("NO_FAKE_STAT", "1"),
    ]));
    for utc in &times[1..] {
        daemon.until_state("makt", "ok");
        set_clock(&project, utc);
        let_it_look();
    }
    let start = |run: &serde_json::Value| time(&run["started"]).format("%d %H:%M").to_string();
    daemon.runs("makt").iter().skip(1).map(start).collect()
}

#[test]
#[ignore = "needs libfaketime"]
fn a_skipped_time_runs_when_the_gap_ends() {
    let times = [
        "2026-03-28T12:00:00",
        "2026-03-29T00:30:05",
        "2026-03-29T01:00:05",
        "2026-03-29T01:30:05",
        "2026-03-30T00:30:05",
    ];
    assert_eq!(starts("30 2 * * *", &times), ["29 01:00", "30 00:30"]);
}

#[test]
#[ignore = "needs libfaketime"]
fn a_repeated_time_runs_once_and_an_hourly_schedule_in_both_hours() {
    let times = [
        "2026-10-25T00:00:05",
        "2026-10-25T00:30:05",
        "2026-10-25T01:30:05",
        "2026-10-25T02:30:05",
    ];
    assert_eq!(starts("30 2 * * *", &times), ["25 00:30"]);
    assert_eq!(starts("30 * * * *", &times), ["25 00:30", "25 01:30", "25 02:30"]);
}

#[test]
#[ignore = "needs libfaketime"]
fn a_machine_that_slept_for_days_runs_once() {
    let times = [
        "2026-06-01T12:00:05",
        "2026-06-09T07:07:05",
        "2026-06-09T07:14:05",
        "2026-06-09T07:15:05",
    ];
    assert_eq!(starts("*/15 * * * *", &times), ["09 07:07", "09 07:15"]);
}
