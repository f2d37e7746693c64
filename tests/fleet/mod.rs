//! Many workers on one project: shards, and workers without a disk of their own.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use serde_json::Value;

use crate::support::{Output, Project, Sandbox};

const SYNC: &str = "sapType: table\nobj: VBAK\ntransactionType: MERGE\nincrementalField: UPD_TMSTMP\npageSize: 10\n";

fn fleet(sandbox: &Sandbox, syncs: usize) -> Project {
    let project = sandbox.project();
    (0..syncs).for_each(|number| _ = project.add_sync(&format!("orders{number}"), SYNC));
    project
}

fn names(output: &Output) -> Vec<String> {
    output.lines().iter().map(|line| line["sync"].as_str().unwrap().to_owned()).collect()
}

/// What a new pod finds: the YAML, and nothing that an earlier one wrote.
fn forget_disk(project: &Project) {
    fs::remove_dir_all(project.path(".agent")).ok();
}

#[test]
fn shards_take_each_sync_once_counted_from_0_or_from_1() {
    let sandbox = Sandbox::start("rows=10");
    let project = fleet(&sandbox, 8);
    let shard =
        |shard: &str| names(&project.run(&["sync", "syncs", "--json", "--shard", shard]).success());
    let taken = ["0/3", "1/3", "2/3"].map(shard);
    assert_eq!((taken.concat().len(), BTreeSet::from_iter(taken.concat()).len()), (8, 8));
    assert_eq!(BTreeSet::from_iter(shard("3/3")), BTreeSet::from_iter(taken[0].clone()));
    project.run(&["sync", "syncs", "--shard", "4/3"]).exits(2).says("I/N");
}

#[test]
fn workers_divide_the_request_bound() {
    let sandbox = Sandbox::start("rows=60&latency=20ms");
    let project = fleet(&sandbox, 3);
    project.run(&["sync", "syncs", "--workers", "3"]).success();
    assert_eq!(sandbox.get("/sandbox/counters")["peakConcurrent"], 1);
    project.run(&["sync", "syncs", "--workers", "5"]).exits(2).says("maxConcurrentRequests");
}

#[test]
fn a_project_may_be_a_mounted_config_map() {
    let sandbox = Sandbox::start("rows=10");
    let project = sandbox.project();
    project.write("syncs/..2027_01_01/orders.yaml", SYNC);
    std::os::unix::fs::symlink("..2027_01_01", project.path("syncs/..data")).unwrap();
    std::os::unix::fs::symlink("..data/orders.yaml", project.path("syncs/orders.yaml")).unwrap();
    assert_eq!(names(&project.run(&["sync", "syncs", "--json"]).success()), ["orders"]);
}

#[test]
#[ignore = "needs S3"]
fn a_killed_shard_is_finished_by_a_worker_with_an_empty_disk() {
    let sandbox = Sandbox::start("rows=600&latency=60ms");
    let project = fleet(&sandbox, 4);
    let start = |shard| project.command(&["sync", "syncs", "--json", "--shard", shard]);
    let other = start("1/2").spawn().unwrap();
    assert!(
        !start("0/2").env("AGENT_FAILPOINT", "part-journaled").output().unwrap().status.success()
    );
    let other = Output::from(other.wait_with_output().unwrap()).success();

    forget_disk(&project);
    let again = Output::of(&mut start("0/2")).success();
    assert!(again.lines().iter().any(|line| line["resumed"] == true));
    let rows =
        sandbox.post("/sandbox/sql", "SELECT VBELN FROM VBAK WHERE MANDT = '100' ORDER BY 1");
    let keys = |row: &Value| [row["VBELN"].as_str().unwrap().to_owned()];
    let wanted: Vec<_> = rows["rows"].as_array().unwrap().iter().map(keys).collect();
    let done = [names(&other), names(&again)].concat();
    assert_eq!(done.len(), 4);
    done.iter().for_each(|name| assert_eq!(project.dataset(name).sorted(&["VBELN"]), wanted));
}

#[test]
#[ignore = "needs S3"]
fn a_living_holder_keeps_its_lock_past_the_term() {
    let sandbox = Sandbox::start("rows=600&latency=1500ms");
    let project = fleet(&sandbox, 1);
    let mut holder = project.command(&["sync", "orders0"]).spawn().unwrap();
    std::thread::sleep(Duration::from_secs(5));
    project.try_sync("orders0").exits(1).says("another run holds the lock");
    holder.kill().and_then(|()| holder.wait()).unwrap();
    sandbox.post("/sandbox/settings", "latency=0ms");
    assert_eq!(project.sync("orders0")["status"], "ok");
}

#[test]
#[ignore = "needs S3"]
fn fresh_workers_do_not_repeat_a_refused_logon() {
    let sandbox = Sandbox::start("rows=10");
    let project = fleet(&sandbox, 2);
    let right = project.read("sources/erp.yaml");
    project.write("sources/erp.yaml", right.replace(&format!(":{}", sandbox::PASSWORD), ":wrong"));
    let try_fresh = || {
        forget_disk(&project);
        project.run(&["sync", "syncs"]).exits(3);
        sandbox.get("/sandbox/counters")["failedLogons"].clone()
    };
    assert_eq!([try_fresh(), try_fresh(), try_fresh()], [1, 1, 1]);
    forget_disk(&project);
    project.run(&["resume", "erp"]).success().says("will log on again");
    assert_eq!(try_fresh(), 2);
    project.write("sources/erp.yaml", right);
    project.run(&["sync", "syncs"]).success();
}
