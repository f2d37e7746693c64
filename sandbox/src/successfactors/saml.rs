//! Checks a SAML bearer assertion and its signature.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use chrono::{DateTime, Utc};

use super::odata::xml::{Element, Node, split_name};

const ASSERTION: &str = "urn:oasis:names:tc:SAML:2.0:assertion";
const SIGNATURE: &str = "http://www.w3.org/2000/09/xmldsig#";
const EXCLUSIVE: &str = "http://www.w3.org/2001/10/xml-exc-c14n#";
const ENVELOPED: &str = "http://www.w3.org/2000/09/xmldsig#enveloped-signature";
const RSA_SHA256: &str = "http://www.w3.org/2001/04/xmldsig-more#rsa-sha256";
const DIGEST_SHA256: &str = "http://www.w3.org/2001/04/xmlenc#sha256";
const BEARER: &str = "urn:oasis:names:tc:SAML:2.0:cm:bearer";

/// Namespaces by prefix.
type Scope<'a> = BTreeMap<&'a str, &'a str>;

pub struct Expected<'a> {
    pub public_key: &'a [u8],
    pub user: &'a str,
    pub api_key: &'a str,
    pub now: DateTime<Utc>,
}

/// Says what is wrong with an assertion in base64, if anything is.
pub fn check(encoded: &str, expected: &Expected) -> Result<(), &'static str> {
    let xml = STANDARD.decode(encoded).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let assertion = xml
        .and_then(|xml| Element::parse(&xml))
        .filter(|root| root.is("Assertion") && namespace(root, &Scope::new()) == Some(ASSERTION))
        .filter(|root| root.attribute("Version") == Some("2.0") && root.find("Issuer").is_some())
        .ok_or("Unable to parse the SAML assertion")?;
    verify(&assertion, expected.public_key)
        .ok_or("Unable to verify the signature of the SAML assertion")?;

    let text = |path| assertion.find(path).map(Element::text).unwrap_or_default();
    let attribute = |path, name| assertion.find(path)?.attribute(name);
    let time = |path, name| DateTime::parse_from_rfc3339(attribute(path, name)?).ok();
    let confirmation = "Subject/SubjectConfirmation/SubjectConfirmationData";
    let is_ahead = |path| time(path, "NotOnOrAfter").is_some_and(|end| expected.now < end);
    let mut attributes = assertion.all("AttributeStatement").flat_map(|each| each.all("Attribute"));
    let api_key = attributes.find(|attribute| attribute.attribute("Name") == Some("api_key"));
    let api_key = api_key.and_then(|attribute| attribute.find("AttributeValue")).map(Element::text);
    let checks = [
        (is_ahead("Conditions") && is_ahead(confirmation), "The SAML assertion has expired"),
        (
            time("Conditions", "NotBefore").is_some_and(|start| start <= expected.now),
            "The SAML assertion is not yet valid",
        ),
        (text("Subject/NameID") == expected.user, "Unable to find the user of the SAML assertion"),
        (
            attribute("Subject/SubjectConfirmation", "Method") == Some(BEARER),
            "Invalid subject confirmation method",
        ),
        (
            attribute(confirmation, "Recipient").is_some_and(|url| url.ends_with("/oauth/token")),
            "Invalid recipient in the SAML assertion",
        ),
        (
            text("Conditions/AudienceRestriction/Audience") == "www.successfactors.com",
            "Invalid audience in the SAML assertion",
        ),
        (api_key.as_deref() == Some(expected.api_key), "The api_key does not match the client_id"),
    ];
    checks.into_iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, problem)| Err(problem))
}

fn verify(assertion: &Element, public_key: &[u8]) -> Option<()> {
    let signature = assertion.find("Signature")?;
    let (info, reference) =
        (signature.find("SignedInfo")?, signature.find("SignedInfo/Reference")?);
    let outer = scope_of(assertion, &Scope::new());
    let algorithm = |path| info.find(path)?.attribute("Algorithm");
    let transforms = reference.find("Transforms")?.all("Transform");
    let is_supported = namespace(signature, &outer) == Some(SIGNATURE)
        && algorithm("CanonicalizationMethod") == Some(EXCLUSIVE)
        && algorithm("SignatureMethod") == Some(RSA_SHA256)
        && algorithm("Reference/DigestMethod") == Some(DIGEST_SHA256)
        && transforms.filter_map(|each| each.attribute("Algorithm")).eq([ENVELOPED, EXCLUSIVE])
        && reference.attribute("URI")?.strip_prefix('#') == Some(assertion.attribute("ID")?);

    let mut signed = assertion.clone();
    signed.children.retain(|node| !matches!(node, Node::Element(child) if child.is("Signature")));
    let found = digest(&SHA256, canonical(&signed, &Scope::new()).as_bytes());
    (is_supported && found.as_ref() == decode(&reference.find("DigestValue")?.text())?)
        .then_some(())?;

    let message = canonical(info, &scope_of(signature, &outer));
    let value = decode(&signature.find("SignatureValue")?.text())?;
    let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, public_key);
    key.verify(message.as_bytes(), &value).ok()
}

fn decode(text: &str) -> Option<Vec<u8>> {
    STANDARD.decode(text.split_whitespace().collect::<String>()).ok()
}

/// The RSA key, in PKCS #1, of a PEM certificate or public key.
pub fn public_key_of(pem: &str) -> Option<Vec<u8>> {
    // The rsaEncryption identifier, and the start of the bit string that holds the key.
    const MARK: &[u8] = b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01\x05\x00\x03\x82";
    let der = decode(pem.split("-----").nth(2)?)?;
    let start = der.windows(MARK.len()).position(|window| window == MARK)? + MARK.len();
    let (length, rest) = der[start..].split_first_chunk()?;
    Some(rest.get(1..usize::from(u16::from_be_bytes(*length)))?.to_vec())
}

fn declared_prefix(attribute: &str) -> Option<&str> {
    if attribute == "xmlns" { Some("") } else { attribute.strip_prefix("xmlns:") }
}

fn scope_of<'a>(element: &'a Element, outer: &Scope<'a>) -> Scope<'a> {
    let declared = element.attributes.iter();
    let declared = declared.filter_map(|(name, uri)| Some((declared_prefix(name)?, uri.as_str())));
    outer.clone().into_iter().chain(declared).collect()
}

fn namespace<'a>(element: &'a Element, outer: &Scope<'a>) -> Option<&'a str> {
    scope_of(element, outer).get(split_name(&element.name).0).copied()
}

/// Exclusive XML canonicalisation, without comments.
fn canonical(element: &Element, outer: &Scope) -> String {
    let mut out = String::new();
    write_canonical(&mut out, element, outer, Scope::new());
    out
}

fn write_canonical<'a>(
    out: &mut String,
    element: &'a Element,
    outer: &Scope<'a>,
    mut written: Scope<'a>,
) {
    let scope = scope_of(element, outer);
    let uri = |prefix: &str| scope.get(prefix).copied().unwrap_or_default();
    let mut attributes: Vec<_> =
        element.attributes.iter().filter(|(name, _)| declared_prefix(name).is_none()).collect();
    attributes.sort_by_key(|(name, _)| match split_name(name) {
        ("", local) => ("", local),
        (prefix, local) => (uri(prefix), local),
    });
    let prefixes = attributes.iter().map(|(name, _)| split_name(name).0);
    let mut used: BTreeSet<_> = prefixes.filter(|prefix| !prefix.is_empty()).collect();
    used.insert(split_name(&element.name).0);

    _ = write!(out, "<{}", element.name);
    for prefix in used {
        if written.insert(prefix, uri(prefix)).unwrap_or_default() != uri(prefix) {
            let colon = if prefix.is_empty() { "" } else { ":" };
            _ = write!(out, r#" xmlns{colon}{prefix}="{}""#, uri(prefix));
        }
    }
    for (name, value) in attributes {
        _ = write!(out, r#" {name}="{}""#, escaped(value, "&<\"\t\n\r"));
    }
    out.push('>');
    for child in &element.children {
        match child {
            Node::Element(child) => write_canonical(out, child, &scope, written.clone()),
            Node::Text(text) => out.push_str(&escaped(text, "&<>\r")),
        }
    }
    _ = write!(out, "</{}>", element.name);
}

fn escaped(text: &str, special: &str) -> String {
    let letter = |letter: char| match letter {
        _ if !special.contains(letter) => letter.to_string(),
        '&' => "&amp;".to_owned(),
        '<' => "&lt;".to_owned(),
        '>' => "&gt;".to_owned(),
        '"' => "&quot;".to_owned(),
        _ => format!("&#x{:X};", u32::from(letter)),
    };
    text.chars().map(letter).collect()
}
