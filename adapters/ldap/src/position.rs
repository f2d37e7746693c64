//! Where a delta starts: a controller's update number, or else a time.

use std::time::Duration;

use adapter_api::Result;
use chrono::{DateTime, NaiveDateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::search::Session;

pub const STAMP: &str = "modifyTimestamp";

/// An Active Directory controller. Its update numbers mean nothing on another, or after a restore.
#[derive(Clone, Serialize, Deserialize)]
pub struct Controller {
    name: String,
    invocation: String,
    usn: u64,
}

impl Controller {
    pub async fn of(session: &mut Session) -> Result<Option<Self>> {
        let asked = ["highestCommittedUSN", "dsServiceName"].map(String::from);
        let Some(root) = session.entry("", &asked).await? else { return Ok(None) };
        let Some(usn) = root.first(&asked[0]).and_then(|usn| usn.parse().ok()) else {
            return Ok(None);
        };
        let name = root.first(&asked[1]).unwrap_or_default().to_owned();
        let settings = session.entry(&name, &["invocationId".into()]).await?;
        let invocation = settings.and_then(|entry| Some(entry.text("invocationId")?.into_owned()));
        Ok(Some(Self { name, invocation: invocation.unwrap_or_default(), usn }))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Position {
    Controller(Controller),
    ModifiedSince(DateTime<Utc>),
}

impl Position {
    pub fn holds_on(&self, now: Option<&Controller>) -> bool {
        match (self, now) {
            (Self::Controller(then), Some(now)) => {
                (&then.name, &then.invocation) == (&now.name, &now.invocation)
                    && then.usn <= now.usn
            }
            (Self::ModifiedSince(_), None) => true,
            _ => false,
        }
    }

    pub fn filter(&self) -> String {
        match self {
            Self::Controller(controller) => format!("(uSNChanged>={})", controller.usn + 1),
            Self::ModifiedSince(time) => format!("({STAMP}>={})", time.format("%Y%m%d%H%M%SZ")),
        }
    }

    /// LDAP has no clock to ask. The latest stamp, less the time that the read took, is no later than the
    /// server's time at the start; our own clock guards against a stamp from the future.
    pub fn after(latest: &str, started: DateTime<Utc>, overlap: Duration) -> Option<DateTime<Utc>> {
        let latest =
            NaiveDateTime::parse_from_str(latest.get(..14)?, "%Y%m%d%H%M%S").ok()?.and_utc();
        let bound = (latest - (Utc::now() - started)).min(started);
        bound.checked_sub_signed(chrono::TimeDelta::from_std(overlap).ok()?)
    }
}
