//! What a committed version may hold, given all that the source has held.

use std::collections::{BTreeMap, BTreeSet};

use super::delta::Version;
use super::ledger::{Epoch, Ledger, SEPARATOR, State};
use super::{Verdict, ensure};

const SEQUENCE: &str = "_sequence";

/// Judges a version that must be no older than the source was at `floor`. A key may be as the source
/// had it at any time since, so with no change since then the two must be equal.
pub fn rows(ledger: &Ledger, version: &Version, floor: Option<Epoch>) -> Verdict {
    let keeps_history = sequence_place(version).is_some();
    let stored = by_key(ledger, version)?;
    for (key, rows) in &stored {
        ensure!(keeps_history || rows.len() == 1, "repeated: {key} has {} rows", rows.len());
        ensure!(rows.windows(2).all(|pair| pair[0] != pair[1]), "repeated: a change of {key}");
        let states = ledger.states(key, 0);
        let mut later = states.iter();
        for row in rows {
            let is_row = |state: &State| state.as_deref() == Some(row);
            ensure!(
                states.iter().any(is_row),
                "corrupt: the source never had {key} with {}",
                contrast(ledger, row, &states)
            );
            ensure!(later.any(is_row), "disordered: the changes of {key}");
        }
    }

    let Some(floor) = floor else { return Ok(()) };
    for key in stored.keys().chain(ledger.keys_at(floor)).collect::<BTreeSet<_>>() {
        let allowed = ledger.states(key, floor);
        let latest = stored.get(key).and_then(|rows| rows.last()).map(String::as_str);
        // APPEND does not record that a row is gone.
        if allowed
            .iter()
            .any(|state| state.as_deref() == latest || keeps_history && state.is_none())
        {
            continue;
        }
        return Err(match latest {
            None => format!("lost: the row {key}"),
            Some(_) if allowed == [None] => format!("lost: the deletion of {key}"),
            Some(row) => format!("lost: a change of {key}, {}", contrast(ledger, row, &allowed)),
        });
    }
    Ok(())
}

/// Under APPEND a later version keeps every row as it is, and numbers new ones after them.
pub fn history(earlier: &Version, later: &Version) -> Verdict {
    let Some(place) = sequence_place(later) else { return Ok(()) };
    let number = |row: &Vec<String>| row[place].parse::<i64>().unwrap();
    let last = earlier.rows.iter().map(number).max();
    let old = later.rows.iter().filter(|row| Some(number(row)) <= last);
    ensure!(old.eq(&earlier.rows), "rewritten: the rows that version {} held", earlier.number);
    Ok(())
}

fn sequence_place(version: &Version) -> Option<usize> {
    version.columns.iter().position(|name| name == SEQUENCE)
}

/// Each key's rows, oldest first.
fn by_key(ledger: &Ledger, version: &Version) -> Verdict<BTreeMap<String, Vec<String>>> {
    let width = ledger.columns.len();
    ensure!(version.columns.starts_with(&ledger.columns), "the columns: {:?}", version.columns);
    let mut rows: Vec<_> = version.rows.iter().collect();
    if let Some(place) = sequence_place(version) {
        rows.sort_by_cached_key(|row| row[place].parse::<i64>().unwrap());
        let distinct = rows.windows(2).all(|pair| pair[0][place] != pair[1][place]);
        ensure!(distinct, "repeated: a number in {SEQUENCE}");
    }
    let mut keys = BTreeMap::<String, Vec<String>>::new();
    for row in rows {
        let row = row[..width].join(SEPARATOR);
        keys.entry(ledger.key_of(&row)).or_default().push(row);
    }
    Ok(keys)
}

/// Where a stored row differs from each of these states.
fn contrast(ledger: &Ledger, row: &str, states: &[State]) -> String {
    let against = |state: &str| {
        let cells = ledger.columns.iter().zip(row.split(SEPARATOR).zip(state.split(SEPARATOR)));
        let differing = cells.filter(|(_, (stored, source))| stored != source);
        let told =
            differing.map(|(name, (stored, source))| format!("{name} {stored} for {source}"));
        told.collect::<Vec<_>>().join(", ")
    };
    states.iter().flatten().map(|state| against(state)).collect::<Vec<_>>().join("; or ")
}
