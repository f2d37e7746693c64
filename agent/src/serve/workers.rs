//! Threads of their own for syncs. Decoding a page holds a thread for tens of milliseconds, and on
//! the server's threads a webhook would wait that long at each of its steps.

use adapter_api::{Error, Result};
use tokio::runtime::{Builder, Handle, Runtime};

pub struct Workers {
    pub handle: Handle,
    runtime: Option<Runtime>,
}

impl Workers {
    pub fn start() -> Result<Self> {
        let built = Builder::new_multi_thread().thread_name("sync").enable_all().build();
        let runtime = built.map_err(|error| Error::storage(format!("cannot start: {error}")))?;
        Ok(Self { handle: runtime.handle().clone(), runtime: Some(runtime) })
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        // Simply dropping it would block, which async code may not.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
