//! Streams written as ordinary async code.

use adapter_api::Error;
use futures::channel::mpsc;
use futures::stream::BoxStream;
use futures::{FutureExt, SinkExt, StreamExt};

use crate::Fault;

pub type Items<'a, T> = BoxStream<'a, Result<T, Fault>>;

pub struct Out<T>(mpsc::Sender<T>);

impl<T> Out<T> {
    /// Returns once the consumer has taken the item.
    pub async fn give(&mut self, item: T) -> Result<(), Fault> {
        self.0.send(item).await.map_err(|_| Error::cancelled().into())
    }
}

/// The items that `work` gives, and then its error if it fails.
pub fn generate<'a, T: Send + 'a, F>(work: impl FnOnce(Out<T>) -> F) -> Items<'a, T>
where
    F: Future<Output = Result<(), Fault>> + Send + 'a,
{
    let (sender, receiver) = mpsc::channel(0);
    let failure = work(Out(sender)).into_stream().filter_map(|end| std::future::ready(end.err()));
    futures::stream::select(receiver.map(Ok), failure.map(Err)).boxed()
}
