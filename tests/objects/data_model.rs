//! `sapType: datamodel`.

use super::system;

const PAIR: [&str; 5] = ["LEVEL", "TABNAME", "FORKEY", "CHECKTABLE", "CHECKFIELD"];

#[test]
fn foreign_keys_are_followed_to_the_depth_and_each_table_is_met_once() {
    let (_sandbox, project) = system("");
    let model = |depth: &str| {
        project.add_sync("m", &format!("sapType: datamodel\nobj: vbap\n{depth}")).sync("m");
        project.dataset("m")
    };
    assert_eq!(
        model("").sorted(&PAIR),
        [
            ["1", "VBAP", "MANDT", "MARA", "MANDT"],
            ["1", "VBAP", "MANDT", "VBAK", "MANDT"],
            ["1", "VBAP", "MATNR", "MARA", "MATNR"],
            ["1", "VBAP", "VBELN", "VBAK", "VBELN"],
        ]
    );
    let deeper = model("depth: 2");
    let billed = deeper.having("FORKEY", "BUKRS_VF")[0];
    let shown = ["LEVEL", "CHECKTABLE", "CHECKFIELD", "CARDLEFT", "CARD"].map(|it| &billed[it]);
    assert_eq!((deeper.len(), shown.map(String::as_str)), (8, ["2", "T001", "BUKRS", "C", "CN"]));
    assert_eq!(model("depth: 100").len(), 8);
    assert_eq!(model("depth: 2\nfilter: LEVEL=2;CHECKFIELD!=MANDT").len(), 2);
}

#[test]
fn cycles_constants_generic_keys_and_inactive_versions() {
    let (sandbox, project) = system("&reader=1");
    sandbox.post(
        "/sandbox/tables",
        "table ZA\n*MANDT CLNT\n.INCLUDE ZKEY\n*KIND CHAR 1\n*ID CHAR 4\n\
         PARENT CHAR 4 check=ZA:MANDT,KIND,PARENT\n",
    );
    sandbox.post(
        "/sandbox/sql",
        "UPDATE DD03L SET KEYFLAG = 'X' WHERE TABNAME = 'ZA' AND FIELDNAME = '.INCLUDE';
         UPDATE DD05S SET FORTABLE = '*', FORKEY = '' WHERE TABNAME = 'ZA' AND PRIMPOS = '0001';
         UPDATE DD05S SET FORTABLE = '''P''', FORKEY = '' WHERE TABNAME = 'ZA' AND PRIMPOS = '0002';
         INSERT INTO DD08L (TABNAME, FIELDNAME, AS4LOCAL, CHECKTABLE) VALUES ('ZA', 'PARENT', 'N', 'MARA')",
    );
    project.add_sync("m", "sapType: datamodel\nobj: ZA\ndepth: 5").sync("m");
    assert_eq!(
        project.dataset("m").sorted(&["PRIMPOS", "FORKEY", "CONSTANT", "CHECKTABLE", "CHECKFIELD"]),
        [["0002", "", "P", "ZA", "KIND"], ["0003", "PARENT", "", "ZA", "ID"]]
    );
}

#[test]
fn a_wrong_table_depth_or_right_is_an_error_and_not_an_empty_model() {
    let (sandbox, project) = system("");
    let run = |rest| project.add_sync("m", &format!("sapType: datamodel\n{rest}")).try_sync("m");
    run("obj: ZNONE").exits(2).says("no table or view ZNONE");
    run("obj: VBAP\ndepth: 0").exits(2).says("depth must be from 1");
    assert_eq!(run("obj: TCURX").success().line()["rows"], 0);
    sandbox.post("/sandbox/settings", "denied-tables=DD05S");
    project.run(&["check", "m"]).exits(3).says("DD05S");
}
