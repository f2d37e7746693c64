//! The routes that the console is built on. The `.test.js` files here drive its pages in a browser.

mod editing;
mod exploring;

use reqwest::Method;

use crate::serve::daemon::{Daemon, Reply};
use crate::support::Project;

const ERP: &str = "sandbox://erp/sap/palantir?rows=40";

#[test]
fn its_files_are_in_the_binary_under_a_strict_policy() {
    let project = Project::sap(ERP);
    let daemon = Daemon::start(&project, &[]);
    let fetch = |path: &str| Reply::to(daemon.anonymous(Method::GET, path));
    let page = fetch("/").is(200).says("/console/main.js");
    let policy = page.headers["content-security-policy"].to_str().unwrap();
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
    let script = fetch("/console/main.js").is(200);
    assert_eq!(script.headers["content-type"], "text/javascript; charset=utf-8");
    fetch("/console/..%2Fsources%2Ferp.yaml").is(404);
}
