//! From a tree to a config type. The type decides what a scalar means, so `010` stays text where
//! text is wanted, and an enum's values take any letter case.

use std::fmt;
use std::str::FromStr;

use adapter_api::{Error, Result, did_you_mean};
use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, Visitor};

use super::{Node, Place, Style, Value};

impl Node {
    pub fn to<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(self).map_err(|mismatch| mismatch.into_error(self))
    }

    /// Like [`Node::to`], but leaves out an entry that cannot be read until its secret is filled in.
    pub fn to_unfilled<T: DeserializeOwned>(&self) -> Result<T> {
        let mut tree = self.clone();
        loop {
            let mismatch = match T::deserialize(&tree) {
                Ok(typed) => return Ok(typed),
                Err(mismatch) => mismatch,
            };
            let (Some(key), Some(place)) = (&mismatch.unfilled_key, &mismatch.place) else {
                return Err(mismatch.into_error(self));
            };
            tree.edit(&mut |node| {
                if let Value::Map(map) = &mut node.value {
                    map.retain(|name, value| name != key || value.place != *place);
                }
                Ok(())
            })?;
        }
    }
}

#[derive(Debug, Default)]
pub struct Mismatch {
    message: String,
    remedy: Option<String>,
    place: Option<Place>,
    unfilled_key: Option<String>,
}

impl Mismatch {
    fn new(message: String, remedy: impl Into<String>) -> Self {
        Self { message, remedy: Some(remedy.into()), ..Self::default() }
    }

    fn expected(what: &str, node: &Node) -> Self {
        let found = match node.value {
            Value::Scalar(..) => "a single value",
            Value::List(_) => "a list",
            Value::Map(_) => "a mapping",
        };
        de::Error::custom(format!("expected {what}, not {found}"))
    }

    /// The innermost entry that an error passes through names it.
    fn in_entry(mut self, key: &str, node: &Node) -> Self {
        if self.place.is_some() {
            return self;
        }
        match &node.value {
            Value::Scalar(_, Style::Filled) => {
                self.message = "the secret's value does not fit this key".into();
                self.remedy = None;
            }
            Value::Scalar(text, _) if text.contains("{{") => self.unfilled_key = Some(key.into()),
            _ => {}
        }
        Self { message: format!("`{key}`: {}", self.message), ..self }.at(node)
    }

    fn at(mut self, node: &Node) -> Self {
        self.place.get_or_insert_with(|| node.place.clone());
        self
    }

    fn into_error(self, root: &Node) -> Error {
        let error = Error { remedy: self.remedy, ..Error::config(self.message) };
        error.within(self.place.as_ref().unwrap_or(&root.place))
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Mismatch {}

impl de::Error for Mismatch {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self { message: message.to_string(), ..Self::default() }
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        let remedy = match did_you_mean(key, known.iter().copied()) {
            _ if key.contains('\u{a0}') => "Replace the no-break space in this line.".into(),
            Some(near) => format!("Did you mean `{near}`?"),
            None if known.len() > 12 => "`agent schema` lists the keys.".into(),
            None => format!("The keys here are {}.", known.join(", ")),
        };
        // A key that lacks the blank after its colon has swallowed its value, which may be a password.
        match key.split_once([':', ' ', '=']) {
            Some((key, _)) => Self::new(format!("`{key}` is not followed by `: `"), remedy),
            None => Self::new(format!("unknown key `{key}`"), remedy),
        }
    }

    fn unknown_variant(value: &str, known: &'static [&'static str]) -> Self {
        let near = did_you_mean(value, known.iter().copied());
        let guess = near.map(|near| format!("Did you mean `{near}`? ")).unwrap_or_default();
        let remedy = format!("{guess}The choices are {}.", known.join(", "));
        Self::new(format!("unknown value `{value}`"), remedy)
    }

    fn missing_field(key: &'static str) -> Self {
        Self::custom(format!("the key `{key}` is missing"))
    }
}

type Outcome<T> = std::result::Result<T, Mismatch>;

fn scalar(node: &Node) -> Outcome<&str> {
    match &node.value {
        Value::Scalar(text, _) => Ok(text),
        _ => Err(Mismatch {
            remedy: Some("If the brackets are part of it, quote it.".into()),
            ..Mismatch::expected("a single value", node)
        }),
    }
}

fn number<T: FromStr>(node: &Node, what: &str) -> Outcome<T> {
    let text = scalar(node)?;
    let parsed = text.trim().replace('_', "").to_ascii_lowercase().parse();
    parsed.map_err(|_| de::Error::custom(format!("`{text}` is not {what}")))
}

macro_rules! parsed {
    ($($method:ident $visit:ident $what:literal;)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
            visitor.$visit(number(self, $what)?)
        }
    )*};
}

impl<'de> Deserializer<'de> for &Node {
    type Error = Mismatch;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        match &self.value {
            Value::Scalar(text, _) => visitor.visit_str(text),
            Value::List(items) => visitor.visit_seq(Items(items.iter())),
            Value::Map(map) => visitor.visit_map(Entries { rest: map.iter(), current: None }),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        if self.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        visitor.visit_str(scalar(self)?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        self.deserialize_str(visitor)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        let Value::Scalar(text, style) = &self.value else {
            return self.deserialize_any(visitor);
        };
        let parts = text.split(',').map(str::trim).filter(|part| !part.is_empty());
        let item = |part: &str| Node {
            place: self.place.clone(),
            value: Value::Scalar(part.into(), *style),
        };
        let items: Vec<Node> = parts.filter(|_| !self.is_null()).map(item).collect();
        visitor.visit_seq(Items(items.iter()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        match self.value {
            Value::Map(_) => self.deserialize_any(visitor),
            _ if self.is_null() => visitor.visit_map(Entries::default()),
            _ => Err(Mismatch::expected("keys with values", self)),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Outcome<V::Value> {
        self.deserialize_map(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Outcome<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Outcome<V::Value> {
        let letters = |text: &str| text.replace(['-', '_', ' '], "").to_ascii_lowercase();
        let text = scalar(self)?;
        let variant = variants.iter().find(|variant| letters(variant) == letters(text));
        visitor.visit_enum(StrDeserializer::new(variant.unwrap_or(&text)))
    }

    parsed! {
        deserialize_bool visit_bool "true or false";
        deserialize_u8 visit_u64 "a whole number of 0 or more";
        deserialize_u16 visit_u64 "a whole number of 0 or more";
        deserialize_u32 visit_u64 "a whole number of 0 or more";
        deserialize_u64 visit_u64 "a whole number of 0 or more";
        deserialize_i32 visit_i64 "a whole number";
        deserialize_i64 visit_i64 "a whole number";
        deserialize_f64 visit_f64 "a number such as 12.5";
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i128 u128 f32 char bytes byte_buf unit unit_struct tuple tuple_struct identifier
        ignored_any
    }
}

struct Items<'a>(std::slice::Iter<'a, Node>);

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Mismatch;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Outcome<Option<T::Value>> {
        self.0.next().map(|item| seed.deserialize(item)).transpose()
    }
}

#[derive(Default)]
struct Entries<'a> {
    rest: indexmap::map::Iter<'a, String, Node>,
    current: Option<(&'a String, &'a Node)>,
}

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Mismatch;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Outcome<Option<K::Value>> {
        self.current = self.rest.next();
        let Some((key, node)) = self.current else { return Ok(None) };
        let key = seed.deserialize(StrDeserializer::<Mismatch>::new(key));
        key.map(Some).map_err(|mismatch| mismatch.at(node))
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Outcome<V::Value> {
        let Some((key, node)) = self.current else {
            return Err(de::Error::custom("a value has no key"));
        };
        seed.deserialize(node).map_err(|mismatch| mismatch.in_entry(key, node))
    }
}
