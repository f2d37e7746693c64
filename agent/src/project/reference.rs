//! Generates `docs/reference.md` from the config types, and tests that it is current.

use std::collections::BTreeSet;

use adapter_api::config::{SourceConfig, SyncConfig};
use schemars::{Schema, schema_for};
use serde_json::Value;

use super::Settings;
use super::scope::{SOURCE_KEYS, SYNC_KEYS, Scope, Scopes};

const INTRODUCTION: &str = "\
# YAML reference

<!-- Generated from the config types: UPDATE_REFERENCE=1 cargo test -p agent --bin agent reference -->

Every key of a project's files. [Projects](projects.md) explains where the files go, and
`agent schema` prints the same as JSON Schema.

| Value | Written as |
|---|---|
| switch | `true`, `false`, `On` or `Off` |
| duration | `90s`, `15m`, `1h`, `7d`, or a number of seconds |
| size | `400MB`, or a number of bytes |
| names | A list, or text with commas |
| secret | Text that is never printed, usually with a `{{placeholder}}` |
| one of several words | In any letter case |
";

/// A file's schema, and the sections written so far.
struct Page {
    root: Value,
    text: String,
    described: BTreeSet<String>,
}

impl Page {
    fn file(&mut self, title: &str, schema: Schema, scopes: Scopes) {
        self.root = schema.to_value();
        self.section(&format!("## {title}"), &self.root.clone(), scopes);
    }

    fn section(&mut self, heading: &str, schema: &Value, scopes: Scopes) {
        let scoped = |text| if scopes.is_empty() { "" } else { text };
        self.text += &format!("\n{heading}\n\n");
        if let Some(description) = schema["description"].as_str() {
            self.text += &format!("{description}\n\n");
        }
        let (header, rule) = (scoped(" Only for |"), scoped("---|"));
        self.text += &format!("| Key | Value |{header} Meaning |\n|---|---|{rule}---|\n");
        let mut nested = Vec::new();
        for (key, property) in schema["properties"].as_object().unwrap() {
            let required =
                schema["required"].as_array().is_some_and(|all| all.contains(&key[..].into()));
            let value =
                self.value(property, &mut nested) + if required { ", required" } else { "" };
            let scope = Scope::of(scopes, key).map(|scope| scope.to_string()).unwrap_or_default();
            let scope = if scopes.is_empty() { scope } else { format!(" {scope} |") };
            let meaning = property["description"].as_str().unwrap_or_default().replace('\n', " ");
            self.text += &format!("| `{key}` | {value} |{scope} {meaning} |\n");
        }
        for name in nested {
            self.section(&format!("### {name}"), &self.root["$defs"][&name].clone(), &[]);
        }
    }

    /// What a value looks like. Adds the mappings that it refers to and that have no section yet.
    fn value(&mut self, schema: &Value, nested: &mut Vec<String>) -> String {
        if let Some(reference) = schema["$ref"].as_str() {
            let name = reference.rsplit('/').next().unwrap();
            let target = self.root["$defs"][name].clone();
            if name == "SyncConfig" {
                return "[sync keys](#syncs)".into();
            } else if target.get("properties").is_none() {
                return self.value(&target, nested);
            }
            nested.extend(self.described.insert(name.into()).then(|| name.into()));
            return format!("[{name}](#{})", name.to_lowercase());
        }
        if let Some(title) = schema["title"].as_str() {
            return title.into();
        }
        if let Some(words) = schema["enum"].as_array() {
            let words = words.iter().filter_map(Value::as_str).map(|word| format!("`{word}`"));
            return words.collect::<Vec<_>>().join(", ");
        }
        if let Some(optional) = schema["anyOf"].get(0) {
            return self.value(optional, nested);
        }
        match schema["type"].as_str().or(schema["type"][0].as_str()).unwrap() {
            "array" => format!("list of {}", self.value(&schema["items"], nested)),
            "object" => format!("by name: {}", self.value(&schema["additionalProperties"], nested)),
            "string" => "text".into(),
            _ => "number".into(),
        }
    }
}

#[test]
fn the_reference_is_current() {
    let mut page =
        Page { root: Value::Null, text: INTRODUCTION.into(), described: BTreeSet::new() };
    page.file("Sources", schema_for!(SourceConfig), SOURCE_KEYS);
    page.file("Syncs", schema_for!(SyncConfig), SYNC_KEYS);
    page.file("Webhooks", schema_for!(crate::webhooks::WebhookConfig), &[]);
    page.file("agent.yaml", schema_for!(Settings), &[]);
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/reference.md");
    if std::env::var_os("UPDATE_REFERENCE").is_some() {
        std::fs::write(path, &page.text).unwrap();
    }
    let is_current = std::fs::read_to_string(path).unwrap() == page.text;
    assert!(is_current, "docs/reference.md is out of date; run this test with UPDATE_REFERENCE=1");
}

#[test]
fn every_scoped_key_exists() {
    let schemas = [(schema_for!(SourceConfig), SOURCE_KEYS), (schema_for!(SyncConfig), SYNC_KEYS)];
    for (schema, scopes) in schemas {
        for key in scopes.iter().flat_map(|(_, keys)| keys.split(' ')) {
            assert!(schema.as_value()["properties"].get(key).is_some(), "{key}");
        }
    }
}
