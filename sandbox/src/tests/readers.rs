use serde_json::json;

use super::Fixture;

fn failure(name: &str) -> Result<Vec<String>, String> {
    Err(name.to_owned())
}

#[tokio::test]
async fn generations_differ_in_order_slots_and_unknown_fields() {
    let sap = Fixture::start("").await;
    let read = |fields| sap.read("ZFLAT", fields, &["ID = '0005'"], json!({"DELIMITER": "|"}));
    assert_eq!(read("F_DEC ID").await.unwrap(), [" 0.1-|0005"]);
    assert_eq!(read("ID NOPE").await, failure("TABLE_WITHOUT_DATA"));
    sap.set("reader=2").await;
    assert_eq!(read("F_DEC NOPE ID").await.unwrap(), ["0005|0.1-"]);
    sap.set("reader=1").await;
    assert_eq!(read("F_DEC ID").await.unwrap(), ["*1-|0005"]);
    assert_eq!(read("ID NOPE").await, failure("FIELD_NOT_VALID"));
}

#[tokio::test]
async fn strings_come_only_in_et_data() {
    let sap = Fixture::start("").await;
    let read = |input| sap.read("ZTYPES", "F_STRG F_INT4 F_RAW", &["ID = 2"], input);
    assert_eq!(read(json!({})).await.unwrap(), ["  1234567 0123456789ABCDEF"]);
    let lines = read(json!({"USE_ET_DATA_4_RETURN": "X", "DELIMITER": ";"})).await;
    assert_eq!(lines.unwrap(), ["a string;1.234.567;0123456789ABCDEF0011223344556677"]);
    let empty = sap.read(
        "ZTYPES",
        "F_STRG",
        &["ID = 1"],
        json!({"USE_ET_DATA_4_RETURN": "X", "DELIMITER": ";"}),
    );
    assert_eq!(empty.await.unwrap(), [";"]);
    sap.set("reader=1").await;
    assert_eq!(
        sap.read("ZTYPES", "ID", &[], json!({})).await,
        failure("ASSIGN_CASTING_ILLEGAL_CAST")
    );
}

#[tokio::test]
async fn wide_rows_need_a_wide_reader() {
    let sap = Fixture::start("").await;
    let none = ["VBELN = ''"];
    assert_eq!(sap.read("VBAP", "", &[], json!({})).await, failure("DATA_BUFFER_EXCEEDED"));
    assert_eq!(sap.read("VBAP", "", &none, json!({})).await, Ok(Vec::new()));
    sap.set("reader=1&wide-readers=bods").await;
    assert_eq!(sap.read("VBAP", "", &none, json!({})).await, failure("DATA_BUFFER_EXCEEDED"));
    let wide = |name| {
        sap.call(
            name,
            json!({"QUERY_TABLE": "VBAP", "ROWCOUNT": 7}),
            &["OUT_TABLE", "TBLOUT2048", "FIELDS"],
        )
    };
    let reply = wide("/BODS/RFC_READ_TABLE2").await;
    assert_eq!(reply["OUT_TABLE"], "TBLOUT2048");
    assert_eq!(reply["TBLOUT2048"].as_array().unwrap().len(), 7);
    assert!(reply["FIELDS"].as_array().unwrap().len() >= 280);
    assert_eq!(wide("/SAPDS/RFC_READ_TABLE2").await["error"]["code"], "FU_NOT_FOUND");
}

#[tokio::test]
async fn only_get_sorted_gives_an_order() {
    let sap = Fixture::start("").await;
    let read = |input| sap.read("VBAP", "VBELN POSNR", &[], input);
    let sorted = read(json!({"GET_SORTED": "X"})).await.unwrap();
    assert!(sorted.is_sorted() && sorted.len() == 120);
    assert!(!read(json!({})).await.unwrap().is_sorted());
    let page = |skips| read(json!({"GET_SORTED": "X", "ROWCOUNT": 10, "ROWSKIPS": skips}));
    assert_eq!(page(20).await.unwrap(), sorted[20..30]);
    assert_eq!(page(25).await, failure("OPTION_NOT_VALID"));
    sap.set("reader=1").await;
    assert!(!read(json!({"GET_SORTED": "X"})).await.unwrap().is_sorted());
    sap.set("reader=2&memory=0").await;
    assert_eq!(page(0).await, failure("TSV_TNEW_PAGE_ALLOC_FAILED"));
}

#[tokio::test]
async fn conditions_select_as_abap_sql_does() {
    let sap = Fixture::start("").await;
    let padded = format!("{:<72}OR ID = '0003'", "ID = '0002'");
    for (options, expected) in [
        (&["F_CURR < '0' AND NOT ( F_INT4 IN (-12, '7') )"][..], "0004"),
        (&["F_CURR BETWEEN '9' AND '10.00'"], "0006 0007"),
        (&["F_CHAR LIKE 'P%' OR F_CHAR LIKE 'w%'"], "0002"),
        (&["F_CHAR LIKE '%!%%' ESCAPE '!'"], ""),
        (&["F_NULL <> 'set'"], "0003 0004"),
        (&["* ID = '0001'", "id eq '0002' \" OR ID = '0003'"], "0002"),
        (&["F_RAW = '00000000000000000000000000000001'"], "0004"),
        (&[&padded], "0002"),
    ] {
        let found = sap.read("ZFLAT", "ID", options, json!({"GET_SORTED": "X"})).await;
        assert_eq!(found.unwrap().join(" "), expected, "{options:?}");
    }
}

#[tokio::test]
async fn bad_conditions_are_refused() {
    let sap = Fixture::start("").await;
    let read = async |options: &[&str]| sap.read("ZKEYS", "SEQ", options, json!({})).await;
    for clause in [
        "NAME='A'",
        "(NAME = 'A')",
        "MANDT = '100'",
        "NOPE = 1",
        "NAME = 'BRIGHT RED'",
        "NAME = 'A|B'",
        "NAME = 'A",
    ] {
        assert_eq!(read(&[clause]).await, failure("OPTION_NOT_VALID"), "{clause}");
    }
    assert_eq!(read(&["NAME = '(OPEN'"]).await.unwrap().len(), 4);
    assert_eq!(read(&["SEQ = '0001'"]).await, failure("SAPSQL_DATA_LOSS"));
    let chain = |count| [vec!["SEQ = 1 OR"; count], vec!["SEQ = 1"]].concat();
    assert_eq!(read(&chain(1500)).await.unwrap().len(), 25);
    assert_eq!(read(&chain(2500)).await, failure("DBSQL_STMNT_TOO_LARGE"));
    sap.set("reader=2").await;
    assert_eq!(read(&["NAME = '(OPEN'"]).await, failure("OPTION_NOT_VALID"));
    sap.set("reader=1").await;
    assert_eq!(read(&["NAME = 'BRIGHT RED'"]).await.unwrap().len(), 4);
    assert_eq!(read(&["NAME='A'"]).await, failure("SAPSQL_PARSE_ERROR"));
}

#[tokio::test]
async fn every_function_has_an_interface_that_resolves() {
    let sap = Fixture::start("").await;
    let found = sap.call("RFC_FUNCTION_SEARCH", json!({"FUNCNAME": "*"}), &["FUNCTIONS"]).await;
    for function in found["FUNCTIONS"].as_array().unwrap() {
        let reply = sap.call("RFC_GET_FUNCTION_INTERFACE", function.clone(), &["PARAMS"]).await;
        assert!(reply["PARAMS"].is_array(), "{function}: {reply}");
    }
    let info = sap
        .call(
            "DDIF_FIELDINFO_GET",
            json!({"TABNAME": "VBAP", "FIELDNAME": "NETWR"}),
            &["DFIES_TAB"],
        )
        .await;
    let field = &info["DFIES_TAB"][0];
    assert_eq!(
        [&field["LENG"], &field["DECIMALS"], &field["REFFIELD"]],
        ["000015", "000002", "WAERK"]
    );
    let counted = sap
        .call(
            "EM_GET_NUMBER_OF_ENTRIES",
            json!({"IT_TABLES": [{"TABNAME": "VBAP"}]}),
            &["IT_TABLES"],
        )
        .await;
    assert_eq!(counted["IT_TABLES"][0]["TABROWS"], 120);
}
