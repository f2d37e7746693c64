//! The source's logon, checked and turned into what a request carries.

use std::sync::Arc;

use adapter_api::config::{Auth, AuthType, Secret, SourceConfig};
use adapter_api::{Error, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::header::{AUTHORIZATION, HeaderName, HeaderValue};

use crate::redact::Redactor;
use crate::token::{ClientCredentials, Grant, Tokens};
use crate::transport::web_url;

pub enum Proof {
    /// An open service, or a client certificate alone.
    None,
    Header(HeaderName, HeaderValue),
    Token(Tokens),
}

pub struct Credentials {
    pub proof: Proof,
    /// Who logs on, as far as that is no secret.
    pub user: String,
    /// Everything whose change makes a refused logon worth another try.
    pub secret: String,
}

impl Credentials {
    pub fn new(
        config: &SourceConfig,
        grant: Option<Arc<dyn Grant>>,
        redactor: &mut Redactor,
    ) -> Result<Self> {
        match (&config.username_password, &config.auth) {
            (Some(_), Some(_)) => Err(Error::config("both usernamePassword and auth are given")
                .remedy("Keep one of them.")
                .key("auth")),
            (Some(pair), None) => match pair.expose().split_once(':') {
                Some((user, password)) => Self::basic(user, password, redactor),
                None => Err(Error::config("usernamePassword has no colon")
                    .remedy("Write it as USER:{{password}}.")
                    .key("usernamePassword")),
            },
            (None, Some(auth)) => Self::from_auth(auth, grant, redactor),
            (None, None) => {
                Ok(Self { proof: Proof::None, user: String::new(), secret: String::new() })
            }
        }
    }

    fn from_auth(
        auth: &Auth,
        grant: Option<Arc<dyn Grant>>,
        redactor: &mut Redactor,
    ) -> Result<Self> {
        let secrets =
            [&auth.password, &auth.token, &auth.value, &auth.client_secret, &auth.private_key];
        let secrets: Vec<&str> = secrets.into_iter().flatten().map(Secret::expose).collect();
        secrets.iter().for_each(|secret| redactor.add(secret.trim()));
        let proof = match (grant, auth.kind) {
            (Some(grant), _) => Proof::Token(Tokens::new(grant)),
            (None, AuthType::Basic) => {
                let password = needed(&auth.password, "password")?.expose();
                return Self::basic(needed(&auth.username, "username")?, password, redactor);
            }
            (None, AuthType::Bearer) => {
                let token = needed(&auth.token, "token")?.expose().trim();
                Proof::Header(AUTHORIZATION, secret_header(&format!("Bearer {token}"))?)
            }
            (None, AuthType::Header) => {
                let name = HeaderName::try_from(needed(&auth.name, "name")?.as_str())
                    .map_err(|_| Error::config("auth: name is not a header's name").key("auth"))?;
                let value = needed(&auth.value, "value")?.expose().trim();
                redactor.add(value.rsplit(' ').next().unwrap_or(value));
                Proof::Header(name, secret_header(value)?)
            }
            (None, AuthType::ClientCredentials) => {
                Proof::Token(Tokens::new(Arc::new(ClientCredentials {
                    url: web_url(needed(&auth.token_url, "tokenUrl")?, "tokenUrl")?,
                    id: needed(&auth.client_id, "clientId")?.clone(),
                    secret: needed(&auth.client_secret, "clientSecret")?.clone(),
                    scope: auth.scope.clone(),
                })))
            }
            (None, AuthType::SamlBearer) => {
                return Err(Error::config("saml-bearer logon is for SuccessFactors sources")
                    .remedy("Use basic, bearer, header or client-credentials.")
                    .key("auth"));
            }
        };
        let names = [&auth.client_id, &auth.user_id, &auth.name, &auth.token_url, &auth.scope];
        let user = names.into_iter().flatten().cloned().collect::<Vec<_>>().join(" ");
        Ok(Self { proof, user, secret: secrets.join("\n") })
    }

    fn basic(user: &str, password: &str, redactor: &mut Redactor) -> Result<Self> {
        let encoded = STANDARD.encode(format!("{user}:{password}"));
        redactor.add(password);
        redactor.add(encoded.trim_end_matches('='));
        let proof = Proof::Header(AUTHORIZATION, secret_header(&format!("Basic {encoded}"))?);
        Ok(Self { proof, user: user.to_owned(), secret: password.to_owned() })
    }
}

fn needed<'a, T>(value: &'a Option<T>, key: &str) -> Result<&'a T> {
    value
        .as_ref()
        .ok_or_else(|| Error::config(format!("this type of auth needs {key}")).key("auth"))
}

pub fn secret_header(value: &str) -> Result<HeaderValue> {
    let mut value = HeaderValue::from_str(value).map_err(|_| {
        Error::config("the token holds a line break or another character that no header can carry")
            .key("auth")
    })?;
    value.set_sensitive(true);
    Ok(value)
}
