use serde_json::json;

use super::Fixture;
use crate::{Changes, change, resolve};

#[tokio::test]
async fn changes_keep_stamps_totals_and_change_documents() {
    let sap = Fixture::start("").await;
    let latest = sap.value("SELECT max(UPD_TMSTMP) FROM VBAK").await;
    let document = sap.value("SELECT max(CHANGENR) FROM CDHDR").await;
    let (latest, document) = (latest.as_str().unwrap(), document.as_str().unwrap());
    let changes = Changes { updates: 7, deletes: 3, seed: Some(1), ..Changes::default() };
    let changed = change(sap.folder.path(), "vbap", changes).unwrap();
    assert_eq!((changed.updated, changed.deleted), (7, 3));
    let logged = |kind| {
        format!(
            "SELECT count(DISTINCT TABKEY) FROM CDPOS WHERE CHANGENR > '{document}' AND TABNAME = 'VBAP' AND CHNGIND = '{kind}'"
        )
    };
    assert_eq!([sap.value(&logged("U")).await, sap.value(&logged("D")).await], [7, 3]);
    let unstamped = format!(
        "SELECT count(*) FROM CDHDR JOIN VBAK ON OBJECTID = VBELN AND MANDT = MANDANT WHERE CHANGENR > '{document}' AND UPD_TMSTMP <= '{latest}'"
    );
    assert_eq!(sap.value(&unstamped).await, 0);
    let wrong_totals = "SELECT count(*) FROM VBAK k WHERE abs(NETWR - (SELECT total(NETWR) FROM VBAP WHERE MANDT = k.MANDT AND VBELN = k.VBELN)) > 0.001";
    assert_eq!(sap.value(wrong_totals).await, 0);
}

#[tokio::test]
async fn each_table_gains_and_loses_the_rows_asked_for() {
    let sap = Fixture::start("").await;
    for table in ["VBEP", "VBAP", "VBAK", "MAKT", "MARA", "KNA1", "ZKEYS", "ZTYPES", "T001"] {
        let count =
            async || sap.value(&format!("SELECT count(*) FROM {table}")).await.as_i64().unwrap();
        let before = count().await;
        let reply = sap
            .control(
                "POST",
                &format!("change/{table}"),
                r#"{"inserts": 5, "updates": 2, "deletes": 2, "seed": 3}"#,
            )
            .await;
        assert_eq!(reply, json!({"object": table, "inserted": 5, "updated": 2, "deleted": 2}));
        assert_eq!(count().await, before + 3, "{table}");
    }
}

#[tokio::test]
async fn a_new_order_is_not_logged_and_may_commit_late() {
    let sap = Fixture::start("").await;
    let documents = sap.value("SELECT count(*) FROM CDHDR").await;
    sap.control("POST", "change/VBAK", r#"{"inserts": 1, "late": 7200}"#).await;
    assert_eq!(sap.value("SELECT count(*) FROM CDHDR").await, documents);
    let stamp = |hours| format!("strftime('%Y%m%d%H%M%S', 'now', '-{hours} hours')");
    let between =
        format!("SELECT count(*) FROM VBAK WHERE UPD_TMSTMP BETWEEN {} AND {}", stamp(3), stamp(1));
    assert_eq!(sap.value(&between).await, 1);
}

#[tokio::test]
async fn systems_are_separate_and_keep_their_size() {
    let sap = Fixture::start("").await;
    let resolved = async |url: &str| resolve(&url.parse().unwrap(), sap.folder.path()).await;
    let other = resolved("sandbox://t50/sap/palantir?rows=30").await.unwrap();
    assert_eq!((other.scheme(), other.path(), other.query()), ("http", "/sap/palantir", None));
    assert_eq!(
        resolved("sandbox://T50/sap/bc/soap/rfc?rows=30").await.unwrap().port(),
        other.port()
    );
    let refusal = resolved("sandbox://erp/sap/palantir?rows=5").await.unwrap_err();
    assert!(refusal.to_string().contains("made with rows=120"), "{refusal}");
    let by_path =
        sap.client.post(sap.url("t50/sandbox/sql")).body("SELECT 1").send().await.unwrap();
    assert!(by_path.text().await.unwrap().contains("made with rows=30"));
}
