//! Offset, cursor and snapshot paging.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use super::failure::Failure;
use super::odata::edm::EntitySet;
use super::odata::filter;
use super::odata::query::Query;
use super::odata::value::{Key, Row};
use super::odata::{Page, Service};
use super::rules;
use super::settings::TenantSettings;
use super::view::View;
use crate::http::Request;
use crate::locked;
use crate::random::Random;
use crate::settings::{FaultKind, lists};

/// So many snapshots of one set, left at their first page, block further ones.
const MOST_ABANDONED: usize = 10;
const BLOCK: Duration = Duration::from_secs(30 * 60);

#[derive(Default)]
pub struct Snapshots {
    open: HashMap<u64, Snapshot>,
    blocked: HashMap<String, Instant>,
}

struct Snapshot {
    set: String,
    keys: Vec<Key>,
    used: Instant,
    read_on: bool,
}

impl Snapshots {
    pub fn evict(&mut self) {
        self.open.clear();
    }

    pub fn unblock(&mut self) {
        self.open.retain(|_, snapshot| snapshot.read_on);
        self.blocked.clear();
    }

    fn start(&mut self, set: &EntitySet, rows: &[Row]) -> Result<u64, Failure> {
        let is_abandoned = |each: &&Snapshot| each.set == set.name && !each.read_on;
        if self.open.values().filter(is_abandoned).count() >= MOST_ABANDONED {
            self.blocked.entry(set.name.clone()).or_insert_with(Instant::now);
        }
        self.blocked.retain(|_, since| since.elapsed() < BLOCK);
        if self.blocked.contains_key(&set.name) {
            let message = "Too many snapshots were started and not read. Try again in 30 minutes.";
            return Err(Failure::new(StatusCode::BAD_REQUEST, "COE_SNAPSHOT_BAD_REQUEST", message));
        }
        let (id, keys) =
            (Random::unseeded().next(), rows.iter().map(|row| set.key_of(row)).collect());
        self.open.insert(
            id,
            Snapshot { set: set.name.clone(), keys, used: Instant::now(), read_on: false },
        );
        Ok(id)
    }
}

/// What a `$skiptoken` holds.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Token {
    start_row: usize,
    end_row: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    snapshot: Option<u64>,
    /// The last key of a cursor's page.
    #[serde(skip_serializing_if = "Option::is_none")]
    after: Option<String>,
}

/// One request for a page of a set.
pub struct Pager<'a> {
    pub view: &'a View<'a>,
    pub set: &'a EntitySet,
    pub request: &'a Request,
    pub settings: &'a TenantSettings,
    pub snapshots: &'a Mutex<Snapshots>,
    pub fault: FaultKind,
}

impl Pager<'_> {
    /// The page, and the name of the mode that was really used.
    pub fn page(&self, query: &mut Query) -> Result<(Page, &'static str), Failure> {
        let token = self.token()?;
        let has_snapshots =
            rules::has_snapshots(self.set) && !lists(&self.settings.no_snapshots, &self.set.name);
        match self.request.parameter("paging") {
            Some(_) if query.top.is_some() || query.skip.is_some() => {
                Err(Failure::bad_request("Server paging cannot be used with $top or $skip."))
            }
            Some("snapshot") if has_snapshots => Ok((self.by_snapshot(query, token)?, "snapshot")),
            Some("cursor") if rules::has_cursors(self.set) && query.order.is_empty() => {
                Ok((self.by_cursor(query, token)?, "cursor"))
            }
            None | Some("snapshot") => Ok((self.by_offset(query, token)?, "offset")),
            Some(mode) => Err(Failure::unsupported(&format!("paging={mode} for this query."))),
        }
    }

    /// The token sent or, for a first page, one that starts at row 0. Either way, with this page's end.
    fn token(&self) -> Result<Token, Failure> {
        let most = usize::from(self.settings.page_size);
        let size = match self.request.parameter("customPageSize").map(str::parse::<usize>) {
            None => most,
            Some(Ok(size)) if size > 0 => size.min(most),
            Some(_) => return Err(Failure::bad_request("Invalid customPageSize.")),
        };
        let token = match self.request.parameter("$skiptoken") {
            None => Some(Token::default()),
            Some(text) => {
                STANDARD.decode(text).ok().and_then(|json| serde_json::from_slice(&json).ok())
            }
        };
        let token = token.ok_or_else(|| Failure::bad_request("Invalid $skiptoken."))?;
        Ok(Token { end_row: token.start_row.saturating_add(size), ..token })
    }

    fn is_unstable(&self) -> bool {
        lists(&self.settings.unstable_sets, &self.set.name)
    }

    /// Without `$orderby` the order is not the key's.
    fn ordered(&self, query: &mut Query) -> Result<Vec<Row>, Failure> {
        let mut rows = self.view.find(self.set, query.filter.take())?;
        rows.reverse();
        if !self.is_unstable() {
            query.sort(&mut rows);
        }
        Ok(rows)
    }

    fn by_offset(&self, query: &mut Query, token: Token) -> Result<Page, Failure> {
        let mut rows = self.ordered(query)?;
        let (total, skip) = (rows.len(), query.skip.unwrap_or(0));
        if self.is_unstable() && skip.saturating_add(token.start_row) > 0 {
            Random::unseeded().shuffle(&mut rows);
        }
        let wanted = total.saturating_sub(skip).min(query.top.unwrap_or(total));
        let rows =
            rows.into_iter().skip(skip).take(wanted.min(token.end_row)).skip(token.start_row);
        let next = (token.end_row < wanted).then(|| self.link(token));
        Ok(Page { rows: rows.collect(), count: query.inline_count.then_some(total), next })
    }

    fn by_cursor(&self, query: &mut Query, token: Token) -> Result<Page, Failure> {
        let set = self.set;
        let rows = self.view.find(set, query.filter.take())?;
        let after = token.after.as_ref().map(|text| filter::key(text, set)).transpose()?;
        let rest = &rows[rows.partition_point(|row| Some(set.key_of(row)) <= after)..];
        let page = &rest[..rest.len().min(token.end_row - token.start_row)];
        let next = page.last().filter(|_| page.len() < rest.len()).map(|last| {
            let parts = set.key.iter().map(|at| {
                let property = &set.properties[*at];
                format!("{}={}", property.name, last[*at].literal(property.kind))
            });
            self.link(Token { after: Some(parts.collect::<Vec<_>>().join(",")), ..token })
        });
        Ok(Page { rows: page.to_vec(), count: query.inline_count.then_some(rows.len()), next })
    }

    /// The keys are fixed by the first page. The rows are as they are now, and those that went are left out.
    fn by_snapshot(&self, query: &mut Query, token: Token) -> Result<Page, Failure> {
        let id = match token.snapshot {
            Some(id) => id,
            None => {
                let rows = self.ordered(query)?;
                locked(self.snapshots).start(self.set, &rows)?
            }
        };
        let is_later_page = token.snapshot.is_some();
        let mut snapshots = locked(self.snapshots);
        snapshots.open.retain(|other, snapshot| {
            let is_alive = snapshot.used.elapsed() < self.settings.snapshot_life;
            if *other == id {
                !is_later_page || is_alive && self.fault != FaultKind::LostSnapshot
            } else {
                is_alive
            }
        });
        let snapshot = snapshots.open.get_mut(&id).ok_or_else(|| {
            Failure::server(
                "[SNP] The snapshot has expired or cannot be found. Start the query again.",
            )
        })?;
        (snapshot.used, snapshot.read_on) = (Instant::now(), is_later_page);
        let table = self.view.store.table(self.set);
        let keys = snapshot.keys.iter().take(token.end_row).skip(token.start_row);
        let rows = keys.filter_map(|key| table.rows.get(key)).cloned().collect();
        let total = snapshot.keys.len();
        let next =
            (token.end_row < total).then(|| self.link(Token { snapshot: Some(id), ..token }));
        if next.is_none() {
            snapshots.open.remove(&id);
        }
        Ok(Page { rows, count: query.inline_count.then_some(total), next })
    }

    /// The address of the page after the token's.
    fn link(&self, token: Token) -> String {
        let end_row = token.end_row.saturating_add(token.end_row - token.start_row);
        let token = Token { start_row: token.end_row, end_row, ..token };
        let token = STANDARD.encode(serde_json::to_vec(&token).unwrap_or_default());
        let token = format!("$skiptoken={}", token.replace('+', "%2B").replace('=', "%3D"));
        let is_kept = |pair: &&str| {
            !pair.is_empty()
                && !pair.starts_with("$skiptoken=")
                && !pair.starts_with("%24skiptoken=")
        };
        let pairs: Vec<_> =
            self.request.query.split('&').filter(is_kept).chain([&*token]).collect();
        format!("{}/{}?{}", self.view.root(), self.set.name, pairs.join("&"))
    }
}
