//! A recipe and a sync's `mapping`, bound to the fields that the source has.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use adapter_api::config::{History, Names, SourceType, SyncConfig, Target, TransactionType};
use adapter_api::filter::Filter;
use adapter_api::{
    Column, ColumnType, Description, Error, ErrorKind, Reader, Result, did_you_mean, schema_of,
};
use arrow_array::builder::StringBuilder;
use arrow_array::{ArrayRef, RecordBatch, StringArray};
use async_trait::async_trait;
use chrono::Utc;

use super::Targets;
use super::recipes::{self, Join, Recipe};
use super::whole::{Compute, Texts, find, read_all};
use crate::{SYNC_ID, SYNC_SOURCE, refuse_empty};

/// One way to fill a column.
#[derive(Debug)]
enum Choice {
    Text(String),
    Fields(Vec<String>),
}

fn parse(value: &str) -> Vec<Choice> {
    let (fields, text) = value.split_once('=').map_or((value, None), |(a, b)| (a, Some(b)));
    let choices = fields.split('|').filter(|choice| !choice.trim().is_empty());
    let parts = |choice: &str| choice.split('+').map(|name| name.trim().to_owned()).collect();
    let text = text.map(|text| Choice::Text(text.trim().to_owned()));
    choices.map(|choice| Choice::Fields(parts(choice))).chain(text).collect()
}

fn fields_of(choices: &[Choice]) -> impl Iterator<Item = &String> {
    choices.iter().flat_map(|choice| match choice {
        Choice::Fields(fields) => &fields[..],
        Choice::Text(_) => &[],
    })
}

pub struct Mapper {
    pub source: Arc<dyn Reader>,
    pub description: Description,
    pub sync: SyncConfig,
    recipe: Recipe,
    joined: Option<(Join, Arc<dyn Reader>)>,
    /// For each column.
    choices: Vec<Vec<Choice>>,
    language: String,
    /// A directory puts several values on a line each, of which a target takes the first.
    is_directory: bool,
}

/// The target's columns, each with its value and whether the user gave that.
fn values(
    target: Target,
    recipe: &Recipe,
    sync: &SyncConfig,
) -> Result<Vec<(String, String, bool)>> {
    let defaults: HashMap<_, _> =
        recipe.values.split(' ').filter_map(|it| it.split_once(':')).collect();
    let names = [SYNC_ID, SYNC_SOURCE].into_iter().chain(recipes::columns(target).split(' '));
    let default =
        |name: &str| (name.to_owned(), defaults.get(name).unwrap_or(&"").to_string(), false);
    let mut values: Vec<_> = names.map(default).collect();
    for (name, value) in &sync.mapping {
        match values.iter_mut().find(|(known, ..)| known.eq_ignore_ascii_case(name.trim())) {
            Some((known, _, given)) if *given || *known == SYNC_SOURCE => {
                let problem = if *given { "is mapped twice" } else { "cannot be mapped" };
                return Err(Error::config(format!("{known} {problem}")).key("mapping"));
            }
            Some(column) => (column.1, column.2) = (value.clone(), true),
            None => values.push((name.trim().to_owned(), value.clone(), true)),
        }
    }
    Ok(values)
}

impl Mapper {
    pub async fn open(targets: &Targets, target: Target, sync: &SyncConfig) -> Result<Self> {
        let mut recipe = recipes::of(targets.kind, target)?;
        let entity = sync.entity.as_deref().map_or(recipe.entity, str::trim);
        let is_usual = entity.eq_ignore_ascii_case(recipe.entity);
        if !is_usual {
            (recipe.filter, recipe.join) = ("", None);
        }
        let own_filter = Filter::parse(sync.filter.as_deref().unwrap_or_default())?;
        let usual_field = recipe.filter.split('=').next().unwrap_or_default();
        if own_filter.names().any(|name| name.eq_ignore_ascii_case(usual_field)) {
            recipe.filter = "";
        }
        let values = values(target, &recipe, sync)?;
        let mut choices: Vec<_> = values.iter().map(|(_, value, _)| parse(value)).collect();
        let paths = choices.iter().zip(&values).filter(|(_, value)| is_usual || value.2);
        let paths = paths.flat_map(|(choices, _)| fields_of(choices));
        let expand: BTreeSet<_> =
            paths.filter_map(|path| Some(path.rsplit_once('/')?.0.to_owned())).collect();
        let is_current = recipe.is_dated && sync.as_of_date.is_none();
        let mut inner = SyncConfig {
            entity: Some(entity.to_owned()),
            expand: (!expand.is_empty()).then(|| Names(Vec::from_iter(expand))),
            history: sync.history.or(is_current.then_some(History::Current)),
            filter: None,
            ..sync.clone()
        };
        let blame = |error: Error| match error.key {
            Some("select" | "expand") => error.key("mapping"),
            _ => error,
        };

        // A default is dropped where the source lacks its field; what the user maps must be there.
        let offered = targets.inner.open(&inner).await.map_err(blame)?;
        let offered = offered.description();
        let has = |field: &str| find(offered, field).is_some();
        let mut joined = None;
        if let Some(join) = recipe.join.filter(|join| join.own.iter().all(|field| has(field))) {
            let is_wanted = |field: &String| join.fields.contains(&field.as_str()) && !has(field);
            if choices.iter().flat_map(|choices| fields_of(choices)).any(is_wanted) {
                joined = open_join(targets, join, sync).await?.map(|reader| (join, reader));
            }
        }
        let is_joined = |field: &str| joined.iter().any(|(join, _)| join.fields.contains(&field));
        for (choices, _) in choices.iter_mut().zip(&values).filter(|(_, value)| !value.2) {
            choices.retain(|choice| {
                fields_of(std::slice::from_ref(choice)).all(|field| has(field) || is_joined(field))
            });
        }
        if choices[0].is_empty() {
            let key = offered.key.iter().map(|at| offered.columns[*at].name.clone());
            choices[0].push(Choice::Fields(key.collect()));
        }
        choices[1].push(Choice::Text(recipes::source_name(targets.kind).into()));

        let tested = recipe.inactive.iter().map(|(field, _)| *field);
        let tested = tested.chain(recipe.valid.into_iter().flatten()).filter(|field| has(field));
        let mapped = choices.iter().flat_map(|choices| fields_of(choices)).map(String::as_str);
        let linked = joined.iter().flat_map(|(join, _)| join.own.iter().copied());
        let select = mapped.filter(|field| !is_joined(field)).chain(tested).chain(linked);
        inner.select = Some(Names(select.map(String::from).collect()));
        let filters = [sync.filter.as_deref().unwrap_or_default(), recipe.filter];
        let filters = filters.map(|text| text.trim().trim_end_matches(';'));
        let filters: Vec<_> = filters.into_iter().filter(|text| !text.is_empty()).collect();
        inner.filter = Some(filters.join(";"));
        let source = targets.inner.open(&inner).await.map_err(blame)?;

        let mut description = Description {
            columns: values
                .iter()
                .map(|(name, ..)| Column::new(name, ColumnType::String))
                .collect(),
            key: vec![0],
            key_is_unique: false,
            transaction: sync.transaction_type.unwrap_or(TransactionType::Merge),
            ..source.description().clone()
        };
        description.identity.insert("target".into(), target.to_string());
        let own = || recipes::columns(target).split(' ');
        for (name, ..) in &values[2 + own().count()..] {
            description.warnings.extend(did_you_mean(name, own()).map(|near| {
                format!("mapping adds the column {name}; to change the target's own, write {near}")
            }));
        }
        let is_directory = matches!(targets.kind, SourceType::EntraId | SourceType::Ldap);
        let (sync, language) = (sync.clone(), targets.language.clone());
        let mut mapper =
            Self { source, description, sync, recipe, joined, choices, language, is_directory };
        mapper.description.key_is_unique = mapper.follows_source();
        Ok(mapper)
    }

    /// Whether each row is one record under its own key, so that the source's changes are the target's.
    pub fn follows_source(&self) -> bool {
        let source = self.source.description();
        let is_key = match (&self.choices[0][..], &source.key[..]) {
            ([Choice::Fields(id)], [key]) if id.len() == 1 => {
                find(source, &id[0]) == Some(*key)
                    && source.columns[*key].kind == ColumnType::String
            }
            _ => false,
        };
        is_key && self.joined.is_none() && self.recipe.valid.is_none()
    }

    /// Differs when the same record would give another row.
    pub fn fingerprint(&self) -> String {
        format!("{:?}", self.sync.mapping)
    }

    /// The rows of the active records, and the ids of the others.
    pub fn map(&self, records: &Texts) -> Result<(RecordBatch, StringArray)> {
        let today = Utc::now().date_naive().to_string();
        let is_active = |row: usize| {
            let is_off = self.recipe.inactive.iter().any(|(field, values)| {
                let value = records.get(field, row);
                value.is_some_and(|value| values.iter().any(|off| off.eq_ignore_ascii_case(value)))
            });
            // Dynamics writes no date as the first day of 1900.
            let day = |field| records.get(field, row)?.get(..10).filter(|day| *day != "1900-01-01");
            let is_valid = |[first, last]: [&'static str; 2]| {
                day(first).is_none_or(|day| day <= &today[..])
                    && day(last).is_none_or(|day| day >= &today[..])
            };
            !is_off && self.recipe.valid.is_none_or(is_valid)
        };
        let (mut active, inactive): (Vec<_>, Vec<_>) =
            (0..records.rows).partition(|at| is_active(*at));
        let ids = self.fill(0, records, &active);
        if self.recipe.repeats {
            let mut has_id = ids.iter().map(|id| id.is_some());
            active.retain(|_| has_id.next().unwrap_or_default());
        } else if ids.iter().any(|id| id.is_none()) {
            let error = Error::source(format!("a record has no value for {SYNC_ID}"));
            return Err(error.remedy("Map it to a field that is always filled.").key("mapping"));
        }
        let columns =
            (0..self.choices.len()).map(|at| Arc::new(self.fill(at, records, &active)) as ArrayRef);
        let rows = RecordBatch::try_new(schema_of(&self.description.columns), columns.collect())?;
        Ok((rows, self.fill(0, records, &inactive)))
    }

    fn fill(&self, column: usize, records: &Texts, rows: &[usize]) -> StringArray {
        let name = self.description.columns[column].name.as_str();
        let is_id = [SYNC_ID, "parentId", "managerId"].contains(&name);
        let one_line = self.is_directory && name != "description";
        let (mut cells, mut cell) = (StringBuilder::new(), String::new());
        for &row in rows {
            let part = |field: &String| {
                let text = records.get(field, row)?;
                if one_line { text.lines().next() } else { Some(text) }
            };
            cell.clear();
            for choice in &self.choices[column] {
                match choice {
                    Choice::Text(text) => cell.push_str(text),
                    // The earlier parts of an id only qualify the last.
                    Choice::Fields(fields) if is_id && fields.last().and_then(part).is_none() => {}
                    Choice::Fields(fields) => {
                        for text in fields.iter().filter_map(part) {
                            cell.extend((!cell.is_empty()).then_some(if is_id {
                                '/'
                            } else {
                                ' '
                            }));
                            cell.push_str(text);
                        }
                    }
                }
                if !cell.is_empty() {
                    break;
                }
            }
            cells.append_option(Some(&cell).filter(|cell| !cell.is_empty()));
        }
        cells.finish()
    }

    /// Adds the joined entity's fields to the records.
    async fn join(&self, records: &mut Texts) -> Result<()> {
        let Some((join, reader)) = &self.joined else { return Ok(()) };
        let other = read_all(&**reader).await?;
        let rank = |row| {
            let value = other.get(join.preferred, row).unwrap_or_default();
            let is_preferred = value == "true" || value.eq_ignore_ascii_case(&self.language);
            (!is_preferred, value, other.get(join.fields[0], row))
        };
        let mut best = HashMap::new();
        for row in 0..other.rows {
            let chosen = best.entry(other.all(join.on, row)).or_insert(row);
            if rank(row) < rank(*chosen) {
                *chosen = row;
            }
        }
        let found = |row| best.get(&Some(records.all(join.own, row)?)).copied();
        let found: Vec<_> = (0..records.rows).map(found).collect();
        for field in join.fields {
            records.add(field, found.iter().map(|row| other.get(field, (*row)?)).collect());
        }
        Ok(())
    }
}

/// `None` if the service has no such entity.
async fn open_join(
    targets: &Targets,
    join: Join,
    sync: &SyncConfig,
) -> Result<Option<Arc<dyn Reader>>> {
    let fields = join.on.iter().chain(join.fields).chain([&join.preferred]);
    let other = super::whole::beside(sync, join.entity, fields.copied());
    match targets.inner.open(&other).await {
        Err(error) if error.kind == ErrorKind::Config => Ok(None),
        opened => opened.map(Some),
    }
}

#[async_trait]
impl Compute for Mapper {
    async fn rows(&self) -> Result<RecordBatch> {
        let mut records = read_all(&*self.source).await?;
        refuse_empty(&self.sync, records.rows)?;
        self.join(&mut records).await?;
        let (rows, _) = self.map(&records)?;
        if !self.recipe.repeats {
            return Ok(rows);
        }
        let (mut seen, ids) = (HashSet::new(), Texts::of(&rows)?);
        let is_first: Vec<_> =
            (0..ids.rows).map(|row| seen.insert(ids.get(SYNC_ID, row))).collect();
        Ok(arrow_select::filter::filter_record_batch(&rows, &is_first.into())?)
    }

    fn source(&self) -> &dyn Reader {
        &*self.source
    }
}
