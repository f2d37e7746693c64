use serde_json::json;

use super::Fixture;
use crate::{PASSWORD, USER};

async fn soap(sap: &Fixture, function: &str, parameters: &str) -> (u16, String) {
    let body = format!(
        "<s:Envelope xmlns:s=\"http://schemas.xmlsoap.org/soap/envelope/\"><s:Body>\
         <f:{function} xmlns:f=\"urn:sap-com:document:sap:rfc:functions\">{parameters}</f:{function}></s:Body></s:Envelope>"
    );
    let request =
        sap.client.post(sap.url("sap/bc/soap/rfc?sap-client=100")).basic_auth(USER, Some(PASSWORD));
    let reply = request
        .header("content-type", "text/xml")
        .header("soapaction", "")
        .body(body)
        .send()
        .await
        .unwrap();
    (reply.status().as_u16(), reply.text().await.unwrap())
}

#[tokio::test]
async fn soap_returns_only_the_tables_that_were_named() {
    let sap = Fixture::start("").await;
    let query = "<QUERY_TABLE>ZKEYS</QUERY_TABLE><FIELDS><item><FIELDNAME>NAME</FIELDNAME></item></FIELDS>\
                 <OPTIONS><item><TEXT>NAME = '&lt;&#38;>' AND SEQ = 1</TEXT></item></OPTIONS>";
    let (status, without) = soap(&sap, "RFC_READ_TABLE", query).await;
    assert!(status == 200 && !without.contains("<DATA>"), "{without}");
    let (_, with) = soap(&sap, "RFC_READ_TABLE", &format!("{query}<DATA/>")).await;
    assert!(with.contains("<DATA><item><WA>&#60;&#38;&#62;</WA></item></DATA><FIELDS>"), "{with}");
    let (_, wide) = soap(&sap, "_-SAPDS_-RFC_READ_TABLE2", query).await;
    assert!(wide.contains("<OUT_TABLE>TBLOUT128</OUT_TABLE>"), "{wide}");
}

#[tokio::test]
async fn soap_failures_are_faults() {
    let sap = Fixture::start("denied-functions=RFC_PING&denied-tables=kna1").await;
    for (function, parameters, expected) in [
        ("RFC_READ_TABLE", "<QUERY_TABLE>NOPE</QUERY_TABLE>", "<Name>TABLE_NOT_AVAILABLE</Name>"),
        ("RFC_READ_TABLE", "<QUERY_TABLE>KNA1</QUERY_TABLE>", "<Name>NOT_AUTHORIZED</Name>"),
        ("RFC_READ_TABLE", "<ROWCOUNT>many</ROWCOUNT>", "Deserialisation failed"),
        ("RFC_READ_TABLE", "<open>", "not well-formed"),
        ("RFC_PING", "", "RFC Authority Error"),
        ("Z_NOPE", "", "not found"),
    ] {
        let (status, text) = soap(&sap, function, parameters).await;
        assert!(status == 500 && text.contains(expected), "{text}");
    }
}

#[tokio::test]
async fn the_add_on_speaks_several_dialects() {
    let sap = Fixture::start("").await;
    let header = async || {
        sap.call("DDIF_FIELDINFO_GET", json!({"TABNAME": "TCURX"}), &["X030L_WA"]).await["X030L_WA"]
            .take()
    };
    let usual = header().await;
    assert_eq!(
        json!([usual["TABNAME"], usual["FLDCNT"], usual["UNICODELG"]]),
        json!(["TCURX", 2, "Ag=="])
    );
    sap.set("json-numbers=abap&json-raw=hex&json-trim=none&json-errors=ok&gzip=true").await;
    let other = header().await;
    assert_eq!(
        [&other["TABNAME"], &other["FLDCNT"], &other["UNICODELG"]],
        [&format!("{:30}", "TCURX"), "2 ", "02"]
    );
    assert_eq!(sap.call("DDIF_FIELDINFO_GET", json!({}), &[]).await["EXCEPTION"], "NOT_FOUND");
}

#[tokio::test]
async fn five_wrong_passwords_lock_the_user() {
    let sap = Fixture::start("").await;
    let status = async |password| {
        let request = sap.request("RFC_PING", json!({}), &[]).basic_auth(USER, Some(password));
        request.send().await.unwrap().status()
    };
    for (tries, then) in [(4, 200), (5, 401)] {
        for _ in 0..tries {
            assert_eq!(status("wrong").await, 401);
        }
        assert_eq!(status(PASSWORD).await, then);
    }
    assert_eq!(sap.control("GET", "counters", "").await["failedLogons"], 10);
    sap.control("POST", "unlock", "").await;
    assert_eq!(status(PASSWORD).await, 200);
}

#[tokio::test]
async fn a_session_cookie_saves_the_logon() {
    let mut sap = Fixture::start("").await;
    sap.client = reqwest::Client::builder().no_proxy().cookie_store(true).build().unwrap();
    for _ in 0..3 {
        sap.call("RFC_PING", json!({}), &[]).await;
    }
    let counters = sap.control("GET", "counters", "").await;
    assert_eq!([&counters["logons"], &counters["calls"]["RFC_PING"]], [1, 3]);
}
