//! Chooses the requests that fail, and spoils their replies on the wire.

use std::io;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use futures::stream::{self, StreamExt};

use crate::Settings;
use crate::http::{Reply, Request};
use crate::random::Random;
use crate::settings::{FaultKind, When};

/// An oversized reply goes on with this many blocks of blanks: 4 GiB.
const FILLER_BLOCKS: usize = 1 << 16;
const FILLER_BLOCK_BYTES: usize = 1 << 16;

pub(crate) struct Schedule {
    seen: u64,
    random: Random,
}

impl Schedule {
    pub fn new(settings: &Settings) -> Self {
        Self { seen: 0, random: Random::seeded(settings.seed.unwrap_or(1).into()) }
    }

    /// The first of the listed faults that applies to this request.
    pub fn next(&mut self, settings: &Settings, request: &Request) -> FaultKind {
        let marker = settings.fault_on.as_str();
        if settings.faults.is_empty()
            || !(request.path.contains(marker)
                || request.query.contains(marker)
                || String::from_utf8_lossy(&request.body).contains(marker))
        {
            return FaultKind::None;
        }
        self.seen += 1;
        let chosen = settings.faults.iter().find(|fault| match fault.when {
            When::Nth(count) => self.seen == count,
            When::From(count) => self.seen >= count,
            When::Share(share) => self.random.chance(share),
        });
        chosen.map_or(FaultKind::None, |fault| fault.kind)
    }
}

/// The reply of something in front of the system, where the fault keeps the request from reaching it.
pub(crate) fn intercept(fault: FaultKind) -> Option<Reply> {
    match fault {
        FaultKind::Html => {
            Some(Reply::page(StatusCode::INTERNAL_SERVER_ERROR, "Application Server Error"))
        }
        FaultKind::LoginPage => Some(Reply::page(StatusCode::OK, "Sign in to your account")),
        FaultKind::Down => {
            Some(Reply::page(StatusCode::SERVICE_UNAVAILABLE, "Service Unavailable"))
        }
        _ => None,
    }
}

pub(crate) fn send(reply: Reply, fault: FaultKind) -> Response {
    let mut response = Response::builder().status(reply.status);
    for (name, value) in reply.headers {
        response = response.header(name, value);
    }
    let whole = Bytes::from(reply.body);
    let half = whole.slice(..whole.len() / 2);
    let first_half = stream::iter([Ok::<_, io::Error>(half.clone())]);
    let hang_up = || io::Error::from(io::ErrorKind::ConnectionReset);
    let body = match fault {
        FaultKind::Truncated => Body::from(half),
        FaultKind::Drop => Body::from_stream(stream::iter([Err::<Bytes, _>(hang_up())])),
        FaultKind::Cut => {
            response = response.header("content-length", whole.len());
            Body::from_stream(first_half.chain(stream::once(async move {
                // The pause lets the first half leave before the connection goes.
                tokio::time::sleep(Duration::from_millis(20)).await;
                Err(hang_up())
            })))
        }
        FaultKind::Oversized => {
            let filler = stream::repeat(Bytes::from(vec![b' '; FILLER_BLOCK_BYTES]));
            Body::from_stream(first_half.chain(filler.take(FILLER_BLOCKS).map(Ok)))
        }
        _ => Body::from(whole),
    };
    response.body(body).unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}
