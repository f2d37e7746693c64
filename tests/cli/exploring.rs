//! The commands that look and change nothing.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use super::{MAKT, T001, small_project};
use crate::support::{Project, Sandbox};

#[test]
fn plan_and_preview_write_no_dataset() {
    let project = small_project();
    project.write("sources/erp.yaml", project.read("sources/erp.yaml") + "useTsvFormat: true");
    project.add_sync("vbak", "sapType: table\nobj: VBAK\nfilter: ERDAT>[ADDDAY(20200228,1)]");
    let plan = project.run(&["plan", "vbak"]).success();
    plan.says("20200229").says("useTsvFormat").says("built-in sandbox");
    let preview = project.run(&["preview", "vbak", "--limit", "3", "--json"]).success().line();
    assert_eq!(preview["rows"].as_array().unwrap().len(), 3);
    assert!(preview["rows"][0]["NETWR"].as_str().unwrap().contains('.'));
    assert!(preview["key"].as_array().unwrap().contains(&json!("VBELN")));
    assert!(!project.path("datasets").exists());
}

#[test]
fn show_describes_the_dataset() {
    let project = small_project();
    project.run(&["show", "makt"]).exits(1).says("agent sync makt");
    project.add_sync("makt", &format!("{MAKT}timestamp: true")).sync("makt");
    project.run(&["show", "makt"]).success().says("datasets/_delta/makt").says("MAKTX");
    let shown = project.run(&["show", "makt", "--limit", "2", "--json"]).success().line();
    assert_eq!(shown["total_rows"], project.dataset("makt").len());
    assert_eq!(shown["rows"].as_array().unwrap().len(), 2);
    assert!(shown["rows"][0]["/PALANTIR/TIMESTAMP"].as_str().unwrap().ends_with('Z'));
}

#[test]
fn check_finds_what_a_run_would_meet() {
    let project = Project::sap("sandbox://erp/sap/palantir?rows=50&denied-tables=MAKT");
    project.add_sync("makt", MAKT).add_sync("t001", T001);
    project.add_sync("mara", "sapType: table\nobj: MARA\nincrementalField: LAEDA");
    project.run(&["check", "--offline"]).success();
    let lines = project.run(&["check", "--json"]).exits(3).lines();
    let found: Vec<Value> =
        lines.iter().map(|line| json!([line["name"], line["status"]])).collect();
    assert_eq!(
        json!(found),
        json!([["erp", "ok"], ["makt", "failed"], ["mara", "ok"], ["t001", "ok"]])
    );
    assert!(lines[2]["warnings"][0].as_str().unwrap().contains("LAEDA"));
}

#[test]
fn discover_writes_syncs_that_run_and_overwrites_none() {
    let project = small_project();
    let found = project.run(&["discover", "erp", "MA*", "--write", "--json"]).success().lines();
    let written = |name| found.iter().find(|line| line["name"] == name).unwrap()["written"].clone();
    assert_eq!([written("MAKT"), written("MARA")], [false, true]);
    assert_eq!(project.read("syncs/makt.yaml"), MAKT);
    project.run(&["discover", "erp", "/ACME/*", "--write", "--type", "TABLE"]).success();
    project.run(&["sync", "syncs"]).success().says("acme_empty");
    project.run(&["discover", "erp", "--type", "tabel"]).exits(2).says("Did you mean `table`?");
}

#[test]
fn a_sources_text_cannot_steer_the_terminal() {
    let sandbox = Sandbox::start("rows=50");
    let project = sandbox.project();
    project.add_sync("makt", MAKT);
    let hostile = "'x' || char(27) || '[2J' || char(155, 10) || 'filter: A=1'";
    let sql = format!("UPDATE MAKT SET MAKTX = {hostile}; UPDATE DD02T SET DDTEXT = {hostile}");
    sandbox.post("/sandbox/sql", &sql);
    for args in [&["preview", "makt"][..], &["discover", "erp", "T001", "--write"]] {
        project.run(args).success().says("x[2J filter").never_says("\u{1b}").never_says("\u{9b}");
    }
    project.sync("t001");
    let exact = project.run(&["preview", "makt", "--json"]).never_says("\u{9b}").line();
    assert_eq!(exact["rows"][0]["MAKTX"], "x\u{1b}[2J\u{9b}\nfilter: A=1");
}

#[test]
fn the_sandbox_serves_other_programs() {
    let host = Project::empty();
    let args = ["sandbox", "--listen", "127.0.0.1:0", "--rows", "50", "--json"];
    let mut server = host.command(&args).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(server.stdout.take().unwrap()).read_line(&mut line).unwrap();
    let announced: Value = serde_json::from_str(&line).unwrap_or_default();
    let url = format!("{}sap/bc/soap/rfc", announced["url"].as_str().unwrap_or_default());
    let synced = Project::sap(&url).add_sync("makt", MAKT).try_sync("makt");
    server.kill().unwrap();
    server.wait().unwrap();
    assert!(synced.success().line()["rows"].as_u64() > Some(0));
}
