//! The API under `/sandbox/`, by which tests in other processes steer and inspect a system.

use axum::http::StatusCode;
use percent_encoding::percent_decode_str;
use rusqlite::Batch;
use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::types::{Value as Sql, ValueRef};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value as Json, json};

use crate::host::{Host, System};
use crate::http::{Reply, Request};
use crate::sap::dictionary::{self, Definition, Kind};
use crate::sap::store::Database;
use crate::sap::{self, Moment, model};
use crate::{Error, Result};

type Row = Map<String, Json>;

pub(crate) fn answer(host: &Host, request: &Request) -> Result<Reply> {
    let path = percent_decode_str(&request.path).decode_utf8_lossy();
    let path = path.strip_prefix("/sandbox/").unwrap_or_default();
    let (resource, name) = path.split_once('/').unwrap_or((path, ""));
    let text = String::from_utf8_lossy(&request.body);
    let result = match (request.method.as_str(), resource, &host.system) {
        ("GET", "counters", _) => json!(host.counters.counts()),
        ("DELETE", "counters", _) => {
            host.counters.reset();
            json!({})
        }
        ("POST", "settings", _) => {
            host.reconfigure(&format!("{}&{}", request.query, text.trim()))?;
            json!({})
        }
        (_, _, System::Sap(sap)) => return steer_sap(host, sap, request, resource, name),
        (method, _, System::MasterData(system)) => system.control(method, resource, name, &text)?,
        (method, _, System::Tenant(tenant)) => {
            match tenant.control(method, resource, name, &text, &host.settings())? {
                Some(result) => result,
                None => return Ok(unknown(request)),
            }
        }
    };
    Ok(Reply::json(StatusCode::OK, &result))
}

fn unknown(request: &Request) -> Reply {
    let Request { method, path, .. } = request;
    Reply::text(StatusCode::NOT_FOUND, format!("the control API has no {method} {path}"))
}

fn steer_sap(
    host: &Host,
    sap: &sap::System,
    request: &Request,
    resource: &str,
    name: &str,
) -> Result<Reply> {
    let text = String::from_utf8_lossy(&request.body);
    let store = &sap.store;
    let write = |work: &dyn Fn(&Database) -> Result<Json>| {
        store.with(|database| {
            database.begin()?;
            let result = work(database).map_err(|error| match error {
                Error::Database(cause) => Error::Usage(cause.to_string()),
                other => other,
            })?;
            database.end(true).map(|()| result)
        })
    };
    let done = |()| json!({});
    let result = match (request.method.as_str(), resource) {
        ("POST", "unlock") => {
            sap.logons.unlock();
            json!({})
        }
        ("POST", "sql") => write(&|database| run_sql(database, &text))?,
        ("POST", "rows") => write(&|database| insert(database, name, parse(&text)?).map(done))?,
        ("POST", "change") => write(&|database| {
            let changes = parse(if text.is_empty() { "{}" } else { &text })?;
            Ok(json!(model::change(database, Moment::now(&host.settings()), name, &changes)?))
        })?,
        ("GET", "tables") => {
            return Ok(Reply::text(
                StatusCode::OK,
                &store.with(|database| database.object(name))?.source,
            ));
        }
        ("POST", "tables") => write(&|database| {
            dictionary::activate(database, &Definition::parse_all(&text)?).map(done)
        })?,
        ("PATCH", "tables") => write(&|database| {
            dictionary::activate(database, &[database.object(name)?.amended(&text)?]).map(done)
        })?,
        ("DELETE", "tables") => {
            write(&|database| dictionary::remove(database, &*database.object(name)?).map(done))?
        }
        _ => return Ok(unknown(request)),
    };
    Ok(Reply::json(StatusCode::OK, &result))
}

pub(crate) fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text)
        .map_err(|error| Error::Usage(format!("in the request's JSON: {error}")))
}

/// Runs every statement, and returns the rows of the last.
fn run_sql(database: &Database, sql: &str) -> Result<Json> {
    let words = || sql.split(|c: char| !c.is_ascii_alphabetic());
    if words()
        .any(|word| word.eq_ignore_ascii_case("ATTACH") || word.eq_ignore_ascii_case("VACUUM"))
    {
        return Err(Error::Usage(
            "ATTACH and VACUUM are refused, since they reach other files".into(),
        ));
    }
    let before = database.total_changes();
    let mut rows: Vec<Row> = Vec::new();
    let mut batch = Batch::new(database, sql);
    while let Some(mut statement) = batch.next()? {
        let names: Vec<String> = statement.column_names().map(str::to_owned).collect();
        let read = statement.query_map([], |row| {
            names
                .iter()
                .enumerate()
                .map(|(at, name)| Ok((name.clone(), to_json(row.get_ref(at)?))))
                .collect()
        })?;
        rows = read.collect::<Result<_, _>>()?;
    }
    Ok(json!({"rows": rows, "changed": database.total_changes() - before}))
}

fn to_json(value: ValueRef) -> Json {
    match value {
        ValueRef::Null => Json::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(bytes) => String::from_utf8_lossy(bytes).into(),
        ValueRef::Blob(bytes) => hex::encode_upper(bytes).into(),
    }
}

fn insert(database: &Database, table: &str, rows: Vec<Row>) -> Result<()> {
    let definition = database.object(table)?;
    for row in &rows {
        let values = row.iter().map(|(name, json)| {
            let refusal = || Error::Usage(format!("{table} cannot hold {json} in a field {name}"));
            let binary = matches!(
                definition.field(name).ok_or_else(refusal)?.kind,
                Kind::Raw | Kind::RawString
            );
            let value = match json {
                Json::Null => Sql::Null,
                Json::String(text) if binary => {
                    Sql::Blob(hex::decode(text).map_err(|_| refusal())?)
                }
                Json::String(text) => Sql::Text(text.clone()),
                Json::Number(number) => Sql::Text(number.to_string()),
                _ => return Err(refusal()),
            };
            Ok((name.as_str(), value))
        });
        database.insert(table, &values.collect::<Result<Vec<_>>>()?)?;
    }
    Ok(())
}
