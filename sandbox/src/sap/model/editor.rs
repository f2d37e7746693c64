//! Writes rows as an SAP application does: with change stamps and change documents.

use rusqlite::params_from_iter;

use crate::random::Random;
use crate::sap::Moment;
use crate::sap::dictionary::{Definition, Field, quoted};
use crate::sap::store::Database;
use crate::sap::value::{Record, width};
use crate::{Error, Result};

const USERS: [&str; 6] = ["SALES01", "SALES02", "EDI_INBOUND", "SALES03", "WEBSHOP", "BATCH"];

/// How the rows of one table come, change and go.
pub struct Maintenance {
    pub table: &'static str,
    pub insert: fn(&mut Editor, &Definition) -> Result<()>,
    pub update: fn(&mut Editor, &Definition, &Record) -> Result<()>,
    pub delete: fn(&mut Editor, &Definition, &Record) -> Result<()>,
}

pub struct Editor<'a> {
    pub database: &'a Database,
    pub client: &'a str,
    pub now: Moment,
    pub random: Random,
    /// Whose changes these are, if not those of the usual users.
    pub signed_on: Option<&'a str>,
    /// The change document that is being written: its class, object and number.
    document: Option<[String; 3]>,
    /// Whether that document records the creation, a change or the deletion of its whole object.
    indicator: &'static str,
}

impl<'a> Editor<'a> {
    pub fn new(database: &'a Database, client: &'a str, now: Moment, random: Random) -> Self {
        Self { database, client, now, random, signed_on: None, document: None, indicator: "U" }
    }

    pub fn user(&mut self) -> &'a str {
        self.signed_on.unwrap_or_else(|| self.random.pick::<&str>(&USERS))
    }

    /// Up to `count` different rows of this client, chosen by the seed.
    pub fn sample(&mut self, table: &Definition, count: u32) -> Result<Vec<Record>> {
        const PRIME: i64 = (1 << 31) - 1;
        let (factor, shift) = (1 + self.random.below(PRIME - 1), self.random.below(PRIME));
        let client = table.client().map_or("?1".into(), |client| quoted([client]));
        let rest = format!(
            "WHERE rowid IN (SELECT rowid FROM \"{}\" WHERE {client} = ?1 ORDER BY (rowid * ?2 + ?3) % {PRIME} LIMIT ?4)",
            table.name
        );
        let mut rows =
            self.database.records(&table.name, &rest, (self.client, factor, shift, count))?;
        self.random.shuffle(&mut rows);
        Ok(rows)
    }

    /// Some row of this client, without a scan.
    pub fn any(&mut self, table: &str) -> Result<Record> {
        let definition = self.database.object(table)?;
        let client =
            definition.client().map_or("?1".into(), |client| format!("+{}", quoted([client])));
        let rest = format!(
            "WHERE {client} = ?1 AND rowid > ?2 % (SELECT max(rowid) FROM \"{table}\") LIMIT 1"
        );
        for start in [self.random.below(i64::MAX), 0] {
            if let Some(row) = self.database.records(table, &rest, (self.client, start))?.pop() {
                return Ok(row);
            }
        }
        Err(Error::Usage(format!("{table} has no row to build on")))
    }

    /// The rows of `table` that agree with `row` in the client and in `fields`.
    pub fn related(&self, table: &str, row: &Record, fields: &[&str]) -> Result<Vec<Record>> {
        let conditions: String = fields.iter().map(|name| format!(" AND {name} = ?")).collect();
        let values = std::iter::once(self.client).chain(fields.iter().map(|name| row.text(name)));
        self.database.records(
            table,
            &format!("WHERE MANDT = ?{conditions}"),
            params_from_iter(values),
        )
    }

    /// Inserts a row and logs it.
    pub fn insert(&mut self, table: &str, values: &[(&str, &str)]) -> Result<()> {
        self.database.insert(table, values)?;
        self.log_row(table, &values.iter().copied().collect(), "I")
    }

    /// Sets fields, logs those that differ, and moves the row's own stamps.
    pub fn update(&mut self, table: &str, row: &Record, values: &[(&str, &str)]) -> Result<()> {
        let definition = self.database.object(table)?;
        let (date, stamp) = (self.now.date(), self.now.stamp());
        let stamps = [
            ("AEDAT", date.as_str()),
            ("LAEDA", &date),
            ("AENAM", self.user()),
            ("UPD_TMSTMP", &stamp),
        ];
        let present = |(name, _): &&(&str, &str)| definition.field(name).is_some();
        let assigned: Vec<_> = values.iter().chain(&stamps).filter(present).collect();
        let assignments: Vec<String> =
            assigned.iter().map(|(name, _)| format!("\"{name}\" = ?")).collect();
        let sql = format!(
            "UPDATE \"{table}\" SET {} WHERE {}",
            assignments.join(", "),
            by_key(&definition)
        );
        let parameters = assigned.iter().map(|(_, value)| *value).chain(key(&definition, row));
        self.database.prepare_cached(&sql)?.execute(params_from_iter(parameters))?;
        for (name, new) in values.iter().filter(|(name, new)| row.text(name) != *new) {
            self.log(&definition, row, [name, "U", new, row.text(name)])?;
        }
        Ok(())
    }

    /// Deletes a row and logs it.
    pub fn delete(&mut self, table: &str, row: &Record) -> Result<()> {
        let definition = self.database.object(table)?;
        let sql = format!("DELETE FROM \"{table}\" WHERE {}", by_key(&definition));
        self.database.prepare_cached(&sql)?.execute(params_from_iter(key(&definition, row)))?;
        self.log_row(table, row, "D")
    }

    /// Ends the change document, if anything was logged.
    pub fn save(&mut self) -> Result<()> {
        let Some([class, object, number]) = self.document.take() else { return Ok(()) };
        let transaction = match class.as_str() {
            "VERKBELEG" => "VA02",
            "MATERIAL" => "MM02",
            _ => "XD02",
        };
        let user = self.user();
        self.database.insert(
            "CDHDR",
            &[
                ("MANDANT", self.client),
                ("OBJECTCLAS", &class),
                ("OBJECTID", &object),
                ("CHANGENR", &number),
                ("USERNAME", user),
                ("UDATE", &self.now.date()),
                ("UTIME", &self.now.time()),
                ("TCODE", transaction),
                ("CHANGE_IND", std::mem::replace(&mut self.indicator, "U")),
                ("LANGU", "E"),
            ],
        )
    }

    fn log_row(&mut self, table: &str, row: &Record, indicator: &'static str) -> Result<()> {
        let definition = self.database.object(table)?;
        self.log(&definition, row, ["KEY", indicator, "", ""])?;
        if self.document.is_some() && definition.key().count() == 2 {
            self.indicator = indicator;
        }
        Ok(())
    }

    /// Only tables in TCDOB are logged. The object is the first key field after the client.
    fn log(
        &mut self,
        table: &Definition,
        row: &Record,
        [field, indicator, new, old]: [&str; 4],
    ) -> Result<()> {
        let [class, object, number] = match &self.document {
            Some(document) => document,
            None => {
                let sql = "SELECT OBJECT FROM TCDOB WHERE TABNAME = ?";
                let Some(class) = self.database.text(sql, [&table.name])? else { return Ok(()) };
                let object = key(table, row).nth(1).unwrap_or_default().to_owned();
                let number = format!("{:010}", self.database.next_number("CHANGENR")?);
                self.document.insert([class, object, number])
            }
        };
        let padded = |field: &Field| {
            let value = row.text(&field.name);
            value.to_owned() + &" ".repeat(field.length.saturating_sub(width(value)))
        };
        self.database.insert(
            "CDPOS",
            &[
                ("MANDANT", self.client),
                ("OBJECTCLAS", class),
                ("OBJECTID", object),
                ("CHANGENR", number),
                ("TABNAME", &table.name),
                ("TABKEY", table.key().map(padded).collect::<String>().trim_end()),
                ("FNAME", field),
                ("CHNGIND", indicator),
                ("VALUE_NEW", new),
                ("VALUE_OLD", old),
            ],
        )
    }
}

fn by_key(table: &Definition) -> String {
    quoted(table.key()).replace(',', " = ? AND") + " = ?"
}

fn key<'a>(table: &'a Definition, row: &'a Record) -> impl Iterator<Item = &'a str> {
    table.key().map(|field| row.text(&field.name))
}
