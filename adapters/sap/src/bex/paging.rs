//! Reads a query a few members of a characteristic at a time. XMLA has no other way to page.

use std::collections::HashMap;

use adapter_api::{Demand, Error, Event, Opaque, Result};
use serde::{Deserialize, Serialize};

use super::reader::QueryReader;
use super::xmla::Failure;

/// A part becomes a file, so it goes on to about this many rows.
const PART_ROWS: usize = 50_000;

/// How much larger than the last a slice may be, as members differ in size.
const GROWTH: usize = 8;

pub struct Paging {
    pub member_limit: usize,
    pub slice_rows: usize,
}

/// By dimension: the members to read, or `None` if it is of no use for slicing.
pub type Members = HashMap<usize, Option<Vec<String>>>;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Work {
    /// Characteristics by name, with their members. All but the last have one.
    sets: Vec<(String, Vec<String>)>,
    /// How many of the last one's members the next slice takes.
    step: usize,
    #[serde(skip)]
    rows_read: usize,
}

impl Work {
    fn pending(&self) -> &[String] {
        self.sets.last().map_or(&[], |(_, members)| members)
    }

    fn with(&self, members: &[String]) -> Self {
        let mut work = self.clone();
        work.sets.iter_mut().last().into_iter().for_each(|(_, last)| *last = members.to_vec());
        work
    }
}

impl QueryReader {
    /// Reads or divides one slice. Returns the work with which the same part goes on.
    pub(super) async fn step(
        &self,
        work: Work,
        variables: &str,
        demand: &Demand,
    ) -> Result<(Vec<Event>, Option<Work>)> {
        let Some(paging) = &self.paging else {
            return Ok((self.whole(variables).await?, None));
        };
        if work.sets.is_empty()
            && let Some(work) = self.deepen(&work, paging, variables).await?
        {
            return Ok((Vec::new(), Some(work).filter(|work| !work.pending().is_empty())));
        }
        let (taken, left) = work.pending().split_at(work.step.min(work.pending().len()));
        let slice = work.with(taken);
        let sets =
            slice.sets.iter().map(|(name, members)| Ok((self.dimension(name)?, &members[..])));
        let (batches, rows) = match self.fetch(&sets.collect::<Result<Vec<_>>>()?, variables).await
        {
            Ok(fetched) => fetched,
            Err(Failure::TooLarge(_) | Failure::Refused(_)) if taken.len() > 1 => {
                return Ok((Vec::new(), Some(Work { step: taken.len() / 2, ..work })));
            }
            Err(Failure::TooLarge(error)) => {
                let Some(deeper) = self.deepen(&slice, paging, variables).await? else {
                    return Err(error.remedy(format!(
                        "No characteristic with up to {} members divides it further. Raise bexMemberLimit, or narrow the query's variables.",
                        paging.member_limit
                    )));
                };
                let parts =
                    [deeper, work.with(left)].into_iter().filter(|it| !it.pending().is_empty());
                let parts = parts.map(|work| Opaque::new(&work)).collect::<Result<_>>()?;
                return Ok((vec![Event::Remaining(parts)], None));
            }
            Err(failure) => return Err(failure.into()),
        };
        let mut events: Vec<Event> = batches.into_iter().map(Event::Rows).collect();
        let step =
            (taken.len() * paging.slice_rows / rows.max(1)).clamp(1, taken.len().max(1) * GROWTH);
        let rest = Work { step, rows_read: work.rows_read + rows, ..work.with(left) };
        let helpers = demand.idle().min(left.len().saturating_sub(1) / step);
        if left.is_empty() || (helpers == 0 && rest.rows_read < PART_ROWS) {
            return Ok((events, Some(rest).filter(|_| !left.is_empty())));
        }
        let shares = left.chunks(left.len().div_ceil(helpers + 1));
        events.push(Event::Remaining(
            shares.map(|share| Opaque::new(&rest.with(share))).collect::<Result<_>>()?,
        ));
        Ok((events, None))
    }

    /// Slices are not taken unasked, as they change formulas that refer to a total.
    async fn whole(&self, variables: &str) -> Result<Vec<Event>> {
        match self.fetch(&[], variables).await {
            Ok((batches, _)) => Ok(batches.into_iter().map(Event::Rows).collect()),
            Err(Failure::TooLarge(error)) => Err(error.remedy(
                "Set `bexSettings: {bexPaging: true}` to read it in slices, or narrow the query's variables.",
            )),
            Err(failure) => Err(failure.into()),
        }
    }

    fn dimension(&self, name: &str) -> Result<usize> {
        let mut rows = self.axes.rows.iter().copied();
        rows.find(|at| self.query.dimensions[*at].name == name).ok_or_else(|| {
            Error::storage("the interrupted run was planned for other characteristics")
                .remedy("Run the sync with --full.")
        })
    }

    /// The slice, to be read by the members of one more characteristic.
    async fn deepen(&self, slice: &Work, paging: &Paging, variables: &str) -> Result<Option<Work>> {
        let dimensions = &self.query.dimensions;
        let is_free = |name: &String| {
            !self.layout.structures.contains(name)
                && slice.sets.iter().all(|(used, _)| used != name)
        };
        let mut candidates = self.axes.rows.clone();
        candidates.retain(|at| is_free(&dimensions[*at].name));
        // The estimate counts the total and "not assigned" too. Most members make the most even slices.
        candidates.sort_by_key(|at| match dimensions[*at].cardinality {
            members if members <= paging.member_limit + 2 => (false, usize::MAX - members),
            members => (true, members),
        });
        let mut known = self.learned.members.lock().await;
        for at in candidates {
            if let std::collections::hash_map::Entry::Vacant(unknown) = known.entry(at) {
                unknown.insert(match self.list_members(at, variables).await {
                    Ok((all, members)) => {
                        (2..=paging.member_limit).contains(&all).then_some(members)
                    }
                    Err(Failure::TooLarge(_)) => None,
                    Err(failure) => return Err(failure.into()),
                });
            }
            if let Some(Some(members)) = known.get(&at) {
                let mut sets = slice.sets.clone();
                sets.push((dimensions[at].name.clone(), members.clone()));
                return Ok(Some(Work { sets, step: 1, rows_read: 0 }));
            }
        }
        Ok(None)
    }
}
