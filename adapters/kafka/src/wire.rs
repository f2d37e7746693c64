//! Kafka's primitive types, in their forms without tagged fields.

use adapter_api::{Error, Result};
use bytes::{Buf, BufMut, Bytes};

pub trait Put: BufMut {
    fn put_text(&mut self, text: &str) {
        self.put_i16(text.len() as i16);
        self.put_slice(text.as_bytes());
    }

    fn put_blob(&mut self, bytes: &[u8]) {
        self.put_i32(bytes.len() as i32);
        self.put_slice(bytes);
    }

    /// A count or a length within a record, as a zigzag varint.
    fn put_count(&mut self, count: usize) {
        let mut rest = count << 1;
        while rest >= 0x80 {
            self.put_u8(rest as u8 | 0x80);
            rest >>= 7;
        }
        self.put_u8(rest as u8);
    }

    fn put_counted(&mut self, bytes: &[u8]) {
        self.put_count(bytes.len());
        self.put_slice(bytes);
    }
}

impl Put for Vec<u8> {}

/// The unread part of a message.
pub struct Fields(pub Bytes);

pub fn malformed() -> Error {
    Error::source("the reply is not one of a Kafka broker")
        .remedy("Check the brokers' ports, and whether they expect `tls: true`.")
}

impl Fields {
    pub fn take(&mut self, length: usize) -> Result<Bytes> {
        (length <= self.0.len()).then(|| self.0.split_to(length)).ok_or_else(malformed)
    }

    pub fn short(&mut self) -> Result<i16> {
        Ok(self.take(2)?.get_i16())
    }

    pub fn int(&mut self) -> Result<i32> {
        Ok(self.take(4)?.get_i32())
    }

    /// A null is empty.
    pub fn text(&mut self) -> Result<String> {
        let length = self.short()?.max(0);
        Ok(String::from_utf8_lossy(&self.take(length as usize)?).into_owned())
    }

    pub fn blob(&mut self) -> Result<Bytes> {
        let length = self.int()?.max(0);
        self.take(length as usize)
    }

    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..self.int()?).map(|_| item(self)).collect()
    }
}
