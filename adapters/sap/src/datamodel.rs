//! `sapType: datamodel`: the foreign keys that lead from a table, and on from their check tables.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use adapter_api::config::SyncConfig;
use adapter_api::filter::Predicate;
use adapter_api::{Demand, Description, Error, Event, Events, Part, Plan, Reader, Request, Result};
use arrow_array::{ArrayRef, Int32Array, RecordBatch, StringArray};
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};

use crate::call::{Connection, check_name};
use crate::catalog::any_of;
use crate::consult::Tables;
use crate::dictionary::{AbapType, Field, Table};
use crate::table::Access;
use crate::validate::object_name;
use crate::whole::{Cut, Whole};

const MAX_DEPTH: u32 = 100;
const TABLES_IN_A_CALL: usize = 200;

/// After LEVEL. The first three identify a row.
const TEXT_COLUMNS: [(&str, &str); 11] = [
    ("TABNAME", "Table that has the foreign key"),
    ("FIELDNAME", "Field on which the foreign key is defined"),
    ("PRIMPOS", "Position in the check table's key"),
    ("FORTABLE", "Table of the referring field"),
    ("FORKEY", "Referring field"),
    ("CONSTANT", "Value that stands in place of a referring field"),
    ("CHECKTABLE", "Table that is referred to"),
    ("CHECKFIELD", "Key field that is referred to"),
    ("CARDLEFT", "Cardinality of the check table: 1 or C"),
    ("CARD", "Cardinality of the referring table: 1, C, N or CN"),
    ("FRKART", "Kind of dependency: KEY, REF, TEXT or OPT"),
];

type Pair = [String; TEXT_COLUMNS.len()];

/// One of the dictionary's own tables, and the fields that are read from it.
struct Listing {
    access: Access,
    columns: Vec<usize>,
}

pub struct ModelReader {
    root: String,
    depth: u32,
    whole: Whole,
    cut: Cut,
    foreign_keys: Listing,
    referring_fields: Listing,
    fields: Listing,
}

pub fn validate(sync: &SyncConfig, table: &str) -> Result<()> {
    check_name(table, "table").map_err(|error| error.key("obj"))?;
    match sync.depth {
        None | Some(1..=MAX_DEPTH) => Ok(()),
        _ => Err(Error::config(format!("depth must be from 1 to {MAX_DEPTH}")).key("depth")),
    }
}

pub async fn open(
    connection: &Connection,
    sync: &SyncConfig,
    source_name: &str,
) -> Result<ModelReader> {
    let root = object_name(sync)?;
    let exists = async { Table::describe(connection, &root).await.map_err(|e| e.key("obj")) };
    let (_, tables) = futures::try_join!(exists, Tables::open(connection))?;
    let listing = |table, fields| Listing::open(&tables, table, fields);
    let (foreign_keys, referring_fields, fields) = futures::try_join!(
        listing("DD08L", &["TABNAME", "FIELDNAME", "CHECKTABLE", "CARDLEFT", "CARD", "FRKART"][..]),
        listing("DD05S", &["TABNAME", "FIELDNAME", "PRIMPOS", "FORTABLE", "FORKEY", "FORSTRING"]),
        listing("DD03L", &["TABNAME", "POSITION", "FIELDNAME"]),
    )?;
    let whole = Whole::on(tables, sync).await?;
    let cut = whole.cut(shape(&root), sync, source_name).await?;
    let depth = sync.depth.unwrap_or(1);
    Ok(ModelReader { root, depth, whole, cut, foreign_keys, referring_fields, fields })
}

fn shape(root: &str) -> Table {
    let level = Field {
        description: format!("How many foreign keys lead here from {root}"),
        ..Field::of_kind("LEVEL", AbapType::Int, "INT4", 10, 0)
    };
    let texts = TEXT_COLUMNS.iter().enumerate().map(|(at, (name, description))| Field {
        is_key: at < 3,
        description: (*description).into(),
        ..match *name {
            "PRIMPOS" => Field::of_kind(name, AbapType::Numc, "NUMC", 4, 0),
            _ => Field::of_kind(name, AbapType::String, "STRG", 0, 0),
        }
    });
    let fields = [level].into_iter().chain(texts).collect();
    Table { name: root.into(), class: String::new(), fields }
}

impl Listing {
    async fn open(tables: &Tables, table: &str, fields: &[&str]) -> Result<Self> {
        let access = tables.access(table).await?;
        let columns = access.positions(fields)?;
        access.check(&columns).await?;
        Ok(Self { access, columns })
    }

    /// The active rows of these tables, sorted.
    async fn rows(&self, tables: &BTreeSet<String>, also: Predicate) -> Result<Vec<Vec<String>>> {
        let tables: Vec<&str> = tables.iter().map(String::as_str).collect();
        let mut rows = Vec::new();
        for tables in tables.chunks(TABLES_IN_A_CALL) {
            let active = [any_of("TABNAME", tables), any_of("AS4LOCAL", &["A"]), also.clone()];
            rows.extend(self.access.rows(&self.columns, &Predicate::all(active)).await?);
        }
        rows.sort();
        rows.dedup();
        Ok(rows)
    }
}

impl ModelReader {
    /// The pairs of these tables' foreign keys, and their check tables.
    async fn pairs(&self, tables: &BTreeSet<String>) -> Result<(Vec<Pair>, BTreeSet<String>)> {
        self.whole.wait_for_resources().await?;
        let (mut keys, referring) = futures::try_join!(
            self.foreign_keys.rows(tables, Predicate::ALWAYS),
            self.referring_fields.rows(tables, Predicate::ALWAYS)
        )?;
        // A star stands where a domain has a value table but the field has no foreign key.
        keys.retain(|key| check_name(&key[2], "table").is_ok());
        let targets: BTreeSet<String> = keys.iter().map(|key| key[2].clone()).collect();
        let key_fields = self.fields.rows(&targets, any_of("KEYFLAG", &["X"])).await?;
        let mut target_keys: HashMap<&str, Vec<&str>> = HashMap::new();
        for field in key_fields.iter().filter(|field| !field[2].starts_with('.')) {
            target_keys.entry(&field[0]).or_default().push(&field[2]);
        }
        let keys: HashMap<&[String], &[String]> = keys.iter().map(|key| key.split_at(2)).collect();
        let pair = |row: &Vec<String>| {
            let [table, field, position, from_table, from_field, constant] = &row[..] else {
                return None;
            };
            let [target, left, right, kind] = *keys.get(&row[..2])? else { return None };
            let place = position.parse::<usize>().ok().and_then(|place| place.checked_sub(1));
            let target_field = place.and_then(|at| target_keys.get(target.as_str())?.get(at));
            let (from_table, from_field, constant) = match from_table.as_str() {
                // A generic foreign key leaves this part of the key open.
                "*" => return None,
                name if !from_field.is_empty() && !name.starts_with('\'') => {
                    (name, &**from_field, "")
                }
                name => ("", "", unquoted(if constant.is_empty() { name } else { constant })),
            };
            let target_field = target_field.copied().unwrap_or_default();
            let pair: [&str; TEXT_COLUMNS.len()] = [
                table,
                field,
                position,
                from_table,
                from_field,
                constant,
                target,
                target_field,
                left,
                right,
                kind,
            ];
            Some(pair.map(String::from))
        };
        Ok((referring.iter().filter_map(pair).collect(), targets))
    }

    async fn batch(&self, level: u32, pairs: &[Pair]) -> Result<RecordBatch> {
        let levels: ArrayRef = Arc::new(Int32Array::from_value(level as i32, pairs.len()));
        let text = |at: usize| -> ArrayRef {
            Arc::new(StringArray::from_iter_values(pairs.iter().map(|pair| &pair[at])))
        };
        let arrays: Vec<_> =
            [levels].into_iter().chain((0..TEXT_COLUMNS.len()).map(text)).collect();
        self.cut.apply_to_all(&arrays).await
    }
}

fn unquoted(constant: &str) -> &str {
    constant.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')).unwrap_or(constant)
}

/// Breadth first, so that a table is met once and at its lowest level.
struct Walk {
    level: u32,
    this_level: BTreeSet<String>,
    next_level: BTreeSet<String>,
    met: BTreeSet<String>,
}

impl Walk {
    fn next_tables(&mut self, depth: u32) -> BTreeSet<String> {
        if self.this_level.is_empty() && self.level < depth {
            (self.level, self.this_level) = (self.level + 1, std::mem::take(&mut self.next_level));
        }
        std::iter::from_fn(|| self.this_level.pop_first()).take(TABLES_IN_A_CALL).collect()
    }
}

#[async_trait]
impl Reader for ModelReader {
    fn description(&self) -> &Description {
        &self.cut.description
    }

    async fn plan(&self, _request: Request<'_>) -> Result<Plan> {
        let reader = format!("the foreign keys from {} to a depth of {}", self.root, self.depth);
        let function = self.fields.access.function(&self.fields.columns)?;
        Ok(self.whole.plan(
            &self.cut,
            vec![("Reader", reader)],
            &format!("{function}, DDIF_FIELDINFO_GET"),
            "S_RFC for those functions; S_TABU_NAM (03) for DD08L, DD05S, DD03L",
        ))
    }

    fn read<'a>(&'a self, _plan: &'a Plan, _part: Part, _demand: &'a Demand) -> Events<'a> {
        let root = || BTreeSet::from([self.root.clone()]);
        let walk = Walk { level: 1, this_level: root(), next_level: BTreeSet::new(), met: root() };
        let batches = stream::try_unfold(walk, move |mut walk| async move {
            let tables = walk.next_tables(self.depth);
            if tables.is_empty() {
                return Ok::<_, Error>(None);
            }
            let (pairs, targets) = self.pairs(&tables).await?;
            walk.next_level.extend(targets.into_iter().filter(|it| walk.met.insert(it.clone())));
            Ok(Some((self.batch(walk.level, &pairs).await?, walk)))
        });
        batches.map_ok(Event::Rows).boxed()
    }
}
