use std::collections::HashSet;

use reqwest::Method;
use serde_json::{Value, json};

use super::{HISTORY, Hr, column};

fn distinct(rows: &[Value]) -> usize {
    rows.iter().map(|row| &row["__metadata"]["uri"]).collect::<HashSet<_>>().len()
}

#[tokio::test]
async fn each_mode_gives_every_row_once() {
    let hr = Hr::start("rows=30&page-size=7").await;
    let count: usize = hr.get(&format!("EmpJob/$count?{HISTORY}")).await.text.parse().unwrap();
    for mode in ["", "&paging=cursor&customPageSize=1", "&paging=snapshot", "&$top=9999"] {
        let rows = hr.all(&format!("EmpJob?$select=userId&{HISTORY}{mode}")).await;
        assert_eq!((rows.len(), distinct(&rows)), (count, count), "{mode}");
    }
    let rows = hr.all("PerPerson?$orderby=personId desc&$skip=2&$top=9").await;
    assert_eq!((rows.len(), column(&rows, "personIdExternal")[0]), (9, "000028"));
    assert_eq!(hr.get("Position?paging=snapshot").await.headers["x-sf-paging"], "offset");
}

#[tokio::test]
async fn only_server_paging_reads_an_unstable_set_whole() {
    let hr = Hr::start("rows=100&page-size=10").await;
    assert!(distinct(&hr.all("EmpPayCompRecurring?$orderby=userId").await) < 100);
    assert_eq!(distinct(&hr.all("EmpPayCompRecurring?paging=snapshot").await), 100);
}

#[tokio::test]
async fn a_snapshot_skips_deleted_rows_and_dies_with_its_last_page() {
    let hr = Hr::start("rows=10&page-size=5").await;
    let last = hr.get("PerPerson?paging=snapshot").await.next().unwrap();
    hr.control(Method::DELETE, "rows/PerPerson", json!([{"personIdExternal": "000001"}])).await;
    assert_eq!(hr.get(&last).await.rows().len(), 4);
    hr.get(&last).await.fails(500, "[COE0019][SNP]");

    for _ in 0..10 {
        hr.get("PerPerson?paging=snapshot").await.rows();
    }
    hr.get("PerPerson?paging=snapshot").await.fails(400, "COE_SNAPSHOT_BAD_REQUEST");
    hr.post("unlock", "").await;
    hr.post("settings", "snapshot-life=0s").await;
    let late = hr.get("PerPerson?paging=snapshot").await.next().unwrap();
    hr.get(&late).await.fails(500, "[SNP]");
}

#[tokio::test]
async fn faults_spoil_pages() {
    let hr = Hr::start("rows=20&page-size=10").await;
    let faults =
        "throttle:1,atom:2,short-page:3,next-loop:4,next-foreign:5,repeated-key:6,bad-value:7";
    hr.post("settings", format!("faults={faults}&fault-on=personId")).await;
    let page = async || hr.get("PerPerson?$select=personId").await;
    let throttled = page().await;
    assert_eq!((throttled.status, throttled.headers["retry-after"].as_bytes()), (429, &b"1"[..]));
    assert!(page().await.text.contains("<feed"));
    assert_eq!(page().await.rows().len(), 9);
    assert!(page().await.next().unwrap().ends_with("/odata/v2/PerPerson?$select=personId"));
    assert!(page().await.next().unwrap().starts_with("http://localhost:"));
    assert_eq!(page().await.text.matches("\"personId\"").count(), 11);
    assert_eq!(page().await.rows()[9]["personId"], "n/a");
}
