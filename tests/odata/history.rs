//! The defaults: every slice, every user, changes, deletes, and reads that are whole.

use serde_json::{Value, json};

use super::Tenant;

const JOB: [&str; 6] = ["userId", "startDate", "seqNumber", "endDate", "jobTitle", "company"];

fn keys(jobs: &[Value]) -> Value {
    jobs.iter()
        .map(|job| JOB[..3].iter().map(|name| (*name, job[name].clone())).collect::<Value>())
        .collect()
}

#[test]
fn every_slice_is_read_and_kept_current_west_of_utc() {
    let tenant = Tenant::start("rows=40&page-size=25&time-zone=America/New_York");
    tenant.load("entity: EmpJob");
    tenant.assert_mirrored("job", "EmpJob", &JOB);
    assert_eq!(tenant.project.sync("job")["rows"], 0);

    tenant
        .sandbox
        .post("/hr/sandbox/change/EmpJob", r#"{"inserts": 5, "updates": 5, "late": 600}"#);
    tenant.project.sync("job");
    tenant.assert_mirrored("job", "EmpJob", &JOB);
    tenant.project.run(&["verify", "syncs/job.yaml"]).success();
}

#[test]
fn a_removed_slice_goes_at_once_and_a_removed_person_with_the_sweep() {
    let tenant = Tenant::start("rows=20");
    tenant.load("entity: EmpJob");
    let slices_of = |user: &str| {
        tenant.rows("EmpJob").into_iter().filter(|row| row["userId"] == user).collect::<Vec<_>>()
    };
    let several = (1..7)
        .map(|number| slices_of(&format!("u{number}")))
        .find(|slices| slices.len() > 1)
        .unwrap();
    tenant.delete("EmpJob", keys(&several[several.len() - 1..]));
    assert_eq!(tenant.project.sync("job")["deleted"], 1);
    tenant.assert_mirrored("job", "EmpJob", &JOB);

    tenant.delete("EmpJob", keys(&slices_of("o'brien")));
    tenant.try_sync("entity: EmpJob\nsweepEvery: 0s").success();
    tenant.assert_mirrored("job", "EmpJob", &JOB);
}

#[test]
fn users_of_every_status_are_read_without_the_password() {
    let tenant = Tenant::start("rows=60&page-size=25");
    let users = tenant.load("entity: User");
    tenant.assert_mirrored("job", "User", &["userId", "status"]);
    assert!(!users.names().contains(&"password"));
    let not_active = users.len() - users.having("status", "t").len();
    assert_eq!(tenant.load("entity: User\nfilter: status!=t").len(), not_active);
}

#[test]
fn a_row_that_leaves_the_filter_is_deleted() {
    let tenant = Tenant::start("rows=20");
    tenant.put(
        "User",
        json!([{"userId": "u1", "lastName": "Kept"}, {"userId": "u2", "lastName": "Kept"}]),
    );
    assert_eq!(tenant.load("entity: User\nfilter: lastName=Kept").len(), 2);
    tenant.put(
        "User",
        json!([{"userId": "u1", "lastName": "Gone"}, {"userId": "u3", "lastName": "Kept"}]),
    );
    tenant.project.sync("job");
    assert_eq!(tenant.project.dataset("job").sorted(&["userId"]), [["u2"], ["u3"]]);
}

#[test]
fn a_local_stamp_loses_no_change_in_any_zone() {
    for zone in ["America/Los_Angeles", "Australia/Sydney"] {
        let tenant = Tenant::start(&format!("rows=40&time-zone={zone}"));
        tenant.load("entity: cust_ParkingSpace");
        for _ in 0..2 {
            tenant
                .sandbox
                .post("/hr/sandbox/change/cust_ParkingSpace", r#"{"updates": 2, "late": 600}"#);
            tenant.project.sync("job");
        }
        tenant.project.run(&["verify", "syncs/job.yaml"]).success();
    }
}

#[test]
fn append_keeps_each_change_once() {
    let tenant = Tenant::start("rows=20");
    tenant.load("entity: User\ntransactionType: APPEND");
    tenant.put("User", json!([{"userId": "u1", "lastName": "Renamed"}]));
    assert_eq!(tenant.project.sync("job")["rows"], 1);
    assert_eq!(tenant.project.sync("job")["rows"], 0);
    assert_eq!(tenant.project.dataset("job").len(), 21);
}

#[test]
fn a_set_that_pages_in_an_unsteady_order_is_mended() {
    let tenant = Tenant::start("rows=80&page-size=20&no-snapshots=EmpPayCompRecurring");
    tenant.load("entity: EmpPayCompRecurring");
    tenant.assert_mirrored(
        "job",
        "EmpPayCompRecurring",
        &["userId", "startDate", "seqNumber", "payComponent"],
    );
}

#[test]
fn a_lost_snapshot_and_a_short_page_are_made_good() {
    let tenant = Tenant::start("rows=40&page-size=20");
    for fault in ["lost-snapshot:3", "short-page:3"] {
        tenant.configure(&format!("faults={fault}&fault-on=paging"));
        tenant.load("entity: EmpJob");
        assert_eq!(tenant.take_counters()["faults"], 1, "{fault}");
        tenant.assert_mirrored("job", "EmpJob", &JOB);
    }
}

#[test]
fn a_field_that_the_user_may_not_view_is_null_unless_it_was_asked_for() {
    let tenant = Tenant::start("rows=10&denied-fields=EmpJob.jobTitle");
    let jobs = tenant.load("entity: EmpJob");
    assert_eq!(jobs.having("jobTitle", "<null>").len(), tenant.rows("EmpJob").len());
    tenant.try_sync("entity: EmpJob\nselect: jobTitle").exits(2).says("COE0003");
}

#[test]
fn a_rolling_filter_takes_in_and_lets_go_of_unchanged_rows() {
    let tenant = Tenant::start("rows=10");
    let starts = |days: i64| {
        (chrono::Utc::now() + chrono::TimeDelta::days(days)).format("%Y-%m-%dT00:00:00").to_string()
    };
    let slice = |user: &str, days| {
        json!({"userId": user, "seqNumber": 1, "startDate": starts(days), "endDate": "9999-12-31T00:00:00",
            "jobTitle": "Rolling", "lastModifiedDateTime": "2020-01-01T00:00:00Z"})
    };
    tenant.put("EmpJob", json!([slice("early", 0), slice("late", 10)]));
    tenant.put("EmpJob", json!([{"userId": "fresh", "seqNumber": 1, "startDate": starts(0), "endDate": "9999-12-31T00:00:00", "jobTitle": "Rolling"}]));
    let sync = "entity: EmpJob\nfilter: jobTitle=Rolling;startDate=[ADDDAY([TODAY],-2)]:[ADDDAY([TODAY],2)]";
    assert_eq!(tenant.load(sync).sorted(&["userId"]), [["early"], ["fresh"]]);
    tenant.configure("clock-offset=864000");
    tenant.project.sync("job");
    assert_eq!(tenant.project.dataset("job").column("userId"), ["late"]);
}
