//! When runs start.

use chrono::{Offset, TimeDelta, Timelike, Utc};
use chrono_tz::Tz;
use sandbox::Changes;

use super::daemon::{Daemon, eventually};
use super::{STALL, edit_history, let_it_look, project_with, time};

const YEARLY: &str = "schedule: 0 0 1 1 *\n";

#[test]
fn a_new_sync_runs_at_once_and_one_without_a_schedule_never() {
    let (_sandbox, project) = project_with(YEARLY);
    project.add_sync("manual", "sapType: table\nobj: T001\n");
    project.add_sync("off", "sapType: table\nobj: T001\nschedule: 1s\nenabled: false\n");
    let daemon = Daemon::start(&project, &[]);
    let sync = daemon.until_state("makt", "ok");
    assert_eq!(sync["total_rows"], project.dataset("makt").rows.len());
    assert!(sync["next_run"].as_str().unwrap().ends_with("-01-01T00:00:00Z"));
    assert_eq!(project.run(&["status", "makt", "--json"]).line()["next_run"], sync["next_run"]);
    daemon.stop();

    let daemon = Daemon::start(&project, &[]);
    let_it_look();
    assert_eq!(["makt", "manual", "off"].map(|sync| daemon.runs(sync).len()), [1, 0, 0]);
}

#[test]
fn runs_that_outlast_their_interval_do_not_overlap() {
    let (sandbox, project) = project_with("schedule: 1s\n");
    sandbox.post("/sandbox/settings", "latency=1200ms");
    let daemon = Daemon::start(&project, &[]);
    for pair in daemon.until_runs("makt", 3).windows(2) {
        assert_eq!(pair[1]["status"], "ok");
        assert!(time(&pair[0]["ended"]) <= time(&pair[1]["started"]));
    }
}

#[test]
fn cron_fires_at_its_time_in_its_zone() {
    let (_sandbox, project) = project_with("");
    project.sync("makt");
    let due = (Utc::now() + TimeDelta::seconds(5)).with_nanosecond(0).unwrap();
    let cron = due.with_timezone(&Tz::Asia__Kathmandu).format("%-S %-M %-H * * *");
    project.add_sync("makt", &format!("{}schedule: {cron}\ntimeZone: Asia/Kathmandu", super::MAKT));
    let daemon = Daemon::start(&project, &[]);
    assert!(time(&daemon.until_runs("makt", 2)[1]["started"]) >= due);
    let next = time(&daemon.until_state("makt", "ok")["next_run"]);
    assert_eq!(next, due + TimeDelta::days(1));
}

#[test]
fn a_time_that_the_spring_change_skips_is_due_when_the_gap_ends() {
    // 02:30 on the last Sunday of March, which Berlin never has.
    let (_sandbox, project) = project_with("schedule: 30 2 * 3 0L\ntimeZone: Europe/Berlin\n");
    let daemon = Daemon::start(&project, &[]);
    let next =
        time(&daemon.until_state("makt", "ok")["next_run"]).with_timezone(&Tz::Europe__Berlin);
    assert_eq!(next.format("%m %a %H:%M").to_string(), "03 Sun 03:00");
    assert_ne!(next.offset().fix(), (next - TimeDelta::seconds(1)).offset().fix());
}

#[test]
fn missed_times_and_a_clock_that_was_set_back_each_come_to_one_run() {
    let (_sandbox, project) = project_with(YEARLY);
    project.sync("makt");
    for (runs, years) in [(2, -3_i64), (3, 1)] {
        let shift = years * 366 * 86_400_000;
        let last = "id = (SELECT max(id) FROM runs)";
        edit_history(
            &project,
            &format!(
                "UPDATE runs SET started = started + {shift}, ended = ended + {shift} WHERE {last}"
            ),
        );
        project.write("agent.yaml", "historyRetention: 10y");
        let daemon = Daemon::start(&project, &[]);
        assert_eq!(daemon.until_runs("makt", runs)[runs - 1]["trigger"], "schedule");
        let_it_look();
        assert_eq!(daemon.runs("makt").len(), runs);
    }
}

#[test]
fn the_server_and_a_command_keep_out_of_each_others_way() {
    let (sandbox, project) = project_with("schedule: 1s\n");
    sandbox.post("/sandbox/settings", STALL);
    let mut command = project.command(&["sync", "makt"]).spawn().unwrap();
    eventually("the command asks", || sandbox.get("/sandbox/counters")["faults"] != 0);
    let daemon = Daemon::start(&project, &[]);
    let_it_look();
    daemon.post("/api/syncs/makt/trigger", "").is(409).says("another run");
    daemon.post("/api/syncs/makt/cancel", "").is(409).says("command line");
    assert_eq!(daemon.runs("makt").len(), 1);

    command.kill().unwrap();
    command.wait().unwrap();
    daemon.until("/api/syncs/makt", |sync| sync["runs"][0]["trigger"] == "schedule");
    project.try_sync("makt").exits(1).says("another run");
    assert_eq!(daemon.runs("makt")[0]["error"], "the process ended before the run did");
    assert_eq!(daemon.runs("makt").len(), 2);
}

#[test]
fn requests_to_one_system_stay_within_its_bound() {
    let (sandbox, project) = project_with(YEARLY);
    project
        .write("sources/erp.yaml", project.read("sources/erp.yaml") + "maxConcurrentRequests: 2");
    let names = Vec::from_iter((0..12).map(|index| format!("copy{index}")));
    for name in &names {
        project.add_sync(name, &format!("sapType: table\nobj: T001\n{YEARLY}"));
    }
    sandbox.post("/sandbox/settings", "latency=40ms");
    let daemon = Daemon::start(&project, &[]);
    names.iter().for_each(|name| drop(daemon.until_state(name, "ok")));
    assert_eq!(sandbox.get("/sandbox/counters")["peakConcurrent"], 2);
}

#[test]
fn pauses_work_beside_the_server_and_outlast_it() {
    let (_sandbox, project) = project_with("schedule: 1s\n");
    let daemon = Daemon::start(&project, &[]);
    daemon.until_runs("makt", 1);
    project.run(&["pause", "makt"]).success().says("until `agent resume makt`");
    project.run(&["pause", "erp"]).success();
    project.run(&["pause", "mkat"]).exits(2).says("syncs/makt.yaml");
    assert!(daemon.until_state("makt", "paused")["next_run"].is_null());
    daemon.stop();

    let daemon = Daemon::start(&project, &[]);
    let runs = daemon.runs("makt").len();
    project.run(&["resume", "makt"]).success().says("its source is paused");
    let_it_look();
    assert_eq!(daemon.runs("makt").len(), runs);
    project.run(&["status", "--check"]).success().says("paused");
    project.run(&["resume", "erp"]).success().says("erp: resumed");
    daemon.until_runs("makt", runs + 1);
}

#[test]
fn a_stream_is_kept_running() {
    let (sandbox, project) = project_with("");
    let stream = "sapType: table\nobj: VBAK\nincrementalField: UPD_TMSTMP\npollInterval: 100ms\n";
    project.add_sync("orders", &format!("{stream}retryCount: 0\n"));
    let daemon = Daemon::start(&project, &[]);
    let until_rows = |rows: u64| daemon.until("/api/syncs/orders", |it| it["total_rows"] == rows);
    let first = daemon.until("/api/syncs/orders", |sync| sync["total_rows"].is_u64());
    let rows = first["total_rows"].as_u64().unwrap();
    sandbox.post("/sandbox/settings", "faults=down");
    daemon.until_state("orders", "retrying");
    sandbox.post("/sandbox/settings", "faults=none");
    sandbox.change("VBAK", Changes { inserts: 2, ..Changes::default() });
    let following = until_rows(rows + 2);
    assert!(following["state"] == "running" && following["error"].is_null());

    // Another sync's file does not disturb it; its own does.
    project.add_sync("other", super::MAKT);
    daemon.until_state("other", "never_run");
    let_it_look();
    assert_eq!(daemon.runs("orders").last().unwrap()["id"], following["runs"][0]["id"]);
    project.add_sync("orders", stream);
    daemon.until("/api/syncs/orders", |it| it["runs"][0]["id"] != following["runs"][0]["id"]);

    daemon.post("/api/syncs/orders/cancel", "").is(200);
    daemon.until_state("orders", "paused");
    sandbox.change("VBAK", Changes { inserts: 1, ..Changes::default() });
    daemon.post("/api/syncs/orders/resume", "").is(200);
    until_rows(rows + 3);
    daemon.stop();
    assert_eq!(project.dataset("orders").rows.len() as u64, rows + 3);
}
