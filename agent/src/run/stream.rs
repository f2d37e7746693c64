//! Follows a source until stopped.

use std::time::Duration;

use adapter_api::{ErrorKind, Result};
use engine::{Job, Outcome, Stream};
use tokio::time::{Instant, sleep_until};

const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Calls `polled` after each poll, also an empty one. Once `job.cancel` fires it returns the totals.
pub async fn follow(job: Job, polled: impl Fn(&Outcome) + Send + Sync) -> Result<Outcome> {
    let interval = job.config.poll_interval.map_or(POLL_INTERVAL, |span| span.0);
    let cancel = job.cancel.clone();
    let mut stream = Stream::open(job).await?;
    let mut totals: Option<Outcome> = None;
    loop {
        let began = Instant::now();
        let poll;
        (stream, poll) = match (stream.poll().await, totals.as_ref()) {
            (Err(error), Some(totals)) if error.kind == ErrorKind::Cancelled => {
                return Ok(totals.clone());
            }
            (poll, _) => poll?,
        };
        polled(&poll);
        let has_more = poll.unfinished || stream.is_behind();
        let sum = match totals.take() {
            Some(before) => before.and_then(poll),
            None => poll,
        };
        // Each poll has shown its own.
        let sum = totals.insert(Outcome { warnings: Vec::new(), ..sum });
        let due = if has_more { began } else { began + interval };
        if cancel.run_until_cancelled(sleep_until(due)).await.is_none() {
            return Ok(sum.clone());
        }
    }
}
