//! How MERGE finds rows that are gone, and when it dares to delete them.

use adapter_api::{Feed, Plan, Request, Result, Tracking};
use chrono::{DateTime, Utc};
use dataset::DataFile;

use crate::compare::{Compare, Coverage, Verdict};
use crate::edit::Edit;
use crate::journal::Haul;
use crate::rows::Rows;
use crate::session::Session;
use crate::state::State;

/// So many deletes never wait for review, whatever share of a small table they are.
const ALWAYS_ALLOWED: u64 = 100;

/// What a run has read, and how that compares with the stored rows.
pub struct Evidence<'a> {
    pub plan: &'a Plan,
    pub haul: &'a Haul,
    pub verdict: &'a Verdict,
    /// Whether the haul has every row of the source.
    pub is_whole: bool,
    pub started: DateTime<Utc>,
}

impl Session<'_> {
    /// Deletes the stored rows that the source no longer has, or holds them for review.
    pub fn settle_deletes(
        self,
        edit: &mut Edit,
        state: &mut State,
        evidence: &Evidence,
    ) -> Result<()> {
        let Evidence { plan, haul, verdict, .. } = evidence;
        let compare = self.compare();
        let stored = edit.stored.clone();
        let swept = if evidence.is_whole {
            state.swept = Some(evidence.started);
            Some(verdict.unmatched.clone())
        } else if haul.remaining.is_empty() && self.sweep_is_due(plan, state) {
            self.job.progress.enter("looking for deletes");
            state.swept = Some(Utc::now());
            let keys = self.read(Request::Keys)?;
            let listed = compare.keys().covering(Coverage::Whole).run(&keys, &stored)?;
            if !state.starts_late && !listed.new.is_empty() {
                self.add_overlooked(
                    edit,
                    &keys,
                    listed.new.without(&compare.locate(&haul.files, &keys)?),
                )?;
            }
            Some(listed.unmatched)
        } else {
            None
        };

        let mut suspects = swept.clone().unwrap_or_default();
        for (columns, files) in &haul.touched {
            let by_scope = Compare { key: columns, ..compare };
            suspects = suspects.with(&by_scope.locate(files, &stored)?);
        }
        let still_absent = |list: &[DataFile]| -> Result<Rows> {
            Ok(compare.locate(list, &stored)?.without(&verdict.matched))
        };
        // A sweep finds again whatever is held, and shows which rejected keys are back.
        let (held, kept) = match &swept {
            Some(absent) => (Rows::default(), still_absent(&state.kept)?.within(absent)),
            None => (still_absent(&state.held)?, still_absent(&state.kept)?),
        };
        let suspects = suspects.without(&verdict.matched).without(&held).without(&kept);
        let gone = self.confirm_gone(edit, suspects)?;

        let total: u64 = stored.iter().map(DataFile::rows).sum();
        let too_many = gone.count() > ALWAYS_ALLOWED
            && gone.count() as f64 * 100.0 > self.job.max_delete_percent() * total as f64;
        let set_aside = |rows: &Rows| self.dataset.set_aside(self.keys_of(&stored, rows)?);
        let listed = |list: &[DataFile]| list.iter().map(DataFile::rows).sum::<u64>();
        if too_many {
            state.held = set_aside(&held.with(&gone))?;
        } else {
            edit.delete(&gone);
            if held.count() != listed(&state.held) {
                state.held = set_aside(&held)?;
            }
        }
        if kept.count() != listed(&state.kept) {
            state.kept = set_aside(&kept)?;
        }
        Ok(())
    }

    fn sweep_is_due(self, plan: &Plan, state: &State) -> bool {
        let description = self.source.description();
        // A stamp from the future means that a clock was wrong, and must not put sweeps off.
        let is_recent = |swept: DateTime<Utc>| {
            (Utc::now() - swept).to_std().is_ok_and(|age| age < self.job.sweep_every())
        };
        description.serves_keys
            && description.tracking != Tracking::Queue
            && plan.feed != Feed::Log
            && (plan.needs_sweep || !state.swept.is_some_and(is_recent))
    }

    /// Adds rows that a sweep lists and no delta brought, as when a stamp is blank or backdated.
    fn add_overlooked(self, edit: &mut Edit, keys: &[DataFile], overlooked: Rows) -> Result<()> {
        let found = self.look_up(keys, &overlooked)?;
        let asked_for = self.compare().locate(&self.keys_of(keys, &overlooked)?, &found)?;
        edit.add(&found, self.compare().keys().run(&found, &[])?.new.within(&asked_for));
        Ok(())
    }

    /// Asks the source for each suspect, and returns those that it does not have. The others are
    /// brought up to date.
    pub fn confirm_gone(self, edit: &mut Edit, suspects: Rows) -> Result<Rows> {
        if suspects.is_empty() || !self.source.description().serves_keys {
            return Ok(suspects);
        }
        self.job.progress.enter("confirming deletes");
        let found = self.look_up(&edit.stored, &suspects)?;
        let verdict = self.compare().run(&found, &edit.stored)?;
        // A source may answer with rows that were not asked for, which the run may have added already.
        let asked_for = self.compare().locate(&self.keys_of(&edit.stored, &suspects)?, &found)?;
        edit.add(&found, verdict.changed.within(&asked_for));
        edit.supersede(&verdict.superseded.within(&suspects));
        Ok(suspects.without(&verdict.matched))
    }
}
