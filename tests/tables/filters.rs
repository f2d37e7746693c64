//! A filter gives the rows that SQL gives, whether SAP can be sent it or not.

use super::oracle::{ADD_ON, Erp, SOAP};

#[test]
fn filters_select_what_sql_selects() {
    for (path, reader) in [(ADD_ON, "reader=3"), (SOAP, "reader=2"), (SOAP, "reader=1")] {
        let erp = Erp::start(&format!("rows=60&{reader}"), path);
        for (table, filter, condition) in [
            (
                "VBAP",
                "vbeln=4711:4715;POSNR!=10,30",
                "VBELN BETWEEN '0000004711' AND '0000004715' AND POSNR NOT IN ('000010', '000030')",
            ),
            (
                "ZSALES_V",
                "ZZCAMPAIGN='';NETWR>100.5",
                "coalesce(ZZCAMPAIGN, '') = '' AND CAST(NETWR AS REAL) > 100.5",
            ),
            ("VBAK", "AEDAT='';MANDT=100", "AEDAT = '00000000'"),
            (
                "ZKEYS",
                "NAME=BRIGHT RED,'A|B','(OPEN',O'BRIEN,'*STAR'",
                "NAME IN ('BRIGHT RED', 'A|B', '(OPEN', 'O''BRIEN', '*STAR')",
            ),
            ("ZKEYS", "NAME!=SELECT ONE,'{BRACES}'", "NAME NOT IN ('SELECT ONE', '{BRACES}')"),
            ("ZKEYS", "NAME=%*,A*B", "NAME IN ('%_#', 'A  B', 'A|B')"),
        ] {
            erp.define(table, &format!("filter: |-\n  {filter}"));
            erp.project.run(&["sync", "syncs/t.yaml", "--full"]).success();
            assert!(!erp.dataset().is_empty(), "{filter}");
            erp.holds(table, condition);
        }
    }
}

#[test]
fn dropped_columns_stay_in_sap() {
    let erp = Erp::start("rows=20", ADD_ON);
    erp.copies("ZKEYS", "dropColumns: [text1, TEXT2, MANDT]\nfilter: TEXT1!=none");
    assert_eq!(erp.dataset().names(), ["NAME", "SEQ", "AMOUNT", "WAERS", "AEDAT"]);
    let served = &erp.take_counters()["tables"]["ZKEYS"];
    assert!(served["cells"].as_u64().unwrap() <= 5 * served["rows"].as_u64().unwrap());
}

#[test]
fn a_snapshot_may_drop_its_key() {
    Erp::start("rows=20&reader=1", SOAP).copies("ZKEYS", "dropColumns: NAME,SEQ\npageSize: 9");
}

#[test]
fn mistakes_are_named_before_any_row_is_read() {
    let erp = Erp::start("rows=20", SOAP);
    for (table, more, message) in [
        ("VBAPP", "", "no table or view VBAPP"),
        ("VBAP", "filter: WERK=1000", "Did you mean WERKS?"),
        ("VBAP", "filter: WERKS=10000", "at most 4 characters"),
        ("VBAP", "filter: MANDT=200", "Set client in the source"),
        ("VBAP", "dropColumns: KDMATT", "Did you mean KDMAT?"),
        ("VBAP", "dropColumns: POSNR\ntransactionType: MERGE", "POSNR is part of the key"),
        ("VBAP", "incrementalField: AEDATT", "Did you mean AEDAT?"),
        ("ZKEYS", "incrementalType: CDPOS", "no change document object logs ZKEYS"),
    ] {
        erp.define(table, more).try_sync().exits(2).says(message).says("t.yaml");
    }
    assert_eq!(erp.take_counters()["tables"]["VBAP"]["rows"].as_u64().unwrap_or(0), 0);
}

#[test]
fn a_list_too_long_for_a_statement_is_applied_here() {
    let erp = Erp::start("rows=60", SOAP);
    let numbers: Vec<String> = (4715..7000).map(|number| number.to_string()).collect();
    erp.define("VBAK", &format!("filter: VBELN={}", numbers.join(","))).sync();
    erp.holds("VBAK", "VBELN >= '0000004715'");
}

#[test]
fn fields_that_are_named_like_sql_keywords_can_be_filtered() {
    for reader in 1..=3 {
        let erp = Erp::start(&format!("rows=20&reader={reader}"), SOAP);
        let fields = "*MANDT CLNT\n*ID NUMC 1\nUPDATED CHAR 1\nLAST_UPDATE DATS";
        erp.sandbox.post("/sandbox/tables", &format!("table ZWORDS | Words\n{fields}"));
        erp.sql("INSERT INTO ZWORDS VALUES ('100', '1', 'X', '20240101'), ('100', '2', '', '20240101'), ('100', '3', 'X', '20200101')");
        erp.define("ZWORDS", "filter: ID>0;UPDATED=X;LAST_UPDATE>20230101").sync();
        erp.holds("ZWORDS", "ID = '1'");
    }
}
