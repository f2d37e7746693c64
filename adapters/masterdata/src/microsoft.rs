//! The logon that Entra ID and Dynamics share.

use adapter_api::config::{AuthType, SourceConfig};
use adapter_api::{Context, Error, Result};
use adapter_http::{Client, Url};

/// A client whose `tokenUrl` and `scope` follow from the tenant and the URL, unless they are given.
pub fn client(config: &SourceConfig, context: &Context) -> Result<Client> {
    let mut config = config.clone();
    let url = Url::parse(&config.url).map_err(|_| Error::config("url is not a URL").key("url"))?;
    if let Some(auth) = config.auth.as_mut().filter(|it| it.kind == AuthType::ClientCredentials) {
        let resource = url.origin().ascii_serialization();
        auth.scope.get_or_insert_with(|| format!("{resource}/.default"));
        if auth.token_url.is_none() {
            auth.token_url = Some(token_url(config.tenant_id.as_deref(), &url)?);
        }
    }
    Client::new(&config, context)
}

fn token_url(tenant: Option<&str>, service: &Url) -> Result<String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '.';
    match tenant.map(str::trim) {
        // A stand-in on plain HTTP is not Microsoft's, so its secret must not go there.
        _ if service.scheme() != "https" => Err(Error::config("auth lacks `tokenUrl`")
            .remedy("It follows from tenantId only for an https:// url.")
            .key("auth")),
        Some(tenant) if !tenant.is_empty() && tenant.chars().all(is_plain) => {
            Ok(format!("https://login.microsoftonline.com/{tenant}/oauth2/v2.0/token"))
        }
        _ => Err(Error::config("tenantId is not a directory's id or domain")
            .remedy("Copy the Directory (tenant) ID from the app registration.")
            .key("tenantId")),
    }
}

/// The client's URL, with `path` added unless it ends in one of `known`.
pub fn root(client: &Client, path: &str, known: &[&str]) -> Url {
    let mut root = client.base().clone();
    let given = root.path().trim_end_matches('/').to_owned();
    if !known.iter().chain([&path]).any(|end| given.to_ascii_lowercase().ends_with(end)) {
        root.set_path(&format!("{given}{path}"));
    }
    root
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_token_url_follows_from_a_plain_tenant_and_https() {
        let of = |tenant, url: &str| super::token_url(Some(tenant), &url.parse().unwrap());
        assert!(of("acme.example", "https://host").unwrap().contains("/acme.example/oauth2/"));
        assert!(of("a/../b", "https://host").is_err());
        assert!(of("acme", "http://127.0.0.1").is_err());
    }
}
