//! Users, groups and memberships from Entra ID and from Active Directory.

use serde_json::json;

use super::{Systems, group, user};

const BOTH: [&str; 2] = ["entra", "ldap"];

#[test]
fn a_partial_update_keeps_the_other_fields_and_a_removed_user_goes() {
    let systems = Systems::start();
    for source in BOTH {
        systems.forget();
        systems.try_sync(source, "entity: users").success();
        assert_eq!(systems.project.dataset("job").len(), 120);
        let columns = ["mail", "department", "managerId"];
        assert_eq!(
            systems.row(&user(20), &columns).unwrap(),
            format!("u20@acme.example|Unit 3|{}", user(3))
        );

        let changes =
            json!([{"id": user(20), "department": null}, {"id": user(21), "manager": user(119)}]);
        systems.put(source, "users", changes);
        assert_eq!(systems.project.sync("job")["rows"], 2);
        assert_eq!(
            systems.row(&user(20), &columns).unwrap(),
            format!("u20@acme.example|<null>|{}", user(3))
        );
        assert_eq!(systems.row(&user(21), &["managerId"]), Some(user(119)));

        systems.delete(source, "users", json!([user(50)]));
        let sweep = if source == "ldap" { "sweepEvery: 0s" } else { "" };
        systems.try_sync(source, &format!("entity: users\n{sweep}")).success();
        assert_eq!(systems.project.dataset("job").len(), 119);
        assert_eq!(systems.row(&user(50), &[]), None);
        systems.project.run(&["verify", "job"]).success();
    }
}

#[test]
fn a_large_group_is_whole_and_loses_only_those_who_left() {
    let systems = Systems::start();
    for source in BOTH {
        systems.forget();
        let members =
            |number| systems.project.dataset("job").having("groupId", &group(number)).len();
        systems.try_sync(source, "entity: memberships").success();
        assert_eq!((members(1), members(2)), (121, 20));
        assert_eq!(
            systems.row(&format!("{}/{}", group(1), group(2)), &["memberType"]).unwrap(),
            "group"
        );

        let fewer: Vec<_> = (2..=120).map(user).collect();
        systems.put(
            source,
            "groups",
            json!([{"id": group(1), "members": fewer}, {"id": group(2), "members": []}]),
        );
        assert_eq!(systems.project.sync("job")["rows"], 0);
        assert_eq!((members(1), members(2), members(3)), (119, 0, 20));
        systems.project.run(&["verify", "job"]).success();
    }
}

#[test]
fn a_deleted_users_memberships_go_and_return_with_the_user() {
    let systems = Systems::start();
    let held = || systems.project.dataset("job").having("memberId", &user(7)).len();
    systems.try_sync("entra", "entity: memberships").success();
    assert_eq!(held(), 2);
    systems.delete("entra", "users", json!([user(7)]));
    systems.project.sync("job");
    assert_eq!(held(), 0);
    systems.project.run(&["sync", "job", "--full"]).success();
    assert_eq!(held(), 0);
    systems.put("entra", "users", json!([{"id": user(7)}]));
    systems.project.sync("job");
    assert_eq!(held(), 2);
}

#[test]
fn an_expired_token_or_a_restored_controller_leads_to_a_full_read() {
    let systems = Systems::start();
    let cases = [
        ("entra", json!({"expiredTokens": 410})),
        ("entra", json!({"expiredTokens": 400})),
        ("ldap", json!({"invocation": 1})),
    ];
    for (number, (source, options)) in (100..).zip(cases) {
        systems.forget();
        systems.options(source, json!({}));
        systems.try_sync(source, "entity: users").success();
        systems.project.run(&["plan", "job"]).success().says("what changed");
        systems.delete(source, "users", json!([user(number)]));
        systems.options(source, options);
        systems.project.run(&["plan", "job"]).success().never_says("what changed");
        assert_eq!(systems.project.sync("job")["rows"], 0);
        assert_eq!(systems.row(&user(number), &[]), None);
    }
}

#[test]
fn throttling_is_waited_out_and_a_failed_page_changes_nothing() {
    let systems = Systems::start();
    systems.sandbox.post("/entra/sandbox/settings", "faults=throttle:2,throttle:3&fault-on=delta");
    assert_eq!(systems.try_sync("entra", "entity: users").success().line()["rows"], 120);
    assert_eq!(systems.sandbox.get("/entra/sandbox/counters")["faults"], 2);
    systems.sandbox.post("/entra/sandbox/settings", "faults=login-page:2-");
    systems.try_sync("entra", "entity: users\nsweepEvery: 0s").exits(1);
    assert_eq!(systems.project.dataset("job").len(), 120);
}

#[test]
fn an_empty_or_cut_read_deletes_nothing() {
    let systems = Systems::start();
    let cases = [
        ("ldap", json!({"sizeLimit": 110}), "ended early"),
        ("ldap", json!({"hidden": true}), "allowEmptyResult"),
        ("entra", json!({"hidden": true}), "allowEmptyResult"),
    ];
    for (source, options, cause) in cases {
        systems.forget();
        systems.options(source, json!({}));
        systems.try_sync(source, "entity: users\nsweepEvery: 0s").success();
        systems.options(source, options);
        systems.project.try_sync("job").exits(1).says(cause);
        assert_eq!(systems.project.dataset("job").len(), 120);
    }
}

#[test]
fn a_wrong_password_is_tried_once() {
    let systems = Systems::start();
    systems.edit_source("ldap", "password: sandbox", "password: hunter22");
    systems.edit_source("entra", "clientSecret: sandbox", "clientSecret: hunter22");
    for source in [BOTH, BOTH].concat() {
        systems.try_sync(source, "entities: ['*']").exits(3).never_says("hunter22");
    }
    assert_eq!(systems.sandbox.get("/ldap/sandbox/ldap")["refusedBinds"], 1);
    assert_eq!(systems.sandbox.get("/entra/sandbox/counters")["failedLogons"], 1);
    systems.edit_source("ldap", "hunter22", "sandbox");
    assert_eq!(systems.try_sync("ldap", "entities: ['*']").success().lines().len(), 3);
}

#[test]
fn select_filter_and_mapping_shape_an_entity() {
    let systems = Systems::start();
    for source in BOTH {
        systems.forget();
        let sync = "entity: users\nselect: [MAIL]\nfilter: department='Unit 2'\nmapping: {email: mail, id: _syncId}";
        systems.try_sync(source, sync).success();
        systems.put(source, "users", json!([{"id": user(1), "department": "Elsewhere"}]));
        systems.project.sync("job");
        let rows = systems.project.dataset("job");
        assert_eq!((rows.len(), &rows.names()[..3]), (19, &["id", "_syncSource", "email"][..]));
    }
}

#[test]
fn mistakes_in_an_ldap_source_are_named() {
    let systems = Systems::start();
    let source = systems.project.read("sources/ldap.yaml");
    let cases = [
        ("baseDn: dc=acme", "baseDn: dc=other", "Check baseDn"),
        ("password: sandbox", "password: ' '\nuserFilter: (&(a=b)", "not an LDAP filter"),
        ("password: sandbox", "password: ''", "password"),
        ("password: sandbox", "password: sandbox\nstartTls: true", "refused StartTLS"),
        ("ldap://", "http://", "ldaps://"),
    ];
    for (from, to, cause) in cases {
        systems.project.write("sources/ldap.yaml", source.replace(from, to));
        systems.try_sync("ldap", "entity: users").exits(2).says(cause).says("ldap.yaml");
    }
    assert_eq!(systems.sandbox.get("/ldap/sandbox/ldap")["refusedBinds"], 0);
}
