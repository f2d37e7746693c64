//! The delta queue of one service: triggers fill it, and requests mark off what each token covers.

use std::time::Duration;

use rusqlite::{OptionalExtension, Row, params};

use super::provider::{Images, Provider, is_measure};
use crate::Result;
use crate::sap::Session;
use crate::sap::dictionary::{Field, quoted};

/// A cancelled subscription's tokens stay listed this long.
const LINGER: Duration = Duration::from_secs(300);
const EVENTS: [&str; 3] = ["INSERT", "UPDATE", "DELETE"];

const REQUESTS: &str = "
    CREATE TABLE IF NOT EXISTS _requests (
        id INTEGER PRIMARY KEY AUTOINCREMENT, queue TEXT, token TEXT, is_load INTEGER, after INTEGER,
        last INTEGER, created INTEGER, filter TEXT, projection TEXT, cancelled INTEGER);
    CREATE INDEX IF NOT EXISTS _requests_in_order ON _requests (queue, id);
    CREATE INDEX IF NOT EXISTS _requests_by_token ON _requests (token)";

pub struct Queue<'a> {
    session: &'a Session<'a>,
    provider: &'a Provider,
    /// That of the table which holds its records.
    name: String,
}

/// One extraction: the records numbered above `after`, up to `last`.
#[derive(Clone)]
pub struct Extraction {
    id: i64,
    pub token: String,
    pub is_load: bool,
    pub after: i64,
    pub last: i64,
    /// Milliseconds.
    pub created: i64,
    /// `$filter` and `$select` of the first load.
    pub filter: String,
    pub projection: String,
    pub is_cancelled: bool,
}

impl Extraction {
    fn of(row: &Row) -> rusqlite::Result<Self> {
        Ok(Self {
            id: row.get("id")?,
            token: row.get("token")?,
            is_load: row.get("is_load")?,
            after: row.get("after")?,
            last: row.get("last")?,
            created: row.get("created")?,
            filter: row.get("filter")?,
            projection: row.get("projection")?,
            is_cancelled: row.get::<_, Option<i64>>("cancelled")?.is_some(),
        })
    }
}

impl<'a> Queue<'a> {
    /// Begins a transaction, and drops what has expired.
    pub fn open(session: &'a Session, provider: &'a Provider) -> Result<Self> {
        let queue = Self { session, provider, name: Self::name_for(session, provider) };
        session.database.begin()?;
        session.database.execute_batch(REQUESTS)?;
        let trigger = "SELECT name FROM sqlite_schema WHERE name = ?";
        // Redefining a table drops its triggers, as it stops a real replication.
        if session.database.text(trigger, [format!("{}/INSERT", queue.name)])?.is_none() {
            queue.cancel()?;
        }
        queue.expire()?;
        Ok(queue)
    }

    pub fn name_for(session: &Session, provider: &Provider) -> String {
        format!("_queue/{}/{}", provider.service, session.client)
    }

    fn now(&self) -> i64 {
        self.session.now().0.timestamp_millis()
    }

    fn expire(&self) -> Result<()> {
        let ago = |age: Duration| self.now().saturating_sub(age.as_millis() as i64);
        let (database, retention) =
            (self.session.database, self.session.settings.queues.queue_retention);
        let newest = self.newest()?.map_or(i64::MAX, |newest| newest.id);
        while let Some(oldest) = self.find("ORDER BY id", [&self.name])? {
            let has_expired = match oldest.is_cancelled {
                true => self
                    .find(
                        "AND id = ?2 AND cancelled < ?3",
                        params![self.name, oldest.id, ago(LINGER.min(retention))],
                    )?
                    .is_some(),
                false => oldest.created < ago(retention) && oldest.id < newest,
            };
            if !has_expired {
                break;
            }
            database.execute("DELETE FROM _requests WHERE id = ?", [oldest.id])?;
            if !oldest.is_cancelled {
                database.execute(
                    &format!("DELETE FROM \"{}\" WHERE _number <= ?", self.name),
                    [oldest.last],
                )?;
            }
        }
        Ok(())
    }

    fn find(&self, rest: &str, parameters: impl rusqlite::Params) -> Result<Option<Extraction>> {
        let sql = format!("SELECT * FROM _requests WHERE queue = ?1 {rest} LIMIT 1");
        let mut statement = self.session.database.prepare_cached(&sql)?;
        Ok(statement.query_row(parameters, Extraction::of).optional()?)
    }

    /// The last extraction of the current subscription.
    pub fn newest(&self) -> Result<Option<Extraction>> {
        Ok(self.find("ORDER BY id DESC", [&self.name])?.filter(|newest| !newest.is_cancelled))
    }

    pub fn by_token(&self, token: &str) -> Result<Option<Extraction>> {
        let sql =
            "SELECT * FROM _requests INDEXED BY _requests_by_token WHERE token = ? AND queue = ?";
        let mut statement = self.session.database.prepare_cached(sql)?;
        Ok(statement.query_row([token, &self.name], Extraction::of).optional()?)
    }

    pub fn all(&self) -> Result<Vec<Extraction>> {
        let sql = "SELECT * FROM _requests WHERE queue = ? ORDER BY id DESC";
        let mut statement = self.session.database.prepare_cached(sql)?;
        Ok(statement.query_map([&self.name], Extraction::of)?.collect::<Result<_, _>>()?)
    }

    pub fn cancel(&self) -> Result<()> {
        let (database, name) = (self.session.database, &self.name);
        let sql = "UPDATE _requests SET cancelled = ? WHERE queue = ? AND cancelled IS NULL";
        database.execute(sql, params![self.now(), name])?;
        for event in EVENTS {
            database.execute_batch(&format!("DROP TRIGGER IF EXISTS \"{name}/{event}\""))?;
        }
        Ok(database.execute_batch(&format!("DROP TABLE IF EXISTS \"{name}\""))?)
    }

    /// Cancels any subscription, stages the table's rows and records its changes from now on.
    pub fn subscribe(&self, filter: &str, projection: &str) -> Result<Extraction> {
        self.cancel()?;
        let (name, table) = (&self.name, &self.provider.table.name);
        let columns = quoted(&self.provider.fields);
        let mut sql = format!(
            "CREATE TABLE \"{name}\" (_number INTEGER PRIMARY KEY AUTOINCREMENT, _mode, _counter, {columns});
             INSERT INTO \"{name}\" SELECT NULL, '', 0, {columns} FROM \"{table}\" WHERE {};",
            self.in_client(&format!("\"{table}\""))
        );
        for (event, body) in EVENTS.into_iter().zip(self.trigger_bodies()) {
            let client = self.in_client(if event == "DELETE" { "OLD" } else { "NEW" });
            sql += &format!(
                "CREATE TRIGGER \"{name}/{event}\" AFTER {event} ON \"{table}\" WHEN {client} BEGIN {body} END;"
            );
        }
        self.session.database.execute_batch(&sql)?;
        self.mark(true, 0, filter, projection)
    }

    fn in_client(&self, row: &str) -> String {
        in_client(self.session, self.provider, row)
    }

    fn trigger_bodies(&self) -> [String; 3] {
        let fields = &self.provider.fields;
        let record = |mode: &str, counter: i8, when: &str, value: &dyn Fn(&Field) -> String| {
            let values: Vec<_> = fields.iter().map(value).collect();
            let (name, values) = (&self.name, values.join(", "));
            format!(
                "INSERT INTO \"{name}\" SELECT NULL, '{mode}', {counter}, {values} WHERE {when};"
            )
        };
        let new = |field: &Field| format!("NEW.\"{}\"", field.name);
        let old = |field: &Field| format!("OLD.\"{}\"", field.name);
        let amount = |field: &Field, sum: String| format!("printf('%.{}f', {sum})", field.decimals);
        let removed = |field: &Field| match self.provider.images {
            Images::After if !field.key => "NULL".to_owned(),
            _ if is_measure(field) => amount(field, format!("0 - {}", old(field))),
            _ => old(field),
        };
        let difference = |field: &Field| match is_measure(field) {
            true => amount(field, format!("{} - {}", new(field), old(field))),
            false => new(field),
        };
        let keys = fields.iter().filter(|field| field.key);
        let same: Vec<_> = keys.map(|field| format!("{} IS {}", new(field), old(field))).collect();
        let same = format!("({})", same.join(" AND "));
        let in_place = match self.provider.images {
            Images::BeforeAndAfter => {
                record("U", -1, &same, &removed) + &record("U", 1, &same, &new)
            }
            Images::Additive => record("U", 0, &same, &difference),
            _ => record("U", 1, &same, &new),
        };
        let inserted = |when: &str| record("C", 1, when, &new);
        let deleted = |when: &str| record("D", -1, when, &removed);
        let moved = format!("NOT {same}");
        [inserted("1"), in_place + &deleted(&moved) + &inserted(&moved), deleted("1")]
    }

    fn last_number(&self) -> Result<i64> {
        let sql = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = ?";
        Ok(self.session.database.prepare_cached(sql)?.query_row([&self.name], |row| row.get(0))?)
    }

    fn mark(
        &self,
        is_load: bool,
        after: i64,
        filter: &str,
        projection: &str,
    ) -> Result<Extraction> {
        let (database, token) = (self.session.database, new_token(self.session)?);
        let (last, created) = (self.last_number()?, self.now());
        database
            .prepare_cached("INSERT INTO _requests VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, NULL)")?
            .execute(params![
                self.name, token, is_load, after, last, created, filter, projection
            ])?;
        let (id, filter, projection) =
            (database.last_insert_rowid(), filter.into(), projection.into());
        Ok(Extraction {
            id,
            token,
            is_load,
            after,
            last,
            created,
            filter,
            projection,
            is_cancelled: false,
        })
    }

    /// What follows an extraction: a repeat of the next one if there is one, else all that is new.
    pub fn following(&self, from: &Extraction) -> Result<Extraction> {
        use super::settings::Quirk::{GrowingRepeats, IdleTokens};
        let queues = &self.session.settings.queues;
        match self.find("AND id > ?2 ORDER BY id", params![self.name, from.id])? {
            Some(next) if !queues.has(GrowingRepeats) => {
                Ok(Extraction { after: from.last, ..next })
            }
            None if self.last_number()? == from.last && !queues.has(IdleTokens) => {
                Ok(Extraction { after: from.last, is_load: false, ..from.clone() })
            }
            _ => self.mark(false, from.last, &from.filter, &from.projection),
        }
    }
}

/// The SQL condition that a row is of the logon's client, whose name the logon has checked.
pub fn in_client(session: &Session, provider: &Provider, row: &str) -> String {
    match provider.table.client() {
        Some(client) => format!("{row}.\"{}\" = '{}'", client.name, session.client),
        None => "1".to_owned(),
    }
}

fn new_token(session: &Session) -> Result<String> {
    let number = session.database.next_number("_requests")? % 1_000_000;
    Ok(format!("D{}_{number:06}000", &session.now().stamp()[..14]))
}
