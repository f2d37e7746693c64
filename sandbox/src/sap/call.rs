//! A call of a function module, whichever transport carries it.

use super::value::{Record, Shape, Value};
use super::{Session, functions};
use crate::settings::lists;
use crate::{Error, Settings};

pub struct Function {
    pub name: &'static str,
    pub group: &'static str,
    pub text: &'static str,
    /// The parameters and exceptions, or `None` on a system that lacks the function.
    pub interface: fn(&Settings) -> Option<Vec<Parameter>>,
    /// Reads its inputs from the record and sets its outputs there. Before it writes it calls `database.begin()`.
    pub body: fn(&Session, &mut Record) -> Result<(), Failure>,
}

/// Seen from inside the function, as in its ABAP source.
#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Importing,
    Exporting,
    Tables,
    Exception,
}

#[derive(Clone)]
pub struct Parameter {
    pub direction: Direction,
    pub name: &'static str,
    /// See [`Shape::resolve`]. For a TABLES parameter, the type of a row.
    pub type_name: &'static str,
    pub optional: bool,
    pub default: &'static str,
}

impl Parameter {
    pub fn importing(name: &'static str, type_name: &'static str) -> Self {
        Self { direction: Direction::Importing, name, type_name, optional: false, default: "" }
    }

    pub fn exporting(name: &'static str, type_name: &'static str) -> Self {
        Self { direction: Direction::Exporting, ..Self::importing(name, type_name) }
    }

    pub fn tables(name: &'static str, row_type: &'static str) -> Self {
        Self { direction: Direction::Tables, ..Self::importing(name, row_type) }
    }

    pub fn exception(name: &'static str) -> Self {
        Self { direction: Direction::Exception, ..Self::importing(name, "") }
    }

    pub fn optional(self) -> Self {
        Self { optional: true, ..self }
    }

    pub fn with_default(self, default: &'static str) -> Self {
        Self { default, ..self.optional() }
    }

    pub fn shape(&self, session: &Session) -> Result<Shape, Failure> {
        let shape = Shape::resolve(session.database, self.type_name)?;
        Ok(match self.direction {
            Direction::Tables => Shape::Table(Box::new(shape)),
            _ => shape,
        })
    }
}

#[derive(Debug, PartialEq)]
pub enum Failure {
    /// An exception that the interface declares, with the text of its message if it has one.
    Exception(&'static str, String),
    /// A runtime error, by name and short text.
    Dump(&'static str, String),
    UnknownFunction(String),
    NotAuthorized(String),
    /// The request does not fit the interface.
    Unreadable(String),
}

impl Failure {
    pub fn raise(exception: &'static str) -> Self {
        Self::Exception(exception, String::new())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Dump("DBSQL_SQL_ERROR", error.to_string())
    }
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        Error::from(error).into()
    }
}

/// What a transport has to render: the parameters that flow back, and their values.
pub struct Outcome {
    pub outputs: Vec<(&'static str, Shape)>,
    pub values: Value,
}

/// Runs a function in a session of its own. `input` yields the caller's value for a parameter, if it sent one.
pub fn run(
    session: &Session,
    name: &str,
    commit: bool,
    input: impl Fn(&str, &Shape) -> Result<Option<Value>, Failure>,
) -> Result<Outcome, Failure> {
    session.counters.called(name);
    let (function, interface) = functions::find(name, session.settings)
        .ok_or_else(|| Failure::UnknownFunction(name.to_owned()))?;
    if lists(&session.settings.denied_functions, name) {
        return Err(Failure::NotAuthorized(name.to_owned()));
    }
    if session.dumps {
        return Err(Failure::Dump("TIME_OUT", "Time limit exceeded.".into()));
    }
    let mut values = Record::default();
    let mut outputs = Vec::new();
    for parameter in interface.iter().filter(|each| each.direction != Direction::Exception) {
        let shape = parameter.shape(session)?;
        if parameter.direction != Direction::Exporting {
            let given = input(parameter.name, &shape)?;
            values.set(parameter.name, given.unwrap_or(parameter.default.into()));
        }
        if parameter.direction != Direction::Importing {
            outputs.push((parameter.name, shape));
        }
    }
    let result = (function.body)(session, &mut values);
    session.database.end(commit && result.is_ok())?;
    result.map(|()| Outcome { outputs, values: values.into() })
}
