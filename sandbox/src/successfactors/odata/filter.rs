//! `$filter` and key predicates: parsing, type checks and evaluation.

use std::cmp::Ordering;
use std::iter::Peekable;
use std::vec::IntoIter;

use super::Refusal;
use super::edm::{EntitySet, Navigation, Schema};
use super::value::{Key, Type, Value};

const DEEPEST: usize = 50;
const LONGEST_LIST: usize = 1000;

type TextFunction = fn(&str) -> String;

/// The leaves are listed apart from the logic, so that a service can inspect and adjust them.
pub struct Filter<'a> {
    pub tests: Vec<Test<'a>>,
    logic: Logic,
}

enum Logic {
    All(Vec<Logic>),
    Any(Vec<Logic>),
    Not(Box<Logic>),
    Test(usize),
}

pub struct Test<'a> {
    pub operand: Operand<'a>,
    pub operator: Operator,
    /// Several only after `in`. The test passes if one of them does.
    pub values: Vec<Value>,
    /// For a `datetime` or `datetimeoffset` literal, which of the two it was.
    pub moment_type: Option<Type>,
    pub literal_first: bool,
}

pub struct Operand<'a> {
    pub navigations: Vec<&'a Navigation>,
    pub property: usize,
    pub kind: Type,
    function: Option<TextFunction>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operator {
    /// The field stands in this order to the value.
    Is(Ordering),
    IsNot(Ordering),
    StartsWith,
    EndsWith,
    Contains,
    Like,
}

#[derive(Debug, PartialEq)]
enum Token {
    Word(String),
    /// The word before the quote, such as `datetime`, and the text within.
    Quoted(String, String),
    Symbol(char),
}

impl<'a> Filter<'a> {
    pub fn parse(text: &str, schema: &'a Schema, set: &'a EntitySet) -> Result<Self, Refusal> {
        let mut parser = Parser { tokens: tokens(text)?, schema, set, tests: Vec::new() };
        let logic = parser.any(0)?;
        match parser.tokens.next() {
            None => Ok(Self { tests: parser.tests, logic }),
            token => Err(unexpected(token)),
        }
    }

    /// `outcome` gives the result of the test at an index. As in SQL, an unknown one admits no row.
    pub fn admits(&self, outcome: impl Fn(usize) -> Option<bool>) -> bool {
        self.logic.outcome(&outcome) == Some(true)
    }
}

impl Logic {
    fn outcome(&self, test: &dyn Fn(usize) -> Option<bool>) -> Option<bool> {
        let (members, decisive) = match self {
            Self::Test(index) => return test(*index),
            Self::Not(inner) => return inner.outcome(test).map(|truth| !truth),
            Self::All(members) => (members, false),
            Self::Any(members) => (members, true),
        };
        let mut outcome = Some(!decisive);
        for member in members {
            match member.outcome(test) {
                Some(truth) if truth == decisive => return Some(decisive),
                Some(_) => {}
                None => outcome = None,
            }
        }
        outcome
    }
}

impl Test<'_> {
    /// Unknown for a null, unless the test asks about null.
    pub fn outcome(&self, cell: &Value) -> Option<bool> {
        if *cell == Value::Null && !self.values.contains(&Value::Null) {
            return None;
        }
        let changed = match (cell, self.operand.function) {
            (Value::Text(text), Some(function)) => Some(Value::Text(function(text))),
            _ => None,
        };
        let cell = changed.as_ref().unwrap_or(cell);
        Some(self.values.iter().any(|value| match (self.operator, cell, value) {
            (Operator::Is(order), ..) => cell.order(value) == order,
            (Operator::IsNot(order), ..) => cell.order(value) != order,
            (Operator::StartsWith, Value::Text(text), Value::Text(part)) => text.starts_with(part),
            (Operator::EndsWith, Value::Text(text), Value::Text(part)) => text.ends_with(part),
            (Operator::Contains, Value::Text(text), Value::Text(part)) => text.contains(part),
            (Operator::Like, Value::Text(text), Value::Text(pattern)) => is_like(text, pattern),
            _ => false,
        }))
    }
}

fn is_like(text: &str, pattern: &str) -> bool {
    let parts: Vec<_> = pattern.split('%').collect();
    let [first, inner @ .., last] = &parts[..] else { return text == pattern };
    let middle = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    let after = |rest, part: &&str| Some(str::split_once(rest, part)?.1);
    middle.and_then(|middle| inner.iter().try_fold(middle, after)).is_some()
}

/// Reads `'u1'` or `seqNumber=1L,userId='u1'`.
pub fn key(text: &str, set: &EntitySet) -> Result<Key, Refusal> {
    let tokens: Vec<_> = tokens(text)?.collect();
    let parts: Vec<_> = tokens.split(|token| *token == Token::Symbol(',')).collect();
    let value = |at: &usize| {
        let property = &set.properties[*at];
        let token = parts.iter().find_map(|part| match part {
            [token] if set.key.len() == 1 => Some(token),
            [Token::Word(name), Token::Symbol('='), token] if *name == property.name => Some(token),
            _ => None,
        });
        let token = token.filter(|_| parts.len() == set.key.len());
        literal(
            token.ok_or_else(|| Refusal::Syntax(format!("Invalid key: {text}")))?,
            property.kind,
        )
    };
    set.key.iter().map(value).collect()
}

fn tokens(text: &str) -> Result<Peekable<IntoIter<Token>>, Refusal> {
    let mut letters = text.chars().peekable();
    let mut tokens = Vec::new();
    while letters.peek().is_some() {
        let word: String =
            std::iter::from_fn(|| letters.next_if(|letter| !" '(),=".contains(*letter))).collect();
        if letters.next_if_eq(&'\'').is_some() {
            let mut inner = String::new();
            loop {
                match letters.next() {
                    None => return Err(Refusal::Syntax("Unterminated string literal".into())),
                    Some('\'') if letters.next_if_eq(&'\'').is_none() => break,
                    Some(letter) => inner.push(letter),
                }
            }
            tokens.push(Token::Quoted(word, inner));
        } else if !word.is_empty() {
            tokens.push(Token::Word(word));
        } else {
            tokens.extend(letters.next().filter(|letter| *letter != ' ').map(Token::Symbol));
        }
    }
    Ok(tokens.into_iter().peekable())
}

fn unexpected(token: Option<Token>) -> Refusal {
    Refusal::Syntax(match token {
        Some(Token::Word(text) | Token::Quoted(_, text)) => format!("Unexpected token: {text}"),
        Some(Token::Symbol(symbol)) => format!("Unexpected token: {symbol}"),
        None => "Unexpected end of expression".to_owned(),
    })
}

fn literal(token: &Token, kind: Type) -> Result<Value, Refusal> {
    let value = match token {
        Token::Word(word) if word == "null" => Some(Value::Null),
        Token::Word(word) if kind == Type::Boolean => kind.read(word),
        Token::Word(word) if kind.is_integer() => kind.read(word.trim_end_matches(['L', 'l'])),
        Token::Word(word) if kind.is_fraction() => {
            kind.read(word.trim_end_matches(['M', 'm', 'D', 'd', 'F', 'f', 'L']))
        }
        Token::Quoted(prefix, text) => match (prefix.as_str(), kind) {
            ("", Type::String) | ("guid", Type::Guid) | ("time", Type::Time) => kind.read(text),
            ("datetime", _) if kind.is_moment() && text.contains('T') => kind.read(text),
            ("datetimeoffset", _) if kind.is_moment() => {
                chrono::DateTime::parse_from_rfc3339(text).ok().and_then(|_| kind.read(text))
            }
            ("binary" | "X", Type::Binary) => hex::decode(text).ok().map(Value::Binary),
            _ => None,
        },
        _ => None,
    };
    value.ok_or_else(|| Refusal::Syntax(format!("Invalid value for type Edm.{kind:?}: {token:?}")))
}

struct Parser<'a> {
    tokens: Peekable<IntoIter<Token>>,
    schema: &'a Schema,
    set: &'a EntitySet,
    tests: Vec<Test<'a>>,
}

impl<'a> Parser<'a> {
    fn takes(&mut self, text: &str) -> bool {
        let is_it = |token: &Token| match token {
            Token::Word(word) => word == text,
            Token::Symbol(symbol) => text.chars().eq([*symbol]),
            Token::Quoted(..) => false,
        };
        self.tokens.next_if(is_it).is_some()
    }

    fn expect(&mut self, text: &str) -> Result<(), Refusal> {
        if self.takes(text) { Ok(()) } else { Err(unexpected(self.tokens.next())) }
    }

    fn token(&mut self) -> Result<Token, Refusal> {
        self.tokens.next().ok_or_else(|| unexpected(None))
    }

    fn separated<T>(
        &mut self,
        separator: &str,
        mut member: impl FnMut(&mut Self) -> Result<T, Refusal>,
    ) -> Result<Vec<T>, Refusal> {
        let mut members = vec![member(self)?];
        while self.takes(separator) {
            members.push(member(self)?);
        }
        Ok(members)
    }

    fn any(&mut self, depth: usize) -> Result<Logic, Refusal> {
        let all = |parser: &mut Self| parser.separated("and", |parser| parser.factor(depth));
        self.separated("or", |parser| all(parser).map(Logic::All)).map(Logic::Any)
    }

    fn factor(&mut self, depth: usize) -> Result<Logic, Refusal> {
        if depth > DEEPEST {
            return Err(Refusal::Syntax("The expression is nested too deeply".into()));
        }
        if self.takes("not") {
            return Ok(Logic::Not(Box::new(self.factor(depth + 1)?)));
        }
        if self.takes("(") {
            let inner = self.any(depth + 1)?;
            return self.expect(")").map(|()| inner);
        }
        let functions = [
            ("startswith", Operator::StartsWith),
            ("endswith", Operator::EndsWith),
            ("substringof", Operator::Contains),
        ];
        match functions.into_iter().find(|(name, _)| self.takes(name)) {
            Some((_, operator)) => self.function(operator),
            None => self.comparison(),
        }
    }

    fn function(&mut self, operator: Operator) -> Result<Logic, Refusal> {
        self.expect("(")?;
        let (operand, text) = if operator == Operator::Contains {
            let (text, (), operand) = (self.token()?, self.expect(",")?, self.operand()?);
            (operand, text)
        } else {
            let (operand, (), text) = (self.operand()?, self.expect(",")?, self.token()?);
            (operand, text)
        };
        self.expect(")")?;
        literal(&text, Type::String)?;
        let test = self.test(operand, operator, &[text], false)?;
        let wanted =
            !self.takes("eq") || literal(&self.token()?, Type::Boolean)? == Value::Boolean(true);
        Ok(if wanted { test } else { Logic::Not(Box::new(test)) })
    }

    fn comparison(&mut self) -> Result<Logic, Refusal> {
        if let Some(value) = self.tokens.next_if(|token| matches!(token, Token::Quoted(..))) {
            let operator = match self.operator()? {
                Operator::Is(order) => Operator::Is(order.reverse()),
                Operator::IsNot(order) => Operator::IsNot(order.reverse()),
                other => other,
            };
            let operand = self.operand()?;
            return self.test(operand, operator, &[value], true);
        }
        let operand = self.operand()?;
        let (operator, values) = if self.takes("in") {
            (Operator::Is(Ordering::Equal), self.separated(",", Self::token)?)
        } else {
            (self.operator()?, vec![self.token()?])
        };
        if values.len() > LONGEST_LIST {
            return Err(Refusal::Syntax(format!("A list takes at most {LONGEST_LIST} values")));
        }
        self.test(operand, operator, &values, false)
    }

    fn operator(&mut self) -> Result<Operator, Refusal> {
        let operators = [
            ("eq", Operator::Is(Ordering::Equal)),
            ("ne", Operator::IsNot(Ordering::Equal)),
            ("lt", Operator::Is(Ordering::Less)),
            ("ge", Operator::IsNot(Ordering::Less)),
            ("gt", Operator::Is(Ordering::Greater)),
            ("le", Operator::IsNot(Ordering::Greater)),
            ("like", Operator::Like),
        ];
        let found = operators.into_iter().find(|(name, _)| self.takes(name));
        found.map(|(_, operator)| operator).ok_or_else(|| unexpected(self.tokens.next()))
    }

    fn operand(&mut self) -> Result<Operand<'a>, Refusal> {
        let functions: [(_, TextFunction); 3] = [
            ("tolower", str::to_lowercase),
            ("toupper", str::to_uppercase),
            ("trim", |text| text.trim().to_owned()),
        ];
        let Some((_, function)) = functions.into_iter().find(|(name, _)| self.takes(name)) else {
            return self.path();
        };
        let ((), operand, ()) = (self.expect("(")?, self.path()?, self.expect(")")?);
        Ok(Operand { function: Some(function), ..operand })
    }

    fn path(&mut self) -> Result<Operand<'a>, Refusal> {
        let path = match self.tokens.next() {
            Some(Token::Word(path)) => path,
            token => return Err(unexpected(token)),
        };
        let mut steps = path.split('/');
        let name = steps.next_back().unwrap_or_default();
        let (mut set, mut navigations) = (self.set, Vec::new());
        for step in steps {
            let navigation = set.navigation(step)?;
            navigations.push(navigation);
            set = &self.schema.sets[navigation.target];
        }
        let property = set.property(name)?;
        if !set.properties[property].filterable {
            return Err(set.restricted(property, "filterable"));
        }
        Ok(Operand { navigations, property, kind: set.properties[property].kind, function: None })
    }

    fn test(
        &mut self,
        operand: Operand<'a>,
        operator: Operator,
        literals: &[Token],
        literal_first: bool,
    ) -> Result<Logic, Refusal> {
        let values = literals.iter().map(|token| literal(token, operand.kind));
        let values = values.collect::<Result<_, _>>()?;
        let moment_type = match literals.first() {
            Some(Token::Quoted(prefix, _)) if prefix == "datetime" => Some(Type::DateTime),
            Some(Token::Quoted(..)) if operand.kind.is_moment() => Some(Type::DateTimeOffset),
            _ => None,
        };
        self.tests.push(Test { operand, operator, values, moment_type, literal_first });
        Ok(Logic::Test(self.tests.len() - 1))
    }
}
