//! A query's pages, by the server's links and, where it may send none, by `$top` and `$skip`.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use adapter_api::{Error, ErrorKind};
use adapter_http::{Reply, Url};
use xxhash_rust::xxh3::xxh3_64;

use crate::decode::peek_next;
use crate::service::Pending;
use crate::{Decoder, Fault, Page, Query, Service};

/// Servers do send empty pages with a link, but not without end.
const MAX_EMPTY_PAGES: usize = 1000;

const LONGEST_PREPARATION: Duration = Duration::from_secs(1800);

pub struct Pages {
    service: Service,
    decoder: Arc<Decoder>,
    headers: Vec<(&'static str, String)>,
    next: Option<Url>,
    /// The request for `next`, where it was sent ahead.
    pending: Option<Pending>,
    prefetch: bool,
    visited: HashSet<u64>,
    empty_pages: usize,
    windows: Option<Windows>,
}

/// Paging by `$top` and `$skip`.
struct Windows {
    query: Query,
    size: u64,
    /// Records so far, in all and in this window.
    delivered: u64,
    in_window: u64,
    followed_link: bool,
    count: Option<u64>,
    /// A hash of the first page of the last window.
    opening: u64,
}

impl Pages {
    /// With a `window`, asks for that many records at a time until the query's own `top` is reached.
    pub fn of(
        service: &Service,
        query: &Query,
        window: Option<u64>,
        decoder: Arc<Decoder>,
    ) -> Self {
        let windows = window.map(|size| Windows {
            query: query.clone(),
            size: size.max(1),
            delivered: 0,
            in_window: 0,
            followed_link: false,
            count: None,
            opening: 0,
        });
        let url = service.url(&windows.as_ref().map_or_else(|| query.clone(), Windows::current));
        Self { windows, ..Self::from_url(service, url, Service::headers(query), decoder) }
    }

    /// Starts at a link, such as a delta link, and follows only the server's links.
    pub fn from_url(
        service: &Service,
        url: Url,
        headers: Vec<(&'static str, String)>,
        decoder: Arc<Decoder>,
    ) -> Self {
        Self {
            service: service.clone(),
            decoder,
            headers,
            visited: HashSet::from([xxh3_64(url.as_str().as_bytes())]),
            next: Some(url),
            pending: None,
            prefetch: true,
            empty_pages: 0,
            windows: None,
        }
    }

    /// Asks for a page only when it is wanted, not while the one before is decoded.
    #[must_use]
    pub fn on_demand(mut self) -> Self {
        self.prefetch = false;
        self
    }

    /// The next page, with the reply that it came in.
    pub async fn next(&mut self) -> Result<Option<(Page, Reply)>, Fault> {
        let Some(url) = self.next.take() else { return Ok(None) };
        let pending = self.pending.take().unwrap_or_else(|| self.service.start(url, &self.headers));
        let reply = self.when_ready(pending.reply().await?).await?;
        expect_json(&reply)?;

        let link = self.prefetch.then(|| peek_next(&reply.body)).flatten();
        let link = link.filter(|link| !is_delta_link(link));
        let guess = link.and_then(|link| self.service.follow(&reply.url, &link).ok());
        let guess = guess.filter(|url| !self.visited.contains(&xxh3_64(url.as_str().as_bytes())));
        let ahead = guess.map(|url| (self.service.start(url.clone(), &self.headers), url));
        let mut page = self
            .decoder
            .page(&reply.body)
            .map_err(|error| Error { message: reply.redact(&error.message), ..error })?;
        page.delta = page.delta.or(page.next.take_if(|link| is_delta_link(link)));

        let rows = page.rows.num_rows() as u64;
        if let Some(windows) = &mut self.windows
            && !windows.take(&page, &reply)?
        {
            return Ok(None);
        }
        self.empty_pages = if rows == 0 { self.empty_pages + 1 } else { 0 };
        self.next = match (&page.next, &mut self.windows) {
            (_, Some(windows)) if windows.wanted() == 0 => None,
            (Some(link), _) => Some(self.service.follow(&reply.url, link)?),
            (None, Some(windows)) => windows.advance().map(|query| self.service.url(&query)),
            (None, None) => None,
        };
        if let Some(url) = &self.next {
            if !self.visited.insert(xxh3_64(url.as_str().as_bytes()))
                || self.empty_pages > MAX_EMPTY_PAGES
            {
                return Err(endless().into());
            }
            self.pending = match ahead {
                Some((pending, guessed)) if guessed == *url => Some(pending),
                _ => self.prefetch.then(|| self.service.start(url.clone(), &self.headers)),
            };
        }
        Ok(Some((page, reply)))
    }

    /// Asks again for as long as the server answers 202, that it is still preparing the page.
    async fn when_ready(&self, mut reply: Reply) -> Result<Reply, Fault> {
        let started = Instant::now();
        while reply.status == 202 {
            let wait = reply.retry_after().unwrap_or(Duration::from_secs(2));
            let wait = wait.clamp(Duration::from_millis(100), LONGEST_PREPARATION);
            if started.elapsed() + wait >= LONGEST_PREPARATION {
                let message = "the server needs more than 30 minutes to prepare a page";
                let error = Error::new(ErrorKind::Unavailable, message).remedy("Try again later.");
                return Err(error.into());
            }
            tokio::time::sleep(wait).await;
            let url = match reply.header("location") {
                Some(monitor) => self.service.follow(&reply.url, monitor)?,
                None => reply.url.clone(),
            };
            reply = self.service.get(url, &self.headers).await?;
        }
        Ok(reply)
    }
}

/// Some services write the link to the next delta where that to the next page belongs.
fn is_delta_link(link: &str) -> bool {
    link.contains("deltatoken=") && !link.contains("skiptoken=") && !link.contains("skip=")
}

pub(crate) fn endless() -> Error {
    Error::source("the server's links to the next page run in a loop")
        .remedy("Try another pageSize, and report it to the service's owner.")
}

pub(crate) fn expect_json(reply: &Reply) -> Result<(), Error> {
    let body = reply.body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&reply.body);
    match body.trim_ascii_start() {
        [b'<', ..] if reply.is_html() => Err(reply.error()),
        [b'<', ..] => Err(Error::source("the server answered with Atom or other XML, although JSON was asked for")
            .remedy("Have JSON enabled for the service, or check that no proxy drops the Accept header and $format.")),
        [b'{' | b'[', ..] => Ok(()),
        _ => Err(Error::source(format!("the reply is not JSON: {}", reply.summary()))),
    }
}

impl Windows {
    fn wanted(&self) -> u64 {
        self.query.top.map_or(u64::MAX, |top| top.saturating_sub(self.delivered))
    }

    fn current(&self) -> Query {
        Query {
            top: Some(self.size.min(self.wanted())),
            skip: self.query.skip + self.delivered,
            count: self.query.count && self.delivered == 0,
            ..self.query.clone()
        }
    }

    /// Counts a page in. `false` if it repeats the last window, as when the server ignores `$skip`.
    fn take(&mut self, page: &Page, reply: &Reply) -> Result<bool, Error> {
        if self.in_window == 0 && page.next.is_none() && page.rows.num_rows() > 0 {
            let opening = xxh3_64(&reply.body);
            if std::mem::replace(&mut self.opening, opening) == opening {
                if self.delivered < self.size {
                    return Ok(false);
                }
                return Err(Error::source("the server neither pages nor honours $skip")
                    .remedy("Set a pageSize above the number of records."));
            }
        }
        self.delivered += page.rows.num_rows() as u64;
        self.in_window += page.rows.num_rows() as u64;
        self.followed_link |= page.next.is_some();
        self.count = page.count.or(self.count);
        Ok(true)
    }

    /// The next window, unless this one was the last. A server may cap a window without a word, so a
    /// short one is the last only if the count or the server's own paging says so.
    fn advance(&mut self) -> Option<Query> {
        let rows = std::mem::take(&mut self.in_window);
        let is_short = match self.count {
            Some(count) => self.query.skip + self.delivered < count,
            None => !self.followed_link,
        };
        // Some services count only the window, so a full one is the last only if it came in pages.
        let may_go_on = is_short || !self.followed_link || self.count.is_none();
        ((rows == self.size && may_go_on) || (is_short && (1..self.size).contains(&rows)))
            .then(|| self.current())
    }
}
