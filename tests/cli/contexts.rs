//! Sources that name more than one system.

use super::{MAKT, small_project};

#[test]
fn a_refused_context_stops_only_its_own_syncs() {
    let project = small_project();
    let context = |name: &str, password| {
        let url = format!("sandbox://{name}/sap/bc/soap/rfc?rows=50");
        format!("  {name}: {{url: {url}, usernamePassword: FOUNDRY:{password}}}\n")
    };
    let contexts = context("T50", "sandbox") + &context("T60", "wrong");
    project.write("sources/erp.yaml", project.read("sources/erp.yaml") + "contexts:\n" + &contexts);
    for name in ["T50", "T60", "T70"] {
        project.add_sync(name, &format!("{}context: {name}", MAKT.replace("table", "remotetable")));
    }
    let run = project.run(&["sync", "syncs"]).exits(3);
    run.says("datasets/T50 holds")
        .says("datasets/makt holds")
        .says("T70.yaml:3: ")
        .says("2 ok, 2 failed");
}
