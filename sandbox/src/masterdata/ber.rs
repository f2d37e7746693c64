//! As much of BER as LDAP needs.

use std::io::Read;

pub const INTEGER: u8 = 0x02;
pub const OCTETS: u8 = 0x04;
pub const ENUMERATED: u8 = 0x0a;
pub const SEQUENCE: u8 = 0x30;
pub const SET: u8 = 0x31;
const LARGEST: usize = 1 << 20;

pub struct Element {
    pub tag: u8,
    pub content: Vec<u8>,
}

impl Element {
    pub fn read(from: &mut impl Read) -> Option<Self> {
        let mut head = [0; 2];
        from.read_exact(&mut head).ok()?;
        let mut length = usize::from(head[1]);
        if length > 0x80 {
            let mut bytes = [0; 4];
            from.read_exact(&mut bytes[4usize.checked_sub(length - 0x80)?..]).ok()?;
            length = u32::from_be_bytes(bytes) as usize;
        }
        let mut content = vec![0; Some(length).filter(|length| *length <= LARGEST)?];
        from.read_exact(&mut content).ok()?;
        Some(Self { tag: head[0], content })
    }

    pub fn children(&self) -> Vec<Self> {
        let mut rest = &self.content[..];
        std::iter::from_fn(|| Self::read(&mut rest)).collect()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.content).to_lowercase()
    }

    pub fn number(&self) -> usize {
        self.content.iter().take(4).fold(0, |number, byte| number << 8 | usize::from(*byte))
    }
}

/// Active Directory always writes a length in four bytes.
pub fn encode(tag: u8, content: impl AsRef<[u8]>) -> Vec<u8> {
    let content = content.as_ref();
    [&[tag, 0x84][..], &(content.len() as u32).to_be_bytes(), content].concat()
}
