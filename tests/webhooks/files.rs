//! Webhooks' files: `check`, `schema`, `init` and reloading.

use super::{EXAMPLE, FILE, PATH, Setup, inputs};
use crate::support::Project;

#[test]
fn a_new_project_can_write_to_its_sandbox() {
    let project = Project::empty();
    project.run(&["init"]).success();
    let file = "webhooks/change-purchase-date.yaml";
    project
        .run(&["check", file])
        .success()
        .says("webhook change-purchase-date: BAPI_SALESORDER_CHANGE");
    project
        .run(&["call", file, "--input", &inputs(4711, "2026-03-31")])
        .success()
        .says("has been saved");
    project.run(&["schema", "webhook"]).success().says("sap-run-function-webhook-task-v0");
}

#[test]
fn check_names_the_place_of_each_slip() {
    let setup = Setup::new();
    let output = r#""output": "RETURN""#;
    for (right, wrong, offline, said) in [
        ("{{json sales-doc-id}}", "\"{{sales-doc-id}}\"", true, "date.yaml:7: line 4 of the task"),
        (
            "\"BAPI_SALESORDER_CHANGE\"",
            "{{json sales-doc-id}}",
            true,
            "could change `function-name`",
        ),
        ("json purchase-date", "json purchase-day", true, "Did you mean `purchase-date`?"),
        ("date: string", "date: string, more: string", true, "does not use the input `more`"),
        ("date: string", "date: text", true, "not one of the types"),
        ("source: erp", "source: epr", true, "date.yaml:4: there is no source"),
        (output, r#""remote": {"context": "T50"}"#, true, "T50"),
        ("BAPI_SALESORDER_CHANGE", "BAPI_NONE", false, "SAP has no function BAPI_NONE"),
        ("UPDATEFLAG", "UPDATE_FLAG", false, "Did you mean UPDATEFLAG?"),
        (output, r#""output": "RETRUN""#, false, "no output RETRUN"),
    ] {
        setup.project.write(FILE, EXAMPLE.replace(right, wrong));
        setup.project.run(&["check", "--offline"]).exits(if offline { 2 } else { 0 });
        setup.project.run(&["check"]).exits(2).says(said);
    }
    assert_eq!(setup.runs(), 0);
}

#[test]
fn a_commit_over_the_stock_gateway_is_refused() {
    let setup = Setup::new();
    let source =
        setup.project.read("sources/erp.yaml").replace("/sap/palantir", "/sap/bc/soap/rfc");
    setup.project.write("sources/erp.yaml", source);
    let args = ["--input", &inputs(4711, "20310331")];
    setup.call(&args).exits(2).says("cannot be committed");
    assert_eq!(setup.runs(), 0);
    setup.project.write(FILE, format!("{EXAMPLE}commit: false\n"));
    setup.call(&args).success();
}

#[test]
fn a_broken_file_stops_only_itself_until_it_is_mended() {
    let setup = Setup::with("comit: false\n");
    setup.project.write("webhooks/other.yaml", EXAMPLE);
    let (daemon, body) = (setup.serve(), inputs(4711, "20310331"));
    daemon.post(PATH, &body).is(502).says("Did you mean `commit`?");
    daemon.post("/webhooks/other", &body).is(200);
    setup.project.write(FILE, EXAMPLE);
    daemon.until("/api/webhooks", |listed| listed[0]["error"].is_null());
    daemon.post(PATH, &body).is(200);
}
