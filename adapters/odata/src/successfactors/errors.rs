//! What SuccessFactors' error codes mean for the logon, and what to do about them.

use adapter_http::{Reply, Standing};

use crate::Fault;

/// These come as 403 as well as 401.
const EXPIRED_TOKEN: [&str; 3] = ["LGN0006", "LGN0007", "LGN0022"];

const LOGON_ADVICE: [(&str, &str); 5] = [
    ("LGN0002", "The user needs the permission to access the OData API"),
    ("LGN0004", "The url must be the API server, not the address at which people sign in"),
    ("LGN0008", "Check companyId, which is case-sensitive"),
    ("LGN0009", "The OData API is switched off for this company"),
    ("LGN0010", "Basic logon is switched off for this company; use saml-bearer"),
];

const REMEDIES: [(&str, &str); 7] = [
    (
        "COE_SNAPSHOT_BAD_REQUEST",
        "The user has left too many snapshots unfinished; wait 30 minutes.",
    ),
    (
        "[SNP]",
        "The server keeps losing its snapshot; run the sync again, or narrow it with a filter.",
    ),
    ("COE0003", "Leave that property out of select and filter, or let the user view it."),
    ("COE0021", "The metadata is out of date; set refreshMetadata."),
    (
        "COE0025",
        "This entity cannot be queried in this way; read it with expand from the entity that holds it.",
    ),
    ("COE0052", "Too many records were expanded; lower pageSize."),
    ("COE0020", "Grant the user's role read access to this entity."),
];

pub fn standing(reply: &Reply) -> Option<Standing> {
    if !matches!(reply.status.as_u16(), 401 | 403) {
        return None;
    }
    let said = Fault::from_reply(reply).error.message;
    let lower = said.to_lowercase();
    let header = reply.header("error-code").unwrap_or_default();
    let has = |code: &str| said.contains(code) || header.contains(code);
    if EXPIRED_TOKEN.into_iter().any(has)
        || lower.contains("csrf")
        || lower.contains("session") && lower.contains("expired")
    {
        return Some(Standing::Expired);
    }
    if lower.contains("password") && lower.contains("expired") {
        return Some(Standing::Refused(format!(
            "the API user's password has expired; set a new one and store it: {said}"
        )));
    }
    match LOGON_ADVICE.iter().find(|(code, _)| has(code)) {
        Some((_, advice)) => {
            Some(Standing::Refused(format!("{}. {advice}", said.trim_end_matches('.'))))
        }
        None => (reply.status == 403 && has("LGN0")).then_some(Standing::Refused(said)),
    }
}

pub fn advise(fault: &mut Fault) {
    if let Some((_, remedy)) = REMEDIES.iter().find(|(code, _)| fault.says(code)) {
        fault.error.remedy = Some((*remedy).to_owned());
    }
}
