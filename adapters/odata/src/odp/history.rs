//! A subscription as SAP shows it: whether it exists, and the tokens that it has given out.

use adapter_api::{Error, Result};
use serde_json::Value;

use super::gateway::{all_records, is_lasting, json};
use super::provider::Provider;
use crate::{Fault, Query, Version};

pub struct Subscription<'a>(pub &'a Provider);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Link {
    /// Milliseconds; 0 if unknown.
    created: i64,
    pub token: String,
    pub is_load: bool,
}

/// Oldest first.
#[derive(Debug, Clone, Default)]
pub struct History(Vec<Link>);

impl Subscription<'_> {
    /// `None` if the service does not tell.
    pub async fn exists(&self) -> Result<Option<bool>> {
        optional(self.call("SubscribedTo", "SubscribedFlag", true).await).map(Option::flatten)
    }

    /// Sent once: a repeat might end a subscription that was made in between.
    pub async fn terminate(&self) -> Result<()> {
        match self.call("TerminateDeltasFor", "ResultFlag", false).await? {
            Some(false) => Err(Error::source("SAP did not end the subscription")
                .remedy("Delete it in transaction ODQMON.")),
            _ => Ok(()),
        }
    }

    async fn call(&self, verb: &str, flag: &str, retries: bool) -> Result<Option<bool>, Fault> {
        let Provider { service, set, .. } = self.0;
        let function = format!("{verb}{}", set.name);
        let service = if retries { service.clone() } else { service.with_retries(0) };
        let body = json(&service, service.url(&Query::new(&function, Version::V2))).await?;
        let result = &body["d"];
        let places = [&result[&function], &result["results"][0], &result["results"], result];
        Ok(places.into_iter().find_map(|place| truth(&place[flag]).or(truth(place))))
    }

    /// `None` if the service does not tell.
    pub async fn history(&self) -> Result<Option<History>> {
        let query = Query::new(&self.0.delta_links(), Version::V2);
        let records = optional(all_records(&self.0.service, &query).await)?;
        Ok(records.map(|records| History::of(&records)))
    }
}

fn optional<T>(answer: Result<T, Fault>) -> Result<Option<T>> {
    match answer {
        Ok(answer) => Ok(Some(answer)),
        Err(fault) if fault.is_denial() && is_lasting(&fault.error) => Ok(None),
        Err(fault) => Err(fault.error),
    }
}

fn truth(value: &Value) -> Option<bool> {
    value.as_bool().or_else(|| Some(matches!(value.as_str()?, "X" | "true")))
}

impl History {
    fn of(records: &[Value]) -> Self {
        let link = |record: &Value| {
            let created = record["CreatedAt"].as_str().unwrap_or_default();
            let millis = created
                .strip_prefix("/Date(")
                .and_then(|rest| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok());
            Some(Link {
                created: millis.unwrap_or_default(),
                token: record["DeltaToken"].as_str()?.trim_matches('\'').to_owned(),
                is_load: truth(&record["IsInitialLoad"]).unwrap_or_default(),
            })
        };
        let mut links: Vec<_> = records.iter().filter_map(link).collect();
        links.sort();
        Self(links)
    }

    pub fn has(&self, token: &str) -> bool {
        self.0.iter().any(|link| link.token == token)
    }

    pub fn tokens(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|link| link.token.as_str())
    }

    pub fn newest(&self) -> Option<&Link> {
        self.0.last()
    }

    /// What was given out after this token; nothing if it is not listed.
    pub fn after(&self, token: &str) -> &[Link] {
        self.0.iter().position(|link| link.token == token).map_or(&[], |at| &self.0[at + 1..])
    }

    /// The first load that this token goes back to, if that is still listed.
    pub fn load_before(&self, token: &str) -> Option<&str> {
        let upto = self.0.len() - self.after(token).len();
        self.0[..upto].iter().rfind(|link| link.is_load).map(|link| link.token.as_str())
    }

    /// Whether the subscription that began with `load` and has reached `token` is still the current one.
    /// The tokens of a cancelled one stay listed for some minutes.
    pub fn continues(&self, load: Option<&str>, token: &str) -> bool {
        let is_other = |link: &Link| link.is_load && Some(link.token.as_str()) != load;
        let rivals = match load {
            Some(load) if self.has(load) => self.after(load),
            // Whatever was before our own load has left the list before it.
            Some(_) => &self.0,
            None => self.after(token),
        };
        self.has(token) && !rivals.iter().any(is_other)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A token in capitals is that of a first load.
    fn history(tokens: &str) -> History {
        let record = |(at, token): (usize, &str)| {
            let is_load = token == token.to_uppercase();
            serde_json::json!({"DeltaToken": token, "CreatedAt": format!("/Date({at})/"), "IsInitialLoad": is_load})
        };
        let mut records: Vec<_> = tokens.split(' ').enumerate().map(record).collect();
        records.reverse();
        History::of(&records)
    }

    #[test]
    fn a_later_first_load_ends_a_subscription_whose_tokens_linger() {
        assert!(history("Z y A b c").continues(Some("A"), "b"));
        assert!(history("b c").continues(Some("A"), "c"));
        assert!(!history("A b X").continues(Some("A"), "b"));
        assert!(!history("A b X y").continues(Some("A"), "y"));
        assert!(!history("X y").continues(Some("A"), "y"));
        assert!(!history("c").continues(Some("A"), "b"));
        assert_eq!(history("Z y A b X").load_before("b"), Some("A"));
    }
}
