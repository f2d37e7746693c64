//! An XML tree that keeps prefixes and blanks, as a signature check needs.

use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

const DEEPEST: usize = 64;

#[derive(Clone, Default)]
pub struct Element {
    /// With its prefix, as are the attributes' names.
    pub name: String,
    pub attributes: Vec<(String, String)>,
    pub children: Vec<Node>,
}

#[derive(Clone)]
pub enum Node {
    Element(Element),
    Text(String),
}

/// The prefix, which may be empty, and the local name.
pub fn split_name(name: &str) -> (&str, &str) {
    name.split_once(':').unwrap_or(("", name))
}

impl Element {
    /// The root of a well-formed document.
    pub fn parse(xml: &str) -> Option<Self> {
        let mut reader = Reader::from_str(xml);
        reader.config_mut().expand_empty_elements = true;
        let mut open = vec![Self::default()];
        loop {
            let node = match reader.read_event().ok()? {
                Event::Start(_) if open.len() > DEEPEST => return None,
                Event::Start(start) => {
                    open.push(Self::started(&start)?);
                    continue;
                }
                Event::End(_) => Node::Element(open.pop()?),
                Event::Text(text) => Node::Text(text.xml10_content().into_owned()),
                Event::CData(text) => Node::Text(text.xml10_content().into_owned()),
                Event::GeneralRef(name) => {
                    Node::Text(unescape(&format!("&{};", &*name)).ok()?.into_owned())
                }
                Event::Eof => break,
                _ => continue,
            };
            open.last_mut()?.children.push(node);
        }
        let [document] = <[Self; 1]>::try_from(open).ok()?;
        document.children.into_iter().find_map(|node| match node {
            Node::Element(root) => Some(root),
            Node::Text(_) => None,
        })
    }

    fn started(start: &BytesStart) -> Option<Self> {
        let mut element = Self { name: start.name().0.to_owned(), ..Self::default() };
        for attribute in start.attributes() {
            let attribute = attribute.ok()?;
            let value = attribute.normalized_value(XmlVersion::Implicit1_0).ok()?;
            element.attributes.push((attribute.key.0.to_owned(), value.into_owned()));
        }
        Some(element)
    }

    pub fn is(&self, local_name: &str) -> bool {
        split_name(&self.name).1 == local_name
    }

    pub fn attribute(&self, local_name: &str) -> Option<&str> {
        let found = self.attributes.iter().find(|(name, _)| split_name(name).1 == local_name);
        found.map(|(_, value)| value.as_str())
    }

    pub fn all<'a>(&'a self, local_name: &str) -> impl Iterator<Item = &'a Self> {
        self.children.iter().filter_map(move |node| match node {
            Node::Element(child) if child.is(local_name) => Some(child),
            _ => None,
        })
    }

    /// The first element at a path such as `Subject/NameID`.
    pub fn find(&self, path: &str) -> Option<&Self> {
        path.split('/').try_fold(self, |element, name| element.all(name).next())
    }

    pub fn text(&self) -> String {
        let texts = self.children.iter().filter_map(|node| match node {
            Node::Text(text) => Some(text.as_str()),
            Node::Element(_) => None,
        });
        texts.collect()
    }
}
