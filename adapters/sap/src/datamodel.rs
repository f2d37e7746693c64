//! `sapType: datamodel`: the foreign keys that lead from a table, and on from their check tables.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use adapter_api::config::SyncConfig;
use adapter_api::filter::Predicate;
use adapter_api::{Demand, Description, Error, Event, Events, Part, Plan, Reader, Request, Result};
use arrow_array::cast::AsArray;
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
const TABLES_IN_A_CALL: usize = 500;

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

type Pair<'a> = [&'a str; TEXT_COLUMNS.len()];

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

    /// The active rows of these tables.
    async fn read(&self, tables: &[&str], also: Predicate) -> Result<Vec<RecordBatch>> {
        let mut batches = Vec::new();
        for tables in tables.chunks(TABLES_IN_A_CALL) {
            let active = [any_of("TABNAME", tables), any_of("AS4LOCAL", &["A"]), also.clone()];
            batches.extend(self.access.all(&self.columns, &Predicate::all(active)).await?);
        }
        Ok(batches)
    }
}

/// The distinct rows, in order.
fn sorted<const N: usize>(batches: &[RecordBatch]) -> Vec<[&str; N]> {
    let mut rows = Vec::new();
    for batch in batches {
        let columns: [_; N] = std::array::from_fn(|at| batch.column(at).as_string_opt::<i32>());
        let row = |row| columns.map(|column| column.map_or("", |texts| texts.value(row)));
        rows.extend((0..batch.num_rows()).map(row));
    }
    rows.sort_unstable();
    rows.dedup();
    rows
}

impl ModelReader {
    /// The pairs of these tables' foreign keys. Their check tables join the walk.
    async fn pairs(&self, tables: &[String], walk: &mut Walk) -> Result<RecordBatch> {
        self.whole.wait_for_resources().await?;
        let tables: Vec<&str> = tables.iter().map(String::as_str).collect();
        let (keys, referring) = futures::try_join!(
            self.foreign_keys.read(&tables, Predicate::ALWAYS),
            self.referring_fields.read(&tables, Predicate::ALWAYS)
        )?;
        let mut keys = sorted::<6>(&keys);
        // A star stands where a domain has a value table but the field has no foreign key.
        keys.retain(|key| check_name(key[2], "table").is_ok());
        let targets = Vec::from_iter(keys.iter().map(|key| key[2]).collect::<BTreeSet<_>>());
        let key_fields = self.fields.read(&targets, any_of("KEYFLAG", &["X"])).await?;
        let mut key_fields = sorted::<3>(&key_fields);
        key_fields.retain(|[_, _, name]| !name.starts_with('.'));

        let referring = sorted::<6>(&referring).into_iter();
        let pairs: Vec<Pair> = referring.filter_map(|row| pair(row, &keys, &key_fields)).collect();
        let levels: ArrayRef = Arc::new(Int32Array::from_value(walk.level as i32, pairs.len()));
        let text = |at: usize| -> ArrayRef {
            Arc::new(StringArray::from_iter_values(pairs.iter().map(|pair| pair[at])))
        };
        let arrays: Vec<_> =
            [levels].into_iter().chain((0..TEXT_COLUMNS.len()).map(text)).collect();
        let unmet = targets.into_iter().filter(|name| walk.met.insert((*name).into()));
        walk.next_level.extend(unmet.map(String::from));
        self.cut.apply_to_all(&arrays).await
    }
}

/// Joins a row of DD05S to the sorted rows of DD08L, and of DD03L for the check tables' keys.
fn pair<'a>(
    [table, field, position, from_table, from_field, constant]: [&'a str; 6],
    keys: &[[&'a str; 6]],
    key_fields: &[[&'a str; 3]],
) -> Option<Pair<'a>> {
    let key = keys.binary_search_by_key(&(table, field), |key| (key[0], key[1])).ok()?;
    let [_, _, target, left, right, kind] = keys[key];
    let first = key_fields.partition_point(|row| row[0] < target);
    let place = position.parse::<usize>().ok().and_then(|place| place.checked_sub(1));
    let found = place.and_then(|place| key_fields[first..].get(place));
    let target_field = found.filter(|row| row[0] == target).map_or("", |row| row[2]);
    let (from_table, from_field, constant) = match from_table {
        // A generic foreign key leaves this part of the key open.
        "*" => return None,
        name if !from_field.is_empty() && !name.starts_with('\'') => (name, from_field, ""),
        name => ("", "", unquoted(if constant.is_empty() { name } else { constant })),
    };
    Some([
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
    ])
}

fn unquoted(constant: &str) -> &str {
    constant.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')).unwrap_or(constant)
}

/// Breadth first, so that a table is met once and at its lowest level.
struct Walk {
    level: u32,
    this_level: Vec<String>,
    next_level: Vec<String>,
    met: HashSet<String>,
}

impl Walk {
    fn next_tables(&mut self, depth: u32) -> Vec<String> {
        if self.this_level.is_empty() && self.level < depth {
            (self.level, self.this_level) = (self.level + 1, std::mem::take(&mut self.next_level));
        }
        self.this_level.split_off(self.this_level.len().saturating_sub(TABLES_IN_A_CALL))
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
        let (this_level, met) = (vec![self.root.clone()], HashSet::from([self.root.clone()]));
        let walk = Walk { level: 1, this_level, next_level: Vec::new(), met };
        let batches = stream::try_unfold(walk, move |mut walk| async move {
            let tables = walk.next_tables(self.depth);
            if tables.is_empty() {
                return Ok::<_, Error>(None);
            }
            Ok(Some((self.pairs(&tables, &mut walk).await?, walk)))
        });
        batches.map_ok(Event::Rows).boxed()
    }
}
