//! A sync's `filter` as the `SAP VARIABLES` clause.

use adapter_api::filter::{Condition, Item, Operator, Resolved};
use adapter_api::{Error, ErrorKind, Result, did_you_mean};
use serde::{Deserialize, Serialize};

use super::xmla::Row;
use super::{bracketed, last_part};
use crate::catalog::is_lacking;
use crate::consult::Tables;
use crate::dictionary::{AbapType, Field};
use crate::infoprovider::InfoObject;
use crate::select_options::internal;

pub const TABLE: &str = "RSZGLOBV";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Takes {
    Value,
    Interval,
    Anything,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Variable {
    /// As MDX names it today, which for a long name is its position: `[!V000002]`.
    unique_name: String,
    /// The technical name, where it is known.
    name: String,
    id: String,
    caption: String,
    /// The unique name of the characteristic whose members it takes; blank for a number or a hierarchy.
    dimension: String,
    is_hierarchy: bool,
    takes: Takes,
    is_required: bool,
}

impl Variable {
    pub fn of(row: &Row) -> Self {
        // Codes come as numbers, or by their names.
        let is = |column, number: &str, word| {
            let code = row.text(column);
            code.trim_start_matches('0') == number || code.contains(word)
        };
        let name = last_part(row.text("VARIABLE_NAME"));
        let is_hierarchy = is("VARIABLE_TYPE", "3", "HIERARCHY");
        let takes_members = !is_hierarchy && !is("VARIABLE_TYPE", "2", "NUMERIC");
        let is_mandatory =
            ["1", "2"].iter().any(|code| is("VARIABLE_ENTRY_TYPE", code, "MANDATORY"));
        Self {
            unique_name: bracketed(name),
            name: if name.starts_with('!') { "" } else { name }.into(),
            id: row.text("VARIABLE_UID").into(),
            caption: row.text("VARIABLE_CAPTION").into(),
            dimension: if takes_members { row.text("REFERENCE_DIMENSION") } else { "" }.into(),
            is_hierarchy,
            takes: match "VARIABLE_SELECTION_TYPE" {
                column if is(column, "1", "_VALUE") => Takes::Value,
                column if is(column, "2", "INTERVAL") => Takes::Interval,
                _ => Takes::Anything,
            },
            is_required: is_mandatory && row.text("DEFAULT_LOW").is_empty(),
        }
    }

    fn characteristic(&self) -> &str {
        last_part(&self.dimension).trim()
    }

    /// What a filter can call it.
    fn label(&self) -> &str {
        if self.name.is_empty() { self.characteristic() } else { &self.name }
    }

    fn entries(&self, condition: &Condition, field: Option<&Field>) -> Result<Vec<String>> {
        let value = |text: &str| match field {
            Some(field) => member(&self.dimension, field, text),
            None if self.is_hierarchy => Ok(bracketed(text)),
            None if text.parse::<adapter_api::filter::Decimal>().is_ok() => Ok(text.to_owned()),
            None => Err(Error::config(format!("{} takes a number, not `{text}`", self.label()))),
        };
        let (sign, operator) = match condition.operator {
            Operator::Equal => ("INCLUDING", String::new()),
            Operator::NotEqual => ("EXCLUDING", String::new()),
            other => ("INCLUDING", format!("{other} ")),
        };
        let entry = |item: &Item| {
            let is_plain = condition.operator == Operator::Equal;
            let values = match (item, self.takes) {
                (Item::Value(text), Takes::Anything) => value(text)?,
                (Item::Value(text), Takes::Value) if is_plain => value(text)?,
                (Item::Value(text), Takes::Interval) if is_plain => {
                    format!("{0}:{0}", value(text)?)
                }
                (Item::Range(low, high), takes)
                    if takes == Takes::Anything || (is_plain && takes == Takes::Interval) =>
                {
                    format!("{}:{}", value(low)?, value(high)?)
                }
                _ => return Err(self.misuse()),
            };
            Ok(format!("{} {sign} {operator}{values}", self.unique_name))
        };
        condition.items.iter().map(entry).collect()
    }

    fn misuse(&self) -> Error {
        let takes = match self.takes {
            Takes::Value => "one value",
            Takes::Interval => "one value or one range (LOW:HIGH)",
            Takes::Anything => "values, ranges and comparisons, but no `*`",
        };
        Error::config(format!("the variable {} takes {takes}", self.label()))
            .remedy("Narrow the result further with charFilter.")
    }
}

fn member(dimension: &str, field: &Field, text: &str) -> Result<String> {
    let key = match text.trim() {
        "" | "#" => "#".into(),
        _ => internal(field, &field.filter_field().value(text)?),
    };
    Ok(format!("{dimension}.{}", bracketed(&key)))
}

/// A characteristic's type, by which a typed value is padded. Plain text if BW does not tell.
pub async fn characteristic(tables: &Tables, name: &str) -> Result<Field> {
    let key = format!("infoobject {name}");
    match tables.connection.cached(&key, InfoObject::describe(&tables.connection, name)).await {
        Ok(object) => Ok(object.field),
        Err(error) if matches!(error.kind, ErrorKind::Source | ErrorKind::Forbidden) => {
            tracing::warn!(
                "values of {name} are used as typed, without padding: {}",
                error.message
            );
            Ok(Field::of_kind(name, AbapType::String, "STRG", 0, 0))
        }
        Err(error) => Err(error),
    }
}

/// Finds the technical names that XMLA has replaced by positions.
pub async fn name(tables: &Tables, variables: &mut [Variable], typed: &[&str]) -> Result<()> {
    if variables.iter().all(|variable| !variable.name.is_empty()) {
        return Ok(());
    }
    let ids: Vec<&str> =
        variables.iter().map(|it| it.id.as_str()).filter(|id| !id.is_empty()).collect();
    let by = if ids.is_empty() { ("VNAM", typed) } else { ("VARUNIID", &ids[..]) };
    let known = match tables.rows(TABLE, &["VARUNIID", "VNAM", "IOBJNM"], by).await {
        Err(error) if is_lacking(error.kind) => Vec::new(),
        outcome => outcome?,
    };
    for row in known {
        let is_meant = |it: &Variable| {
            if it.id.is_empty() { it.characteristic() == row[2] } else { it.id == row[0] }
        };
        let is_named = variables.iter().any(|variable| variable.name == row[1]);
        let mut meant =
            variables.iter_mut().filter(|it| !is_named && it.name.is_empty() && is_meant(it));
        if let (Some(variable), None) = (meant.next(), meant.next()) {
            variable.name = row[1].clone();
        }
    }
    Ok(())
}

/// The clause, or nothing. A variable that is named again takes more values.
pub async fn clause(tables: &Tables, variables: &[Variable], filter: &Resolved) -> Result<String> {
    let mut entries = vec![Vec::new(); variables.len()];
    for condition in &filter.conditions {
        let add = async {
            let at = find(variables, &condition.name)?;
            let variable = &variables[at];
            let field = match variable.characteristic() {
                "" => None,
                name => Some(characteristic(tables, name).await?),
            };
            // BW joins a variable's entries with OR, so a second comparison must exclude its opposite.
            let is_second = !entries[at].is_empty()
                && !matches!(condition.operator, Operator::Equal | Operator::NotEqual);
            let added = if is_second {
                let opposite = Condition { operator: !condition.operator, ..condition.clone() };
                let opposite = variable.entries(&opposite, field.as_ref())?.into_iter();
                opposite.map(|entry| entry.replacen(" INCLUDING ", " EXCLUDING ", 1)).collect()
            } else {
                variable.entries(condition, field.as_ref())?
            };
            entries[at].extend(added);
            if entries[at].len() > 1 && variable.takes != Takes::Anything {
                return Err(variable.misuse());
            }
            Ok(())
        };
        add.await.map_err(|error| condition.locate(error))?;
    }
    let missing =
        variables.iter().zip(&entries).filter(|(it, entries)| it.is_required && entries.is_empty());
    let missing: Vec<&Variable> = missing.map(|(variable, _)| variable).collect();
    if !missing.is_empty() {
        let named: Vec<_> =
            missing.iter().map(|it| format!("{} ({})", it.label(), it.caption)).collect();
        let example: Vec<_> = missing.iter().map(|it| format!("{}=…", it.label())).collect();
        return Err(Error::config(format!("the query needs a value for {}", named.join(", ")))
            .remedy(format!("Add it to the filter, as in `filter: {}`.", example.join(";")))
            .key("obj"));
    }
    let entries = entries.concat();
    Ok(if entries.is_empty() {
        String::new()
    } else {
        format!(" SAP VARIABLES {}", entries.join(" "))
    })
}

/// By its name, or else by its characteristic if no other variable has that.
fn find(variables: &[Variable], name: &str) -> Result<usize> {
    let places = |is_meant: fn(&Variable) -> &str| {
        let all = variables.iter().enumerate();
        all.filter(|(_, it)| is_meant(it).eq_ignore_ascii_case(name))
            .map(|(at, _)| at)
            .collect::<Vec<_>>()
    };
    if let ([at], _) | ([], [at]) =
        (&places(|it| &it.name)[..], &places(Variable::characteristic)[..])
    {
        return Ok(*at);
    }
    let labels: Vec<&str> = variables.iter().map(Variable::label).collect();
    let known = match did_you_mean(name, labels.iter().copied()) {
        Some(near) => format!("Did you mean {near}?"),
        None if labels.is_empty() => "It has none.".into(),
        None => format!("It has {}.", labels.join(", ")),
    };
    Err(Error::config(format!("the query has no variable {name}"))
        .remedy(format!("{known} To filter by a characteristic, use charFilter.")))
}
