use reqwest::Method;
use serde_json::Value;

use super::{HISTORY, Hr};
use crate::{Changes, change};

#[tokio::test]
async fn changes_from_another_connection_show_and_keep_history_gapless() {
    let hr = Hr::start("rows=30").await;
    let jobs =
        format!("EmpJob?{HISTORY}&$filter=effectiveLatestChange eq true&$orderby=userId,startDate");
    let count = async || hr.control(Method::GET, "rows/EmpJob", "").await.as_array().unwrap().len();
    let before = count().await;
    let changed =
        change(hr.state.path(), "empjob", Changes { seed: Some(3), ..Changes::default() }).unwrap();
    assert_eq!((changed.inserted, changed.updated, changed.deleted), (10, 10, 2));
    assert_eq!(count().await, before + 8);

    let millis = |date: &Value| -> i64 {
        date.as_str().unwrap().trim_matches(|c: char| !c.is_numeric()).parse().unwrap()
    };
    for pair in hr.all(&jobs).await.windows(2).filter(|pair| pair[0]["userId"] == pair[1]["userId"])
    {
        assert_eq!(millis(&pair[0]["endDate"]) + 86_400_000, millis(&pair[1]["startDate"]));
    }
}

#[tokio::test]
async fn changed_rows_carry_new_stamps() {
    let hr = Hr::start("rows=30").await;
    hr.post("change/PerEmail", r#"{"inserts": 3, "updates": 4, "deletes": 1}"#).await;
    let since = (chrono::Utc::now() - chrono::TimeDelta::hours(1)).format("%FT%TZ");
    let filter = format!("$filter=lastModifiedDateTime ge datetimeoffset'{since}'");
    assert_eq!(hr.all(&format!("PerEmail?{filter}")).await.len(), 7);
    assert_eq!(hr.get("PerEmail/$count").await.text, "42");
}
