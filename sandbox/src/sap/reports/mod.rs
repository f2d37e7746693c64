//! Reports, and the functions that run them. `fixtures/sap/reports.sql` holds the programs.

mod list;
mod module;
mod standard;

use super::Session;
use super::bw::{selection, texts};
use super::call::{Failure, Function};
use super::dictionary::{Field, quoted};
use super::value::Notation;

pub const FUNCTIONS: &[Function] = &[module::FUNCTION, standard::EXECUTE, standard::VARIANT];

/// A selection field's name, then sign, option, low and high.
type Selection = Vec<String>;

struct Program {
    name: String,
    source: String,
    kind: String,
    /// Name, kind (`P` or `S`) and column.
    screen: Vec<Vec<String>>,
}

/// What a report hands to ALV.
struct Shown {
    fields: Vec<Field>,
    rows: Vec<Vec<String>>,
}

impl Program {
    fn find(session: &Session, name: &str) -> Result<Option<Self>, Failure> {
        let found =
            texts(session.database, "SELECT source, kind FROM _reports WHERE program = ?", [name])?;
        let screen = texts(
            session.database,
            "SELECT name, kind, field FROM _report_fields WHERE program = ?",
            [name],
        )?;
        Ok(found.first().map(|row| Self {
            name: name.into(),
            source: row[0].clone(),
            kind: row[1].clone(),
            screen,
        }))
    }

    /// Empty if there is no such variant.
    fn variant(&self, session: &Session, name: &str) -> Result<Vec<Selection>, Failure> {
        let sql = "SELECT name, sign, option, low, high FROM _report_variants WHERE program = ? AND variant = ?";
        Ok(texts(session.database, sql, [&self.name, name])?)
    }

    /// As SUBMIT does, this drops selections with an unknown name and cuts values that are too long.
    fn submit(&self, session: &Session, selections: &[Selection]) -> Result<Shown, Failure> {
        if self.kind == "DUMP" {
            return Err(Failure::Dump(
                "CNTL_ERROR",
                "Control Framework: Fatal error - GUI cannot be reached".into(),
            ));
        }
        let source = session.database.object(&self.source)?;
        let mut fields: Vec<Field> =
            source.columns().filter(|it| it.data_type != "CLNT").cloned().collect();
        let mut tests = vec![
            source
                .client()
                .map_or("1".into(), |it| format!("\"{}\" = '{}'", it.name, session.client)),
        ];
        for input in &self.screen {
            let mut given: Vec<Selection> =
                selections.iter().filter(|row| row[0] == input[0]).cloned().collect();
            if input[1] == "P" {
                given = given.pop().filter(|row| !row[3].is_empty()).into_iter().collect();
            }
            let Some(column) = source.field(&input[2]) else {
                if let Some(layout) =
                    given.first().map(|row| layout(session, &row[3])).transpose()?.flatten()
                {
                    fields =
                        layout.split(',').filter_map(|name| source.field(name)).cloned().collect();
                }
                continue;
            };
            for value in
                given.iter_mut().flat_map(|row| &mut row[3..]).filter(|value| !value.is_empty())
            {
                *value = Notation { iso_dates: false, base64: false }.read(column, value)?;
            }
            let rows = given.iter().map(|row| [1, 2, 3, 4].map(|at| row[at].as_str()));
            tests.push(
                selection(&column.name, rows)
                    .ok_or(Failure::Dump("SAPSQL_IN_ITAB_ILLEGAL_OPTION", String::new()))?,
            );
        }
        let sql = format!(
            "SELECT {} FROM \"{}\" WHERE {}",
            quoted(&fields),
            source.name,
            tests.join(" AND ")
        );
        let mut statement = session.database.prepare(&sql)?;
        let rows = statement.query_map([], |row| {
            fields
                .iter()
                .enumerate()
                .map(|(at, field)| Ok(field.internal(row.get_ref(at)?).into_owned()))
                .collect()
        })?;
        let rows: Vec<Vec<String>> = rows.collect::<Result<_, _>>()?;
        session.returned(&self.name, rows.len(), fields.len());
        Ok(Shown { fields, rows })
    }
}

/// A layout's columns.
fn layout(session: &Session, name: &str) -> Result<Option<String>, Failure> {
    Ok(session.database.text("SELECT columns FROM _report_layouts WHERE name = ?", [name])?)
}
