//! SIGTERM, and a server that is killed.

use std::io::{Read, Write};
use std::net::TcpStream;

use super::daemon::{Daemon, TOKEN, eventually};
use super::{STALL, project_with};

#[test]
fn a_run_in_progress_finishes() {
    let (sandbox, project) = project_with("schedule: 1h\n");
    sandbox.post("/sandbox/settings", "latency=400ms");
    let daemon = Daemon::start(&project, &["--drain-timeout", "50s"]);
    daemon.until_state("makt", "running");
    daemon.stop();
    assert_eq!(project.run(&["status", "--json"]).line()["status"], "ok");
}

#[test]
fn a_run_that_is_cut_short_is_taken_up_after_the_restart() {
    for signal in ["TERM", "KILL"] {
        let (sandbox, project) = project_with("schedule: 1h\n");
        sandbox.post("/sandbox/settings", STALL);
        let mut daemon = Daemon::start(&project, &["--drain-timeout", "200ms"]);
        eventually("the run asks", || sandbox.get("/sandbox/counters")["faults"] != 0);
        daemon.signal(signal);
        assert_eq!(daemon.wait(), (signal == "TERM").then_some(0));
        sandbox.post("/sandbox/settings", "faults=none");
        let runs = Daemon::start(&project, &[]).until_runs("makt", 2);
        assert!(runs[0]["status"] == "failed" && runs[1]["status"] == "ok", "{runs:?}");
    }
}

#[test]
fn a_request_in_progress_is_answered_and_no_new_one_is_taken() {
    let (_sandbox, project) = project_with("");
    let mut daemon = Daemon::start(&project, &[]);
    let address = daemon.url.replace("http://", "");
    let mut client = TcpStream::connect(&address).unwrap();
    let head =
        format!("Authorization: Bearer {TOKEN}\r\nExpect: 100-continue\r\nContent-Length: 2");
    write!(client, "POST /api/syncs/makt/trigger HTTP/1.1\r\n{head}\r\n\r\n").unwrap();
    client.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();
    daemon.signal("TERM");
    eventually("the port closes", || TcpStream::connect(&address).is_err());
    client.write_all(b"{}").unwrap();
    let reply = std::io::read_to_string(client).unwrap();
    assert!(reply.starts_with("HTTP/1.1 503") && reply.contains("shutting down"), "{reply}");
    assert_eq!(daemon.wait(), Some(0));
}
