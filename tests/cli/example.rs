//! What a newcomer does first.

use crate::support::Project;

#[test]
fn the_example_project_runs_as_written() {
    let project = Project::empty();
    project.run(&["init", "demo"]).success().says("demo/syncs/vbap.yaml");
    let source = project.read("demo/sources/erp.yaml");
    let small = source.replace("sandbox://erp/sap/palantir", "sandbox://erp/sap/palantir?rows=60");
    project.write("demo/sources/erp.yaml", small);

    project.run(&["check", "demo"]).success().never_says("failed");
    project
        .run(&["sync", "demo/syncs/vbap.yaml"])
        .success()
        .says("simulated data from the sandbox");
    for line in project.run(&["sync", "demo/syncs", "--json"]).success().lines() {
        assert_eq!(line["sandbox"], true, "{line}");
        assert!(line["sync"] != "vbap" || line["rows"] == 0, "{line}");
    }
    project.run(&["--project", "demo", "sandbox", "change", "VBAP", "--updates", "3"]).success();
    let changes = project.run(&["sync", "demo/syncs/vbap.yaml", "--json"]).success().line();
    assert_eq!(changes["rows"], 3);
}

#[test]
fn init_overwrites_nothing() {
    let project = Project::empty();
    project.write("syncs/vbap.yaml", "mine").write(".gitignore", "mine");
    project.run(&["init"]).success().says("kept  syncs/vbap.yaml");
    assert_eq!([project.read("syncs/vbap.yaml"), project.read(".gitignore")], ["mine"; 2]);
    project.run(&["init"]).exits(2).says("a project already");
}

#[test]
fn help_schemas_and_completions_touch_no_project() {
    let project = Project::empty();
    project.run(&["--help"]).success().says("Exit codes");
    project.run(&["completions", "bash"]).success().says("--since");
    project.run(&["sync"]).exits(2);
    let schema = project.run(&["schema", "sync", "--json"]).success().line();
    assert_eq!(schema["additionalProperties"], false);
    assert!(schema["properties"]["incrementalField"].is_object());
    assert!(!project.path(".agent").exists());
}
