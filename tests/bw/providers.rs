//! Cubes, DataStore objects and MultiProviders, read whole and in slices.

use arrow_schema::DataType;

use super::*;

const READ: &str = "RSDRI_INFOPROV_READ_RFC";
const CUBE_COLUMNS: [&str; 8] =
    ["0CALDAY", "0PLANT", "0CUSTOMER", "0MATERIAL", "0CURRENCY", "0UNIT", "0AMOUNT", "ZMAXPRICE"];

fn cube(sandbox: &Sandbox, condition: &str) -> Vec<Vec<String>> {
    stored(
        sandbox,
        &format!(
            r#"SELECT format('%s-%s-%s', substr("0CALDAY", 1, 4), substr("0CALDAY", 5, 2), substr("0CALDAY", 7)),
               "0PLANT", "0CUSTOMER", "0MATERIAL", "0CURRENCY", "0UNIT",
               format('%.2f', "0AMOUNT" / 100.0), format('%.2f', ZMAXPRICE / 100.0)
               FROM _bw_ZSALES WHERE {condition}"#
        ),
    )
}

#[test]
fn a_cube_arrives_typed_and_exact_over_both_transports() {
    let sandbox = Sandbox::start("rows=150&json-numbers=abap&json-trim=none");
    for path in TRANSPORTS {
        let project = Project::sap(&sandbox.url(path));
        define(&project, "infoprovider", "obj: zsales");
        let rows = load(&project);
        assert_eq!(rows.sorted(&CUBE_COLUMNS), cube(&sandbox, "1"));
        assert_eq!(rows.type_of("0QUANTITY"), &DataType::Decimal128(17, 3));
        assert!(!rows.names().contains(&"0REQUID"));
    }
    assert_eq!(calls(&sandbox, READ), 2);
}

#[test]
fn a_capped_result_is_sliced_until_every_row_has_come_once() {
    let sandbox = Sandbox::start("rows=300");
    for (settings, keys) in [
        ("", "pageSize: 40"),
        ("", "pageSize: 4"),
        ("row-count=false", "pageSize: 40"),
        ("row-count=true&cell-limit=900", ""),
        ("over-limit=cut", ""),
    ] {
        sandbox.post("/sandbox/settings", settings);
        let project = project(&sandbox, "infoprovider", &format!("obj: ZSALES\n{keys}"));
        assert_eq!(load(&project).sorted(&CUBE_COLUMNS), cube(&sandbox, "1"), "{settings} {keys}");
    }
}

#[test]
fn a_result_that_cannot_be_divided_or_arrives_in_part_is_not_written() {
    let sandbox = Sandbox::start("rows=20&cell-limit=5");
    let project = project(&sandbox, "infoprovider", "obj: ZORDERS\nretryCount: 0");
    project.try_sync("it").exits(1).says("ZORDERS");
    sandbox.post("/sandbox/settings", &format!("cell-limit=9999&faults=truncated&fault-on={READ}"));
    project.try_sync("it").exits(1).says("cut short");
    assert!(!project.path("datasets/it").exists());
}

#[test]
fn filters_hold_in_every_slice() {
    let sandbox = Sandbox::start("rows=300");
    let filter = "0customer=4711:4720,4725;0CUSTOMER!=4713;0PLANT=1*,2*;0AMOUNT>100";
    let project =
        project(&sandbox, "infoprovider", &format!("obj: ZSALES\npageSize: 10\nfilter: {filter}"));
    let condition = r#"(("0CUSTOMER" + 0) BETWEEN 4711 AND 4720 OR "0CUSTOMER" + 0 = 4725)
        AND "0CUSTOMER" + 0 <> 4713 AND substr("0PLANT", 1, 1) IN ('1', '2') AND "0AMOUNT" > 10000"#;
    assert_eq!(load(&project).sorted(&CUBE_COLUMNS), cube(&sandbox, condition));
    project
        .run(&["plan", "it"])
        .success()
        .says("0CUSTOMER E EQ '0000004713'")
        .says("0AMOUNT > 100, which");
}

#[test]
fn the_parts_of_a_multiprovider_are_added_up() {
    let sandbox = Sandbox::start("rows=200");
    let project =
        project(&sandbox, "infoprovider", "obj: ZSALES_M\ndropColumns: 0CUSTOMER\npageSize: 8");
    let sums = r#"SELECT "0PLANT", "0CURRENCY", format('%.2f', sum("0AMOUNT") / 100.0) FROM _bw_ZSALES_M GROUP BY 1, 2"#;
    assert_eq!(load(&project).sorted(&["0PLANT", "0CURRENCY", "0AMOUNT"]), stored(&sandbox, sums));
}

#[test]
fn a_datastore_object_follows_its_changes_by_several_fields() {
    let sandbox = Sandbox::start("rows=100");
    let keys =
        "obj: ZORDERS\ntransactionType: MERGE\nincrementalField: 0CREATEDON,0CH_ON\nsweepEvery: 0s";
    let project = project(&sandbox, "infoprovider", keys);
    assert_eq!(project.sync("it")["rows"], 100);
    assert_eq!(project.sync("it")["rows"], 0);
    sandbox.post(
        "/sandbox/sql",
        r#"UPDATE _bw_ZORDERS SET "0AMOUNT" = 1, "0CH_ON" = strftime('%Y%m%d') WHERE "0DOC_NUMBER" LIKE '%5051';
           DELETE FROM _bw_ZORDERS WHERE "0DOC_NUMBER" LIKE '%5052';
           INSERT INTO _bw_ZORDERS VALUES ('9', strftime('%Y%m%d'), '00000000', '', '', 'EUR', -5)"#,
    );
    assert_eq!(project.sync("it")["rows"], 2);
    let all = r#"SELECT "0DOC_NUMBER", format('%.2f', "0AMOUNT" / 100.0) FROM _bw_ZORDERS"#;
    assert_eq!(project.dataset("it").sorted(&["0DOC_NUMBER", "0AMOUNT"]), stored(&sandbox, all));
    project.run(&["verify", "it"]).success();
}

#[test]
fn amounts_can_be_corrected_for_their_currency() {
    let sandbox = Sandbox::start("rows=10");
    let rows =
        load(&project(&sandbox, "infoprovider", "obj: ZORDERS\ncurrencyDecimals: corrected"));
    let yen = rows.having("0DOC_NUMBER", "0000005002")[0];
    assert_eq!([&yen["0CURRENCY"], &yen["0AMOUNT"]], ["JPY", "-29162.00000"]);
}

#[test]
fn a_remote_provider_comes_from_its_context() {
    let (own, other) = (Sandbox::start("rows=10"), Sandbox::start("rows=25"));
    let project = project(&own, "remoteinfoprovider", "obj: ZORDERS\ncontext: B50");
    add_context(&project, &other);
    assert_eq!((load(&project).len(), calls(&own, READ)), (25, 0));
}

#[test]
fn providers_are_listed_checked_and_previewed() {
    let sandbox = Sandbox::start("rows=50");
    let project = project(&sandbox, "infoprovider", "obj: ZSALES");
    let found =
        project.run(&["discover", "erp", "z*s", "--type", "infoprovider", "--json"]).success();
    let names: Vec<Value> = found.lines().iter().map(|line| line["name"].clone()).collect();
    assert_eq!(names, ["ZORDERS", "ZSALES"]);
    project.run(&["check"]).success();
    assert_eq!(calls(&sandbox, READ), 0);
    let preview = project.run(&["preview", "it", "--limit", "3", "--json"]).success().line();
    assert_eq!(preview["rows"].as_array().unwrap().len(), 3);
}

#[test]
fn mistakes_are_named() {
    let sandbox = Sandbox::start("rows=10&denied-tables=ZSALES_M");
    for (keys, code, message) in [
        ("obj: ZNONE", 2, "agent discover --type infoprovider"),
        ("obj: ZSALES\nfilter: 0PLNAT=1", 2, "Did you mean 0PLANT?"),
        ("obj: ZSALES\ndropColumns: 0CURRENCY", 2, "0CURRENCY is needed"),
        ("obj: ZSALES\ndropColumns: 0AMOUNT\nfilter: 0AMOUNT>1", 2, "not read either"),
        ("obj: ZSTOCK", 2, "0TOTALSTCK is non-cumulative"),
        ("obj: ZSALES\nincrementalType: REQUEST\nfilter: 0CALDAY<[TODAY]", 2, "fixed dates"),
        ("obj: ZSALES_M", 3, "S_RS_AUTH"),
    ] {
        project(&sandbox, "infoprovider", keys).try_sync("it").exits(code).says(message);
    }
}
