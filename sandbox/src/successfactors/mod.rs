//! A SuccessFactors tenant. See `docs/sandbox-successfactors.md`.

mod change;
mod control;
mod failure;
mod logon;
mod model;
pub(crate) mod odata;
mod paging;
mod rules;
mod saml;
mod seed;
mod service;
mod settings;
mod store;
#[cfg(test)]
mod tests;
mod view;
mod workforce;

use std::path::Path;
use std::sync::Mutex;

use axum::http::{Method, StatusCode};
use percent_encoding::percent_decode_str;

use self::failure::Failure;
use self::logon::Logons;
use self::odata::query::wants_json;
use self::paging::Snapshots;
use self::rules::Clock;
use self::service::Call;
pub use self::settings::TenantSettings;
use self::store::Store;
use crate::counters::Counters;
use crate::http::{Reply, Request};
use crate::settings::FaultKind;
use crate::{Changed, Changes, Result, Settings, locked};

const LONGEST_URL: usize = 8192;
/// The store's property that holds the OAuth client's key.
const PUBLIC_KEY: &str = "public key";

/// Whether a system of this name is a tenant.
pub(crate) fn is_tenant(system: &str) -> bool {
    system == "hr" || system.starts_with("hr-")
}

/// Whether the built-in model has this entity set.
pub(crate) fn has_entity(name: &str) -> bool {
    model::built_in(0, 0).sets.iter().any(|set| set.name.eq_ignore_ascii_case(name))
}

pub(crate) fn change(
    state_dir: &Path,
    system: &str,
    set: &str,
    changes: &Changes,
) -> Result<Changed> {
    let store = Store::open(state_dir, system, None)?;
    change::change(&store, store.recipe.clock(), set, changes)
}

fn clock(settings: &Settings) -> Clock {
    Clock::new(settings.time_zone, settings.clock_offset)
}

pub(crate) struct Tenant {
    store: Store,
    logons: Mutex<Logons>,
    snapshots: Mutex<Snapshots>,
}

impl Tenant {
    pub fn open(state_dir: &Path, system: &str, settings: &Settings) -> Result<Self> {
        let store = Store::open(state_dir, system, Some(settings))?;
        Ok(Self { store, logons: Mutex::default(), snapshots: Mutex::default() })
    }

    pub fn adopt(&self, settings: &Settings) -> Result<()> {
        self.store.adopt(settings)
    }

    pub fn answer(
        &self,
        request: &Request,
        settings: &Settings,
        counters: &Counters,
        fault: FaultKind,
    ) -> Result<Reply> {
        let now = clock(settings).now;
        let path = percent_decode_str(&request.path).decode_utf8_lossy();
        let reply = if fault == FaultKind::Throttle {
            throttled(request, &settings.tenant.retry_after)
        } else if request.path.len() + request.query.len() > LONGEST_URL {
            Reply::page(StatusCode::URI_TOO_LONG, "Request-URI Too Long")
        } else if path == "/oauth/token" {
            counters.called("token");
            let key = self.store.property(PUBLIC_KEY)?.and_then(|key| hex::decode(key).ok());
            locked(&self.logons).grant(request, &settings.tenant, &key.unwrap_or_default(), now)
        } else if let Some(path) = format!("{path}/").strip_prefix("/odata/v2/") {
            self.store.refresh()?;
            self.serve(
                &Call { tenant: self, request, settings, counters, fault },
                path.trim_end_matches('/'),
            )
        } else {
            Reply::page(StatusCode::NOT_FOUND, "Not Found")
        };
        Ok(reply.with_header("date", now.format("%a, %d %b %Y %H:%M:%S GMT").to_string()))
    }

    fn serve(&self, call: &Call, path: &str) -> Reply {
        let session =
            match locked(&self.logons).admit(call.request, &call.settings.tenant, call.counters) {
                Ok(session) => session,
                Err(refusal) => return refusal,
            };
        let answer = if call.fault == FaultKind::Dump {
            Err(Failure::server("The metadata is being refreshed. Try again later."))
        } else if call.request.method != Method::GET {
            Err(Failure::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "MethodNotAllowedException",
                "Only GET is served.",
            ))
        } else {
            call.answer(path)
        };
        let reply = answer.unwrap_or_else(|failure| failure.reply(wants_json(call.request)));
        match session {
            Some(session) => session.announce(reply),
            None => reply,
        }
    }
}

fn throttled(request: &Request, retry_after: &str) -> Reply {
    let failure =
        Failure::new(StatusCode::TOO_MANY_REQUESTS, "TooManyRequests", "Rate limit exceeded.");
    let reply = failure.reply(wants_json(request));
    if retry_after.is_empty() {
        reply
    } else {
        reply.with_header("retry-after", retry_after.to_owned())
    }
}
