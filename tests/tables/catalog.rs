//! Listings, contexts, the cache, and what `check` and `plan` say.

use super::oracle::{ADD_ON, Erp, SOAP};

#[test]
fn tables_are_listed_by_pattern_from_whichever_catalog_is_open() {
    for (path, settings, text) in [
        (ADD_ON, "reader=3", true),
        (SOAP, "reader=1&denied-tables=DD02L,DD02T", true),
        (SOAP, "reader=2&denied-tables=DD02V,DD02T", false),
    ] {
        let erp = Erp::start(&format!("rows=20&{settings}"), path);
        let list =
            |pattern| erp.project.run(&["discover", "erp", pattern, "--json"]).success().lines();
        let found = list("vb*p");
        assert_eq!(found.iter().map(|line| &line["name"]).collect::<Vec<_>>(), ["VBAP", "VBEP"]);
        assert_eq!(found[0]["description"] != "", text);
        assert_eq!(list("/ACME/*")[0]["table"], "acme_empty");
        assert!(list("VB_P").is_empty());
    }
}

#[test]
fn a_remote_table_is_read_from_its_context() {
    let erp = Erp::start("rows=20", ADD_ON);
    let remote = Erp::start("rows=40", SOAP);
    let context = format!(
        "contexts:\n  T50: {{url: \"{}\", usernamePassword: \"FOUNDRY:sandbox\"}}\n",
        remote.sandbox.url(SOAP)
    );
    erp.project.write("sources/erp.yaml", erp.project.read("sources/erp.yaml") + &context);
    let sync = |context| format!("sapType: remotetable\nobj: VBAP\ncontext: {context}\n");
    assert_eq!(erp.project.add_sync("t", &sync("T50")).sync("t")["rows"], 40);
    assert_eq!(erp.take_counters()["requests"], 0);
    erp.project.add_sync("t", &sync("T51")).try_sync("t").exits(2).says("T51");
}

#[test]
fn another_client_is_another_system() {
    let erp = Erp::start("rows=20", SOAP);
    erp.copies("VBAK", "incrementalField: UPD_TMSTMP\ntransactionType: MERGE");
    erp.project.write("sources/erp.yaml", erp.project.read("sources/erp.yaml") + "client: 200\n");
    erp.try_sync().exits(2).says("ERP/100").says("--full");
    erp.project.run(&["sync", "syncs/t.yaml", "--full"]).success();
    assert_eq!(erp.dataset().column("MANDT"), ["200"; 3]);
}

#[test]
fn descriptions_are_kept_for_as_long_as_the_source_says() {
    let erp = Erp::start("rows=20", ADD_ON);
    let descriptions = || {
        erp.copies("MAKT", "");
        erp.take_counters()["calls"]["DDIF_FIELDINFO_GET"].as_u64().unwrap_or(0)
    };
    assert_eq!([descriptions(), descriptions()], [1, 1]);
    erp.project.write(
        "sources/erp.yaml",
        erp.project.read("sources/erp.yaml") + "cacheConfigurations: {table: 1h}\n",
    );
    assert_eq!([descriptions(), descriptions()], [1, 0]);
}

#[test]
fn check_warns_of_fields_that_miss_rows() {
    let erp = Erp::start("rows=20", ADD_ON);
    for (field, warning) in [
        ("AEDAT", "Add ERDAT"),
        ("ERDAT", "later changes"),
        ("AUDAT", "backdated"),
        ("VBELN", "number range"),
    ] {
        erp.define("VBAK", &format!("incrementalField: {field}"))
            .run("check")
            .success()
            .says(warning);
    }
    erp.define("VBAK", "incrementalField: ERDAT,AEDAT").run("check").success().never_says("missed");
}

#[test]
fn plan_names_the_reader_and_reads_no_rows() {
    let erp = Erp::start("rows=20&reader=1", SOAP);
    let plan = erp.define("VBAP", "filter: WERKS=1000,2000").run("plan").success();
    plan.says("/SAPDS/RFC_READ_TABLE2").says("WERKS IN ( '1000', '2000' )").says("S_TABU_NAM");
    assert_eq!(erp.take_counters()["rows"], 0);
}
