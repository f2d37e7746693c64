//! The bound on requests to one system, shared by all of a project's processes.
//!
//! A request holds the lock of one of `limit` files. The kernel frees the locks of a process that dies.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use adapter_api::{Error, Result};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::state::{POLL, held, lock_or_give_up, open_lock, storage_error, try_lock};

pub struct Slots {
    folder: PathBuf,
    limit: usize,
    permits: Semaphore,
    /// Held while waiting for a slot, so that a busy process cannot take back each one that it frees.
    turnstile: tokio::sync::Mutex<Option<File>>,
    unused: Mutex<Vec<File>>,
}

pub struct Slot<'a> {
    slots: &'a Slots,
    file: Option<File>,
    _permit: SemaphorePermit<'a>,
}

struct Unlock<'a>(&'a File);

impl Slots {
    pub fn new(folder: PathBuf, limit: usize) -> Self {
        let permits = Semaphore::new(limit);
        Self { folder, limit, permits, turnstile: Default::default(), unused: Default::default() }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub async fn take(&self) -> Result<Slot<'_>> {
        let permit = self.permits.acquire().await.map_err(|_| Error::cancelled())?;
        let file = self.wait().await.map_err(|error| storage_error(&self.folder, error))?;
        Ok(Slot { slots: self, file: Some(file), _permit: permit })
    }

    async fn wait(&self) -> io::Result<File> {
        let mut turnstile = self.turnstile.lock().await;
        let turnstile = match &mut *turnstile {
            Some(file) => file,
            unopened => {
                let open = |index: usize| open_lock(&self.folder.join(index.to_string()));
                *held(&self.unused) = (0..self.limit).map(open).collect::<io::Result<_>>()?;
                unopened.insert(open_lock(&self.folder.join("turnstile"))?)
            }
        };
        let turn = Unlock(turnstile);
        lock_or_give_up(turn.0, Duration::from_secs(1)).await?;
        loop {
            if let Some(file) = self.lock_any()? {
                return Ok(file);
            }
            tokio::time::sleep(POLL).await;
        }
    }

    fn lock_any(&self) -> io::Result<Option<File>> {
        let mut unused = held(&self.unused);
        for index in 0..unused.len() {
            if try_lock(&unused[index])? {
                return Ok(Some(unused.swap_remove(index)));
            }
        }
        Ok(None)
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        if let Some(file) = self.file.take() {
            drop(Unlock(&file));
            held(&self.slots.unused).push(file);
        }
    }
}

impl Drop for Unlock<'_> {
    fn drop(&mut self) {
        // Unlocking an open file does not fail.
        let _ = self.0.unlock();
    }
}
