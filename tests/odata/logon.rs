//! Basic and SAML bearer logon, sessions, and refusals.

use super::Tenant;

const SAML: &str = "{type: saml-bearer, clientId: sandbox, userId: api, privateKey: \"{{key}}\"}";

fn store_key(tenant: &Tenant, key: &str) {
    tenant.log_on_with(SAML);
    tenant.project.run_with_input(&["secret", "set", "hr", "key"], key).success();
}

#[test]
fn a_run_is_one_session() {
    let tenant = Tenant::start("rows=30&page-size=10");
    tenant.try_sync("entities: [User, Emp*]").success();
    assert_eq!(tenant.take_counters()["logons"], 1);
}

#[test]
fn both_forms_of_key_sign_an_assertion() {
    let tenant = Tenant::start("rows=10");
    let keys = tenant.sandbox.post("/hr/sandbox/keys", "");
    for form in ["pem", "keyFile"] {
        store_key(&tenant, &keys[form].as_str().unwrap().replace('\n', "\r\n"));
        assert_eq!(tenant.load("entity: User").len(), 10);
    }
    tenant.sandbox.post("/hr/sandbox/keys", "");
    tenant.try_sync("entity: User").exits(3).says("certificate registered");
    store_key(&tenant, "not a key");
    tenant.try_sync("entity: User").exits(2).says("privateKey").never_says("not a key");
}

#[test]
fn a_token_is_renewed_in_mid_run() {
    let tenant = Tenant::start("rows=40&page-size=2");
    store_key(&tenant, tenant.sandbox.post("/hr/sandbox/keys", "")["keyFile"].as_str().unwrap());
    tenant.configure("token-life=1s&latency=70ms");
    assert_eq!(tenant.load("entity: User").len(), 40);
    assert!(tenant.take_counters()["calls"]["token"].as_u64().unwrap() > 1);
}

#[test]
fn an_expired_password_stops_everything_at_once() {
    let tenant = Tenant::start("rows=10&account=password-expired");
    tenant.project.add_sync("a", "entities: [Emp*]").add_sync("b", "entity: User");
    for _ in 0..2 {
        tenant.project.run(&["sync", "syncs"]).exits(3).says("password has expired");
    }
    assert_eq!(tenant.take_counters()["requests"], 1);
    tenant.configure("account=active");
    tenant.project.run(&["resume", "hr"]).success();
    tenant.project.sync("b");
}

#[test]
fn other_refusals_say_what_to_change() {
    Tenant::start("rows=10&account=no-basic")
        .try_sync("entity: User")
        .exits(3)
        .says("use saml-bearer");
    let tenant = Tenant::start("rows=10");
    tenant
        .project
        .write("sources/hr.yaml", tenant.project.read("sources/hr.yaml").replace("ACME", "acme"));
    tenant.try_sync("entity: User").exits(3).says("case-sensitive");
}

#[test]
fn trace_logging_shows_requests_and_no_secret() {
    let tenant = Tenant::start("rows=10");
    tenant.log_on_with("{type: basic, username: api, password: \"mistaken-1\"}");
    tenant
        .try_sync("entity: User\ndebugLogging: On")
        .exits(3)
        .says("GET http")
        .never_says("mistaken-1");
    tenant.log_on_with(super::BASIC);
    tenant.try_sync("entity: User").success().never_says("GET http");
    tenant.try_sync("entity: User\ntraceLogging: On").success().says("/odata/v2/User?");
}
