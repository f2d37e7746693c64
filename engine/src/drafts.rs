//! Creates and updates that wait for approval, or for a required field.
//!
//! A draft is the source's current row for a key, kept beside the table. A rejected one is kept too, so
//! that it is not proposed again until the source changes that record.

use adapter_api::config::{SyncConfig, TransactionType};
use adapter_api::{Description, Error, Result, did_you_mean};
use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use dataset::{DataFile, Shape, Writer};

use crate::compare::Compare;
use crate::edit::Edit;
use crate::rows::Rows;
use crate::session::Session;
use crate::state::State;

/// Whether a run may have to make drafts.
pub fn makes_drafts(config: &SyncConfig) -> bool {
    config.needs_approval() || config.required.is_some()
}

pub fn check_settings(
    config: &SyncConfig,
    description: &Description,
    source: &Shape,
) -> Result<()> {
    if makes_drafts(config) && description.transaction != TransactionType::Merge {
        return Err(Error::config(format!(
            "drafts need MERGE, and this sync is {}",
            description.transaction
        ))
        .remedy("Use `transactionType: MERGE`, or `approval: auto` and no `required`.")
        .key("transactionType"));
    }
    required(config, source).map(drop)
}

/// The required columns, as the shape spells them.
pub fn required(config: &SyncConfig, shape: &Shape) -> Result<Vec<String>> {
    let names = || shape.columns.iter().map(|column| column.name.as_str());
    let find = |typed: &String| {
        names().find(|name| name.eq_ignore_ascii_case(typed)).map(str::to_owned).ok_or_else(|| {
            let remedy = did_you_mean(typed, names()).map(|name| format!("Did you mean {name}?"));
            Error::config(format!("the required column {typed} is not in the dataset"))
                .remedy(remedy.unwrap_or_else(|| "`agent preview` lists the columns.".into()))
                .key("required")
        })
    };
    config.required.iter().flat_map(|names| &names.0).map(find).collect()
}

/// The required columns in which the row is null or blank.
pub fn lacks<'a>(
    batch: &'a RecordBatch,
    required: &'a [String],
    row: usize,
) -> impl Iterator<Item = &'a String> {
    required.iter().filter(move |name| {
        batch.column_by_name(name).is_none_or(|column| {
            column.is_null(row)
                || column
                    .as_string_opt::<i32>()
                    .is_some_and(|text| text.value(row).trim().is_empty())
        })
    })
}

impl Compare<'_> {
    /// The rows that lack a required column.
    pub fn incomplete(self, files: &[DataFile]) -> Result<Rows> {
        let required = required(&self.job.config, self.shape)?;
        if required.is_empty() {
            return Ok(Rows::default());
        }
        Rows::all(files).filter(self.table, files, &self.shape.project(&required), |batch| {
            Ok((0..batch.num_rows())
                .map(|row| lacks(batch, &required, row).next().is_some())
                .collect())
        })
    }
}

impl Edit<'_> {
    /// Stages rows from several lists of files as one list.
    pub fn gather(&self, lists: &[(&[DataFile], Rows)]) -> Result<Vec<DataFile>> {
        let mut writer =
            Writer::new(self.stage, self.shape, dataset::FileSize::Rows(u32::MAX.into()));
        for (files, rows) in lists {
            rows.read(self.stage.table(), files, self.shape)
                .try_for_each(|batch| writer.write(&batch?))?;
        }
        writer.finish()
    }

    /// Puts these drafts in the place of the stored rows with their keys.
    pub fn apply_drafts(
        &mut self,
        compare: Compare,
        drafts: &[DataFile],
        ready: Rows,
    ) -> Result<()> {
        let keys = ready.stage_keys(self.stage, drafts, self.shape)?;
        self.supersede(&compare.locate(&keys, &self.stored)?);
        self.add(drafts, ready);
        Ok(())
    }
}

impl Session<'_> {
    /// Takes the edit's creates and updates back out, and lets in only those that need not wait.
    /// `gone` are the records, among the state's drafts and then its declined rows, that the source has lost.
    pub fn divert_to_drafts(self, edit: &mut Edit, state: &mut State, gone: Rows) -> Result<()> {
        let (compare, known) = (self.compare(), state.proposals());
        let proposed = edit.take_upserts();
        let (mut outdated, mut fresh) = (gone, Vec::new());
        for (files, rows) in &proposed {
            let verdict = compare.run(files, &known)?;
            fresh.push((files.as_slice(), rows.clone().within(&verdict.fresh())));
            outdated = outdated.with(&verdict.superseded).with(&verdict.deleted);
        }
        let (outdated_drafts, outdated_declined) = outdated.split_at(state.drafts.len());
        if !outdated_declined.is_empty() {
            let left = Rows::all(&state.declined).without(&outdated_declined);
            state.declined = self.dataset.set_aside(edit.gather(&[(&state.declined, left)])?)?;
        }

        let mut drafts = state.drafts.clone();
        if !outdated_drafts.is_empty() || fresh.iter().any(|(_, rows)| !rows.is_empty()) {
            fresh.push((&state.drafts, Rows::all(&state.drafts).without(&outdated_drafts)));
            drafts = edit.gather(&fresh)?;
        }
        let incomplete = compare.incomplete(&drafts)?;
        state.incomplete = incomplete.count();
        let ready = Rows::all(&drafts).without(&incomplete);
        if !self.job.config.needs_approval() && !ready.is_empty() {
            edit.apply_drafts(compare, &drafts, ready)?;
            drafts = edit.gather(&[(&drafts, incomplete)])?;
        }
        state.drafts = self.dataset.set_aside(drafts)?;
        Ok(())
    }
}
