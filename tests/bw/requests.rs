//! `incrementalType: REQUEST` while BW loads, releases, compresses and deletes.

use super::*;

const KEYS: &str = "obj: ZSALES\nincrementalType: REQUEST\npageSize: 25";
const TOTAL: &str = r#"SELECT sum("0AMOUNT") FROM _bw_ZSALES"#;

/// Loads ten rows whose characteristics the cube has already.
fn load_request(sandbox: &Sandbox, number: u32) {
    sandbox.post(
        "/sandbox/sql",
        &format!(
            r#"INSERT INTO "/BI0/SREQUID" VALUES ('DTPR_{number}', {number});
               INSERT INTO RSICCONT (ICUBE, RNR) VALUES ('ZSALES', 'DTPR_{number}');
               INSERT INTO _bw_ZSALES SELECT "0CHNGID", 'DTPR_{number}', "0CALDAY", "0CALMONTH", "0CALYEAR", "0COMP_CODE",
                 "0PLANT", "0CUSTOMER", "0MATERIAL", "0CURRENCY", "0UNIT", 700, 0, 1, 0 FROM _bw_ZSALES WHERE rowid <= 10"#
        ),
    );
}

fn release(sandbox: &Sandbox, number: u32) {
    sandbox.post("/sandbox/sql", &format!("UPDATE RSMDATASTATE SET QUALOK = {number}"));
}

fn compress(sandbox: &Sandbox, number: u32) {
    sandbox.post(
        "/sandbox/sql",
        &format!(
            r#"UPDATE RSMDATASTATE SET COMPR = {number}; UPDATE _bw_ZSALES SET "0REQUID" = ''
               WHERE "0REQUID" IN (SELECT REQUID FROM "/BI0/SREQUID" WHERE SID <= {number})"#
        ),
    );
}

#[test]
fn each_released_request_is_added_once() {
    let sandbox = Sandbox::start("rows=60");
    let project = project(&sandbox, "infoprovider", KEYS);
    compress(&sandbox, 101);
    load_request(&sandbox, 110);
    assert_eq!(project.sync("it")["rows"], 60, "a request that is still open is left for later");
    assert_eq!(project.sync("it")["rows"], 0);

    load_request(&sandbox, 115);
    release(&sandbox, 115);
    compress(&sandbox, 102);
    project.run(&["plan", "it"]).success().says("2 new request(s) after number 102");
    assert_eq!(project.sync("it")["rows"], 20);
    assert_eq!(project.sync("it")["rows"], 0);
    assert_eq!(total(&project.dataset("it"), "0AMOUNT"), number(&sandbox, TOTAL));
    project.run(&["verify", "it", "--repair"]).exits(2).says("compressed requests");
}

#[test]
fn a_request_compressed_before_it_was_read_fails_until_a_full_load() {
    let sandbox = Sandbox::start("rows=60");
    let project = project(&sandbox, "infoprovider", KEYS);
    project.sync("it");
    load_request(&sandbox, 110);
    release(&sandbox, 110);
    compress(&sandbox, 110);
    project.try_sync("it").exits(1).says("110 was compressed before it was read").says("--full");
    assert_eq!(project.dataset("it").len(), 60);
    project.run(&["sync", "it", "--full"]).success();
    assert_eq!(total(&project.dataset("it"), "0AMOUNT"), number(&sandbox, TOTAL));
}

#[test]
fn a_deleted_request_is_not_kept_beside_its_replacement() {
    let sandbox = Sandbox::start("rows=60");
    let project = project(&sandbox, "infoprovider", KEYS);
    project.sync("it");
    sandbox.post("/sandbox/sql", "DELETE FROM RSICCONT WHERE RNR LIKE '%101'");
    load_request(&sandbox, 110);
    release(&sandbox, 110);
    project.try_sync("it").exits(1).says("was deleted").says("--full");
}

#[test]
fn a_datastore_object_is_compared_as_its_rows_show_no_request() {
    let sandbox = Sandbox::start("rows=30");
    let project = project(&sandbox, "infoprovider", "obj: ZORDERS\nincrementalType: REQUEST");
    project.run(&["check"]).success().says("each run reads all of ZORDERS");
    assert_eq!(project.sync("it")["rows"], 30);
    sandbox.post("/sandbox/sql", r#"UPDATE _bw_ZORDERS SET "0AMOUNT" = 1 WHERE rowid <= 2"#);
    assert_eq!(project.sync("it")["rows"], 2);
    assert_eq!(project.sync("it")["rows"], 0);
    assert_eq!(project.dataset("it").len(), 32);
}
