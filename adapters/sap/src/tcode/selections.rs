//! A sync's `filter` as the values of a selection screen.

use adapter_api::filter::{Item, Resolved};
use adapter_api::{Error, Result, did_you_mean};

use crate::dictionary::Field;
use crate::select_options::{SelectOption, render};

/// RSPARAMS-LOW; SAP cuts what is longer.
const LONGEST_VALUE: usize = 45;

/// SAP's key for a language, then its ISO code.
const LANGUAGES: &str = "0SR 1ZH 2TH 3KO 4RO 5SL 6HR 7MS 8UK 9ET AAR BHE CCS DDE EEN FFR GEL HHU IIT JJA KDA LPL \
                         MZF NNL ONO PPT QSK RRU SES TTR UFI VSV WBG XLT YLV aAF bIS cCA dSH iID";

/// A field of the selection screen.
#[derive(Debug, Clone)]
pub struct Input {
    pub field: Field,
    /// A parameter takes one value, where a select-option takes ranges.
    pub is_parameter: bool,
}

impl Input {
    pub fn is_layout(&self) -> bool {
        let refers = self.field.reference.as_ref().is_some_and(|(table, field)| {
            field == "VARIANT" && ["DISVARIANT", "LTDX", "LTVARIANT"].contains(&table.as_str())
        });
        self.is_parameter && (refers || self.field.data_element == "SLIS_VARI")
    }

    pub fn equal_to(&self, value: &str) -> SelectOption {
        let (field, low, high) = (self.field.name.clone(), value.into(), String::new());
        SelectOption { field, includes: true, option: "EQ", low, high }
    }
}

pub fn options(program: &str, inputs: &[Input], mut filter: Resolved) -> Result<Vec<SelectOption>> {
    let mut named = indexmap::IndexSet::new();
    for condition in &mut filter.conditions {
        // SAP would drop an unknown name and run the report unfiltered.
        let at =
            inputs.iter().position(|input| input.field.name.eq_ignore_ascii_case(&condition.name));
        let at = at.ok_or_else(|| condition.locate(unknown(program, inputs, &condition.name)))?;
        if inputs[at].field.data_type == "LANG" {
            condition.items.iter_mut().for_each(to_language_key);
        }
        named.insert(at);
    }
    let fields: Vec<&Field> = inputs.iter().map(|input| &input.field).collect();
    let predicate =
        filter.typed(&fields.iter().map(|field| field.filter_field()).collect::<Vec<_>>())?;
    let (mut options, rest) = render(&predicate, &fields, LONGEST_VALUE);
    if !rest.is_always() {
        return Err(Error::config(format!("a selection screen cannot be given {rest}"))
            .remedy(format!("A field takes one list of alternatives, values of up to {LONGEST_VALUE} characters, and patterns without + or #."))
            .key("filter"));
    }
    for input in named.into_iter().map(|at| &inputs[at]) {
        let name = &input.field.name;
        let own: Vec<&SelectOption> =
            options.iter().filter(|option| option.field == *name).collect();
        match own[..] {
            // `*` admits everything, but must still replace what a variant holds.
            [] => options.push(SelectOption { option: "CP", ..input.equal_to("*") }),
            [SelectOption { includes: true, option: "EQ" | "CP", .. }] => {}
            _ if input.is_parameter => {
                return Err(Error::config(format!(
                    "{name} is a parameter of {program}, and takes one value"
                ))
                .remedy(format!("Write {name}=VALUE."))
                .key("filter"));
            }
            _ => {}
        }
    }
    Ok(options)
}

fn unknown(program: &str, inputs: &[Input], name: &str) -> Error {
    let names: Vec<&str> = inputs.iter().map(|input| input.field.name.as_str()).collect();
    let remedy = match did_you_mean(name, names.iter().copied()) {
        Some(near) => format!("Did you mean {near}?"),
        None if names.is_empty() => "It has no selection screen.".into(),
        None => format!("It has {}.", names.join(", ")),
    };
    Error::config(format!("{program} has no selection field {name}")).remedy(format!(
        "{remedy} The filter fills the selection screen, and cannot name columns of the output."
    ))
}

fn to_language_key(item: &mut Item) {
    if let Item::Value(code) = item
        && let Some(entry) =
            LANGUAGES.split_whitespace().find(|entry| entry[1..].eq_ignore_ascii_case(code))
    {
        *code = entry[..1].into();
    }
}
