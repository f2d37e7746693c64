//! Systems that lack, refuse or break something.

use super::oracle::{ADD_ON, Erp, SOAP};

const OPTIONAL: &str = "TH_WPINFO,RFC_SYSTEM_INFO,STFC_CONNECTION,RFC_GET_FUNCTION_INTERFACE,EM_GET_NUMBER_OF_ENTRIES,/SAPDS/RFC_READ_TABLE2";

#[test]
fn optional_functions_may_be_missing_or_refused() {
    for (path, settings) in [
        (SOAP, format!("reader=1&missing-functions={OPTIONAL}")),
        (SOAP, format!("reader=3&denied-functions={OPTIONAL}")),
        (
            ADD_ON,
            format!("reader=1&json-errors=ok&denied-functions={OPTIONAL},/BODS/RFC_READ_TABLE2"),
        ),
        (ADD_ON, format!("reader=2&json-errors=text&missing-functions={OPTIONAL}")),
    ] {
        let erp = Erp::start(&format!("rows=60&{settings}"), path);
        erp.copies("VBAP", "incrementalField: ERDAT,AEDAT\ntransactionType: MERGE");
        erp.change("VBAP", r#"{"inserts": 3, "updates": 3}"#);
        erp.sync();
        erp.holds("VBAP", "true");
    }
}

#[test]
fn a_refused_table_is_not_sought_through_another_reader() {
    for (path, dialect) in
        [(SOAP, "nested"), (ADD_ON, "nested"), (ADD_ON, "flat"), (ADD_ON, "text"), (ADD_ON, "ok")]
    {
        let erp = Erp::start(&format!("rows=20&denied-tables=KNA1&json-errors={dialect}"), path);
        erp.define("KNA1", "").run("check").exits(3).says("S_TABU_NAM").says("KNA1");
        assert!(erp.take_counters()["calls"]["/SAPDS/RFC_READ_TABLE2"].is_null());
        erp.define("NONE", "").try_sync().exits(2).says("no table or view NONE");
        erp.configure("denied-functions=DDIF_FIELDINFO_GET");
        erp.define("MARA", "").try_sync().exits(3).says("S_RFC for DDIF_FIELDINFO_GET");
    }
}

#[test]
fn a_broken_reply_leaves_the_dataset_as_it_was() {
    for path in [ADD_ON, SOAP] {
        let erp = Erp::start("rows=40", path);
        erp.copies("VBAP", "retryCount: 0");
        for (fault, message) in [
            ("html", "500"),
            ("login-page", "web page"),
            ("down", "503"),
            ("dump", "ST22"),
            ("cut", "cut short"),
            ("truncated", "cut short"),
            ("drop", "no reply"),
        ] {
            erp.configure(&format!("faults={fault}&fault-on=ROWCOUNT"));
            erp.try_sync().exits(1).says(message).never_says("<html");
        }
        erp.holds("VBAP", "true");
    }
}

#[test]
fn passing_faults_are_outlasted() {
    let erp =
        Erp::start("rows=300&faults=drop:0.1,cut:0.1,down:0.1,dump:9&fault-on=ROWCOUNT", SOAP);
    erp.copies("VBAP", "pageSize: 40\nretryCount: 12\nretryDelay: 1ms");
    assert!(erp.take_counters()["faults"].as_u64() > Some(0));
}

#[test]
fn a_system_short_of_work_processes_is_left_alone() {
    for path in [ADD_ON, SOAP] {
        let erp = Erp::start("rows=20&free-work-processes=1", path);
        erp.define("MAKT", "retryCount: 1\nretryDelay: 1ms")
            .try_sync()
            .exits(1)
            .says("short of resources");
        assert_eq!(erp.take_counters()["rows"], 0);
        erp.copies("MAKT", "resourceCheck: Off");
    }
}

#[test]
fn a_continuous_resource_check_precedes_every_page() {
    let erp = Erp::start("rows=20", SOAP);
    let checks = |more| {
        erp.copies("ZKEYS", &format!("pageSize: 30\ncontinuousResourceCheck: {more}"));
        erp.take_counters()["calls"]["TH_WPINFO"].as_u64().unwrap()
    };
    assert_eq!(checks("Off"), 1);
    assert!(checks("On") >= 4);
}
