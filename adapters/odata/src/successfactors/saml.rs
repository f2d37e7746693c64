//! OAuth by a SAML assertion that is signed here, so the private key never leaves this machine.

use adapter_api::config::Auth;
use adapter_api::{Error, Result};
use adapter_http::{Grant, Url};
use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use sha2::{Digest, Sha256};

const AUDIENCE: &str = "www.successfactors.com";
const SAML: &str = "urn:oasis:names:tc:SAML";
const SIGNATURE: &str = "http://www.w3.org/2000/09/xmldsig#";
const CANONICAL: &str = "http://www.w3.org/2001/10/xml-exc-c14n#";

/// Either side of now, since the two clocks may differ.
const VALIDITY: TimeDelta = TimeDelta::minutes(10);

pub struct SamlBearer {
    token_url: Url,
    company: String,
    client_id: String,
    user: String,
    key: RsaKeyPair,
}

impl SamlBearer {
    pub fn new(auth: &Auth, source_url: &str, company: &str) -> Result<Self> {
        let (Some(client_id), Some(user), Some(key)) =
            (&auth.client_id, &auth.user_id, &auth.private_key)
        else {
            return Err(
                Error::config("saml-bearer needs clientId, userId and privateKey").key("auth")
            );
        };
        let beside_service = || {
            let mut url = Url::parse(source_url.trim())?;
            let prefix =
                url.path().split("/odata").next().unwrap_or_default().trim_end_matches('/');
            url.set_path(&format!("{prefix}/oauth/token"));
            url.set_query(None);
            Ok(url)
        };
        let token_url = auth.token_url.as_deref().map_or_else(beside_service, Url::parse);
        Ok(Self {
            token_url: token_url.map_err(|error| Error::config(format!("the token's address is not a URL ({error})")).key("auth"))?,
            company: company.to_owned(),
            client_id: client_id.clone(),
            user: user.clone(),
            key: private_key(key.expose()).ok_or_else(|| {
                Error::config("privateKey holds no RSA key of 2,048 bits or more that can be read")
                    .remedy("Give the file that SuccessFactors generated, or a PEM key without a passphrase.")
                    .key("auth")
            })?,
        })
    }

    /// Written in exclusive canonical form, so that the text itself is what is hashed and signed.
    fn assertion(&self, now: DateTime<Utc>) -> Result<String> {
        let id = format!("_{}", uuid::Uuid::new_v4().simple());
        let time = |at: DateTime<Utc>| at.to_rfc3339_opts(SecondsFormat::Secs, true);
        let (issued, from, until) = (time(now), time(now - VALIDITY), time(now + VALIDITY));
        let (user, client_id) = (escaped(&self.user), escaped(&self.client_id));
        let recipient = self.token_url.as_str().replace('&', "&amp;").replace('"', "&quot;");
        let head = format!(
            "<saml2:Assertion xmlns:saml2=\"{SAML}:2.0:assertion\" ID=\"{id}\" IssueInstant=\"{issued}\" Version=\"2.0\">\
             <saml2:Issuer>{AUDIENCE}</saml2:Issuer>"
        );
        let rest = format!(
            "<saml2:Subject><saml2:NameID Format=\"{SAML}:1.1:nameid-format:unspecified\">{user}</saml2:NameID>\
             <saml2:SubjectConfirmation Method=\"{SAML}:2.0:cm:bearer\">\
             <saml2:SubjectConfirmationData NotOnOrAfter=\"{until}\" Recipient=\"{recipient}\">\
             </saml2:SubjectConfirmationData></saml2:SubjectConfirmation></saml2:Subject>\
             <saml2:Conditions NotBefore=\"{from}\" NotOnOrAfter=\"{until}\"><saml2:AudienceRestriction>\
             <saml2:Audience>{AUDIENCE}</saml2:Audience></saml2:AudienceRestriction></saml2:Conditions>\
             <saml2:AuthnStatement AuthnInstant=\"{issued}\" SessionIndex=\"{id}\"><saml2:AuthnContext>\
             <saml2:AuthnContextClassRef>{SAML}:2.0:ac:classes:PasswordProtectedTransport</saml2:AuthnContextClassRef>\
             </saml2:AuthnContext></saml2:AuthnStatement>\
             <saml2:AttributeStatement><saml2:Attribute Name=\"api_key\">\
             <saml2:AttributeValue>{client_id}</saml2:AttributeValue>\
             </saml2:Attribute></saml2:AttributeStatement></saml2:Assertion>"
        );
        let digest = STANDARD.encode(Sha256::digest(format!("{head}{rest}")));
        let signed = format!(
            "<ds:SignedInfo xmlns:ds=\"{SIGNATURE}\">\
             <ds:CanonicalizationMethod Algorithm=\"{CANONICAL}\"></ds:CanonicalizationMethod>\
             <ds:SignatureMethod Algorithm=\"http://www.w3.org/2001/04/xmldsig-more#rsa-sha256\"></ds:SignatureMethod>\
             <ds:Reference URI=\"#{id}\"><ds:Transforms>\
             <ds:Transform Algorithm=\"{SIGNATURE}enveloped-signature\"></ds:Transform>\
             <ds:Transform Algorithm=\"{CANONICAL}\"></ds:Transform></ds:Transforms>\
             <ds:DigestMethod Algorithm=\"http://www.w3.org/2001/04/xmlenc#sha256\"></ds:DigestMethod>\
             <ds:DigestValue>{digest}</ds:DigestValue></ds:Reference></ds:SignedInfo>"
        );
        let mut signature = vec![0; self.key.public_modulus_len()];
        self.key
            .sign(
                &RSA_PKCS1_SHA256,
                &aws_lc_rs::rand::SystemRandom::new(),
                signed.as_bytes(),
                &mut signature,
            )
            .map_err(|_| Error::config("privateKey cannot sign").key("auth"))?;
        let signature = STANDARD.encode(signature);
        Ok(format!(
            "{head}<ds:Signature xmlns:ds=\"{SIGNATURE}\">{signed}<ds:SignatureValue>{signature}</ds:SignatureValue></ds:Signature>{rest}"
        ))
    }
}

impl Grant for SamlBearer {
    fn token_url(&self) -> &Url {
        &self.token_url
    }

    fn form(&self, renewal: bool) -> Result<Vec<(&'static str, String)>> {
        let mut form = vec![
            ("company_id", self.company.clone()),
            ("client_id", self.client_id.clone()),
            ("grant_type", "urn:ietf:params:oauth:grant-type:saml2-bearer".to_owned()),
            ("assertion", STANDARD.encode(self.assertion(Utc::now())?)),
        ];
        // Without this the server hands back the token that is about to run out.
        form.extend(renewal.then(|| ("new_token", "true".to_owned())));
        Ok(form)
    }

    fn advice(&self) -> &'static str {
        "Check companyId, clientId and userId, and that privateKey belongs to the certificate registered for this client"
    }
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('\r', "&#xD;")
}

/// Reads PKCS#8 or PKCS#1, with or without the PEM lines, and the file that SuccessFactors generates.
/// That one is labelled as encrypted but is not: it holds base64 of `KEY###COMPANY`, with KEY in base64 again.
fn private_key(file: &str) -> Option<RsaKeyPair> {
    let file = file.replace("\\n", "\n");
    let body = file
        .split("-----")
        .skip_while(|piece| !piece.contains("PRIVATE KEY"))
        .nth(1)
        .unwrap_or(&file);
    let decoded = |text: &[u8]| {
        STANDARD.decode(text.iter().copied().filter(u8::is_ascii_graphic).collect::<Vec<_>>()).ok()
    };
    let der =
        |bytes: &[u8]| RsaKeyPair::from_pkcs8(bytes).or_else(|_| RsaKeyPair::from_der(bytes)).ok();
    let outer = decoded(body.as_bytes())?;
    der(&outer).or_else(|| der(&decoded(&outer[..memchr::memmem::find(&outer, b"###")?])?))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    #[ignore = "needs xmlsec1 and openssl: .ci/services/xmlsec"]
    fn xmlsec_verifies_the_assertion_and_refuses_a_changed_one() {
        let folder = tempfile::tempdir().unwrap();
        let run = |line: &str| {
            let mut words = line.split(' ');
            Command::new(words.next().unwrap())
                .args(words)
                .current_dir(&folder)
                .output()
                .unwrap()
                .status
                .success()
        };
        assert!(run("openssl genrsa -out pkcs8.pem 2048"));
        assert!(run("openssl rsa -in pkcs8.pem -traditional -out pkcs1.pem"));
        assert!(run("openssl rsa -in pkcs8.pem -pubout -out public.pem"));
        let verifies = |xml: &str| {
            std::fs::write(folder.path().join("assertion.xml"), xml).unwrap();
            run(
                "xmlsec1 --verify --enabled-key-data rsa,key-name --pubkey-pem public.pem --id-attr:ID Assertion assertion.xml",
            ) || run(
                "xmlsec1 --verify --lax-key-search --pubkey-pem public.pem --id-attr:ID Assertion assertion.xml",
            )
        };
        for file in ["pkcs8.pem", "pkcs1.pem"] {
            let auth = Auth {
                client_id: Some("key<1>".into()),
                user_id: Some("zoë \"m&m\"".into()),
                token_url: Some("https://api.example/oauth/token?a=1&b=2".into()),
                private_key: Some(
                    std::fs::read_to_string(folder.path().join(file)).unwrap().into(),
                ),
                ..Auth::default()
            };
            let assertion =
                SamlBearer::new(&auth, "", "ACME").unwrap().assertion(Utc::now()).unwrap();
            assert!(verifies(&assertion));
            assert!(!verifies(&assertion.replace("zoë", "admin")));
        }
    }
}
