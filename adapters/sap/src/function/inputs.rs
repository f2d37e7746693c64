//! A sync's `inputParams`.

use std::collections::HashSet;

use adapter_api::config::{Argument, SyncConfig};
use adapter_api::{Error, Result, filter};
use chrono::NaiveDate;

use crate::call::{Fields, Value};
use crate::interface::{Interface, Shape};

/// Names take any letter case, so two spellings of one would hide each other.
pub fn check_names(sync: &SyncConfig) -> Result<()> {
    let mut open = vec![&sync.input_params];
    while let Some(fields) = open.pop() {
        let mut seen = HashSet::new();
        if let Some(name) = fields.keys().find(|name| !seen.insert(name.to_uppercase())) {
            let message = format!("{} is given twice", name.to_uppercase());
            return Err(Error::config(message).key("inputParams"));
        }
        let mut below: Vec<&Argument> = fields.values().collect();
        while let Some(argument) = below.pop() {
            match argument {
                Argument::Structure(fields) => open.push(fields),
                Argument::Table(rows) => below.extend(rows),
                Argument::Text(_) => {}
            }
        }
    }
    Ok(())
}

/// Text is JSON only where the function takes a structure or a table, so a single value may look like anything.
pub async fn read(interface: &Interface, sync: &SyncConfig, today: NaiveDate) -> Result<Fields> {
    let mut inputs = Fields::new();
    for (name, argument) in &sync.input_params {
        let parameter = interface.input(name)?;
        let is_single = matches!(interface.shape(parameter).await?, Shape::Scalar(_));
        let mut value = match argument {
            Argument::Text(text) if !is_single && !text.trim().is_empty() => {
                Value::from_json(text).map_err(|reason| {
                    Error::config(format!("{} is not valid JSON: {reason}", parameter.name))
                        .remedy("Write a structure as {\"FIELD\": \"value\"}, and a table as a list of those.")
                })?
            }
            argument => argument.into(),
        };
        expand_keywords(&mut value, today);
        inputs.insert(parameter.name.clone(), value);
    }
    Ok(inputs)
}

/// Replaces a value that is wholly a keyword, such as `[TODAY]`. Other text in brackets stays text.
fn expand_keywords(value: &mut Value, today: NaiveDate) {
    match value {
        Value::Structure(fields) => {
            fields.values_mut().for_each(|field| expand_keywords(field, today));
        }
        Value::Table(rows) => rows.iter_mut().for_each(|row| expand_keywords(row, today)),
        Value::Text(text) if text.starts_with('[') && text.ends_with(']') => {
            if let Ok(expanded) = filter::expand(text, today) {
                *text = expanded;
            }
        }
        Value::Text(_) | Value::Number(_) => {}
    }
}
