//! From text to a tree, within limits.

use std::collections::HashMap;
use std::sync::Arc;

use adapter_api::{Error, Result};
use indexmap::IndexMap;
use saphyr_parser::{Event, Parser, ScalarStyle, StrInput, Tag};

use super::{Node, Place, Style, Value};

const MAX_DEPTH: usize = 32;
/// Counted after aliases are expanded.
const MAX_VALUES: usize = 200_000;
const MAX_TEXT_BYTES: usize = 4 << 20;

/// Unicode non-characters stand in for the braces of `{{name}}` while the text is parsed, so that a
/// placeholder needs no quotes anywhere.
const OPEN: &str = "\u{fdd0}";
const CLOSE: &str = "\u{fdd1}";

const QUOTE_IT: &str =
    "Check the indentation, and quote a value that holds `: ` or starts with one of * & ! % @ [ {.";

pub(super) fn document(text: &str, file: Arc<str>) -> Result<Node> {
    if text.contains('\0') {
        let error = Error::config("the file holds NUL bytes").remedy("Save it as UTF-8.");
        return Err(error.within(file));
    }
    let masked = mask_placeholders(text);
    let mut builder = Builder {
        events: Parser::new_from_str(&masked),
        file: file.clone(),
        anchors: HashMap::new(),
        values: 0,
        text_bytes: 0,
    };
    let mut root = None;
    loop {
        match builder.next()? {
            (Event::StreamEnd, _) => break,
            (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
            (event, place) => match builder.node(event, place, 0)? {
                node if node.is_null() => {}
                node if root.is_some() => {
                    let error = node.error("a second document starts here");
                    return Err(error.remedy("Give each its own file."));
                }
                node @ Node { value: Value::Map(_), .. } => root = Some(node),
                node => return Err(node.error("expected lines of the form `key: value`")),
            },
        }
    }
    Ok(root.unwrap_or(Node { place: Place { file, line: 1 }, value: Value::Map(IndexMap::new()) }))
}

fn mask_placeholders(mut rest: &str) -> String {
    let mut masked = String::with_capacity(rest.len());
    while let Some((before, after)) = rest.split_once("{{") {
        let (name, tail) = after.split_at(after.find(['{', '}', '\n']).unwrap_or(after.len()));
        rest = match tail.strip_prefix("}}") {
            Some(tail) => {
                masked.extend([before, OPEN, name, CLOSE]);
                tail
            }
            None => {
                masked.extend([before, "{"]);
                &rest[before.len() + 1..]
            }
        };
    }
    masked + rest
}

struct Builder<'a> {
    events: Parser<'a, StrInput<'a>>,
    file: Arc<str>,
    anchors: HashMap<usize, Node>,
    values: usize,
    text_bytes: usize,
}

impl<'a> Builder<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Place)> {
        let place = |line| Place { file: self.file.clone(), line };
        match self.events.next_event() {
            Some(Ok((event, span))) => Ok((event, place(span.start.line()))),
            Some(Err(error)) => Err(Error::config(format!("not valid YAML: {}", error.info()))
                .remedy(QUOTE_IT)
                .within(place(error.marker().line()))),
            None => Err(Error::config("the file ends too soon").within(&self.file)),
        }
    }

    fn node(&mut self, event: Event<'a>, place: Place, depth: usize) -> Result<Node> {
        let at = |value| Node { place: place.clone(), value };
        let (node, anchor, tag) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                let plain = style == ScalarStyle::Plain && tag.is_none();
                let text = text.replace(OPEN, "{{").replace(CLOSE, "}}");
                let node =
                    at(Value::Scalar(text, if plain { Style::Plain } else { Style::Quoted }));
                self.count(&node, &place, depth)?;
                (node, anchor, tag)
            }
            Event::SequenceStart(anchor, tag) => {
                self.count(&at(Value::List(Vec::new())), &place, depth)?;
                (at(self.list(depth + 1)?), anchor, tag)
            }
            Event::MappingStart(anchor, tag) => {
                self.count(&at(Value::List(Vec::new())), &place, depth)?;
                (at(self.map(depth + 1)?), anchor, tag)
            }
            Event::Alias(anchor) => {
                let node = self.anchors.get(&anchor).cloned();
                let circular = || Error::config("an alias refers to itself").within(&place);
                let node = node.ok_or_else(circular)?;
                self.count(&node, &place, depth)?;
                (node, 0, None)
            }
            _ => return Err(Error::config("expected a value").within(place)),
        };
        if tag.as_deref().is_some_and(|tag| !Tag::is_yaml_core_schema(tag)) {
            return Err(node.error("YAML reads a leading `!` as a tag").remedy("Quote the value."));
        }
        if anchor != 0 {
            self.count(&node, &place, depth)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    /// Charges a node and all below it against the limits.
    fn count(&mut self, node: &Node, place: &Place, depth: usize) -> Result<()> {
        self.values += 1;
        match &node.value {
            Value::Scalar(text, _) => self.text_bytes += text.len(),
            Value::List(items) => {
                items.iter().try_for_each(|item| self.count(item, place, depth + 1))?;
            }
            Value::Map(map) => {
                self.text_bytes += map.keys().map(String::len).sum::<usize>();
                map.values().try_for_each(|item| self.count(item, place, depth + 1))?;
            }
        }
        let excess = if depth > MAX_DEPTH {
            format!("values are nested past the limit of {MAX_DEPTH} levels")
        } else if self.values > MAX_VALUES || self.text_bytes > MAX_TEXT_BYTES {
            format!("with its aliases the file is over the limit of {MAX_VALUES} values or 4 MiB")
        } else {
            return Ok(());
        };
        Err(Error::config(excess).within(place))
    }

    fn list(&mut self, depth: usize) -> Result<Value> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd, _) => return Ok(Value::List(items)),
                (event, place) => items.push(self.node(event, place, depth)?),
            }
        }
    }

    fn map(&mut self, depth: usize) -> Result<Value> {
        let mut map = IndexMap::<String, Node>::new();
        loop {
            let key = match self.next()? {
                (Event::MappingEnd, _) => return merged(map),
                (event, place) => self.node(event, place, depth)?,
            };
            let Value::Scalar(name, _) = &key.value else {
                return Err(key.error("a key must be plain text").remedy(QUOTE_IT));
            };
            if let Some(first) = map.get(name) {
                let line = first.place.line;
                let error =
                    key.error(format!("duplicate key `{name}`, first given on line {line}"));
                return Err(error.remedy("Remove one of them."));
            }
            let (event, place) = self.next()?;
            let value = self.node(event, place, depth)?.value;
            map.insert(name.clone(), Node { place: key.place, value });
        }
    }
}

/// Applies YAML's merge key, `<<: *other`.
fn merged(mut map: IndexMap<String, Node>) -> Result<Value> {
    let bases = match map.shift_remove("<<") {
        Some(Node { value: Value::List(bases), .. }) => bases,
        base => base.into_iter().collect(),
    };
    for base in bases {
        let Value::Map(entries) = base.value else {
            return Err(base.error("`<<` takes a mapping"));
        };
        for (key, node) in entries {
            map.entry(key).or_insert(node);
        }
    }
    Ok(Value::Map(map))
}
