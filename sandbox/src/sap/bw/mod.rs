//! BW: InfoProviders through function modules, and queries through XMLA. `fixtures/sap/bw.sql` holds the model.

mod details;
mod execute;
mod mdx;
mod query;
mod read;
pub mod xmla;

use clap::{Args, ValueEnum};

use super::call::Function;
use super::store::Database;
use crate::Result;
pub(super) use execute::in_notation;

pub const FUNCTIONS: &[Function] =
    &[details::CUBE, details::STORE, details::INFO_OBJECT, read::FUNCTION];

#[derive(Args, Clone, Debug, PartialEq)]
#[command(next_help_heading = "Simulated BW", about = None, long_about = None)]
pub struct BwSettings {
    /// The most cells in the result of a query or of an InfoProvider read
    #[arg(long, default_value_t = 1_000_000)]
    pub cell_limit: usize,
    /// What becomes of a larger result
    #[arg(long, default_value = "error")]
    pub over_limit: OverLimit,
    /// Whether RSDRI_INFOPROV_READ_RFC knows 1ROWCOUNT
    #[arg(long, action = clap::ArgAction::Set, default_value_t = true)]
    pub row_count: bool,
    /// Whether the XMLA service is active
    #[arg(long, action = clap::ArgAction::Set, default_value_t = true)]
    pub xmla: bool,
}

#[derive(ValueEnum, Clone, Copy, Debug, PartialEq)]
pub enum OverLimit {
    Error,
    Cut,
}

#[derive(Clone)]
struct InfoObject {
    name: String,
    /// `CHA`, `TIM`, `UNI`, `DPA` or `KYF`.
    kind: String,
    data_type: String,
    length: u32,
    decimals: u32,
    conversion_exit: String,
    unit: String,
    aggregation: String,
    stock: String,
    text: String,
}

impl InfoObject {
    /// `rest` is SQL that follows the table, which is called `o`.
    fn select(database: &Database, rest: &str, parameter: &str) -> Result<Vec<Self>> {
        let mut statement =
            database.prepare_cached(&format!("SELECT o.* FROM _infoobjects o {rest}"))?;
        let rows = statement.query_map([parameter], |row| {
            Ok(Self {
                name: row.get(0)?,
                kind: row.get(1)?,
                data_type: row.get(2)?,
                length: row.get(3)?,
                decimals: row.get(4)?,
                conversion_exit: row.get(5)?,
                unit: row.get(6)?,
                aggregation: row.get(7)?,
                stock: row.get(8)?,
                text: row.get(9)?,
            })
        })?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    fn of_provider(database: &Database, provider: &str) -> Result<Vec<Self>> {
        let rest = "JOIN pragma_table_info('_bw_' || ?) c ON c.name = o.name ORDER BY c.cid";
        Self::select(database, rest, provider)
    }

    fn is_key_figure(&self) -> bool {
        self.kind == "KYF"
    }
}

/// Every row of a query as text.
pub(super) fn texts(
    database: &Database,
    sql: &str,
    parameters: impl rusqlite::Params,
) -> Result<Vec<Vec<String>>> {
    use rusqlite::types::ValueRef;
    let mut statement = database.prepare(sql)?;
    let width = statement.column_count();
    let rows = statement.query_map(parameters, |row| {
        let text = |at| {
            Ok(match row.get_ref(at)? {
                ValueRef::Integer(number) => number.to_string(),
                ValueRef::Text(bytes) => String::from_utf8_lossy(bytes).into_owned(),
                _ => String::new(),
            })
        };
        (0..width).map(text).collect()
    })?;
    Ok(rows.collect::<Result<_, _>>()?)
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// Rows of a selection table for one column as SQL: any that includes, and none that excludes.
/// Each is sign, option, low and high. `None` if one is malformed.
pub(super) fn selection<'a>(
    column: &str,
    rows: impl Iterator<Item = [&'a str; 4]>,
) -> Option<String> {
    let (mut included, mut excluded) = (Vec::new(), Vec::new());
    for [sign, option, low, high] in rows {
        let glob = || quoted(&low.replace('[', "[[]").replace('?', "[?]").replace('+', "?"));
        let (low, high) = (quoted(low), quoted(high));
        let test = match option {
            "EQ" => format!("= {low}"),
            "NE" => format!("<> {low}"),
            "LT" => format!("< {low}"),
            "LE" => format!("<= {low}"),
            "GT" => format!("> {low}"),
            "GE" => format!(">= {low}"),
            "BT" => format!("BETWEEN {low} AND {high}"),
            "NB" => format!("NOT BETWEEN {low} AND {high}"),
            "CP" => format!("GLOB {}", glob()),
            "NP" => format!("NOT GLOB {}", glob()),
            _ => return None,
        };
        match sign {
            "I" => included.push(format!("\"{column}\" {test}")),
            "E" => excluded.push(format!("\"{column}\" {test}")),
            _ => return None,
        }
    }
    let any = |tests: Vec<String>, none: &str| {
        if tests.is_empty() { none.into() } else { tests.join(" OR ") }
    };
    Some(format!("({}) AND NOT ({})", any(included, "1"), any(excluded, "0")))
}
