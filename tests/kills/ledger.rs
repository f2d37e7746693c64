//! Every state that a source table has had, taken from the sandbox's SQL.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::support::{Rows, Sandbox};

/// Stands between the values of a row or a key.
pub const SEPARATOR: &str = "|";

/// The number of transactions that the source has committed since the ledger was opened.
pub type Epoch = usize;

/// A row as its values joined, or `None` while its key does not exist.
pub type State = Option<Rc<str>>;

pub struct Ledger {
    pub columns: Vec<String>,
    /// Places in `columns`.
    pub key: Vec<usize>,
    query: String,
    epochs: Vec<BTreeMap<String, Rc<str>>>,
}

impl Ledger {
    /// Follows the rows of client 100 that meet an SQL condition.
    pub fn open(sandbox: &Sandbox, table: &str, condition: &str) -> Self {
        let fields = format!(
            "SELECT * FROM DD03L WHERE TABNAME = '{table}' AND FIELDNAME NOT LIKE '.%' ORDER BY POSITION"
        );
        let (mut columns, mut key, mut values) = (Vec::new(), Vec::new(), Vec::new());
        for field in sandbox.post("/sandbox/sql", &fields)["rows"].as_array().unwrap() {
            let text = |name: &str| field[name].as_str().unwrap();
            if text("KEYFLAG") == "X" {
                key.push(columns.len());
            }
            values.push(as_stored(text("FIELDNAME"), text("DATATYPE")));
            columns.push(text("FIELDNAME").to_owned());
        }
        let query = format!(
            "SELECT concat({}) AS row FROM \"{table}\" WHERE \"{}\" = '100' AND ({condition})",
            values.join(&format!(", '{SEPARATOR}', ")),
            columns[0],
        );
        let mut ledger = Self { columns, key, query, epochs: Vec::new() };
        ledger.record(sandbox);
        ledger
    }

    /// Must follow each transaction in the source.
    pub fn record(&mut self, sandbox: &Sandbox) {
        let mut epoch = BTreeMap::new();
        for row in sandbox.post("/sandbox/sql", &self.query)["rows"].as_array().unwrap() {
            let row = row["row"].as_str().unwrap();
            let key = self.key_of(row);
            let known = self.epochs.last().and_then(|last| last.get(&key));
            let row = known.filter(|known| ***known == *row).cloned().unwrap_or_else(|| row.into());
            assert!(epoch.insert(key, row).is_none(), "the scenario's key is not unique");
        }
        self.epochs.push(epoch);
    }

    pub fn now(&self) -> Epoch {
        self.epochs.len() - 1
    }

    pub fn keys_at(&self, epoch: Epoch) -> impl Iterator<Item = &String> {
        self.epochs[epoch].keys()
    }

    /// The states of a key from this epoch on, oldest first and each change once.
    pub fn states(&self, key: &str, from: Epoch) -> Vec<State> {
        let mut states: Vec<_> =
            self.epochs[from..].iter().map(|epoch| epoch.get(key).cloned()).collect();
        states.dedup();
        states
    }

    pub fn key_of(&self, row: &str) -> String {
        let places = row.split(SEPARATOR).take(self.key.last().unwrap() + 1).enumerate();
        let key = places.filter(|(place, _)| self.key.contains(place)).map(|(_, value)| value);
        key.collect::<Vec<_>>().join(SEPARATOR)
    }
}

/// SQL for a column's value as [`Rows`] shows it.
fn as_stored(name: &str, kind: &str) -> String {
    let column = format!("\"{name}\"");
    let cut = |pattern: &str, first: usize| {
        let (second, third) = (first + 1, first + 3);
        format!(
            "printf('{pattern}', substr({column}, 1, {first}), substr({column}, {second}, 2), substr({column}, {third}))"
        )
    };
    match kind {
        "DATS" => format!("iif({column} > '00000000', {}, '{}')", cut("%s-%s-%s", 4), Rows::NULL),
        "TIMS" => cut("%s:%s:%s", 2),
        _ => column,
    }
}
