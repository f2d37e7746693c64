//! Changes to a set, as the people who use the tenant make them.

use std::collections::BTreeMap;

use super::odata::edm::EntitySet;
use super::odata::value::{Key, Row, Type, Value};
use super::rules::{self, Clock, DAY, Dating, LAST_DAY};
use super::seed;
use super::store::{Edit, Store};
use crate::random::Random;
use crate::{Changed, Changes, Result};

const USUAL: (u32, u32, u32) = (10, 10, 2);
/// Texts that can change without breaking a join, the likeliest first.
const EDITABLE: [&str; 7] =
    ["jobTitle", "title", "name", "emailAddress", "lastName", "externalName", "label"];

pub fn change(store: &Store, clock: Clock, name: &str, changes: &Changes) -> Result<Changed> {
    let set = store.set(name)?;
    let (inserts, updates, deletes) = match (changes.inserts, changes.updates, changes.deletes) {
        (0, 0, 0) => USUAL,
        counts => counts,
    };
    let mut changed = Changed { object: set.name.clone(), ..Changed::default() };
    store.edit(set, |table| {
        let mut editor = Editor {
            set,
            clock,
            now: (clock.now.timestamp() - i64::from(changes.late)) * 1000,
            random: changes.seed.map_or_else(Random::unseeded, Random::seeded),
            rows: table.rows.clone(),
            numbered: (table.rows.len() + table.audit.len()) as i64,
            edits: Vec::new(),
        };
        let mut keys: Vec<_> = table.rows.keys().cloned().collect();
        editor.random.shuffle(&mut keys);
        let mut untouched = keys.iter();
        let count = |done: &mut dyn Iterator<Item = Option<()>>| done.flatten().count() as u32;
        changed.deleted =
            count(&mut untouched.by_ref().take(deletes as usize).map(|key| editor.delete(key)));
        changed.updated =
            count(&mut untouched.take(updates as usize).map(|key| editor.update(key)));
        keys.drain(..changed.deleted as usize);
        let mut models = keys.iter().rev().cycle();
        changed.inserted = count(&mut (0..inserts).map(|_| editor.insert(models.next())));
        Ok(editor.edits)
    })?;
    Ok(changed)
}

struct Editor<'a> {
    set: &'a EntitySet,
    clock: Clock,
    now: i64,
    random: Random,
    rows: BTreeMap<Key, Row>,
    /// The rows that the set has ever had, so that a new key is never a deleted one.
    numbered: i64,
    edits: Vec<Edit>,
}

impl Editor<'_> {
    fn put(&mut self, row: Vec<Value>) {
        self.rows.insert(self.set.key_of(&row), row.clone().into());
        self.edits.push(Edit::Put(row));
    }

    fn put_stamped(&mut self, mut row: Vec<Value>) {
        self.clock.stamp(self.set, &mut row, self.now);
        self.put(row);
    }

    fn update(&mut self, key: &Key) -> Option<()> {
        let (set, mut row) = (self.set, self.rows.get(key)?.to_vec());
        let is_free = |at: &usize| {
            let property = &set.properties[*at];
            let is_plain = property.kind != Type::Complex && !property.kind.is_moment();
            property.visible
                && is_plain
                && !set.key.contains(at)
                && !property.name.ends_with("tatus")
        };
        let preferred = EDITABLE.iter().filter_map(|name| set.position(name));
        let is_joined = |at: &usize| {
            set.navigations.iter().flat_map(|each| &each.join).any(|(here, _)| here == at)
        };
        let at = preferred.chain(0..row.len()).find(|at| is_free(at) && !is_joined(at))?;
        let mut values =
            (0..100).map(|_| seed::filler(&set.properties[at], &mut self.random, self.now));
        row[at] = values.find(|value| *value != row[at])?;
        self.put_stamped(row);
        Some(())
    }

    fn delete(&mut self, key: &Key) -> Option<()> {
        let mut row = self.rows.remove(key)?.to_vec();
        if let Some(Dating { start, end: Some(end), .. }) = Dating::of(self.set)
            && let Some(before) =
                self.history(&row, start).into_iter().rfind(|slice| slice[start] < row[start])
        {
            self.end_slice(&before, end, row[end].clone());
        }
        self.clock.stamp(self.set, &mut row, self.now);
        self.edits.push(Edit::Delete(row));
        Some(())
    }

    fn insert(&mut self, model: Option<&Key>) -> Option<()> {
        if let (Some(model), Some(Dating { start, end: Some(end), .. })) =
            (model, Dating::of(self.set))
        {
            return self.add_slice(model, start, end);
        }
        let set = self.set;
        self.numbered += 1;
        let numbers = self.numbered..;
        let mut rows = numbers
            .take(1000)
            .map(|n| seed::generated(set, n, &mut self.random, &self.clock, self.now));
        let row = rows.find(|row| !self.rows.contains_key(&set.key_of(row)))?;
        self.put(row);
        Some(())
    }

    /// A new last slice, from today or else a month after the one before.
    fn add_slice(&mut self, model: &Key, start: usize, end: usize) -> Option<()> {
        let last = self.history(self.rows.get(model)?, start).pop()?;
        let Value::Moment(last_start) = last[start] else { return None };
        let day = self.clock.today().max(last_start + 30 * DAY);
        self.end_slice(&last, end, Value::Moment(day - DAY));
        let mut row = last.to_vec();
        (row[start], row[end]) = (Value::Moment(day), Value::Moment(LAST_DAY));
        self.put_stamped(row);
        Some(())
    }

    /// Employee Central moves a neighbour's end without stamping it.
    fn end_slice(&mut self, slice: &[Value], end: usize, day: Value) {
        let mut slice = slice.to_vec();
        slice[end] = day;
        if rules::person(self.set).is_some() { self.put(slice) } else { self.put_stamped(slice) }
    }

    /// The slices of the row's person or object, by their start.
    fn history(&self, row: &[Value], start: usize) -> Vec<Row> {
        let sequence = self.set.position("seqNumber");
        let parts: Vec<_> =
            self.set.key.iter().filter(|at| **at != start && Some(**at) != sequence).collect();
        let is_same = |other: &&Row| parts.iter().all(|at| other[**at] == row[**at]);
        let mut slices: Vec<_> = self.rows.values().filter(is_same).cloned().collect();
        slices.sort_by(|left, right| left[start].cmp(&right[start]));
        slices
    }
}
