//! Metadata and Produce, and what their error codes mean.

use adapter_api::{Error, ErrorKind, Result};
use bytes::BufMut;

use crate::broker::{Address, Broker};
use crate::unavailable;
use crate::wire::{Put, malformed};

const PRODUCE: i16 = 0;
const METADATA: i16 = 3;
const ALL_REPLICAS: i16 = -1;
const REPLICATION_MILLIS: i32 = 30_000;

/// Keeps a request far below a broker's usual limit of 100 MB.
pub const MOST_BATCHES: usize = 16;

pub struct Cluster {
    brokers: Vec<(i32, Address)>,
    /// For each partition, its broker.
    pub leaders: Vec<i32>,
}

impl Cluster {
    pub fn address(&self, broker: i32) -> Result<&Address> {
        let found = self.brokers.iter().find(|(id, _)| *id == broker);
        found
            .map(|(_, address)| address)
            .ok_or_else(|| unavailable("a partition has no leader".into()))
    }
}

pub async fn metadata(broker: &mut Broker, topic: &str, may_create: bool) -> Result<Cluster> {
    let version = broker.newest_version(METADATA).unwrap_or(4).clamp(1, 4);
    let mut body = Vec::new();
    body.put_i32(1);
    body.put_text(topic);
    body.extend((version >= 4).then_some(u8::from(may_create)));
    let mut reply = broker.ask(METADATA, version, &body).await?;
    if version >= 3 {
        let _throttled = reply.int()?;
    }
    let brokers = reply.list(|it| {
        let (id, host, port, _rack) = (it.int()?, it.text()?, it.int()?, it.text()?);
        Ok((id, Address { host, port: port.try_into().map_err(|_| malformed())? }))
    })?;
    if version >= 2 {
        let _cluster = reply.text()?;
    }
    let _controller = reply.int()?;
    let mut topics = reply.list(|it| {
        let (code, _name, _is_internal) = (it.short()?, it.text()?, it.take(1)?);
        check(code, topic)?;
        it.list(|partition| {
            let (_code, number, leader) = (partition.short()?, partition.int()?, partition.int()?);
            let (_replicas, _in_sync) =
                (partition.list(|it| it.int())?, partition.list(|it| it.int())?);
            Ok((number, leader))
        })
    })?;
    let mut partitions = topics.pop().unwrap_or_default();
    partitions.sort_unstable();
    // A key's partition follows from their number, so a partial list will not do.
    if partitions.is_empty() || !(0..).zip(&partitions).all(|(place, (number, _))| place == *number)
    {
        return Err(unavailable(format!("the partitions of the topic {topic} are not ready")));
    }
    Ok(Cluster { brokers, leaders: partitions.into_iter().map(|(_, leader)| leader).collect() })
}

pub async fn produce(broker: &mut Broker, topic: &str, batches: &[(i32, Vec<u8>)]) -> Result<()> {
    const NO_TRANSACTION: i16 = -1;
    let mut body = Vec::new();
    body.put_i16(NO_TRANSACTION);
    body.put_i16(ALL_REPLICAS);
    body.put_i32(REPLICATION_MILLIS);
    body.put_i32(1);
    body.put_text(topic);
    body.put_i32(batches.len() as i32);
    for (partition, batch) in batches {
        body.put_i32(*partition);
        body.put_blob(batch);
    }
    let stored = broker.ask(PRODUCE, 3, &body).await?.list(|it| {
        it.text()?;
        it.list(|partition| {
            let (number, code, _offset_and_time) =
                (partition.int()?, partition.short()?, partition.take(16)?);
            check(code, topic).map(|()| number)
        })
    })?;
    let stored = stored.concat();
    match batches.iter().all(|(partition, _)| stored.contains(partition)) {
        true => Ok(()),
        false => Err(unavailable(format!("Kafka did not confirm every partition of {topic}"))),
    }
}

fn check(code: i16, topic: &str) -> Result<()> {
    use ErrorKind::{Config, Forbidden, Unavailable};
    let (kind, problem, remedy) = match code {
        0 => return Ok(()),
        3 => (Unavailable, "does not exist", "Create it."),
        10 | 18 => (
            Config,
            "takes no batch this large",
            "Raise its max.message.bytes, or drop long columns.",
        ),
        29 | 31 => (Forbidden, "is closed to this user", "Grant it Describe and Write."),
        17 | 35 | 43 | 44 | 87 => {
            (Config, "does not take these messages", "Look in the broker's log.")
        }
        19 | 20 => (Unavailable, "has too few replicas in sync", "Try again later."),
        _ => (Unavailable, "is not available", "Try again later."),
    };
    Err(Error::new(kind, format!("the topic {topic} {problem} (Kafka error {code})"))
        .remedy(remedy))
}
