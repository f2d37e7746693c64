//! Runs that are interrupted or killed.

use std::process::{Child, Command};
use std::time::{Duration, Instant};

use super::MAKT;
use crate::support::{Output, Project, Sandbox};

/// A second run of `makt`, once the source holds back its reply.
fn stalled() -> (Sandbox, Project, Child) {
    let sandbox = Sandbox::start("rows=50");
    let project = sandbox.project();
    project.add_sync("makt", MAKT).sync("makt");
    sandbox.post("/sandbox/settings", "faults=delay&fault-delay=60s");
    let child = project.command(&["sync", "makt", "--json"]).spawn().unwrap();
    let deadline = Instant::now() + Duration::from_secs(60);
    while sandbox.get("/sandbox/counters")["faults"] == 0 {
        assert!(Instant::now() < deadline, "the run made no request");
        std::thread::sleep(Duration::from_millis(10));
    }
    (sandbox, project, child)
}

#[test]
fn a_signal_ends_the_run_at_its_last_commit() {
    for signal in ["INT", "TERM"] {
        let (_sandbox, project, child) = stalled();
        let before = project.dataset("makt").rows;
        let kill = format!("kill -{signal} {}", child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        let line = Output::from(child.wait_with_output().unwrap()).exits(1).line();
        assert!(line["error"].as_str().unwrap().contains("interrupted"), "{line}");
        assert_eq!(project.dataset("makt").rows, before);
    }
}

#[test]
fn status_tells_a_live_run_from_a_killed_one() {
    let (_sandbox, project, mut child) = stalled();
    project.try_sync("makt").exits(1);
    project.run(&["status", "--check"]).success().says("running");
    child.kill().unwrap();
    child.wait().unwrap();
    project.run(&["status", "--check"]).exits(1).says("the process ended before the run did");
}
