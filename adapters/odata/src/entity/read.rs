//! Carrying out a task: its records as events.

use std::sync::Arc;

use adapter_api::config::TransactionType;
use adapter_api::filter::Predicate;
use adapter_api::{Error, Event, Result, Tracking, schema_of};
use arrow_array::{Array, ArrayRef, RecordBatch};
use futures::{StreamExt, TryStreamExt};

use super::generate::Out;
use super::matching::matching;
use super::plan::{Detail, Task, UNSTAMPED, unpacked};
use super::{Entity, Origin, positions};
use crate::{Fault, Paging, condition};

/// The size of windows for `limit`, `offset` and samples where the profile has none.
const WINDOW: u64 = 1000;

impl Entity {
    pub(super) async fn run(
        &self,
        detail: &Detail,
        task: Task,
        out: &mut Out<Event>,
    ) -> Result<(), Fault> {
        let (filter, changed) = match &task {
            Task::NewlyMatching(filter) => (filter, &Predicate::ALWAYS),
            Task::Touched => (&Predicate::ALWAYS, &detail.changed),
            _ => (&detail.filter, &detail.changed),
        };
        let key_fields = |names: &[String]| self.fields_named(names.iter().map(String::as_str));
        let shown = match task {
            Task::Keys => key_fields(&self.columns.dataset_key),
            Task::Touched => key_fields(&self.touched_key(detail)),
            _ => self.columns.shown.clone(),
        };
        let width = shown.len();
        let mut scan = self.scan(detail, filter, changed, shown);
        let (mut skip, mut left) =
            (self.sync.offset.unwrap_or(0), self.sync.limit.unwrap_or(u64::MAX));
        match task {
            Task::Sample(rows) => left = left.min(rows as u64),
            Task::Touched => {
                scan.query.conditions.retain(|test| Some(test) != self.raw_filter().as_ref())
            }
            _ => {}
        }
        let is_sample = matches!(task, Task::Sample(_));
        if skip > 0 || left < u64::MAX {
            // The read may end early, which a server-side snapshot does not allow.
            scan.paging =
                Paging { window: scan.paging.window.or(Some(WINDOW)), parameters: Vec::new() };
            if matches!(self.origin, Origin::Set) && self.pushed(detail, filter).exact {
                (scan.query.skip, scan.query.top) =
                    (std::mem::take(&mut skip), Some(left).filter(|left| *left < u64::MAX));
            }
        }
        let mut found = match &task {
            _ if filter.is_never() || left == 0 => futures::stream::empty().boxed(),
            Task::Lookup(keys) => {
                let columns = positions(scan.decoder.fields(), &self.columns.dataset_key);
                matching(scan, columns, unpacked(keys)?)?
                    .map_ok(|matched| (matched.records, Vec::new()))
                    .boxed()
            }
            _ => self.records(detail, scan, is_sample)?,
        };

        let mut total = 0;
        while let Some((records, added)) = found.try_next().await? {
            if matches!(task, Task::Load | Task::Changed | Task::NewlyMatching(_)) {
                self.report_stamps(detail, &records, out).await?;
            }
            let rows = self.rows(records, added, filter, width)?;
            let skipped = skip.min(rows.num_rows() as u64);
            let taken = left.min(rows.num_rows() as u64 - skipped);
            (skip, left, total) = (skip - skipped, left - taken, total + taken);
            if taken > 0 {
                self.emit(detail, &task, rows.slice(skipped as usize, taken as usize), out).await?;
            }
            if left == 0 {
                break;
            }
        }
        let must_have_rows = self.sync.allow_empty_result.is_some_and(|allowed| !allowed.0);
        if total == 0 && must_have_rows && matches!(task, Task::Load) {
            return Err(Error::source("the result is empty, and allowEmptyResult is false")
                .remedy("Check the filter and the user's permissions, or allow an empty result.")
                .into());
        }
        Ok(())
    }

    /// The rows that pass the filter, without the columns that were read only for our own use.
    fn rows(
        &self,
        records: RecordBatch,
        added: Vec<ArrayRef>,
        filter: &Predicate,
        width: usize,
    ) -> Result<RecordBatch> {
        let read = records.num_columns();
        let mut fields = records.schema().fields().to_vec();
        let all = &self.description.columns;
        fields.extend(schema_of(&all[all.len() - added.len()..]).fields().iter().cloned());
        let kept: Vec<_> = (0..width).chain(read..fields.len()).collect();
        let columns = records.columns().iter().cloned().chain(added).collect();
        let joined = RecordBatch::try_new(Arc::new(arrow_schema::Schema::new(fields)), columns)?;
        Ok(condition::apply(filter, joined)?.project(&kept)?)
    }

    async fn emit(
        &self,
        detail: &Detail,
        task: &Task,
        rows: RecordBatch,
        out: &mut Out<Event>,
    ) -> Result<(), Fault> {
        if matches!(task, Task::Touched) {
            return out.give(Event::Touched(rows)).await;
        }
        // When a slice is removed its neighbours change, so the slices of whatever changed are checked.
        let is_delta = matches!(task, Task::Changed);
        let is_merge = self.description.transaction == TransactionType::Merge;
        let owner = self.touched_key(detail);
        if is_delta
            && is_merge
            && owner.len() < self.columns.dataset_key.len()
            && !self.is_filtered(detail)
        {
            out.give(Event::Touched(rows.project(&positions(&self.columns.shown, &owner))?))
                .await?;
        }
        out.give(Event::Rows(rows)).await
    }

    async fn report_stamps(
        &self,
        detail: &Detail,
        records: &RecordBatch,
        out: &mut Out<Event>,
    ) -> Result<(), Fault> {
        if self.description.tracking != Tracking::Stamp {
            return Ok(());
        }
        for (_, stamp) in &self.stamps.0 {
            if let Some(seen) = stamp.seen(records, &detail.clock)? {
                out.give(seen).await?;
            }
        }
        let stamps: Vec<_> = self
            .stamps
            .0
            .iter()
            .filter_map(|(field, _)| records.column_by_name(&field.name))
            .collect();
        let has_nulls = stamps.iter().all(|cells| cells.null_count() > 0);
        if has_nulls
            && (0..records.num_rows()).any(|row| stamps.iter().all(|cells| cells.is_null(row)))
        {
            out.give(Event::Seen { name: UNSTAMPED.to_owned(), value: String::new() }).await?;
        }
        Ok(())
    }

    /// The dataset's key without the parts that tell slices apart.
    fn touched_key(&self, detail: &Detail) -> Vec<String> {
        let key = &self.columns.dataset_key;
        let owner: Vec<_> =
            key.iter().filter(|name| !detail.scope.slice_key.contains(name)).cloned().collect();
        if owner.is_empty() { key.clone() } else { owner }
    }
}
