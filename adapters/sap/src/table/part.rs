//! How many pages make a part.
//!
//! A part becomes one file, and pages are bounded in bytes, so a part of a wide table takes several.
//! It ends early when other workers are idle, and when SAP is so slow that a crash would cost much.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use adapter_api::{Event, Opaque, Part, Result};

use super::Position;
use super::plan::{Detail, Work};

const LONGEST_PART: Duration = Duration::from_secs(10);

/// A part that is being read.
pub struct Underway {
    pub detail: Detail,
    pub work: Work,
    rows: usize,
    started: Instant,
}

impl Underway {
    pub fn new(detail: Detail, work: Work) -> Self {
        Self { detail, work, rows: 0, started: Instant::now() }
    }

    /// Takes in what a page gave and left. If the part ends here, returns its remaining work.
    pub fn advance(
        &mut self,
        events: &[Event],
        rest: Vec<Position>,
        most_rows: usize,
        idle: usize,
    ) -> Result<Vec<Part>> {
        let rows =
            |event: &Event| if let Event::Rows(batch) = event { batch.num_rows() } else { 0 };
        self.rows += events.iter().map(rows).sum::<usize>();
        let ranges = &mut self.work.ranges;
        rest.into_iter().rev().for_each(|range| ranges.push_front(range));
        let ahead: Option<usize> = ranges.iter().map(|range| range.rows).sum();
        // The slack keeps an estimate's error from leaving a last page to a part of its own.
        let fits = ahead.is_some_and(|ahead| self.rows + ahead <= most_rows + ahead / 8);
        if fits && (idle == 0 || ranges.len() < 2) && self.started.elapsed() < LONGEST_PART {
            return Ok(Vec::new());
        }
        let bundles = bundles(std::mem::take(ranges), most_rows, idle + 1).into_iter();
        bundles.map(|ranges| Opaque::new(&Work { task: self.work.task.clone(), ranges })).collect()
    }
}

/// Joins neighbours up to `most_rows`, and keeps enough bundles for the workers that want one.
fn bundles(
    ranges: VecDeque<Position>,
    most_rows: usize,
    workers: usize,
) -> Vec<VecDeque<Position>> {
    // A range of unknown size is apt to yield work for the rest of them.
    let known = ranges.iter().all(|range| range.rows.is_some());
    let most_ranges = if known { ranges.len().div_ceil(workers) } else { usize::MAX };
    let (mut bundles, mut room) = (Vec::<VecDeque<Position>>::new(), 0);
    for range in ranges {
        let rows = range.rows.unwrap_or(usize::MAX);
        match bundles.last_mut().filter(|bundle| rows <= room && bundle.len() < most_ranges) {
            Some(bundle) => {
                bundle.push_back(range);
                room -= rows;
            }
            None => {
                bundles.push([range].into());
                room = most_rows.saturating_sub(rows);
            }
        }
    }
    bundles
}
