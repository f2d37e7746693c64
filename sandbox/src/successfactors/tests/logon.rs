use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::Method;

use super::{Answer, Hr};

/// Signed by xmlsec1, not in canonical form, and valid from 2020 to 2100.
const ASSERTION: &str = include_str!("assertion.xml");
const CERTIFICATE: &str = include_str!("certificate.pem");

async fn token(hr: &Hr, assertion: &str, new_token: &str) -> Answer {
    let form = [
        ("company_id", "ACME"),
        ("client_id", "sandbox"),
        ("grant_type", "urn:ietf:params:oauth:grant-type:saml2-bearer"),
        ("assertion", &STANDARD.encode(assertion)),
        ("new_token", new_token),
    ];
    Answer::to(hr.request(Method::POST, "/oauth/token").form(&form)).await
}

#[tokio::test]
async fn wrong_passwords_lock_the_user() {
    let hr = Hr::start("rows=1").await;
    let log_on = |user, password| {
        Answer::to(hr.request(Method::GET, "User").basic_auth(user, Some(password)))
    };
    log_on("api", "sandbox").await.fails(401, "username@companyId");
    log_on("api@acme", "sandbox").await.fails(403, "LGN0008");
    for _ in 0..5 {
        log_on("api@ACME", "wrong").await.fails(401, "incorrect");
    }
    hr.get("User").await.fails(401, "locked");
    hr.post("unlock", "").await;
    assert_eq!(hr.all("User").await.len(), 1);
    hr.post("settings", "account=password-expired").await;
    hr.get("User").await.fails(401, "expired");
}

#[tokio::test]
async fn a_session_needs_its_cookie_and_its_token() {
    let hr = Hr::start("rows=1").await;
    let first = hr.get("User").await.headers;
    let cookie = first["set-cookie"].to_str().unwrap().split(';').next().unwrap();
    let again = || hr.logged_on("User").header("cookie", cookie);
    Answer::to(again().header("x-csrf-token", &first["x-csrf-token"])).await;
    assert_eq!(hr.control(Method::GET, "counters", "").await["logons"], 1);
    Answer::to(again()).await;
    assert_eq!(hr.control(Method::GET, "counters", "").await["logons"], 2);
}

#[tokio::test]
async fn a_signed_assertion_buys_a_token() {
    let hr = Hr::start("rows=1").await;
    hr.post("keys", "").await;
    token(&hr, ASSERTION, "false").await.fails(401, "signature");
    hr.post("certificate", CERTIFICATE).await;
    token(&hr, &ASSERTION.replace("2100-", "2101-"), "false").await.fails(401, "signature");

    let issued = async |new| {
        token(&hr, ASSERTION, new).await.json()["access_token"].as_str().unwrap().to_owned()
    };
    let first = issued("false").await;
    assert_eq!(issued("false").await, first);
    assert_ne!(issued("true").await, first);
    let read = || Answer::to(hr.request(Method::GET, "User").bearer_auth(&first));
    assert_eq!(read().await.status, 200);
    hr.post("expire/tokens", "").await;
    read().await.fails(403, "LGN0006");

    hr.post("settings", "clock-offset=-2000000000").await;
    token(&hr, ASSERTION, "true").await.fails(401, "not yet valid");
}
