use serde_json::{Value, json};

use super::ERP;
use crate::serve::daemon::Daemon;
use crate::support::{Project, Sandbox};

fn names(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()).collect()
}

#[test]
fn typing_asks_the_source_once() {
    let sandbox = Sandbox::start("rows=40");
    let project = sandbox.project();
    let daemon = Daemon::start(&project, &[]);
    let find =
        |query: &str| daemon.get(&format!("/api/sources/erp/objects?{query}")).is(200).json();
    assert_eq!(names(&find("q=vb*p")["objects"]), ["VBAP", "VBEP"]);
    let requests = sandbox.get("/sandbox/counters")["requests"].clone();
    assert_eq!(names(&find("q=ITEM+sales+data")["objects"]), ["VBAP"]);
    let best = find("q=ma&limit=2");
    assert_eq!(names(&best["objects"]), ["MAKT", "MARA"]);
    assert!(best["total"].as_u64() > Some(2));
    assert_eq!(sandbox.get("/sandbox/counters")["requests"], requests);

    sandbox.post("/sandbox/tables", "table ZFRESH | Made since\n*ID CHAR 4\n");
    assert_eq!(find("q=zfresh")["total"], 0);
    assert_eq!(find("q=zfresh&refresh=true")["total"], 1);
    daemon.get("/api/sources/erp/objects?limit=0").is(400);
    daemon.get("/api/sources/erp/objects?context=T99").is(422).says("T99");
    daemon.get("/api/sources/nope/objects").is(404);
}

#[test]
fn other_types_of_object_are_listed_too() {
    let project = Project::sap(ERP);
    let daemon = Daemon::start(&project, &[]);
    for kind in ["cdsview", "hanaview", "function", "infoprovider", "slt", "extractor"] {
        let found = daemon.get(&format!("/api/sources/erp/objects?type={kind}")).is(200).json();
        assert!(found["total"].as_u64() > Some(0), "{kind}");
    }
}

#[test]
fn a_module_holds_the_tables_below_it_and_a_refusal_is_not_kept() {
    let sandbox = Sandbox::start("rows=40&denied-tables=TADIR");
    let project = sandbox.project();
    let daemon = Daemon::start(&project, &[]);
    daemon.get("/api/sources/erp/modules").is(502).says("TADIR");
    sandbox.post("/sandbox/settings", "denied-tables=");
    let modules = daemon.get("/api/sources/erp/modules").is(200).json();
    let sales = json!({"name": "SD", "description": "Sales and Distribution", "objects": 3});
    assert!(modules.as_array().unwrap().contains(&sales), "{modules}");
    assert!(!names(&modules).contains(&"PP"));
    let found = daemon.get("/api/sources/erp/objects?module=LO").json();
    assert_eq!(names(&found["objects"]), ["KNA1", "MAKT", "MARA"]);
}

#[test]
fn a_source_is_listed_and_tested_without_its_logon() {
    let project = Project::sap(ERP);
    let source =
        format!("type: magritte-sap-source\nurl: {ERP}\nusernamePassword: FOUNDRY:hunter2");
    project.write("sources/wrong.yaml", source.replace("//erp", "//qas"));
    let daemon = Daemon::start(&project, &[]);
    daemon.post("/api/sources/erp/test", "").is(200).says("SAP ERP");
    let refusal = daemon.post("/api/sources/wrong/test", "").is(502);
    let listed = daemon.get("/api/sources").is(200);
    assert_eq!(listed.json()[0]["address"], "sandbox://erp/sap/palantir");
    assert!(!listed.text.contains("hunter2") && !refusal.text.contains("hunter2"));
}

#[test]
fn every_test_of_a_source_asks_it_anew() {
    let (sandbox, project) = (Sandbox::start("rows=20"), Project::empty());
    let source = include_str!("../../sources/hr.yaml");
    project.write(
        "sources/hr.yaml",
        source.replace("sandbox://hr/odata/v2", &sandbox.url("/odata/v2")),
    );
    let daemon = Daemon::start(&project, &[]);
    daemon.post("/api/sources/hr/test", "").is(200);
    sandbox.post("/hr/sandbox/settings", "account=password-expired");
    daemon.post("/api/sources/hr/test", "").is(502);
}

#[test]
fn a_draft_is_previewed_and_planned_and_leaves_nothing() {
    let project = Project::sap(ERP);
    let daemon = Daemon::start(&project, &[]);
    let yaml = "sapType: table\nobj: VBAK\nfilter: VBELN=4711";
    let ask =
        |route: &str, body: Value| daemon.post(&format!("/api/draft/{route}"), &body.to_string());
    let preview = ask("preview", json!({"yaml": yaml, "limit": 5})).is(200).json();
    assert_eq!(preview["rows"].as_array().unwrap().len(), 1);
    assert_eq!(preview["incremental_fields"], json!(["UPD_TMSTMP", "AEDAT,ERDAT"]));
    ask("plan", json!({"yaml": yaml})).is(200).says("0000004711");
    ask("plan", json!({"yaml": yaml.replace("VBELN", "VBELNN")})).is(422).says(".yaml:3");
    assert!(!project.path("datasets").exists());
}
