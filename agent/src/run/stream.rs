//! Follows a source until stopped.

use std::time::Duration;

use adapter_api::{ErrorKind, Result};
use engine::{Job, Outcome, Start};

const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Calls `polled` after each poll, also an empty one. Once `job.cancel` fires it returns the totals.
pub async fn follow(job: Job, polled: impl Fn(&Outcome) + Send + Sync) -> Result<Outcome> {
    let interval = job.config.poll_interval.map_or(POLL_INTERVAL, |span| span.0);
    let mut totals = engine::sync(job.clone(), Start::default()).await?;
    polled(&totals);
    while job.cancel.run_until_cancelled(tokio::time::sleep(interval)).await.is_some() {
        let poll = match engine::sync(job.clone(), Start::default()).await {
            Err(error) if error.kind == ErrorKind::Cancelled => break,
            poll => poll?,
        };
        polled(&poll);
        let (read, rows) = (totals.read + poll.read, totals.rows + poll.rows);
        totals = Outcome { read, rows, deleted: totals.deleted + poll.deleted, ..poll };
    }
    Ok(totals)
}
