//! The commands, projects and their YAML.

mod contexts;
mod entities;
mod example;
mod exploring;
mod manual;
mod projects;
mod running;
mod secrets;
mod settling;
mod signals;

use crate::support::Project;

const MAKT: &str = "sapType: table\nobj: MAKT\n";
const T001: &str = "sapType: table\nobj: T001\n";

/// A project on a small sandbox of its own, with the sync `makt`.
fn small_project() -> Project {
    let project = Project::sap("sandbox://erp/sap/palantir?rows=50");
    project.add_sync("makt", MAKT);
    project
}
