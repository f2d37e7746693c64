//! The YAML in Foundry's documentation of its SAP source, as written there. Only `<…>` is filled in.

use crate::support::{Output, Project, Sandbox};

const SOURCE: &str = "\
type: magritte-sap-source
url: https://<host>:<port>/sap/palantir
usernamePassword: <username>:{{password}}
";

const SLT_CONNECTION: &str = "\
connectionType:
  type: slt
  slt:
    context: <context>
";

const SYNC: &str = "type: magritte-sap-source-adapter\n";

/// Each follows [`SYNC`], and comes with a column of its result.
const SYNCS: [(&str, &str); 6] = [
    ("sapType: function\nobj: BAPI_USER_GETLIST\nparamName: USERLIST\n", "USERNAME"),
    (
        "sapType: function\nobj: EM_GET_NUMBER_OF_ENTRIES\ninputParams:\n  IT_TABLES: '[{\"TABNAME\":\"TSTC\"}]'\nparamName: IT_TABLES\n",
        "TABROWS",
    ),
    ("sapType: tcode\nobj: ZTEST_ALV\n", "VBELN"),
    ("sapType: tcode\nobj: RSUSR200\nprogramType: program\n", "BNAME"),
    (
        "sapType: infoprovider\nobj: <technical-name-of-infoprovider>\nincrementalType: REQUEST\n",
        "0CALDAY",
    ),
    ("sapType: hanaview\nobj: ZEXT_SBOOK\n", "BOOKID"),
];

const TABLE: &str = "sapType: table\nobj: VBAK\n";

/// Each is added to a sync that it applies to.
const FRAGMENTS: [(&str, &str); 6] = [
    (
        "sapType: bex\nobj: ZSALES/ZSALES_Q1\nfilter: ZCOMP=1000\n",
        "bexSettings:\n  bexPaging: true\n  bexMemberLimit: 10\n",
    ),
    ("sapType: slt\nobj: KNA1\n", "maxRowsPerSync: 500000\n"),
    (TABLE, "ignoreUnexpectedValues: true\n"),
    (
        TABLE,
        "outputSettingsOverride:\n  maxFileSize:\n    type: rows\n    rows:\n      max: 10000\n",
    ),
    (
        TABLE,
        "outputSettingsOverride:\n  maxFileSize:\n    type: bytes\n    bytes:\n      approximateMax: 400MB\n",
    ),
    (
        "sapType: table\nobj: VBAK\nincrementalField: AEDAT\ntransactionType: SNAPSHOT\n",
        "resetIncrementalState: true\n",
    ),
];

fn run(sandbox: &Sandbox, source: &str, sync: &str) -> (Project, Output) {
    let filled = |yaml: &str| {
        yaml.replace("https://<host>:<port>/", &sandbox.url("/"))
            .replace("<username>", sandbox::USER)
            .replace("<context>", "SLT~P40")
            .replace("<technical-name-of-infoprovider>", "ZSALES")
    };
    let project = Project::empty();
    project
        .write("sources/sap.yaml", filled(source))
        .add_sync("s", &filled(&[SYNC, sync].concat()));
    let mut command = project.command(&["sync", "syncs/s.yaml", "--json"]);
    let output = Output::of(command.env("AGENT_SECRET_SAP_PASSWORD", sandbox::PASSWORD));
    (project, output)
}

#[test]
fn the_syncs_run() {
    let sandbox = Sandbox::start("rows=60");
    for (sync, column) in SYNCS {
        let (project, output) = run(&sandbox, SOURCE, sync);
        assert_ne!(output.success().line()["rows"], 0, "{sync}");
        let rows = project.dataset("s");
        assert!(rows.column(column).iter().any(|value| !["", "0"].contains(value)), "{sync}");
    }
}

#[test]
fn the_settings_run() {
    let sandbox = Sandbox::start("rows=60");
    for (sync, fragment) in FRAGMENTS {
        let (_, output) =
            run(&sandbox, &[SOURCE, SLT_CONNECTION].concat(), &[sync, fragment].concat());
        assert_ne!(output.success().line()["rows"], 0, "{fragment}");
    }
}

#[test]
fn the_filters_run() {
    let sandbox = Sandbox::start("rows=60");
    let fields = "*ID NUMC 1\nPRICE DEC 5\nCUSTOMER CHAR 1\nMATERIAL CHAR 9\nDATE DATS\nBUDAT DATS";
    sandbox.post("/sandbox/tables", &format!("table ZFILTERS\n{fields}"));
    sandbox.post(
        "/sandbox/sql",
        "INSERT INTO ZFILTERS VALUES ('1', '500', 'A', 'PALLET', '20190808', '20190101'),
           ('2', '650', 'D', 'DISC', '20190809', '99991231'), ('3', '651', 'C', 'OPAL', '20200101', '20000101')",
    );
    for (filter, ids) in [
        ("PRICE=500:650", "12"),
        ("CUSTOMER=A,B,C", "13"),
        ("PRICE=500:650;CUSTOMER=A,B,C", "1"),
        ("MATERIAL=PAL*,DIS*,SAP*", "12"),
        ("DATE>=20190809", "23"),
        ("BUDAT>[TODAY]", "2"),
        ("BUDAT>[ADDDAY([FIRSTDAYOFMONTH], -1)]", "2"),
    ] {
        let sync = format!("sapType: table\nobj: ZFILTERS\nfilter: {filter}\n");
        let (project, output) = run(&sandbox, SOURCE, &sync);
        output.success();
        assert_eq!(project.dataset("s").sorted(&["ID"]).concat().concat(), ids, "{filter}");
    }
}

#[test]
fn the_webhook_task_runs_here_and_in_a_remote_system() {
    let task = r#"{
    "function-name": "BAPI_SALESORDER_CHANGE",
    "inputs": {
        "SALESDOCUMENT": {{json sales-doc-id}},
        "ORDER_HEADER_IN": {
            "PURCH_DATE": {{json purchase-date}}
        },
        "ORDER_HEADER_INX": {
            "UPDATEFLAG": "U",
            "PURCH_DATE": "X"
        }
    },
    "output": "RETURN"
}"#;
    let remote = "\"output\": \"RETURN\",\n    \"remote\": {\n        \"context\": \"T50\"\n    }";
    let sandbox = Sandbox::start("rows=60");
    let (project, url) = (sandbox.project(), sandbox.url("/t50/sap/palantir"));
    let context = format!("contexts:\n  T50: {{url: {url}, usernamePassword: FOUNDRY:sandbox}}\n");
    project.write("sources/erp.yaml", project.read("sources/erp.yaml") + &context);
    for (system, task) in
        [("", task.into()), ("/t50", task.replace(r#""output": "RETURN""#, remote))]
    {
        let indented = task.replace('\n', "\n  ");
        project.write(
            "webhooks/w.yaml",
            format!("type: sap-run-function-webhook-task-v0\ntask: |\n  {indented}\n"),
        );
        let input = r#"{"sales-doc-id": "0000004711", "purchase-date": "20310131"}"#;
        project.run(&["call", "w", "--input", input]).success();
        let changed = "SELECT VBELN FROM VBAK WHERE BSTDK = '20310131'";
        let rows = &sandbox.post(&format!("{system}/sandbox/sql"), changed)["rows"];
        assert_eq!(rows[0]["VBELN"], "0000004711", "{system}");
    }
}
