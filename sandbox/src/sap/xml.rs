//! Small XML documents as trees, and text as SAP escapes it.

use quick_xml::NsReader;
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::Event;
use quick_xml::name::ResolveResult;

use crate::settings::SoapControls;

const DEEPEST: usize = 64;

#[derive(Default)]
pub struct Element {
    pub namespace: String,
    pub name: String,
    pub text: String,
    pub children: Vec<Element>,
}

impl Element {
    /// The root element.
    pub fn parse(document: &[u8]) -> Result<Self, Box<dyn std::error::Error>> {
        let mut reader = NsReader::from_str(std::str::from_utf8(document)?);
        reader.config_mut().expand_empty_elements = true;
        let (mut open, mut current) = (Vec::new(), Self::default());
        loop {
            match reader.read_resolved_event()? {
                (_, Event::Start(_)) if open.len() == DEEPEST => {
                    return Err("nested too deeply".into());
                }
                (namespace, Event::Start(start)) => {
                    let mut element =
                        Self { name: start.local_name().to_string(), ..Self::default() };
                    match namespace {
                        ResolveResult::Bound(namespace) => {
                            element.namespace = namespace.0.to_owned()
                        }
                        ResolveResult::Unbound => {}
                        ResolveResult::Unknown(_) => return Err("undeclared prefix".into()),
                    }
                    open.push(std::mem::replace(&mut current, element));
                }
                (_, Event::End(_)) => {
                    let parent = open.pop().ok_or("unmatched end tag")?;
                    let element = std::mem::replace(&mut current, parent);
                    current.children.push(element);
                }
                (_, Event::Text(text)) => current.text += &text.xml10_content(),
                (_, Event::CData(text)) => current.text += &text.xml10_content(),
                (_, Event::GeneralRef(reference)) => match reference.resolve_char_ref()? {
                    Some(character) => current.text.push(character),
                    None => {
                        current.text +=
                            resolve_predefined_entity(&reference).ok_or("unknown entity")?
                    }
                },
                (_, Event::Eof) if open.is_empty() => {
                    return Ok(current.children.pop().ok_or("no element")?);
                }
                (_, Event::Eof) => return Err("unexpected end".into()),
                _ => {}
            }
        }
    }

    pub fn child(&self, namespace: &str, name: &str) -> Option<&Self> {
        self.children.iter().find(|child| child.name == name && child.namespace == namespace)
    }
}

/// Appends text, with numeric references for markup.
pub fn escape(out: &mut String, text: &str, controls: SoapControls) {
    let special = |byte: u8| byte < b' ' || matches!(byte, b'&' | b'<' | b'>' | b'\'' | b'"');
    let mut rest = text;
    while let Some(at) = rest.bytes().position(special) {
        let byte = rest.as_bytes()[at];
        out.push_str(&rest[..at]);
        match controls {
            SoapControls::Raw if byte < b' ' => out.push(byte.into()),
            SoapControls::Hash if byte < b' ' && !b"\t\r\n".contains(&byte) => out.push('#'),
            _ => out.push_str(&format!("&#{byte};")),
        }
        rest = &rest[at + 1..];
    }
    out.push_str(rest);
}
