//! The system as an OAuth 2.0 server for named users: authorization codes and refresh tokens.
//!
//! Grants are kept in the system's file, since the process that uses one is seldom the one that got it.

use aws_lc_rs::digest::{SHA256, digest};
use axum::http::{Method, StatusCode};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use super::logon::credentials;
use super::store::Database;
use crate::http::{Reply, Request};
use crate::random::Random;
use crate::{CLIENT, PASSWORD, Result, Settings};

pub const PATH: &str = "/sap/bc/sec/oauth2/";
const CLIENT_ID: &str = "AGENT";
const SCOPE: &str = "/PALANTIR/SRV_0001";
const PEOPLE: [&str; 2] = ["ALICE", "BOB"];
const CODE_SECONDS: i64 = 120;
const REFRESH_SECONDS: i64 = 2 * 365 * 86_400;

#[derive(Clone, Serialize, Deserialize)]
struct Grant {
    user: String,
    client: String,
    redirect: String,
    challenge: Option<String>,
    expires: i64,
}

pub fn serve(database: &Database, request: &Request, settings: &Settings) -> Result<Reply> {
    match (&request.method, request.path.strip_prefix(PATH)) {
        (&Method::GET, Some("authorize")) => authorize(database, request),
        (&Method::POST, Some("token")) => token(database, request, settings),
        _ => Ok(Reply::page(StatusCode::NOT_FOUND, "Resource not found")),
    }
}

/// The person whose live access token the request carries.
pub fn bearer(database: &Database, request: &Request) -> Result<Option<String>> {
    let Some(token) = request.header("authorization").and_then(|it| it.strip_prefix("Bearer "))
    else {
        return Ok(None);
    };
    let grant = live(database.property(&format!("oauth access {token}"))?, request);
    Ok(grant.map(|grant| grant.user))
}

fn authorize(database: &Database, request: &Request) -> Result<Reply> {
    let given = |name| request.parameter(name).unwrap_or_default();
    let redirect = Url::parse(given("redirect_uri")).ok();
    let registered =
        redirect.filter(|url| matches!(url.host_str(), Some("127.0.0.1" | "localhost")));
    let Some(mut redirect) = registered.filter(|_| given("client_id") == CLIENT_ID) else {
        return Ok(Reply::page(StatusCode::BAD_REQUEST, "Unknown client or redirect URI"));
    };
    let person = credentials(request).filter(|(_, password)| password == PASSWORD);
    let person = person.map(|(user, _)| user.to_uppercase());
    let Some(user) = person.filter(|user| PEOPLE.contains(&user.as_str())) else {
        return Ok(Reply::page(StatusCode::UNAUTHORIZED, "Log on as ALICE or BOB")
            .with_header("www-authenticate", "Basic realm=\"ALICE or BOB\"".into()));
    };
    let (name, value) = if given("response_type") != "code" {
        ("error", "unsupported_response_type".into())
    } else if !given("scope").split(' ').any(|scope| scope == SCOPE) {
        ("error", "invalid_scope".into())
    } else {
        let grant = Grant {
            user,
            client: client(request).into(),
            redirect: given("redirect_uri").into(),
            challenge: request.parameter("code_challenge").map(String::from),
            expires: 0,
        };
        ("code", issue(database, "code", &grant, CODE_SECONDS)?)
    };
    redirect.query_pairs_mut().append_pair(name, &value).append_pair("state", given("state"));
    Ok(Reply::page(StatusCode::FOUND, "Found").with_header("location", redirect.into()))
}

fn token(database: &Database, request: &Request, settings: &Settings) -> Result<Reply> {
    let refuse = |status, error: &str| Ok(Reply::json(status, &json!({"error": error})));
    // The client is a user of the system, so its secret counts only as a Basic logon.
    if credentials(request) != Some((CLIENT_ID.into(), PASSWORD.into())) {
        return refuse(StatusCode::UNAUTHORIZED, "invalid_client");
    }
    if !request.has_content_type("application/x-www-form-urlencoded") {
        return refuse(StatusCode::BAD_REQUEST, "invalid_request");
    }
    let field = |name: &str| {
        let mut form = url::form_urlencoded::parse(&request.body);
        form.find(|(key, _)| key == name).map(|(_, value)| value.into_owned()).unwrap_or_default()
    };
    let redeem = |kind: &str, secret: String| -> Result<Option<Grant>> {
        let sql = "DELETE FROM _system WHERE name = ? RETURNING value";
        Ok(live(database.text(sql, [format!("oauth {kind} {secret}")])?, request))
    };
    let proof = URL_SAFE_NO_PAD.encode(digest(&SHA256, field("code_verifier").as_bytes()));
    let grant = match field("grant_type").as_str() {
        "authorization_code" => redeem("code", field("code"))?
            .filter(|grant| grant.redirect == field("redirect_uri"))
            .filter(|grant| grant.challenge.as_ref().is_none_or(|challenge| *challenge == proof)),
        "refresh_token" => redeem("refresh", field("refresh_token"))?,
        _ => return refuse(StatusCode::BAD_REQUEST, "unsupported_grant_type"),
    };
    let Some(grant) = grant else { return refuse(StatusCode::BAD_REQUEST, "invalid_grant") };
    let seconds = i64::try_from(settings.tenant.token_life.as_secs()).unwrap_or(REFRESH_SECONDS);
    let issued = json!({
        "access_token": issue(database, "access", &grant, seconds)?,
        "token_type": "Bearer",
        "expires_in": seconds.to_string(),
        "refresh_token": issue(database, "refresh", &grant, REFRESH_SECONDS)?,
        "scope": SCOPE,
    });
    Ok(Reply::json(StatusCode::OK, &issued))
}

fn issue(database: &Database, kind: &str, grant: &Grant, seconds: i64) -> Result<String> {
    let mut random = Random::unseeded();
    let secret = format!("{:016x}-{:016X}", random.next(), random.next());
    let grant = Grant { expires: chrono::Utc::now().timestamp() + seconds, ..grant.clone() };
    database.set_property(&format!("oauth {kind} {secret}"), &json!(grant).to_string())?;
    Ok(secret)
}

fn live(stored: Option<String>, request: &Request) -> Option<Grant> {
    let grant: Grant = serde_json::from_str(&stored?).ok()?;
    (grant.expires > chrono::Utc::now().timestamp() && grant.client == client(request))
        .then_some(grant)
}

fn client(request: &Request) -> &str {
    request.parameter("sap-client").unwrap_or(CLIENT)
}
