//! Changes that show in another table: from its changed rows, through a chain of joins, to ours.

use adapter_api::config::SyncConfig;
use adapter_api::filter::Predicate;
use adapter_api::{Demand, Error, Event, Result};

use super::mode::{Link, StampFields};
use super::stamps::Stamps;
use super::{Found, Task};
use crate::call::Connection;
use crate::dictionary::Table;
use crate::table::keys::{KeyList, Row, rows_of};
use crate::table::plan::Detail;
use crate::table::{Access, Options, Position, Readers};

pub struct Twin {
    /// From the table next to ours to the one that holds the stamps.
    hops: Vec<Hop>,
    pub stamps: Stamps,
}

struct Hop {
    access: Access,
    /// Columns of the table before it in the chain, and their equals in this one.
    near: Vec<usize>,
    far: Vec<usize>,
    /// Our table's equals of `far`, if each has one.
    own: Option<Vec<usize>>,
}

impl Twin {
    pub fn new(
        connection: &Connection,
        sync: &SyncConfig,
        readers: Readers,
        table: &Table,
        chain: Vec<(&Link, Table)>,
        stamp_fields: &StampFields,
    ) -> Result<Self> {
        let mut hops: Vec<Hop> = Vec::new();
        for (link, twin) in chain {
            let before = hops.last().map_or(table, |hop| hop.access.table());
            let (mut near, mut far) = (Vec::new(), Vec::new());
            for (near_name, far_name) in &link.pairs {
                let key = "incrementalTwinMapping";
                let pair = (before.find(near_name, key)?, twin.find(far_name, key)?);
                if before.client() != Some(pair.0) || twin.client() != Some(pair.1) {
                    near.push(pair.0);
                    far.push(pair.1);
                }
            }
            if near.is_empty() {
                let message =
                    format!("{} and {} are joined by the client alone", before.name, twin.name);
                return Err(Error::config(message)
                    .remedy("Join them by a key field.")
                    .key("incrementalTwinMapping"));
            }
            let own = match hops.last() {
                None => Some(near.clone()),
                Some(hop) => {
                    let through = |column| {
                        Some(hop.own.as_ref()?[hop.far.iter().position(|far| far == column)?])
                    };
                    near.iter().map(through).collect()
                }
            };
            let access = Access::new(connection, twin, readers, Options::lenient(sync.page_size));
            hops.push(Hop { access, near, far, own });
        }
        let stamps =
            Stamps::new(hops.last().map_or(table, |hop| hop.access.table()), stamp_fields)?;
        Ok(Self { hops, stamps })
    }

    pub fn accesses(&self) -> impl Iterator<Item = (&Access, &[usize])> {
        self.hops.iter().map(|hop| (&hop.access, &hop.far[..]))
    }

    /// The table that holds the stamps.
    pub fn last(&self) -> Option<&Access> {
        self.hops.last().map(|hop| &hop.access)
    }

    pub fn first_task(&self) -> Task {
        Task::Twin { hop: self.hops.len() - 1, keys: None }
    }

    /// The joins, spelled the same however the sync wrote them.
    pub fn joins(&self, table: &Table) -> String {
        let tables = [table].into_iter().chain(self.hops.iter().map(|hop| hop.access.table()));
        let mut joins: Vec<String> = Vec::new();
        for (before, hop) in tables.zip(&self.hops) {
            let twin = hop.access.table();
            let join = |(near, far): (&usize, &usize)| {
                format!(
                    "{}-{}={}-{}",
                    before.name, before.fields[*near].name, twin.name, twin.fields[*far].name
                )
            };
            joins.extend(hop.near.iter().zip(&hop.far).map(join));
        }
        joins.sort();
        joins.join(";")
    }

    /// Reads a page of one table in the chain: its changed rows, or those that have these keys.
    pub async fn follow(
        &self,
        table: &Table,
        key: &[usize],
        detail: &Detail,
        (index, keys): (usize, Option<&KeyList>),
        at: Position,
        demand: &Demand,
    ) -> Result<Found> {
        let hop = self.hops.get(index).ok_or_else(super::foreign_plan)?;
        let (predicate, stamp_columns): (Predicate, &[usize]) = match keys {
            None => (self.stamps.changed(&detail.bounds)?, &self.stamps.columns),
            Some(keys) => (keys.predicate(hop.access.table())?, &[]),
        };
        let columns: Vec<usize> = hop.far.iter().chain(stamp_columns).copied().collect();
        let step = hop.access.step(&columns, &predicate, at, demand).await?;
        let far = hop.access.fields(&hop.far);
        let rows: Vec<Row> = step.batches.iter().flat_map(|batch| rows_of(batch, &far)).collect();
        let mut found = Found { rest: step.rest, ..Found::default() };
        if keys.is_none() {
            let seen = step.batches.iter().map(|batch| self.stamps.seen(batch, &detail.clock));
            found.events =
                seen.collect::<Result<Vec<Vec<Event>>>>()?.into_iter().flatten().collect();
        }

        let lists = |table: &Table, columns: &[usize]| {
            let fields: Vec<_> = columns.iter().map(|column| &table.fields[*column]).collect();
            KeyList::batches(&fields, rows.iter().cloned())
        };
        // The furthest table that knows part of our key also covers rows whose link in between is gone.
        let knows_key = |hop: &Hop| {
            hop.own.as_ref().is_some_and(|own| own.iter().all(|column| key.contains(column)))
        };
        match (self.hops.iter().rposition(knows_key), &hop.own) {
            (Some(furthest), Some(own)) if furthest == index => found.touched = lists(table, own),
            (None, _) if index == 0 => found.unfiltered = lists(table, &hop.near),
            _ => {}
        }
        match index.checked_sub(1) {
            None => found.wanted = lists(table, &hop.near),
            Some(next) => {
                let lists = lists(self.hops[next].access.table(), &hop.near).into_iter();
                found.tasks =
                    lists.map(|keys| Task::Twin { hop: next, keys: Some(keys) }).collect();
            }
        }
        Ok(found)
    }
}
