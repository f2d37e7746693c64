//! What every type of object must do. Each example in `syncs/` that has a `sapType` is a case.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use super::TRANSPORTS;
use crate::support::{Project, Rows, Sandbox};

struct Example {
    name: String,
    yaml: String,
}

impl Example {
    fn all() -> Vec<Self> {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../syncs");
        let paths: BTreeSet<_> =
            fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()).collect();
        let examples = paths.iter().map(|path| Self {
            name: path.file_stem().unwrap().to_str().unwrap().into(),
            yaml: fs::read_to_string(path).unwrap(),
        });
        examples.filter(|example| example.get("sapType").is_some()).collect()
    }

    fn get(&self, key: &str) -> Option<&str> {
        let line = self.yaml.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?;
        Some(line.split(" #").next()?.trim().trim_matches(['"', '\'']))
    }

    fn kind(&self) -> &str {
        self.get("sapType").unwrap()
    }
}

/// A project whose source and whose context are both this sandbox.
fn project(sandbox: &Sandbox, path: &str, example: &Example) -> Project {
    let (url, remote) = (sandbox.url(path), sandbox.url(&format!("/t50{path}")));
    let project = Project::sap(&url);
    let contexts =
        format!("contexts:\n  T50: {{url: {remote}, usernamePassword: FOUNDRY:sandbox}}\n");
    let committed = include_str!("../../sources/erp.yaml");
    let slt = committed.lines().filter(|line| line.starts_with("connectionType:"));
    let source = project.read("sources/erp.yaml") + &contexts + &slt.collect::<String>();
    let source_name = example.get("source").unwrap_or("erp");
    fs::remove_file(project.path("sources/erp.yaml")).unwrap();
    project.write(&format!("sources/{source_name}.yaml"), source);
    project.add_sync(&example.name, &example.yaml);
    project
}

/// Runs a check on every example, and names all that fail it.
fn for_each_example(check: impl Fn(&Sandbox, &Example)) {
    let sandbox = Sandbox::start("rows=60");
    let fails = |example: &&Example| {
        let run = std::panic::AssertUnwindSafe(|| check(&sandbox, example));
        std::panic::catch_unwind(run).is_err()
    };
    let examples = Example::all();
    let failed: Vec<&str> = examples.iter().filter(fails).map(|it| it.name.as_str()).collect();
    assert!(failed.is_empty(), "these examples fail: {failed:?}");
}

/// The rows without the columns that say when or in which order they were read.
fn content(rows: &Rows) -> Vec<Vec<String>> {
    let mut names = rows.names();
    names.retain(|name| !["_sequence", "/PALANTIR/TIMESTAMP", "/PALANTIR/ROWNO"].contains(name));
    rows.sorted(&names)
}

#[test]
fn every_type_has_an_example() {
    let schema = Project::empty().run(&["schema", "sync", "--json"]).success().line();
    let examples = Example::all();
    let types = schema["definitions"]["SapType"]["enum"].as_array().unwrap();
    let mut lacking: Vec<&str> = types.iter().map(|kind| kind.as_str().unwrap()).collect();
    lacking.retain(|kind| examples.iter().all(|example| example.kind() != *kind));
    assert_eq!(lacking, [""; 0]);
}

#[test]
fn an_object_can_be_found_checked_planned_and_previewed_without_a_trace() {
    for_each_example(|sandbox, example| {
        let (project, name) = (project(sandbox, TRANSPORTS[0], example), example.name.as_str());
        let object = example.get("obj").unwrap().to_uppercase();
        if example.get("programType").is_none() {
            let source = example.get("source").unwrap_or("erp");
            let found =
                project.run(&["discover", source, &object, "--type", example.kind(), "--json"]);
            let found = found.success().lines();
            assert!(found.iter().any(|line| line["name"] == *object), "{name}: {found:?}");
        }
        let checked = project.run(&["check", name, "--json"]).success().lines();
        assert_eq!(checked.last().unwrap()["readiness"], "ready");
        project.run(&["plan", name]).success().says("authorisations");
        let shown = project.run(&["preview", name, "--execute", "--limit", "2", "--json"]);
        let shown = shown.success().line();
        assert!((1..=2).contains(&shown["rows"].as_array().unwrap().len()), "{name}: {shown}");
        assert!(!project.path("datasets").exists(), "{name} left files");
    });
}

#[test]
fn both_transports_give_the_same_rows_and_a_second_run_changes_none() {
    for_each_example(|sandbox, example| {
        let name = example.name.as_str();
        let mut results = BTreeMap::new();
        // Only the add-on serves documents.
        for path in &TRANSPORTS[..if example.kind() == "document" { 1 } else { 2 }] {
            let project = project(sandbox, path, example);
            // A queue's subscription is taken over from the other project.
            let loaded = project.run(&["sync", name, "--full", "--json"]).success().line();
            let written = loaded["rows"].as_u64().unwrap() as usize;
            let first = project.dataset(name);
            assert!(written > 0 && written == first.len(), "{name}: {written}, {}", first.len());
            project.sync(name);
            assert_eq!(content(&project.dataset(name)), content(&first), "{name}");
            project.run(&["verify", name]).success();
            results.insert(path, (first.schema.fields().clone(), content(&first)));
        }
        assert_eq!(results.first_key_value().unwrap().1, results.last_key_value().unwrap().1);
    });
}

/// Whichever request is cut short, the run fails or gets the rest: it never stores less.
#[test]
fn a_cut_reply_is_never_stored_as_if_whole() {
    for_each_example(|sandbox, example| {
        let (project, name) = (project(sandbox, TRANSPORTS[0], example), example.name.as_str());
        let system = if example.get("context") == Some("T50") { "/t50" } else { "" };
        let set = |faults: &str| sandbox.post(&format!("{system}/sandbox/settings"), faults);
        let requests = || sandbox.get(&format!("{system}/sandbox/counters"))["requests"].as_u64();
        set("faults=none");
        project.add_sync(name, &format!("{}\nretryCount: 0\n", example.yaml));
        let before = requests().unwrap();
        project.sync(name);
        let (whole, count) = (content(&project.dataset(name)), requests().unwrap() - before);
        // Rows come last.
        for request in (1..=count).rev().take(2) {
            set(&format!("faults=truncated:{request}"));
            let run = project.run(&["sync", name, "--full", "--json"]);
            set("faults=none");
            let line = run.line();
            assert!(matches!(run.code, Some(0 | 1)), "{name}, request {request}: {line}");
            assert_eq!(content(&project.dataset(name)), whole, "{name}, request {request}");
        }
    });
}

#[test]
fn an_unknown_object_or_field_is_a_configuration_error_that_names_the_file() {
    for_each_example(|sandbox, example| {
        let (project, name) = (project(sandbox, TRANSPORTS[0], example), example.name.as_str());
        let with = |key: &str, value: &str| {
            let others = example.yaml.lines().filter(|line| !line.starts_with(&format!("{key}:")));
            let yaml = format!("{}\n{key}: {value}\n", others.collect::<Vec<_>>().join("\n"));
            project.add_sync(name, &yaml).try_sync(name)
        };
        with("filter", "ZZ_NO_SUCH=1").exits(2).says("ZZ_NO_SUCH").says(&format!("{name}.yaml"));
        // Any document type can be asked for, and a twin or a service names the object again.
        let is_named_twice = ["incrementalTwinMapping", "service"].map(|key| example.get(key));
        if example.kind() != "document" && is_named_twice == [None; 2] {
            with("obj", "ZZ_NONE").exits(2).says("ZZ_NONE").says(&format!("{name}.yaml"));
        }
    });
}
