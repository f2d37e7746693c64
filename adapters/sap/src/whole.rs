//! What the objects share that SAP returns whole: the sync's filter, `dropColumns` and `primaryKey` apply here.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use adapter_api::config::{Names, SyncConfig, TransactionType, is_on};
use adapter_api::filter::{Filter, Predicate};
use adapter_api::{Column, Description, Error, Feed, Part, Plan, Result, Tracking, schema_of};
use arrow_array::{ArrayRef, RecordBatch};
use chrono::NaiveDate;
use indexmap::IndexSet;

use crate::call::{Connection, Transport};
use crate::dictionary::Table;
use crate::resources::ResourceCheck;
use crate::system::System;

pub struct Whole {
    pub connection: Connection,
    pub system: System,
    /// In the source's time zone.
    pub today: NaiveDate,
    resources: ResourceCheck,
    warnings: Mutex<Vec<String>>,
}

/// The part of an object's rows that a sync keeps.
pub struct Cut {
    pub description: Description,
    pub dates_as_text: bool,
    pub filter: Predicate,
    /// The object's fields that are needed: the dataset's, then those that only the filter tests.
    pub needed: Vec<usize>,
    columns: Vec<Column>,
}

impl Whole {
    pub async fn open(connection: &Connection, sync: &SyncConfig) -> Result<Self> {
        let system = System::ask(connection).await?;
        Self::on(connection, sync, system).await
    }

    pub async fn on(connection: &Connection, sync: &SyncConfig, system: System) -> Result<Self> {
        Ok(Self {
            today: system.clocks(connection).await?.0.today(),
            connection: connection.clone(),
            resources: ResourceCheck::new(sync),
            warnings: Mutex::default(),
            system,
        })
    }

    /// The table's key, if it has one, must be unique.
    pub fn cut(&self, table: &Table, sync: &SyncConfig, source_name: &str) -> Result<Cut> {
        let filter = Filter::parse(sync.filter.as_deref().unwrap_or_default())?;
        let known: Vec<_> = table.fields.iter().map(|field| field.filter_field()).collect();
        let predicate = filter.resolve(self.today)?.typed(&known)?;
        let positions = |names: &Option<Names>, key| {
            let names = names.iter().flat_map(|names| &names.0);
            names.map(|name| table.find(name, key)).collect::<Result<IndexSet<_>>>()
        };
        let dropped = positions(&sync.drop_columns, "dropColumns")?;
        let kept: Vec<usize> = (0..table.fields.len()).filter(|at| !dropped.contains(at)).collect();
        if kept.is_empty() {
            return Err(Error::config("dropColumns leaves no column").key("dropColumns"));
        }
        let named = positions(&sync.primary_key, "primaryKey")?;
        if let Some(lost) = named.intersection(&dropped).next() {
            let name = &table.fields[*lost].name;
            return Err(Error::config(format!("{name} is in primaryKey and in dropColumns"))
                .key("dropColumns"));
        }
        let key = if named.is_empty() { table.key() } else { named.iter().copied().collect() };
        let key: Option<Vec<usize>> =
            key.iter().map(|key| kept.iter().position(|at| at == key)).collect();
        let key = key.unwrap_or_default();

        let source = self.connection.source();
        let dates_as_text =
            is_on(sync.convert_dates_to_strings.or(source.convert_dates_to_strings));
        let tested = predicate.fields().into_iter().filter_map(|name| table.position(name));
        let needed: IndexSet<usize> = kept.iter().copied().chain(tested).collect();
        let columns: Vec<Column> =
            needed.iter().map(|at| table.fields[*at].column(dates_as_text)).collect();
        let identity = [
            ("system", self.system.identity(source_name)),
            ("object", table.name.clone()),
            ("filter", filter.canonical()),
        ];
        let description = Description {
            object: table.name.clone(),
            columns: columns[..kept.len()].to_vec(),
            key_is_unique: named.is_empty() && !key.is_empty(),
            key,
            transaction: sync.transaction_type.unwrap_or(TransactionType::Snapshot),
            tracking: Tracking::None,
            serves_keys: false,
            executes: false,
            identity: BTreeMap::from(identity.map(|(name, value)| (name.to_owned(), value))),
            warnings: Vec::new(),
        };
        let needed = needed.into_iter().collect();
        Ok(Cut { description, dates_as_text, filter: predicate, needed, columns })
    }

    /// A plan of one part. `uses` names the interfaces below the source's URL, and `needs` what they check.
    pub fn plan(&self, cut: &Cut, lines: Vec<(&str, String)>, uses: &str, needs: &str) -> Plan {
        self.resources.rearm();
        let (node, roles) = match self.connection.transport() {
            Transport::Addon => (
                "/sap/palantir",
                "the roles /PALANTIR/SERVICE_USER and /PALANTIR/CONTENT_FUNCTION_ALL; ",
            ),
            Transport::Soap => ("/sap/bc/soap/rfc", ""),
        };
        let filter = (!cut.filter.is_always()).then(|| ("Filter", cut.filter.to_string()));
        let interfaces = format!("{node}: {uses}; if permitted, RFC_SYSTEM_INFO, STFC_CONNECTION");
        let lines = [("System", self.system.summary())].into_iter().chain(lines).chain(filter);
        let lines = lines
            .chain([("Interfaces", interfaces), ("Authorisations", format!("{roles}{needs}"))]);
        Plan {
            explanation: lines.map(|(label, text)| (label.into(), text)).collect(),
            ..Plan::new(Feed::Full, vec![Part::default()])
        }
    }

    pub async fn wait_for_resources(&self) -> Result<()> {
        self.resources.wait(&self.connection).await
    }

    pub fn warn(&self, warning: String) {
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner).push(warning);
    }

    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.warnings.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Cut {
    /// The dataset's rows, from an array for each needed field.
    pub fn apply(&self, arrays: Vec<ArrayRef>) -> Result<RecordBatch> {
        let batch = RecordBatch::try_new(schema_of(&self.columns), arrays)?;
        if self.filter.is_always() {
            return Ok(batch);
        }
        let kept: Vec<usize> = (0..self.description.columns.len()).collect();
        Ok(self.filter.apply(&batch)?.project(&kept)?)
    }

    /// As [`Self::apply`], from an array for each of the object's fields.
    pub fn apply_to_all(&self, arrays: &[ArrayRef]) -> Result<RecordBatch> {
        self.apply(self.needed.iter().map(|at| arrays[*at].clone()).collect())
    }
}
