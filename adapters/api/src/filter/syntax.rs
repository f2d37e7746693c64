//! A filter as it was written, and its resolution against a date.

use std::collections::BTreeSet;
use std::fmt::Display;

use chrono::NaiveDate;

use super::{Condition, Item, Operator, Resolved, calendar, parse};
use crate::{Error, Result};

/// A January in a leap year, so that every day which a filter can spell in some month exists.
const TRIAL_DATE: NaiveDate = NaiveDate::from_ymd_opt(2024, 1, 15).unwrap();

/// A filter whose syntax is right. The default one admits every row.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Filter {
    clauses: Vec<Clause>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Clause {
    pub name: String,
    pub operator: Operator,
    pub terms: Vec<Term>,
    /// The character at which it starts, counted from 1.
    pub position: usize,
}

/// One of the values between commas.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Term {
    Single(Vec<Piece>),
    Range(Vec<Piece>, Vec<Piece>),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Piece {
    Text(String),
    Wildcard,
    Call(&'static str, Vec<Vec<Piece>>),
}

impl Clause {
    fn is_rolling(&self) -> bool {
        self.terms.iter().any(|term| match term {
            Term::Single(pieces) => has_keyword(pieces),
            Term::Range(low, high) => has_keyword(low) || has_keyword(high),
        })
    }
}

impl Filter {
    /// Blank text is the filter that admits every row.
    pub fn parse(text: &str) -> Result<Self> {
        let filter = Self { clauses: parse::clauses(text)? };
        filter.resolve(TRIAL_DATE)?;
        Ok(filter)
    }

    pub fn is_empty(&self) -> bool {
        self.clauses.is_empty()
    }

    /// Whether its meaning depends on the day.
    pub fn is_rolling(&self) -> bool {
        self.clauses.iter().any(Clause::is_rolling)
    }

    /// The names that it tests, as typed.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.clauses.iter().map(|clause| clause.name.as_str())
    }

    /// One text for all filters that differ only in blanks, quotes, order and the case of names.
    pub fn canonical(&self) -> String {
        let clause = |clause: &Clause| {
            let terms = clause.terms.iter().map(|term| match term {
                Term::Single(pieces) => spell(pieces),
                Term::Range(low, high) => format!("{}:{}", spell(low), spell(high)),
            });
            let name = clause.name.to_ascii_uppercase();
            format!("{name}{}{}", clause.operator, join_sorted(terms, ","))
        };
        join_sorted(self.clauses.iter().map(clause), ";")
    }

    /// Replaces keywords and functions. `today` is the source's date.
    pub fn resolve(&self, today: NaiveDate) -> Result<Resolved> {
        let condition = |clause: &Clause| {
            let items = clause.terms.iter().map(|term| item(term, today));
            let items = items.collect::<Result<_, _>>();
            Ok(Condition {
                name: clause.name.clone(),
                operator: clause.operator,
                items: items.map_err(|why| located(Error::config(why), clause.position))?,
                position: clause.position,
                is_rolling: clause.is_rolling(),
            })
        };
        Ok(Resolved { conditions: self.clauses.iter().map(condition).collect::<Result<_>>()? })
    }
}

/// Replaces the keywords and functions in one value, such as a view's parameter.
/// All else in it stays as it is.
pub fn expand(text: &str, today: NaiveDate) -> Result<String> {
    text_of(&parse::template(text)?, today).map_err(Error::config)
}

pub(super) fn located(error: Error, position: impl Display) -> Error {
    error.within(format_args!("filter, at character {position}")).key("filter")
}

fn item(term: &Term, today: NaiveDate) -> Result<Item, String> {
    Ok(match term {
        Term::Range(low, high) => Item::Range(text_of(low, today)?, text_of(high, today)?),
        Term::Single(pieces) if pieces.contains(&Piece::Wildcard) => {
            let parts = pieces.split(|piece| *piece == Piece::Wildcard);
            Item::Pattern(parts.map(|part| text_of(part, today)).collect::<Result<_, _>>()?)
        }
        Term::Single(pieces) => Item::Value(text_of(pieces, today)?),
    })
}

fn text_of(pieces: &[Piece], today: NaiveDate) -> Result<String, String> {
    let text = |piece: &Piece| match piece {
        Piece::Text(text) => Ok(text.clone()),
        Piece::Wildcard => Ok("*".to_owned()),
        Piece::Call(name, arguments) => {
            let arguments = arguments.iter().map(|argument| text_of(argument, today));
            calendar::call(name, &arguments.collect::<Result<Vec<_>, _>>()?, today)
        }
    };
    pieces.iter().map(text).collect()
}

fn has_keyword(pieces: &[Piece]) -> bool {
    pieces.iter().any(|piece| match piece {
        Piece::Call(_, arguments) => {
            arguments.is_empty() || arguments.iter().any(|argument| has_keyword(argument))
        }
        Piece::Text(_) | Piece::Wildcard => false,
    })
}

fn spell(pieces: &[Piece]) -> String {
    let piece = |piece: &Piece| match piece {
        Piece::Text(text) => quote(text),
        Piece::Wildcard => "*".to_owned(),
        Piece::Call(name, arguments) if arguments.is_empty() => format!("[{name}]"),
        Piece::Call(name, arguments) => {
            let arguments: Vec<_> = arguments.iter().map(|argument| spell(argument)).collect();
            format!("[{name}({})]", arguments.join(","))
        }
    };
    pieces.iter().map(piece).collect()
}

/// Text as the filter language reads it back.
pub(super) fn quote(text: &str) -> String {
    let is_plain = |letter: char| letter.is_alphanumeric() || "+-._/".contains(letter);
    if !text.is_empty() && text.chars().all(is_plain) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', "''"))
    }
}

fn join_sorted(texts: impl Iterator<Item = String>, separator: &str) -> String {
    Vec::from_iter(texts.collect::<BTreeSet<_>>()).join(separator)
}
