//! A failing or misbehaving server gives the right rows or a clear error, and the dataset stays whole.

use super::Tenant;

const SYNC: &str = "entity: EmpJob\ntransactionType: SNAPSHOT";
const JOB: [&str; 4] = ["userId", "startDate", "seqNumber", "jobTitle"];

#[test]
fn passing_trouble_is_outlasted() {
    let tenant = Tenant::start("rows=30&page-size=10&retry-after=0");
    for fault in
        ["throttle:2", "down:1,down:2,down:3,down:4", "dump:3", "cut:3", "drop:3", "next-foreign"]
    {
        tenant.configure(&format!("faults={fault}&fault-on=paging"));
        tenant.load(SYNC);
        assert_ne!(tenant.take_counters()["faults"], 0, "{fault}");
        tenant.assert_mirrored("job", "EmpJob", &JOB);
    }
}

#[test]
fn lasting_trouble_is_named_and_changes_nothing() {
    let tenant = Tenant::start("rows=30&page-size=10&retry-after=0");
    let files = tenant.load(SYNC).files;
    let cases = [
        ("atom:2-", "Atom"),
        ("html:2-", "HTTP"),
        ("cut:2-", "cut short"),
        ("repeated-key:2-", "is repeated"),
        ("next-loop:2-", "loop"),
        ("bad-value:2-", "`n/a` does not fit"),
        ("lost-snapshot", "[SNP]"),
    ];
    for (fault, message) in cases {
        tenant.configure(&format!("faults={fault}&fault-on=paging"));
        tenant.try_sync(SYNC).exits(1).says("EmpJob").says(message);
        assert_eq!(tenant.project.dataset("job").files, files);
        tenant.sandbox.post("/hr/sandbox/unlock", "");
    }
}

#[test]
fn a_request_is_tried_five_times() {
    let tenant = Tenant::start("rows=10&retry-after=0");
    tenant.load(SYNC);
    for fault in ["throttle", "down"] {
        tenant.configure(&format!("faults={fault}&fault-on=paging"));
        tenant.take_counters();
        tenant.try_sync(SYNC).exits(1);
        assert_eq!(tenant.take_counters()["faults"], 5);
    }
}
