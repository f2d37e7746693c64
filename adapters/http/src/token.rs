//! OAuth access tokens: fetched when first needed, and renewed before they run out.

use std::sync::Arc;
use std::time::{Duration, Instant};

use adapter_api::config::Secret;
use adapter_api::{Error, Result};
use reqwest::header::HeaderValue;
use serde::Deserialize;
use url::Url;

use crate::credentials::secret_header;
use crate::reply::place;
use crate::{Reply, Request};

/// A way to earn an access token. The client posts the form, keeps the token and renews it.
pub trait Grant: Send + Sync {
    fn token_url(&self) -> &Url;

    /// The form's fields. `renewal` is set when an earlier token has run out or is about to.
    fn form(&self, renewal: bool) -> Result<Vec<(&'static str, String)>>;

    /// What to check when the token service refuses.
    fn advice(&self) -> &'static str;
}

pub struct ClientCredentials {
    pub url: Url,
    pub id: String,
    pub secret: Secret,
    pub scope: Option<String>,
}

impl Grant for ClientCredentials {
    fn token_url(&self) -> &Url {
        &self.url
    }

    fn form(&self, _renewal: bool) -> Result<Vec<(&'static str, String)>> {
        let mut form = vec![
            ("grant_type", "client_credentials".to_owned()),
            ("client_id", self.id.clone()),
            ("client_secret", self.secret.expose().to_owned()),
        ];
        form.extend(self.scope.clone().map(|scope| ("scope", scope)));
        Ok(form)
    }

    fn advice(&self) -> &'static str {
        "Check clientId, clientSecret and scope"
    }
}

pub struct Tokens {
    pub grant: Arc<dyn Grant>,
    pub current: tokio::sync::Mutex<Option<Token>>,
}

pub struct Token {
    pub header: HeaderValue,
    renew_at: Option<Instant>,
}

#[derive(Deserialize)]
struct Issued {
    access_token: String,
    /// A number, or from some services a string.
    #[serde(default)]
    expires_in: serde_json::Value,
}

impl Tokens {
    pub fn new(grant: Arc<dyn Grant>) -> Self {
        Self { grant, current: Default::default() }
    }

    pub fn request(&self, form: &[(&'static str, String)]) -> Request {
        let body = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
        Request::post(self.grant.token_url().clone(), "application/x-www-form-urlencoded", body)
            .header("accept", "application/json")
            .max_reply_bytes(1 << 20)
    }

    /// Has the next request renew this token, unless another request has done so already.
    pub async fn expire(&self, header: &HeaderValue) {
        if let Some(token) =
            self.current.lock().await.as_mut().filter(|token| token.header == header)
        {
            token.renew_at = Some(Instant::now());
        }
    }
}

impl Token {
    pub fn from_reply(reply: &Reply, asked_at: Instant) -> Result<Self> {
        // The body is not quoted: it may hold a token in a form that we did not recognise.
        let issued: Issued = serde_json::from_slice(&reply.body).map_err(|_| {
            Error::source(format!("{} answered without an access_token", place(&reply.url)))
                .remedy("Check tokenUrl.")
        })?;
        reply.redactor.add_passing(&issued.access_token);
        let seconds =
            issued.expires_in.as_f64().or_else(|| issued.expires_in.as_str()?.parse().ok());
        let life = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let margin = |life: Duration| (life / 4).min(Duration::from_secs(300));
        Ok(Self {
            header: secret_header(&format!("Bearer {}", issued.access_token))?,
            renew_at: life.and_then(|life| asked_at.checked_add(life - margin(life))),
        })
    }

    pub fn is_due(&self) -> bool {
        self.renew_at.is_some_and(|time| time <= Instant::now())
    }
}
