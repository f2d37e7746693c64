//! Logon by PLAIN (RFC 4616) or SCRAM (RFC 5802).

use std::num::NonZeroU32;

use adapter_api::config::{Sasl, SaslMechanism};
use adapter_api::{Error, ErrorKind, Result};
use aws_lc_rs::{digest, hmac, pbkdf2};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::broker::Broker;
use crate::wire::Put;

const HANDSHAKE: i16 = 17;
const AUTHENTICATE: i16 = 36;

/// Fewer would weaken the proof, and more would let a server stall us. Kafka allows up to 16,384.
const ROUNDS: std::ops::RangeInclusive<u32> = 4096..=1_000_000;

/// Not `Logon`, which would stop every sync of the SAP source.
fn refused(problem: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Forbidden, format!("the logon failed: {problem}"))
        .remedy("Check the mechanism, the username and the password under sasl.")
}

pub async fn log_on(broker: &mut Broker, sasl: &Sasl) -> Result<()> {
    let (user, password) = (sasl.username.as_str(), sasl.password.expose());
    let (name, hash) = match sasl.mechanism {
        SaslMechanism::Plain => ("PLAIN", None),
        SaslMechanism::ScramSha256 => {
            ("SCRAM-SHA-256", Some((hmac::HMAC_SHA256, pbkdf2::PBKDF2_HMAC_SHA256)))
        }
        SaslMechanism::ScramSha512 => {
            ("SCRAM-SHA-512", Some((hmac::HMAC_SHA512, pbkdf2::PBKDF2_HMAC_SHA512)))
        }
    };
    if broker.newest_version(HANDSHAKE).is_none() {
        return Err(refused("this port takes no SASL"));
    }
    let mut body = Vec::new();
    body.put_text(name);
    let mut reply = broker.ask(HANDSHAKE, 1, &body).await?;
    if reply.short()? != 0 {
        let offered = reply.list(|it| it.text())?.join(", ");
        return Err(refused(format_args!("{name} is not among the mechanisms ({offered})")));
    }
    let Some(hash) = hash else {
        return exchange(broker, &format!("\0{user}\0{password}")).await.map(drop);
    };
    let scram = Scram::new(user, uuid::Uuid::new_v4().simple().to_string());
    let challenge = exchange(broker, &format!("n,,{}", scram.first)).await?;
    let (proof, expected) = scram
        .answer(hash, password, &challenge)
        .ok_or_else(|| refused("the challenge is not valid"))?;
    match exchange(broker, &proof).await?.split(',').next() == Some(&expected) {
        true => Ok(()),
        false => Err(refused("the broker does not know the password")),
    }
}

async fn exchange(broker: &mut Broker, message: &str) -> Result<String> {
    let mut body = Vec::new();
    body.put_blob(message.as_bytes());
    let mut reply = broker.ask(AUTHENTICATE, 0, &body).await?;
    match (reply.short()?, reply.text()?) {
        (0, _) => Ok(String::from_utf8_lossy(&reply.blob()?).into_owned()),
        (code, text) => Err(refused(format_args!("{text} (Kafka error {code})"))),
    }
}

struct Scram {
    nonce: String,
    first: String,
}

impl Scram {
    fn new(user: &str, nonce: String) -> Self {
        let user = user.replace('=', "=3D").replace(',', "=2C");
        Self { first: format!("n={user},r={nonce}"), nonce }
    }

    /// Our proof, and the one that the server must give in return.
    fn answer(
        &self,
        (mac, stretch): (hmac::Algorithm, pbkdf2::Algorithm),
        password: &str,
        challenge: &str,
    ) -> Option<(String, String)> {
        let part = |name: &str| challenge.split(',').find_map(|part| part.strip_prefix(name));
        let nonce = part("r=").filter(|nonce| nonce.starts_with(&self.nonce))?;
        let rounds = part("i=")?.parse().ok().filter(|rounds| ROUNDS.contains(rounds))?;
        let salt = STANDARD.decode(part("s=")?).ok()?;
        let mut salted = vec![0; mac.digest_algorithm().output_len()];
        pbkdf2::derive(stretch, NonZeroU32::new(rounds)?, &salt, password.as_bytes(), &mut salted);
        let sign = |key: &[u8], text: &str| hmac::sign(&hmac::Key::new(mac, key), text.as_bytes());
        let last = format!("c=biws,r={nonce}");
        let transcript = format!("{},{challenge},{last}", self.first);
        let own_key = sign(&salted, "Client Key");
        let signature =
            sign(digest::digest(mac.digest_algorithm(), own_key.as_ref()).as_ref(), &transcript);
        let proof: Vec<u8> =
            own_key.as_ref().iter().zip(signature.as_ref()).map(|(a, b)| a ^ b).collect();
        let theirs = sign(sign(&salted, "Server Key").as_ref(), &transcript);
        Some((
            format!("{last},p={}", STANDARD.encode(proof)),
            format!("v={}", STANDARD.encode(theirs)),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_example_of_rfc_7677_comes_out() {
        let scram = Scram::new("user", "rOprNGfwEbeRWgbNEkqO".into());
        let hash = (hmac::HMAC_SHA256, pbkdf2::PBKDF2_HMAC_SHA256);
        let challenge = "r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096";
        let (proof, expected) = scram.answer(hash, "pencil", challenge).unwrap();
        assert!(proof.ends_with(",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="));
        assert_eq!(expected, "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
        assert!(scram.answer(hash, "pencil", &challenge.replace("4096", "1")).is_none());
        assert!(scram.answer(hash, "pencil", &challenge.replace("r=rO", "r=xx")).is_none());
    }
}
