//! `agent sync` on several syncs, and what `status` then says.

use std::process::Stdio;

use serde_json::Value;

use super::{MAKT, T001, small_project};
use crate::support::{Output, Project, Sandbox};

fn statuses(output: &Output) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let status = |line: &Value| text(&line["sync"]) + " " + &text(&line["status"]);
    let mut all: Vec<String> = output.lines().iter().map(status).collect();
    all.sort();
    all
}

#[test]
fn one_failure_does_not_stop_the_others() {
    let project = small_project();
    project.add_sync("broken", "obj: [").add_sync("gone", "sapType: table\nobj: NO_SUCH_TABLE");
    project.add_sync("off", &format!("{T001}enabled: false"));
    let run = project.run(&["sync", "syncs", "syncs/makt.yaml", "--json"]).exits(2);
    assert_eq!(statuses(&run), ["broken failed", "gone failed", "makt ok", "off skipped"]);
    let makt = run.lines().into_iter().find(|line| line["sync"] == "makt").unwrap();
    assert_eq!(makt["rows"], project.dataset("makt").len());
    assert_eq!(makt["dataset"], project.path("datasets/makt").to_str().unwrap());
    assert!(makt["error"].is_null());

    let status = project.run(&["status", "--json"]).success();
    assert_eq!(statuses(&status), ["broken failed", "gone failed", "makt ok", "off disabled"]);
    project.run(&["status", "gone", "--check"]).exits(1).says("NO_SUCH_TABLE");
    project.run(&["status", "makt", "off", "--check"]).success();
}

#[test]
fn syncs_share_the_sources_request_bound() {
    let sandbox = Sandbox::start("rows=50&latency=40ms");
    let project = sandbox.project();
    project
        .write("sources/erp.yaml", project.read("sources/erp.yaml") + "maxConcurrentRequests: 3");
    (0..8).for_each(|n| _ = project.add_sync(&format!("copy{n}"), T001));
    project.run(&["sync", "syncs"]).success().says("8 datasets: 8 ok");
    assert_eq!(sandbox.get("/sandbox/counters")["peakConcurrent"], 3);
}

#[test]
fn a_wrong_password_is_tried_once_until_resumed() {
    let sandbox = Sandbox::start("rows=50");
    let project = sandbox.project();
    project
        .write("sources/erp.yaml", project.read("sources/erp.yaml").replace(":sandbox", ":wrong"));
    (0..20).for_each(|n| _ = project.add_sync(&format!("copy{n}"), T001));
    for _ in 0..2 {
        let lines = project.run(&["sync", "syncs", "--json"]).exits(3).lines();
        let refused =
            lines.iter().filter(|line| line["error"].as_str().unwrap().contains("refused"));
        assert_eq!(refused.count(), 20);
    }
    assert_eq!(sandbox.get("/sandbox/counters")["failedLogons"], 1);
    project.run(&["resume", "copy1"]).success().says("erp: the next run will log on again");
    project.try_sync("copy1").exits(3);
    assert_eq!(sandbox.get("/sandbox/counters")["failedLogons"], 2);
}

#[test]
fn several_processes_share_one_history() {
    let sandbox = Sandbox::start("rows=50");
    let project = sandbox.project();
    let names = ["a", "b", "c", "d"];
    names.iter().for_each(|name| _ = project.add_sync(name, T001));
    for child in names.map(|name| project.command(&["sync", name]).spawn().unwrap()) {
        Output::from(child.wait_with_output().unwrap()).success().never_says("not recorded");
    }
    assert_eq!(statuses(&project.run(&["status", "--json"])), ["a ok", "b ok", "c ok", "d ok"]);
}

#[test]
fn a_damaged_history_does_not_stop_a_sync() {
    let project = small_project();
    project.write(".agent/history.db", "x".repeat(5000));
    project.try_sync("makt").success().says("not recorded");
    project.run(&["status"]).exits(1).says("delete it");
}

#[test]
fn status_knows_what_is_stale_and_what_is_due() {
    let project = small_project();
    project.add_sync("makt", &format!("{MAKT}staleAfter: 1h\nschedule: 0 0 1 1 *"));
    project.run(&["status", "--check"]).exits(1).says("never run");
    project.sync("makt");
    project.run(&["status", "--check"]).success().says("-01-01 00:00:00Z");
    project.add_sync("makt", &format!("{MAKT}staleAfter: 1ms"));
    project.run(&["status", "--check"]).exits(1).says("stale");
}

#[test]
fn trace_logging_needs_no_flag() {
    let project = small_project();
    assert!(project.run(&["sync", "makt", "--quiet"]).success().stderr.is_empty());
    project.add_sync("makt", &format!("{MAKT}traceLogging: On"));
    let traced = project.try_sync("makt").success();
    assert!(traced.stderr.contains("READ_TABLE") && traced.line()["status"] == "ok");
}

#[test]
fn a_closed_pipe_stops_no_work() {
    let project = small_project();
    let closed = || Stdio::from(std::io::pipe().unwrap().1);
    for args in [["sync", "makt"], ["show", "makt"], ["completions", "zsh"]] {
        Output::of(project.command(&args).stdout(closed()).stderr(closed())).success();
    }
    assert!(!project.dataset("makt").is_empty());
}

#[test]
fn full_and_since_move_the_start() {
    let project = Project::sap("sandbox://erp/sap/palantir?rows=50");
    project.add_sync("mara", "sapType: table\nobj: MARA\nincrementalField: ERSDA,LAEDA");
    let all = project.sync("mara")["rows"].clone();
    let run = |flags: &[&str]| project.run(&[&["sync", "mara", "--json"], flags].concat());
    let again = run(&["--since", "1990-01-01"]).success().line();
    assert_eq!((&again["rows"], &again["replaced"]), (&0.into(), &false.into()));
    assert!(again["read"].as_u64() >= all.as_u64());
    assert_eq!(run(&["--full"]).success().line()["rows"], all);
    assert_eq!(all, project.dataset("mara").len());
    run(&["--full", "--since", "1990-01-01"]).exits(2);
}
