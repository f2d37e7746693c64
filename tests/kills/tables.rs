//! SAP tables, for each transaction type and each way of finding changes.

use super::trial::{Scenario, Trial};

const APPEND: &str = "transactionType: APPEND";
const MERGE: &str = "transactionType: MERGE";
const SWEEP: &str = "sweepEvery: 0s";
const FORGET: &str = "retain: 0s";
const SMALL_PAGES: &str = "pageSize: 15";
const SMALL_FILES: &str = "outputSettingsOverride: {maxFileSize: {type: rows, rows: {max: 25}}}";
const SOAP: &str = "/sap/bc/soap/rfc";

const BY_STAMP: &str = "incrementalField: UPD_TMSTMP";
const BY_TWIN: &str = "incrementalType: TWIN\nincrementalField: UPD_TMSTMP
incrementalTwinTable: VBAK\nincrementalTwinMapping: VBAP-VBELN=VBAK-VBELN";
const BY_TWIN_JOIN: &str = "incrementalType: TWINJOIN\nincrementalField: UPD_TMSTMP
incrementalTwinTable: VBAP,VBAK
incrementalTwinMapping: VBEP-VBELN=VBAP-VBELN;VBEP-POSNR=VBAP-POSNR;VBAP-VBELN=VBAK-VBELN";

/// Order headers with the date and the time of their last change in two columns.
const ORDERS: &str = "view ZORDERS
select MANDT, VBELN, BSTNK, NETWR, WAERK,
select substr(UPD_TMSTMP, 1, 8) AS CHDAT, substr(UPD_TMSTMP, 9, 6) AS CHTIM FROM VBAK
*MANDT CLNT
*VBELN CHAR 10
BSTNK CHAR 20
NETWR CURR 15,2 ref=ZORDERS-WAERK
WAERK CUKY
CHDAT DATS
CHTIM TIMS";

const HEADERS: Scenario = Scenario {
    name: "",
    sandbox: "rows=150",
    path: "/sap/palantir",
    definition: "",
    table: "VBAK",
    sync: &[],
    condition: "true",
    changes: &[("VBAK", true), ("VBAP", true)],
};

const ITEMS: Scenario =
    Scenario { sandbox: "rows=40", table: "VBAP", changes: &[("VBAP", true)], ..HEADERS };

const LINES: Scenario = Scenario {
    sandbox: "rows=60",
    table: "VBEP",
    changes: &[("VBEP", true), ("VBAP", true)],
    ..HEADERS
};

const MATERIALS: Scenario = Scenario { table: "MARA", changes: &[("MARA", true)], ..HEADERS };

macro_rules! scenarios {
    ($($name:ident: $scenario:expr;)+) => {$(
        pub mod $name {
            use super::*;

            pub const SCENARIO: Scenario = Scenario { name: stringify!($name), ..$scenario };

            #[test]
            fn loses_nothing() {
                let mut trial = Trial::new(SCENARIO);
                let verdict = trial.endure();
                trial.assert(verdict);
            }
        }
    )+};
}

scenarios! {
    snapshot: Scenario { sync: &[SMALL_PAGES, SMALL_FILES, FORGET], ..LINES };
    snapshot_unsorted_filtered: Scenario {
        sandbox: "rows=80&reader=1&wide-readers=none",
        path: SOAP,
        sync: &[SMALL_PAGES, "filter: WMENG<=40"],
        condition: "CAST(WMENG AS REAL) <= 40",
        ..LINES
    };
    append_single: Scenario { sync: &[APPEND, BY_STAMP, SMALL_PAGES, FORGET], ..HEADERS };
    append_multiple: Scenario {
        sandbox: "rows=150&reader=2&time-zone=America/Los_Angeles",
        sync: &[APPEND, "incrementalField: ERSDA,LAEDA", SMALL_PAGES, SMALL_FILES],
        ..MATERIALS
    };
    append_concatenated: Scenario {
        sandbox: "rows=20&reader=1&time-zone=Asia/Tokyo",
        table: "CDHDR",
        sync: &[APPEND, "incrementalType: CONCATENATE\nincrementalField: UDATE,UTIME", SMALL_PAGES],
        ..HEADERS
    };
    append_twin: Scenario { sync: &[APPEND, BY_TWIN, SMALL_PAGES], path: SOAP, ..ITEMS };
    append_cdhdr: Scenario {
        sync: &[APPEND, "incrementalType: CDHDR", SMALL_PAGES, FORGET],
        ..MATERIALS
    };
    append_rolling_filter: Scenario {
        sandbox: "rows=100&time-zone=UTC",
        sync: &[APPEND, BY_STAMP, "filter: AUDAT<[TODAY]", SMALL_PAGES],
        condition: "AUDAT < (SELECT strftime('%Y%m%d', 'now', ahead || ' seconds') FROM clock)",
        ..HEADERS
    };
    append_capped: Scenario { sync: &[APPEND, BY_STAMP, "maxRowsPerSync: 20"], ..HEADERS };
    merge_whole: Scenario { sync: &[MERGE, SMALL_PAGES, SMALL_FILES], ..LINES };
    merge_single: Scenario {
        sync: &[MERGE, BY_STAMP, SWEEP, SMALL_PAGES, SMALL_FILES, FORGET],
        ..HEADERS
    };
    merge_column_groups: Scenario {
        sandbox: "rows=100&reader=1&wide-readers=none",
        sync: &[MERGE, BY_STAMP, SWEEP, SMALL_PAGES],
        ..HEADERS
    };
    merge_multiple_filtered: Scenario {
        sync: &[MERGE, "incrementalField: ERDAT,AEDAT", "filter: NETWR<=20000", SMALL_PAGES],
        condition: "CAST(NETWR AS REAL) <= 20000",
        changes: &[("VBAK", false), ("VBAP", true)],
        ..HEADERS
    };
    merge_concatenated_view: Scenario {
        sandbox: "rows=150&time-zone=UTC",
        definition: ORDERS,
        table: "ZORDERS",
        sync: &[MERGE, "incrementalType: CONCATENATE\nincrementalField: CHDAT,CHTIM", SWEEP, SMALL_PAGES],
        ..HEADERS
    };
    merge_twin_filtered: Scenario {
        sandbox: "rows=50&reader=1",
        sync: &[MERGE, BY_TWIN, "filter: KWMENG<=40", SMALL_PAGES, FORGET],
        condition: "CAST(KWMENG AS REAL) <= 40",
        ..ITEMS
    };
    merge_twin_join: Scenario {
        sandbox: "rows=60&reader=2",
        path: SOAP,
        sync: &[MERGE, BY_TWIN_JOIN, SMALL_PAGES, SMALL_FILES],
        ..LINES
    };
    merge_twin_join_capped: Scenario { sync: &[MERGE, BY_TWIN_JOIN, "maxRowsPerSync: 12"], ..LINES };
    merge_cdpos: Scenario {
        sync: &[MERGE, "incrementalType: CDPOS", SMALL_PAGES, FORGET],
        changes: &[("VBAK", true), ("VBAP", true), ("VBAP", true)],
        ..ITEMS
    };
}
