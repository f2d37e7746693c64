//! Syncs of several entities.

use serde_json::{Value, json};

use crate::support::{Output, Project, Sandbox};

fn tenant(settings: &str, entities: &str) -> (Sandbox, Project) {
    let (sandbox, project) = (Sandbox::start(settings), Project::empty());
    let logon = "companyId: ACME\nauth: {type: basic, username: api, password: sandbox}";
    let source = format!("type: successfactors\nurl: {}\n{logon}", sandbox.url("/odata/v2"));
    project.write("sources/hr.yaml", source).add_sync("people", &format!("entities: {entities}"));
    (sandbox, project)
}

fn statuses(output: &Output) -> Value {
    let status = |line: Value| (line["table"].as_str().unwrap().to_owned(), line["status"].clone());
    output.lines().into_iter().map(status).collect()
}

#[test]
fn an_unreadable_entity_is_skipped_unless_named_or_synced_before() {
    let (sandbox, project) = tenant("rows=10", "[PerE*, PerN*]");
    let first = project.try_sync("people").success();
    assert_eq!(statuses(&first), json!({"per_email": "ok", "per_national_id": "skipped"}));
    assert_eq!(
        statuses(&project.run(&["status", "--check", "--json"]).success()),
        statuses(&first)
    );
    project.run(&["verify", "people"]).success();

    sandbox.post("/hr/sandbox/settings", "denied-sets=PerEmail,PerNationalId");
    let later = project.try_sync("people").exits(3);
    assert_eq!(statuses(&later), json!({"per_email": "failed", "per_national_id": "skipped"}));

    project.add_sync("people", "entities: [PerNationalId, FOCompany]");
    let named = project.try_sync("people").exits(3);
    assert_eq!(statuses(&named), json!({"fo_company": "ok", "per_national_id": "failed"}));
}

#[test]
fn a_mistake_in_the_sync_is_not_taken_for_an_unreadable_entity() {
    let (_sandbox, project) = tenant("rows=10", "[PerE*]\nfilter: nothing=1");
    project.try_sync("people").exits(2).says("people.yaml:2: ");
}

#[test]
fn commands_take_one_entity_or_all() {
    let (_sandbox, project) = tenant("rows=10", "FOCompany, PerEmail");
    project.try_sync("people").success();
    for command in ["plan", "preview", "show", "verify", "review"] {
        assert_eq!(project.run(&[command, "people", "--json"]).success().lines().len(), 2);
        let one = project.run(&[command, "people", "--json", "--entity", "PerEmail"]);
        assert_eq!(one.success().line()["table"], "per_email");
    }
    project.run(&["show", "people", "--entity", "PerMail"]).exits(2).says("`per_email`?");
}

#[test]
fn discovered_entities_become_syncs() {
    let (_sandbox, project) = tenant("rows=10", "[User]");
    let found = project.run(&["discover", "hr", "FOCompany", "--write", "--json"]).success().line();
    assert_eq!((&found["name"], &found["table"]), (&json!("FOCompany"), &json!("fo_company")));
    assert_eq!(project.sync("fo_company")["rows"], project.dataset("fo_company").len());
}
