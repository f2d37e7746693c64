//! Shows and settles the deletes that wait for approval.

use adapter_api::Result;
use chrono::Utc;
use indexmap::IndexMap;
use serde::Serialize;

use crate::Job;
use crate::columns::Filler;
use crate::edit::Edit;
use crate::job::off_runtime;
use crate::rows::{Rows, texts};
use crate::session::{Held, Next, Session, Source};
use crate::state::State;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    /// Delete the rows, except those that the source has again.
    Approve,
    /// Keep the rows. Their deletion is not proposed again until the source has had them once more.
    Reject,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Review {
    /// Deletes that were waiting when the review began.
    pub held_deletes: u64,
    pub total_rows: u64,
    /// The first of their keys.
    pub keys: Vec<IndexMap<String, String>>,
    pub deleted: u64,
    pub kept: u64,
}

pub async fn review(job: Job, decision: Option<Decision>, limit: usize) -> Result<Review> {
    off_runtime(move || {
        let (mut held, state) = Held::lock_existing(&job)?;
        let outcome = settle(&job, &mut held, state, decision, limit);
        held.after(outcome)
    })
    .await
}

fn settle(
    job: &Job,
    held: &mut Held,
    mut state: State,
    decision: Option<Decision>,
    limit: usize,
) -> Result<Review> {
    let mut review = Review {
        held_deletes: state.held_deletes(),
        total_rows: held.total_rows(),
        ..Review::default()
    };
    let Some(snapshot) = held.dataset.snapshot().filter(|_| review.held_deletes > 0) else {
        return Ok(review);
    };
    let (stage, key) = (held.dataset.stage(), &snapshot.shape.key);
    let keys = Rows::all(&state.held).head(
        stage.table(),
        &state.held,
        &snapshot.shape.project(key),
        limit,
    )?;
    review.keys = (0..keys.num_rows()).map(|row| texts(&keys, key, row)).collect::<Result<_>>()?;

    let Some(decision) = decision else { return Ok(review) };
    let waiting = std::mem::take(&mut state.held);
    let next = match decision {
        Decision::Reject => {
            state.kept.extend(waiting);
            Next::of(
                &Edit::new(job, stage, &snapshot.shape, Some(snapshot), state.sequence),
                state,
            )?
        }
        Decision::Approve => {
            let source = Source::open(job)?;
            let shape = source.shape_for(job, snapshot, &state)?;
            let filler = Filler::new(&source.shape, shape, Utc::now(), state.sequence);
            let session = Session { job, dataset: &held.dataset, source: &source, filler: &filler };
            let mut edit = Edit::new(job, stage, &filler.shape, Some(snapshot), state.sequence);
            let suspects = session.compare().locate(&waiting, &edit.stored)?;
            let gone = session.confirm_gone(&mut edit, suspects)?;
            edit.delete(&gone);
            Next::of(&edit, state)?
        }
    };
    review.deleted = next.rows_deleted;
    review.kept = review.held_deletes.saturating_sub(review.deleted);
    held.commit(job, "REVIEW", next)?;
    review.total_rows = held.total_rows();
    Ok(review)
}
