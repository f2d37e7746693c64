//! A tenant's rows: generated from a seed when first read, and then changed by a journal in SQLite.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use chrono::Utc;
use chrono_tz::Tz;
use flate2::read::GzDecoder;
use rusqlite::{Connection, OptionalExtension, Transaction, TransactionBehavior};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use super::odata::edm::{EntitySet, Schema};
use super::odata::metadata;
use super::odata::value::{Key, Row, Value};
use super::rules::Clock;
use super::{model, seed};
use crate::{Error, Result, Settings, locked};

const FORMAT: i32 = 1;
const DEFAULT_PEOPLE: u32 = 1200;
const MOST_PEOPLE: u32 = 200_000;
const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS properties (name TEXT PRIMARY KEY, value TEXT);
    CREATE TABLE IF NOT EXISTS edits (id INTEGER PRIMARY KEY, entity TEXT, deletes INTEGER, record TEXT);";

/// A row as the control API and the journal spell it.
pub type Record = Map<String, Json>;

/// What the data is generated from, and what `agent sandbox change` needs of the last settings.
#[derive(Clone, Serialize, Deserialize)]
pub struct Recipe {
    pub people: u32,
    pub seed: u32,
    /// When the tenant was made, in milliseconds.
    pub made: i64,
    pub metadata: Option<PathBuf>,
    extra_sets: u16,
    custom_fields: u8,
    zone: Tz,
    clock_offset: i32,
}

impl Recipe {
    pub fn clock(&self) -> Clock {
        Clock::new(self.zone, self.clock_offset)
    }
}

#[derive(Clone, Default)]
pub struct Table {
    pub rows: BTreeMap<Key, Row>,
    /// Deleted rows, stamped with the time of their deletion.
    pub audit: Vec<Row>,
}

pub enum Edit {
    Put(Vec<Value>),
    Delete(Vec<Value>),
}

pub struct Store {
    pub schema: Schema,
    /// The text of the metadata file, if the tenant serves one.
    pub metadata: Option<String>,
    pub recipe: Recipe,
    journal: Mutex<Journal>,
    tables: Mutex<HashMap<String, Arc<Table>>>,
}

struct Journal {
    database: Connection,
    applied: i64,
}

impl Store {
    /// Without settings, the tenant is as it was last served.
    pub fn open(state_dir: &Path, system: &str, settings: Option<&Settings>) -> Result<Self> {
        let path = state_dir.join(format!("{system}.sqlite"));
        let unusable = |cause: String| Error::File { path: path.clone(), cause };
        fs::create_dir_all(state_dir).map_err(|error| unusable(error.to_string()))?;
        let mut database = Connection::open(&path).map_err(|error| unusable(error.to_string()))?;
        database.busy_timeout(Duration::from_secs(30))?;
        database.pragma_update(None, "synchronous", "OFF")?;
        let making = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let format: i32 = making.pragma_query_value(None, "user_version", |row| row.get(0))?;
        if format > FORMAT {
            let remedy = "upgrade, or delete the file";
            return Err(unusable(format!(
                "it has format {format} and this version reads {FORMAT}; {remedy}"
            )));
        }
        making.execute_batch(TABLES)?;
        making.pragma_update(None, "user_version", FORMAT)?;
        let stored = property(&making, "recipe")?.map(|json| serde_json::from_str(&json));
        let recipe =
            match (stored.transpose().map_err(|error| unusable(error.to_string()))?, settings) {
                (Some(stored), None) => stored,
                (stored, Some(settings)) => recipe(stored.as_ref(), settings, &path)?,
                (None, None) => recipe(None, &Settings::from_query("")?, &path)?,
            };
        let (schema, metadata) = match &recipe.metadata {
            Some(file) => read_metadata(file).map(|(schema, text)| (schema, Some(text)))?,
            None => (model::built_in(recipe.extra_sets, recipe.custom_fields), None),
        };
        set_property(&making, "recipe", &serde_json::json!(recipe).to_string())?;
        making.commit()?;
        let journal = Mutex::new(Journal { database, applied: 0 });
        Ok(Self { schema, metadata, recipe, journal, tables: Mutex::default() })
    }

    /// Remembers a running tenant's new clock, and refuses a change to its model.
    pub fn adopt(&self, settings: &Settings) -> Result<()> {
        let wanted = recipe(Some(&self.recipe), settings, Path::new("its file"))?;
        let model =
            |recipe: &Recipe| (recipe.metadata.clone(), recipe.extra_sets, recipe.custom_fields);
        if model(&wanted) != model(&self.recipe) {
            let fixed = "metadata, extra-sets and custom-fields are fixed while a tenant runs";
            return Err(Error::Usage(fixed.into()));
        }
        self.set_property("recipe", &serde_json::json!(wanted).to_string())
    }

    pub fn property(&self, name: &str) -> Result<Option<String>> {
        property(&locked(&self.journal).database, name)
    }

    pub fn set_property(&self, name: &str, value: &str) -> Result<()> {
        set_property(&locked(&self.journal).database, name, value)
    }

    /// The set of a name typed by a user, in any letter case.
    pub fn set(&self, name: &str) -> Result<&EntitySet> {
        let found = self.schema.sets.iter().find(|set| set.name.eq_ignore_ascii_case(name));
        found.ok_or_else(|| Error::Usage(format!("the tenant has no entity set {name}")))
    }

    /// The set's rows as of the last [`refresh`](Self::refresh).
    pub fn table(&self, set: &EntitySet) -> Arc<Table> {
        self.with_table(set, |table| table.clone())
    }

    fn with_table<T>(&self, set: &EntitySet, work: impl FnOnce(&mut Arc<Table>) -> T) -> T {
        work(locked(&self.tables).entry(set.name.clone()).or_insert_with(|| {
            let rows = seed::rows(&self.recipe, set).map(|row| (set.key_of(&row), row.into()));
            Arc::new(Table { rows: rows.collect(), audit: Vec::new() })
        }))
    }

    /// Takes in what any process has changed.
    pub fn refresh(&self) -> Result<()> {
        let Journal { database, applied } = &mut *locked(&self.journal);
        self.catch_up(database, applied)
    }

    fn catch_up(&self, database: &Connection, applied: &mut i64) -> Result<()> {
        let mut statement = database.prepare("SELECT * FROM edits WHERE id > ? ORDER BY id")?;
        let mut edits = statement.query([*applied])?;
        while let Some(edit) = edits.next()? {
            let (name, deletes, record): (String, bool, String) =
                (edit.get(1)?, edit.get(2)?, edit.get(3)?);
            *applied = edit.get(0)?;
            // The model may have lost the set, or some of its fields, since.
            let Some(set) = self.schema.set(&name) else { continue };
            let mut record: Record = serde_json::from_str(&record).unwrap_or_default();
            record.retain(|name, _| set.position(name).is_some());
            let mut row = vec![Value::Null; set.properties.len()];
            assign(set, &mut row, &record)?;
            self.with_table(set, |table| {
                let table = Arc::make_mut(table);
                if deletes {
                    table.rows.remove(&set.key_of(&row));
                    table.audit.push(row.into());
                } else {
                    table.rows.insert(set.key_of(&row), row.into());
                }
            });
        }
        Ok(())
    }

    /// Makes the edits that `decide` gives for the set's current rows, in one transaction.
    pub fn edit(
        &self,
        set: &EntitySet,
        decide: impl FnOnce(&Table) -> Result<Vec<Edit>>,
    ) -> Result<()> {
        let Journal { database, applied } = &mut *locked(&self.journal);
        let writing = Transaction::new(database, TransactionBehavior::Immediate)?;
        self.catch_up(&writing, applied)?;
        for edit in decide(&self.table(set))? {
            let (Edit::Put(row) | Edit::Delete(row)) = &edit;
            let values = (
                &set.name,
                matches!(edit, Edit::Delete(_)),
                Json::from(record(set, row)).to_string(),
            );
            writing
                .execute("INSERT INTO edits (entity, deletes, record) VALUES (?, ?, ?)", values)?;
        }
        Ok(writing.commit()?)
    }
}

fn property(database: &Connection, name: &str) -> Result<Option<String>> {
    let sql = "SELECT value FROM properties WHERE name = ?";
    Ok(database.query_row(sql, [name], |row| row.get(0)).optional()?)
}

fn set_property(database: &Connection, name: &str, value: &str) -> Result<()> {
    database.execute("INSERT OR REPLACE INTO properties VALUES (?, ?)", [name, value])?;
    Ok(())
}

fn recipe(stored: Option<&Recipe>, settings: &Settings, path: &Path) -> Result<Recipe> {
    let fixed = |name: &str, wanted: Option<u32>, made: Option<u32>| match (wanted, made) {
        (Some(wanted), Some(made)) if wanted != made => Err(Error::Usage(format!(
            "the tenant was made with {name}={made}; for {name}={wanted} delete {} or name another, such as hr-2",
            path.display()
        ))),
        _ => Ok(wanted.or(made)),
    };
    let people =
        fixed("rows", settings.rows, stored.map(|made| made.people))?.unwrap_or(DEFAULT_PEOPLE);
    if people > MOST_PEOPLE {
        return Err(Error::Usage(format!("a tenant holds at most {MOST_PEOPLE} people")));
    }
    let now = || (Utc::now().timestamp() + i64::from(settings.clock_offset)) * 1000;
    let tenant = &settings.tenant;
    Ok(Recipe {
        people,
        seed: fixed("seed", settings.seed, stored.map(|made| made.seed))?.unwrap_or(1),
        made: stored.map_or_else(now, |stored| stored.made),
        metadata: tenant.metadata.as_ref().and_then(|file| std::path::absolute(file).ok()),
        extra_sets: tenant.extra_sets,
        custom_fields: tenant.custom_fields,
        zone: settings.time_zone,
        clock_offset: settings.clock_offset,
    })
}

fn read_metadata(path: &Path) -> Result<(Schema, String)> {
    let unusable = |cause: String| Error::Usage(format!("metadata={}: {cause}", path.display()));
    let mut text = String::new();
    let read = File::open(path).and_then(|mut file| match path.extension() {
        Some(extension) if extension == "gz" => GzDecoder::new(file).read_to_string(&mut text),
        _ => file.read_to_string(&mut text),
    });
    read.map_err(|error| unusable(error.to_string()))?;
    let schema = metadata::read(&text)
        .ok_or_else(|| unusable("it is not OData V2 metadata with an entity set".into()))?;
    Ok((schema, text))
}

pub fn record(set: &EntitySet, row: &[Value]) -> Record {
    let members = set.properties.iter().zip(row).map(|(property, cell)| {
        let json = match cell {
            Value::Null => Json::Null,
            Value::Boolean(truth) => (*truth).into(),
            Value::Integer(number) => (*number).into(),
            _ => cell.plain(property.kind).into(),
        };
        (property.name.clone(), json)
    });
    members.collect()
}

/// Sets the cells that the record names.
pub fn assign(set: &EntitySet, row: &mut [Value], record: &Record) -> Result<()> {
    for (name, json) in record {
        let refusal = || Error::Usage(format!("{} cannot hold {json} in a field {name}", set.name));
        let at = set.position(name).ok_or_else(refusal)?;
        let value = match json {
            Json::Null => Some(Value::Null),
            Json::String(text) => set.properties[at].kind.read(text),
            other => set.properties[at].kind.read(&other.to_string()),
        };
        row[at] = value.ok_or_else(refusal)?;
    }
    Ok(())
}
