//! The last line of defence: a server may echo a secret, and one may be part of a URL.

use std::cmp::Reverse;
use std::sync::{PoisonError, RwLock};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

/// Shorter text turns up by chance, and hiding it there would give it away.
const SHORTEST: usize = 4;

/// Longest first, so that a secret that holds another is hidden whole.
static SPELLINGS: RwLock<Vec<String>> = RwLock::new(Vec::new());

pub(super) fn remember(secret: &str) {
    // The sandbox's password is public, and is also the word by which messages name the sandbox.
    if secret.len() < SHORTEST || secret == sandbox::PASSWORD {
        return;
    }
    let json = serde_json::Value::from(secret).to_string();
    let mut spellings = SPELLINGS.write().unwrap_or_else(PoisonError::into_inner);
    for spelling in [
        secret.into(),
        secret.to_lowercase(),
        json[1..json.len() - 1].into(),
        utf8_percent_encode(secret, NON_ALPHANUMERIC).to_string(),
        url::form_urlencoded::byte_serialize(secret.as_bytes()).collect(),
    ] {
        if !spellings.contains(&spelling) {
            spellings.push(spelling);
        }
    }
    spellings.sort_by_key(|spelling| Reverse(spelling.len()));
}

/// The text without any secret that this process has filled in.
pub fn redact(text: &str) -> String {
    let spellings = SPELLINGS.read().unwrap_or_else(PoisonError::into_inner);
    spellings.iter().fold(text.into(), |text: String, secret| text.replace(secret, "<secret>"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn encoded_spellings_are_hidden_too() {
        remember("Zq \"p@ss");
        let text = r#"Zq "p@ss, Zq \"p@ss, Zq%20%22p%40ss, Zq+%22p%40ss"#;
        assert_eq!(redact(text), ["<secret>"; 4].join(", "));
    }
}
