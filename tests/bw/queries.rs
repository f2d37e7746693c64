//! BEx queries through XMLA.

use super::*;

const ALL: &str = "obj: ZSALES/ZSALES_Q1\ntechnicalNames: true\nfilter: ZCOMP=1000:3000";

/// A query shows yen without decimals, where BW stores them with two.
const AMOUNT: &str = r#"format('%.7f', sum("0AMOUNT") / iif("0CURRENCY" = 'JPY', 1.0, 100.0))"#;

fn sums(sandbox: &Sandbox, by: &[&str], condition: &str) -> Vec<Vec<String>> {
    let by = format!("\"{}\"", by.join("\", \""));
    stored(
        sandbox,
        &format!("SELECT {by}, {AMOUNT} FROM _bw_ZSALES WHERE {condition} GROUP BY {by}"),
    )
}

fn amounts(rows: &Rows, by: &[&str]) -> Vec<Vec<String>> {
    rows.sorted(&[by, &["0AMOUNT"]].concat())
}

const ROWS: [&str; 3] = ["0COMP_CODE", "0PLANT", "0CALMONTH"];

#[test]
fn values_are_exact_and_have_their_units_in_every_notation() {
    let sandbox = Sandbox::start("rows=200");
    for (path, notation) in
        [(TRANSPORTS[0], "comma"), (TRANSPORTS[1], "point"), (TRANSPORTS[0], "space")]
    {
        sandbox.post("/sandbox/settings", &format!("number-format={notation}"));
        let project = Project::sap(&sandbox.url(path));
        define(&project, "bex", ALL);
        let line = project.try_sync("it").success().says("mixed currencies or units").line();
        let rows = project.dataset("it");
        assert_eq!(amounts(&rows, &ROWS), sums(&sandbox, &ROWS, "1"), "{line}");
        let mut units = rows.sorted(&["0COMP_CODE", "0AMOUNT_UNIT"]);
        units.dedup();
        assert_eq!(units, [["1000", "EUR"], ["2000", "$"], ["3000", "JPY"]]);
        assert_eq!(rows.having("0PLANT", "2000")[0]["0PLANT_TEXT"], "Chicago <R&D>");
        assert!(!rows.having("0QUANTITY_UNIT", "M3").is_empty());
        assert!(
            rows.having("0QUANTITY_UNIT", "*").iter().all(|row| row["0QUANTITY"] == Rows::NULL)
        );
    }
}

#[test]
fn variables_add_up_are_padded_and_keep_their_long_names() {
    let sandbox = Sandbox::start("rows=200");
    let year = number(&sandbox, r#"SELECT "0CALYEAR" FROM _bw_ZSALES WHERE rowid = 30"#);
    let filter = "zcomp=1000;ZCOMP=2000;VAR006>=4713;VAR006<4720;VAR006!=4715;ZVAR_CALYEAR";
    let project = project(
        &sandbox,
        "bex",
        &format!("obj: zsales_q1\ntechnicalNames: On\nfilter: {filter}={year}"),
    );
    let condition = r#""0COMP_CODE" < '3' AND "0CUSTOMER" + 0 IN (4713, 4714, 4716, 4717, 4718, 4719)
        AND "0CALYEAR" = (SELECT "0CALYEAR" FROM _bw_ZSALES WHERE rowid = 30)"#;
    project.run(&["plan", "it"]).success().says("[!V000002] INCLUDING [0CALYEAR]");
    // An edit of the query moves the variable.
    sandbox.post("/sandbox/sql", "DELETE FROM _query_variables WHERE name = 'ZDAY'; UPDATE _query_variables SET rowid = 9 WHERE rowid = 1");
    assert_eq!(amounts(&load(&project), &ROWS), sums(&sandbox, &ROWS, condition));
}

#[test]
fn characteristics_are_added_dropped_and_filtered() {
    let sandbox = Sandbox::start("rows=200");
    for (filter, condition) in [
        (
            "0CUSTOMER=4711:4715;0MATERIAL=101",
            r#""0CUSTOMER" + 0 <= 4715 AND "0MATERIAL" + 0 = 101"#,
        ),
        (
            "Plant=1*,'';0MATERIAL=100:110",
            r#"("0PLANT" LIKE '1%' OR "0PLANT" = '') AND "0MATERIAL" + 0 <= 110"#,
        ),
        ("0MATERIAL=999", "0"),
    ] {
        let keys = format!(
            "{ALL}\nfreeChars: 0CUSTOMER\ndropColumns: [0PLANT, Calendar Month, ZITEMS, 0CUSTOMER_TEXT]\ncharFilter: {filter}"
        );
        let rows = load(&project(&sandbox, "bex", &keys));
        let by = ["0COMP_CODE", "0CUSTOMER"];
        assert_eq!(amounts(&rows, &by), sums(&sandbox, &by, condition), "{filter}");
        assert_eq!(rows.names()[..4], ["0COMP_CODE", "0COMP_CODE_TEXT", "0CUSTOMER", "0AMOUNT"]);
    }
}

#[test]
fn columns_bear_their_captions_and_a_condition_sees_the_whole_result() {
    let sandbox = Sandbox::start("rows=100");
    let project = project(&sandbox, "bex", "obj: ZSALES_TOP\ncharFilter: Items>0");
    let rows = load(&project);
    assert_eq!(
        (rows.len(), &rows.names()[..4]),
        (5, &["Customer", "Customer_Text", "Amount", "Amount_Unit"][..])
    );
}

#[test]
fn a_result_over_the_cell_limit_is_sliced_or_fails() {
    let sandbox = Sandbox::start("rows=400&cell-limit=60");
    let paged = |limit| format!("{ALL}\nbexSettings: {{bexPaging: true, bexMemberLimit: {limit}}}");
    for mode in ["error", "cut"] {
        sandbox.post("/sandbox/settings", &format!("over-limit={mode}"));
        let project = project(&sandbox, "bex", ALL);
        project.try_sync("it").exits(1).says("bexPaging: true");
        define(&project, "bex", &paged(3));
        project.try_sync("it").exits(1).says("Raise bexMemberLimit");
        assert!(!project.path("datasets/it").exists());
        for limit in [10, 200] {
            let project = super::project(&sandbox, "bex", &paged(limit));
            assert_eq!(
                amounts(&load(&project), &ROWS),
                sums(&sandbox, &ROWS, "1"),
                "{mode} {limit}"
            );
        }
    }
}

#[test]
fn a_reply_that_ends_early_is_not_written() {
    let sandbox = Sandbox::start("rows=50&faults=truncated&fault-on=SELECT {");
    let project = project(&sandbox, "bex", ALL);
    project.try_sync("it").exits(1).says("cut short");
    assert!(!project.path("datasets/it").exists());
}

#[test]
fn dynamic_columns_are_refused_until_the_characteristic_moves_to_the_rows() {
    let sandbox = Sandbox::start("rows=50");
    let project = project(&sandbox, "bex", "obj: ZSALES_Q2");
    project.try_sync("it").exits(2).says("dynamic columns").says("freeChars: 0CALYEAR");
    define(&project, "bex", "obj: ZSALES_Q2\nfreeChars: 0CALYEAR");
    assert_eq!(load(&project).names()[2], "Calendar_Year");
}

#[test]
fn without_the_layout_tables_every_characteristic_is_read() {
    let sandbox = Sandbox::start("rows=50&denied-tables=RSZELTXREF,RSZGLOBV");
    let project = project(&sandbox, "bex", &format!("{ALL};0CALYEAR=1990:2999"));
    project.run(&["check"]).success().says("free characteristics are read too");
    assert_eq!(load(&project).column("0CALDAY").len(), 50);
}

#[test]
fn a_remote_query_comes_from_its_context() {
    let (own, other) = (Sandbox::start("rows=10&xmla=false"), Sandbox::start("rows=25"));
    let project = project(&own, "remotebex", &format!("{ALL}\nfreeChars: 0CALDAY\ncontext: B50"));
    add_context(&project, &other);
    assert_eq!(load(&project).len(), 25);
}

#[test]
fn queries_are_listed_and_checked_without_running() {
    let sandbox = Sandbox::start("rows=50");
    let project = project(&sandbox, "bex", ALL);
    let found = project.run(&["discover", "erp", "zsales_q*", "--type", "bex", "--json"]).success();
    let names: Vec<Value> = found.lines().iter().map(|line| line["name"].clone()).collect();
    assert_eq!(names, ["ZSALES/ZSALES_Q1", "ZSALES/ZSALES_Q2"]);
    project.run(&["check"]).success();
    assert_eq!(calls(&sandbox, "Execute"), 0);
    project.run(&["preview", "it"]).success().says("0AMOUNT_UNIT");
}

#[test]
fn mistakes_are_named() {
    let sandbox = Sandbox::start("rows=10");
    let refused = |keys: &str, code| project(&sandbox, "bex", keys).try_sync("it").exits(code);
    refused("obj: ZSALES_Q1", 2).says("needs a value for ZCOMP (Company Codes)");
    refused("obj: ZSALES_Q9", 2).says("external access");
    refused(&format!("{ALL};ZCOPM=1"), 2).says("Did you mean ZCOMP?");
    refused(&format!("{ALL};ZDAY=20240101,20240102"), 2).says("ZDAY takes one value");
    refused(&format!("{ALL};VAR006=47*"), 2).says("no `*`");
    refused(&format!("{ALL}\nfreeChars: 0MATRIAL"), 2).says("Did you mean 0MATERIAL?");
    refused(&format!("{ALL}\ncharFilter: NONE=1"), 2).says("no field NONE");
    refused("obj: ZSALES_TOP\nbexSettings: {bexPaging: true}", 2).says("has a condition");
    // The bracket stays inside the member's key, where BW finds no such value.
    refused(&format!("{ALL};VAR006='] FROM ['"), 1).says("Value of variable Customers is invalid");
    sandbox.post("/sandbox/settings", "denied-tables=ZSALES");
    refused(ALL, 3).says("S_RS_COMP");
    sandbox.post("/sandbox/settings", "xmla=false");
    refused(ALL, 3).says("Activate the service /sap/bw/xml/soap/xmla");
}
