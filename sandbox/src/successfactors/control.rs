//! The tenant's part of the control API.

use aws_lc_rs::encoding::{AsDer, Pkcs8V1Der};
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::KeyPair as _;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value as Json, json};

use super::odata::value::Value;
use super::rules::Clock;
use super::store::{self, Edit, Record};
use super::{PUBLIC_KEY, Tenant, change, clock, saml};
use crate::control::parse;
use crate::{Error, Result, Settings, locked};

impl Tenant {
    /// Answers `/sandbox/<resource>/<name>`, if there is such a thing.
    pub fn control(
        &self,
        method: &str,
        resource: &str,
        name: &str,
        body: &str,
        settings: &Settings,
    ) -> Result<Option<Json>> {
        let mut result = json!({});
        match (method, resource, name) {
            ("GET", "rows", _) => {
                let set = self.store.set(name)?;
                self.store.refresh()?;
                result = self
                    .store
                    .table(set)
                    .rows
                    .values()
                    .map(|row| store::record(set, row))
                    .collect();
            }
            ("POST" | "DELETE", "rows", _) => {
                self.write(name, parse(body)?, method == "DELETE", clock(settings))?;
            }
            ("POST", "change", _) => {
                let changes = parse(if body.is_empty() { "{}" } else { body })?;
                result = json!(change::change(&self.store, clock(settings), name, &changes)?);
            }
            ("POST", "unlock", _) => {
                locked(&self.logons).unlock();
                locked(&self.snapshots).unblock();
            }
            ("POST", "expire", "sessions") => locked(&self.logons).end_sessions(),
            ("POST", "expire", "tokens") => locked(&self.logons).expire_tokens(),
            ("POST", "expire", "snapshots") => locked(&self.snapshots).evict(),
            ("POST", "certificate", _) => {
                let key = saml::public_key_of(body);
                let refusal =
                    || Error::Usage("send an RSA certificate or public key in PEM".into());
                self.store.set_property(PUBLIC_KEY, &hex::encode(key.ok_or_else(refusal)?))?;
            }
            ("POST", "keys", _) => result = self.generate_keys()?,
            _ => return Ok(None),
        }
        Ok(Some(result))
    }

    fn write(&self, name: &str, records: Vec<Record>, deletes: bool, clock: Clock) -> Result<()> {
        let set = self.store.set(name)?;
        self.store.edit(set, |table| {
            let edit = |record: &Record| {
                let mut row = vec![Value::Null; set.properties.len()];
                store::assign(set, &mut row, record)?;
                let key = set.key_of(&row);
                match table.rows.get(&key) {
                    Some(stored) => row = stored.to_vec(),
                    None if deletes || key.contains(&Value::Null) => {
                        return Err(Error::Usage(format!("{} is no key of {name}", json!(record))));
                    }
                    None => {}
                }
                clock.stamp(set, &mut row, clock.now.timestamp() * 1000);
                store::assign(set, &mut row, record)?;
                Ok(if deletes { Edit::Delete(row) } else { Edit::Put(row) })
            };
            records.iter().map(edit).collect()
        })
    }

    /// Registers a new key pair, and gives its private half as PEM and as SuccessFactors' own key file.
    fn generate_keys(&self) -> Result<Json> {
        let failed = |_| Error::Usage("no key could be generated".into());
        let pair = KeyPair::generate(KeySize::Rsa2048).map_err(failed)?;
        let private: Pkcs8V1Der = pair.as_der().map_err(failed)?;
        self.store.set_property(PUBLIC_KEY, &hex::encode(pair.public_key()))?;
        let private = STANDARD.encode(private.as_ref());
        let lines: Vec<_> = private.as_bytes().chunks(64).map(String::from_utf8_lossy).collect();
        let armour =
            |label, body| format!("-----BEGIN {label}-----\n{body}\n-----END {label}-----\n");
        Ok(json!({
            "pem": armour("PRIVATE KEY", lines.join("\n")),
            "keyFile": armour("ENCRYPTED PRIVATE KEY", STANDARD.encode(format!("{private}###ACME"))),
        }))
    }
}
