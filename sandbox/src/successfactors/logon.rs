//! Passwords, OAuth tokens and sessions.

use std::collections::HashMap;
use std::time::Instant;

use axum::http::{Method, StatusCode};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use chrono::{DateTime, Utc};
use serde_json::json;

use super::saml;
use super::settings::{Account, TenantSettings};
use crate::PASSWORD;
use crate::counters::Counters;
use crate::http::{Reply, Request};
use crate::random::Random;

const COMPANY: &str = "ACME";
const USER: &str = "api";
const API_KEY: &str = "sandbox";
const GRANT: &str = "urn:ietf:params:oauth:grant-type:saml2-bearer";
const TRIES_BEFORE_LOCK: u32 = 5;

#[derive(Default)]
pub struct Logons {
    wrong_passwords: u32,
    /// When each was last used.
    sessions: HashMap<Session, Instant>,
    /// With when each was issued, or `None` once it is revoked. The newest is last.
    tokens: Vec<(String, Option<Instant>)>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Session {
    cookie: String,
    csrf_token: String,
}

impl Session {
    fn of(request: &Request) -> Option<Self> {
        let mut cookies = request.header("cookie")?.split(';');
        let cookie = cookies.find_map(|cookie| cookie.trim().strip_prefix("JSESSIONID="))?;
        Some(Self { cookie: cookie.into(), csrf_token: request.header("x-csrf-token")?.into() })
    }

    pub fn announce(self, reply: Reply) -> Reply {
        reply
            .with_header("set-cookie", format!("JSESSIONID={}; Path=/; HttpOnly", self.cookie))
            .with_header("x-csrf-token", self.csrf_token)
    }
}

fn secret() -> String {
    format!("{:016X}{:016X}", Random::unseeded().next(), Random::unseeded().next())
}

fn forbidden<T>(text: &str) -> Result<T, Reply> {
    Err(Reply::text(StatusCode::FORBIDDEN, text))
}

fn unauthorized<T>(text: &str) -> Result<T, Reply> {
    let challenge = r#"Basic realm="SuccessFactors""#.to_owned();
    Err(Reply::text(StatusCode::UNAUTHORIZED, text).with_header("www-authenticate", challenge))
}

impl Logons {
    pub fn unlock(&mut self) {
        self.wrong_passwords = 0;
    }

    pub fn end_sessions(&mut self) {
        self.sessions.clear();
    }

    pub fn expire_tokens(&mut self) {
        self.tokens.iter_mut().for_each(|(_, issued)| *issued = None);
    }

    /// Lets a request in, with a new session unless it came in one. Credentials that come with a
    /// session must still be good.
    pub fn admit(
        &mut self,
        request: &Request,
        settings: &TenantSettings,
        counters: &Counters,
    ) -> Result<Option<Session>, Reply> {
        self.sessions.retain(|_, used| used.elapsed() < settings.session_life);
        let session = Session::of(request).filter(|session| self.sessions.contains_key(session));
        let checked = match request.header("authorization").and_then(|value| value.split_once(' '))
        {
            _ if settings.account == Account::NoApi => forbidden(
                "[LGN0002]Authentication failed. You have no permission to use the OData API.",
            ),
            Some(("Basic", encoded)) => self.check_password(encoded, settings),
            Some(("Bearer", token)) => self.check_token(token, settings),
            None if session.is_some() && settings.account == Account::Active => Ok(()),
            _ => unauthorized("[LGN0003]Authentication failed. The credentials are missing."),
        };
        if checked.is_err() || session.is_none() {
            counters.logon(checked.is_ok());
        }
        checked?;
        let is_new = session.is_none();
        let session = session.unwrap_or_else(|| Session { cookie: secret(), csrf_token: secret() });
        self.sessions.insert(session.clone(), Instant::now());
        Ok(is_new.then_some(session))
    }

    fn check_password(&mut self, encoded: &str, settings: &TenantSettings) -> Result<(), Reply> {
        let decoded = STANDARD.decode(encoded).unwrap_or_default();
        let decoded = String::from_utf8_lossy(&decoded);
        let (name, password) = decoded.split_once(':').unwrap_or_default();
        let Some((user, company)) = name.rsplit_once('@') else {
            return unauthorized("[LGN0003]Authentication failed. Expected username@companyId.");
        };
        if company != COMPANY {
            forbidden("[LGN0008]Authentication failed. The company ID is invalid.")
        } else if settings.account == Account::NoBasic {
            forbidden("[LGN0010]Authentication failed. Basic authentication is disabled.")
        } else if self.wrong_passwords >= TRIES_BEFORE_LOCK {
            unauthorized("[LGN0013]Authentication failed. The account is locked.")
        } else if user != USER || password != PASSWORD {
            self.wrong_passwords += u32::from(user == USER);
            unauthorized("[LGN0015]Authentication failed. The user name or password is incorrect.")
        } else if settings.account == Account::PasswordExpired {
            unauthorized("[LGN0014]Authentication failed. Your password has expired.")
        } else {
            self.unlock();
            Ok(())
        }
    }

    fn check_token(&self, token: &str, settings: &TenantSettings) -> Result<(), Reply> {
        match self.tokens.iter().find(|(known, _)| known == token) {
            Some((_, Some(issued))) if issued.elapsed() < settings.token_life => Ok(()),
            Some(_) => forbidden("[LGN0006]The OAuth token has expired."),
            None => forbidden("[LGN0007]The OAuth token is invalid."),
        }
    }

    /// Answers `/oauth/token`.
    pub fn grant(
        &mut self,
        request: &Request,
        settings: &TenantSettings,
        public_key: &[u8],
        now: DateTime<Utc>,
    ) -> Reply {
        let form: HashMap<_, _> = url::form_urlencoded::parse(&request.body).collect();
        let field = |name| form.get(name).map_or("", |value| value);
        let is_form = request.method == Method::POST
            && request.has_content_type("application/x-www-form-urlencoded");
        let checked = if !is_form || field("grant_type") != GRANT {
            Err((StatusCode::BAD_REQUEST, "Invalid or missing grant_type"))
        } else if field("company_id") != COMPANY || field("client_id") != API_KEY {
            Err((StatusCode::UNAUTHORIZED, "Unable to find the API key in this company"))
        } else {
            let expected = saml::Expected { public_key, user: USER, api_key: API_KEY, now };
            saml::check(field("assertion"), &expected)
                .map_err(|why| (StatusCode::UNAUTHORIZED, why))
        };
        if let Err((status, why)) = checked {
            return Reply::json(
                status,
                &json!({"errorHttpCode": status.as_str(), "errorMessage": why}),
            );
        }
        let current = self.tokens.last().filter(|_| field("new_token") != "true");
        let current = current.and_then(|(token, issued)| {
            Some((token.clone(), settings.token_life.checked_sub((*issued)?.elapsed())?))
        });
        let (token, left) = current.unwrap_or_else(|| {
            let token = secret();
            self.tokens.push((token.clone(), Some(Instant::now())));
            (token, settings.token_life)
        });
        let body =
            json!({"access_token": token, "token_type": "Bearer", "expires_in": left.as_secs()});
        Reply::json(StatusCode::OK, &body)
    }
}
