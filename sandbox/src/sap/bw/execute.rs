//! Runs a statement on a query, and writes the multidimensional result.

use std::collections::HashMap;
use std::fmt::Write;

use super::mdx::{Set, Statement};
use super::query::Query;
use super::xmla::{Answer, element};
use super::{InfoObject, OverLimit, quoted, selection, texts};
use crate::sap::{Session, decimal};
use crate::settings::{NumberFormat, lists};

/// What a query's condition keeps.
const TOP: usize = 5;

pub fn execute(session: &Session, text: &str, out: &mut String) -> Answer {
    let (database, statement) = (session.database, Statement::parse(text)?);
    let mut queries = Query::released(database)?.into_iter();
    let query = queries.find(|query| query.cube == statement.cube);
    let query = query.ok_or(format!("Cube {} was not found", statement.cube))?;
    if lists(&session.settings.denied_tables, &query.provider) {
        return Err("You do not have sufficient authorization".into());
    }
    let (structure, known) = query.measures(database)?;
    let measures = match &statement.columns[..] {
        [Set { dimension, keys: Some(names) }] if *dimension == structure => {
            names.iter().map(|name| known.iter().find(|(own, _)| own == name)).collect()
        }
        _ => None,
    };
    let measures: Vec<&(String, InfoObject)> =
        measures.ok_or("Invalid member on the column axis")?;
    let rows = texts(database, &sql(session, &query, &statement, &measures)?, [])?;

    let (limit, width) = (&session.settings.bw, statement.rows.len());
    if rows.len() * measures.len() > limit.cell_limit && limit.over_limit == OverLimit::Error {
        return Err(format!("Result set too large (more than {} cells)", limit.cell_limit).into());
    }
    session.returned(&query.cube, rows.len(), measures.len());
    let captions = texts(database, "SELECT * FROM _bw_texts", [])?;
    let captions: HashMap<_, _> =
        captions.iter().map(|row| ((&*row[0], &*row[1]), &*row[2])).collect();

    out.push_str("<Axes><Axis name=\"Axis0\"><Tuples>");
    for (name, object) in &measures {
        out.push_str("<Tuple>");
        member(out, &structure, name, &object.text);
        out.push_str("</Tuple>");
    }
    out.push_str("</Tuples></Axis>");
    if width > 0 {
        out.push_str("<Axis name=\"Axis1\"><Tuples>");
        for row in &rows {
            out.push_str("<Tuple>");
            for (Set { dimension, .. }, key) in statement.rows.iter().zip(row) {
                let caption = captions.get(&(dimension.as_str(), key.as_str())).copied();
                match key.as_str() {
                    "" => member(out, dimension, "#", "Not assigned"),
                    key => {
                        member(out, dimension, key, caption.unwrap_or(key.trim_start_matches('0')))
                    }
                }
            }
            out.push_str("</Tuple>");
        }
        out.push_str("</Tuples></Axis>");
    }
    out.push_str("</Axes><CellData>");
    let cells = rows.iter().flat_map(|row| row[width..].chunks(3).zip(&measures));
    for (ordinal, (sums, (_, object))) in cells.enumerate().take(limit.cell_limit) {
        if let Ok(units) = sums[0].parse() {
            let unit = Some(sums[1].as_str()).filter(|_| sums[1] == sums[2]);
            cell(out, ordinal, units, unit, object, session.settings.number_format);
        }
    }
    out.push_str("</CellData>");
    Ok(())
}

fn stored_key(key: &str) -> &str {
    if key == "#" { "" } else { key }
}

/// Yields the keys, then for each key figure its sum and its least and greatest unit.
fn sql(
    session: &Session,
    query: &Query,
    statement: &Statement,
    measures: &[&(String, InfoObject)],
) -> Answer<String> {
    let characteristics = query.characteristics(session.database)?;
    let mut tests = variable_tests(session, query, statement, &characteristics)?;
    let sets: Vec<&Set> = statement.rows.iter().chain(&statement.slicer).collect();
    for (at, Set { dimension, keys }) in sets.iter().enumerate() {
        if characteristics.iter().all(|known| known.name != *dimension) {
            return Err(format!("Dimension {dimension} was not found").into());
        } else if sets[..at].iter().any(|earlier| earlier.dimension == *dimension) {
            return Err(format!("Dimension {dimension} is used more than once").into());
        }
        let keys = keys
            .as_ref()
            .map(|keys| keys.iter().map(|key| quoted(stored_key(key))).collect::<Vec<_>>());
        tests.extend(keys.map(|keys| format!("\"{dimension}\" IN ({})", keys.join(","))));
    }
    let test = format!("({})", tests.join(") AND ("));
    let keys: Vec<String> =
        statement.rows.iter().map(|set| format!("\"{}\"", set.dimension)).collect();
    let sums = measures.iter().map(|(_, object)| {
        let unit =
            if object.unit.is_empty() { "''".into() } else { format!("\"{}\"", object.unit) };
        let only =
            if statement.non_empty { String::new() } else { format!("FILTER (WHERE {test})") };
        format!("sum(\"{}\") {only}, min({unit}) {only}, max({unit}) {only}", object.name)
    });
    let columns: Vec<String> = keys.iter().cloned().chain(sums).collect();
    let mut sql = format!("SELECT {} FROM \"_bw_{}\"", columns.join(", "), query.provider);
    if statement.non_empty {
        sql += &format!(" WHERE {test}");
    }
    if !keys.is_empty() {
        sql += &format!(" GROUP BY {}", keys.join(", "));
    }
    if statement.non_empty && query.has_condition(session.database)? {
        sql += &format!(" ORDER BY sum(\"0AMOUNT\") DESC LIMIT {TOP}");
    }
    Ok(sql)
}

fn variable_tests(
    session: &Session,
    query: &Query,
    statement: &Statement,
    known: &[InfoObject],
) -> Answer<Vec<String>> {
    let variables = query.variables(session.database)?;
    if let Some(entry) = statement
        .variables
        .iter()
        .find(|entry| variables.iter().all(|it| it.name != entry.variable))
    {
        return Err(format!("Variable {} was not found", entry.variable).into());
    }
    let mut tests = vec!["1".to_owned()];
    for variable in &variables {
        let entries: Vec<_> =
            statement.variables.iter().filter(|entry| entry.variable == variable.name).collect();
        let length =
            known.iter().find(|it| it.name == variable.characteristic).map(|it| it.length as usize);
        let is_valid = entries.iter().all(|entry| {
            let [sign, option, low, _] = &entry.row;
            let shape =
                (variable.selection.as_str(), entries.len(), sign.as_str(), option.as_str());
            entry.dimension == variable.characteristic
                && (low == "#" || Some(low.len()) == length)
                && matches!(shape, ("3", ..) | ("1", 1, "I", "EQ") | ("2", 1, "I", "BT"))
        });
        if entries.is_empty() && variable.entry != "0" {
            return Err(format!("Specify a value for variable {}", variable.text).into());
        } else if !is_valid {
            return Err(format!("Value of variable {} is invalid", variable.text).into());
        }
        let rows = entries.iter().map(|entry| entry.row.each_ref().map(|text| stored_key(text)));
        tests.extend(selection(&variable.characteristic, rows));
    }
    Ok(tests)
}

fn member(out: &mut String, dimension: &str, key: &str, caption: &str) {
    let _ = write!(out, "<Member Hierarchy=\"{dimension}\">");
    element(out, "UName", &format!("[{dimension}].[{}]", key.replace(']', "]]")));
    element(out, "Caption", caption);
    let _ = write!(
        out,
        "<LName>[{dimension}].[LEVEL01]</LName><LNum>1</LNum><DisplayInfo>131072</DisplayInfo></Member>"
    );
}

/// The value is a binary floating point number. Only the formatted one has the unit, which is `None` if mixed.
fn cell(
    out: &mut String,
    ordinal: usize,
    units: i64,
    unit: Option<&str>,
    object: &InfoObject,
    format: NumberFormat,
) {
    let decimals = if unit == Some("JPY") { 0 } else { object.decimals as usize };
    let (value, formatted) = match unit {
        Some(unit) => {
            let number = in_notation(&decimal::from_units(units.abs(), decimals), format);
            let sign = if units < 0 { "-" } else { "" };
            let formatted = if unit == "USD" {
                format!("$ {sign}{number}")
            } else {
                format!("{number}{sign} {unit}")
            };
            (units as f64 / 10_f64.powi(decimals as i32), formatted)
        }
        None => (0.0, "*".into()),
    };
    let _ = write!(
        out,
        "<Cell CellOrdinal=\"{ordinal}\"><Value xsi:type=\"xsd:double\">{value:.16E}</Value>"
    );
    element(out, "FmtValue", formatted.trim_end());
    out.push_str("</Cell>");
}

/// An unsigned number as the user sees it.
pub fn in_notation(number: &str, format: NumberFormat) -> String {
    let (group, point) = match format {
        NumberFormat::Comma => ('.', ','),
        NumberFormat::Point => (',', '.'),
        NumberFormat::Space => (' ', ','),
    };
    let whole = number.find('.').unwrap_or(number.len());
    let mut text = String::new();
    for (at, digit) in number.char_indices() {
        if at > 0 && at < whole && (whole - at).is_multiple_of(3) {
            text.push(group);
        }
        text.push(if at == whole { point } else { digit });
    }
    text
}
