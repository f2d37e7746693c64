//! The daemon dies in each step of a call, and the caller repeats it.

use std::time::Duration;

use futures::future::join_all;

use super::{Setup, inputs, keyed, post};
use crate::serve::daemon::{Daemon, eventually};
use crate::support::block_on;

#[test]
fn sap_sees_a_call_at_most_once_whichever_step_is_the_last() {
    // The step, then the repeat's status, SAP's runs and the audit log.
    let steps = [
        ("call-checked", 200, 1, ["ok", "replayed"].as_slice()),
        ("call-journaled", 504, 0, &["unknown", "replayed", "replayed"]),
        ("call-answered", 504, 1, &["unknown", "replayed", "replayed"]),
        ("call-recorded", 200, 1, &["ok", "replayed", "replayed"]),
    ];
    for (step, status, runs, outcomes) in steps {
        let (setup, body) = (Setup::new(), inputs(4711, "20310331"));
        let mut doomed =
            Daemon::spawn(Daemon::command(&setup.project).env("AGENT_FAILPOINT", step));
        assert!(block_on(async { keyed(&doomed, "a", &body).send().await }).is_err(), "{step}");
        assert_eq!(doomed.wait(), None, "{step}");
        let daemon = setup.serve();
        post(&daemon, "a", &body).is(status);
        post(&daemon, "a", &body).is(status);
        assert_eq!(setup.runs(), runs, "{step}");
        assert_eq!(setup.outcomes(), outcomes, "{step}");
    }
}

#[test]
fn a_kill_while_sap_works_leaves_the_outcome_unknown() {
    let (setup, body) = (Setup::new(), inputs(4711, "20310331"));
    setup.fault("faults=delay:1&fault-delay=120s");
    let daemon = setup.serve();
    block_on(async { drop(tokio::spawn(keyed(&daemon, "a", &body).send())) });
    eventually("SAP has the call", || setup.runs() == 1);
    drop(daemon);
    post(&setup.serve(), "a", &body).is(504).says("Look in SAP");
    assert_eq!(setup.runs(), 1);
}

#[test]
fn a_call_outlasts_its_client_and_a_shutdown() {
    let (setup, body) = (Setup::new(), inputs(4711, "20310331"));
    setup.fault("faults=delay:1&fault-delay=2s");
    let daemon = setup.serve();
    let mut client = None;
    block_on(async { client = Some(tokio::spawn(keyed(&daemon, "a", &body).send())) });
    eventually("SAP has the call", || setup.runs() == 1);
    client.unwrap().abort();
    daemon.stop();
    assert_eq!(setup.outcomes(), ["ok"]);
}

#[test]
fn kills_at_any_moment_under_load_run_no_key_twice() {
    let setup = Setup::new();
    setup.project.write(super::FILE, super::EXAMPLE.replace("PURCH_DATE", "PURCH_NO_C"));
    // Each key writes its own name, and no two neighbours write the same.
    let send = |daemon: &Daemon| {
        let requests =
            (0..60).map(|n| keyed(daemon, &format!("k{n}"), &inputs(4711, &format!("k{n}"))));
        let requests: Vec<_> = requests.collect();
        async move { join_all(requests.into_iter().map(|request| request.send())).await }
    };
    for round in 0..4 {
        let (daemon, before) = (setup.serve(), setup.runs());
        // A part of the keys at a time, so that later rounds still have some to send.
        let fresh = (round * 12..round * 12 + 12).map(|n| format!("k{n}"));
        block_on(async {
            fresh.for_each(|key| {
                drop(tokio::spawn(keyed(&daemon, &key, &inputs(4711, &key)).send()))
            });
        });
        while setup.runs() == before {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
    let daemon = setup.serve();
    let statuses: Vec<u16> =
        block_on(send(&daemon)).into_iter().map(|it| it.unwrap().status().as_u16()).collect();
    let sql = "SELECT VALUE_NEW FROM CDPOS WHERE FNAME = 'BSTNK' AND VALUE_NEW LIKE 'k%'";
    let changes = setup.sandbox.post("/sandbox/sql", sql);
    let written = super::words(changes["rows"].as_array().unwrap(), "VALUE_NEW");
    assert_eq!(written.len() as u64, setup.runs());
    for (n, status) in statuses.into_iter().enumerate() {
        let times = written.iter().filter(|name| **name == format!("k{n}")).count();
        assert!(
            matches!((status, times), (200, 1) | (504, 0 | 1)),
            "k{n}: {status}, {times} times"
        );
    }
}
