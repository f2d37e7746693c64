//! Groups digests by key in bounded memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use adapter_api::{Error, Result};
use dataset::Table;

use super::digest::Digest;

/// How many digests are sorted at once.
const BUCKET: u64 = if cfg!(test) { 100 } else { 1_000_000 };

/// What all buckets together hold before they are written.
const BUFFER_BYTES: usize = if cfg!(test) { 1 } else { 32 << 20 };

pub enum Spill {
    Memory(Vec<Digest>),
    Disk { file: File, buckets: Vec<Bucket>, written: u64 },
}

#[derive(Default, Clone)]
pub struct Bucket {
    buffer: Vec<u8>,
    /// Offsets and lengths in the file.
    chunks: Vec<(u64, usize)>,
}

impl Spill {
    pub fn new(table: &Table, expected: u64) -> Result<Self> {
        if expected <= BUCKET {
            return Ok(Self::Memory(Vec::new()));
        }
        let buckets = vec![Bucket::default(); expected.div_ceil(BUCKET) as usize];
        Ok(Self::Disk { file: table.scratch()?, buckets, written: 0 })
    }

    pub fn extend(&mut self, digests: &[Digest]) -> Result<()> {
        match self {
            Self::Memory(all) => all.extend(digests),
            Self::Disk { file, buckets, written } => {
                let count = buckets.len();
                let chunk_bytes = (BUFFER_BYTES / count).clamp(1024, 1 << 20);
                for digest in digests {
                    let bucket = &mut buckets[digest.key as usize % count];
                    digest.encode(&mut bucket.buffer);
                    if bucket.buffer.len() >= chunk_bytes {
                        file.write_all(&bucket.buffer).map_err(failed)?;
                        bucket.chunks.push((*written, bucket.buffer.len()));
                        *written += bucket.buffer.len() as u64;
                        bucket.buffer.clear();
                    }
                }
            }
        }
        Ok(())
    }

    /// Hands over the digests of each key, sorted.
    pub fn for_each_key(self, mut each: impl FnMut(&[Digest])) -> Result<()> {
        let mut visit = |digests: &mut [Digest]| {
            digests.sort_unstable();
            digests.chunk_by(|a, b| a.key == b.key).for_each(&mut each);
        };
        match self {
            Self::Memory(mut all) => visit(&mut all),
            Self::Disk { mut file, buckets, .. } => {
                let mut digests = Vec::new();
                for Bucket { mut buffer, chunks } in buckets {
                    digests.clear();
                    digests.extend(buffer.as_chunks().0.iter().map(Digest::decode));
                    for (offset, length) in chunks {
                        buffer.resize(length, 0);
                        file.seek(SeekFrom::Start(offset)).map_err(failed)?;
                        file.read_exact(&mut buffer).map_err(failed)?;
                        digests.extend(buffer.as_chunks().0.iter().map(Digest::decode));
                    }
                    visit(&mut digests);
                }
            }
        }
        Ok(())
    }
}

fn failed(error: io::Error) -> Error {
    Error::storage(format!("scratch space: {error}"))
        .remedy("Free some disk space and run again; nothing is lost.")
}
