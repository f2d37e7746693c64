//! Puts the journal's write-ahead log on disk, for all the calls that wait for it at once.
//!
//! SQLite would do so inside each commit, where the ends of calls, which need not wait, would too.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

/// How long a write that nobody waits for may stay off the disk.
const AT_LEISURE: Duration = Duration::from_millis(100);

/// Told whether all that was committed before it was queued is on disk.
pub type Waiter = Box<dyn FnOnce(Result<(), &io::Error>) + Send>;

/// The database must be open, and stay so: SQLite removes the log with its last connection.
pub fn start(database: &Path) -> io::Result<Sender<Vec<Waiter>>> {
    let log = File::open(database.with_extension("db-wal"))?;
    File::open(database.parent().unwrap_or(database))?.sync_all()?;
    let (commits, queue) = mpsc::channel();
    let thread = std::thread::Builder::new().name("journal-flush".into());
    thread.spawn(move || flush(&queue, || log.sync_data()))?;
    Ok(commits)
}

fn flush(commits: &Receiver<Vec<Waiter>>, sync: impl Fn() -> io::Result<()>) {
    let mut state = Ok(());
    while let Ok(mut waiting) = commits.recv() {
        let due = Instant::now() + AT_LEISURE;
        while waiting.is_empty() && Instant::now() < due {
            match commits.recv_timeout(due.saturating_duration_since(Instant::now())) {
                Ok(more) => waiting = more,
                Err(RecvTimeoutError::Timeout | RecvTimeoutError::Disconnected) => break,
            }
        }
        waiting.extend(commits.try_iter().flatten());
        // A failed sync may have lost pages, and the log cannot be read past a gap.
        state = state.and_then(|()| sync());
        waiting.into_iter().for_each(|waiter| waiter(state.as_ref().copied()));
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn waiters_share_a_sync_and_none_is_trusted_after_a_failure() {
        let ((commits, queue), (tell, told)) = (mpsc::channel(), mpsc::channel());
        let waiter = || -> Vec<Waiter> {
            let tell = tell.clone();
            vec![Box::new(move |result| tell.send(result.is_ok()).unwrap())]
        };
        [Vec::new(), waiter(), waiter()].into_iter().for_each(|it| commits.send(it).unwrap());
        let flusher = std::thread::spawn(move || {
            let syncs = Cell::new(0);
            flush(&queue, || match syncs.replace(syncs.get() + 1) {
                1 => Err(io::ErrorKind::StorageFull.into()),
                _ => Ok(()),
            });
        });
        assert_eq!([told.recv(), told.recv()], [Ok(true), Ok(true)]);
        for _ in 0..2 {
            commits.send(waiter()).unwrap();
            assert_eq!(told.recv(), Ok(false));
        }
        drop(commits);
        flusher.join().unwrap();
    }
}
