//! The part of MDX that a flat read of a query needs. Anything else is a syntax error.

/// A dimension's members: all of its first level, or those with these keys.
pub struct Set {
    pub dimension: String,
    pub keys: Option<Vec<String>>,
}

pub struct Entry {
    pub variable: String,
    pub dimension: String,
    /// Sign, option, low and high.
    pub row: [String; 4],
}

#[derive(Default)]
pub struct Statement {
    pub columns: Vec<Set>,
    pub rows: Vec<Set>,
    pub non_empty: bool,
    pub cube: String,
    pub slicer: Vec<Set>,
    pub variables: Vec<Entry>,
}

type Parsed<T> = Result<T, String>;

struct Parser<'a> {
    rest: &'a str,
}

impl Statement {
    pub fn parse(text: &str) -> Parsed<Self> {
        let (mut parser, mut statement) = (Parser { rest: text }, Self::default());
        parser.expect("SELECT")?;
        statement.columns = parser.sets()?;
        parser.expect("ON COLUMNS")?;
        if parser.take(",") {
            statement.non_empty = parser.take("NON EMPTY");
            statement.rows = parser.sets()?;
            parser.expect("ON ROWS")?;
        }
        parser.expect("FROM")?;
        statement.cube = parser.name()?;
        if parser.take("WHERE") {
            statement.slicer = parser.slicer()?;
        }
        if parser.take("SAP VARIABLES") {
            while !parser.rest.trim().is_empty() {
                statement.variables.push(parser.entry()?);
            }
        }
        if parser.rest.trim().is_empty() { Ok(statement) } else { Err(parser.invalid()) }
    }
}

impl Parser<'_> {
    fn take(&mut self, token: &str) -> bool {
        let after = self.rest.trim_start().strip_prefix(token);
        self.rest = after.unwrap_or(self.rest);
        after.is_some()
    }

    fn expect(&mut self, token: &str) -> Parsed<()> {
        if self.take(token) { Ok(()) } else { Err(self.invalid()) }
    }

    fn invalid(&self) -> String {
        format!(
            "Invalid MDX command with {}",
            self.rest.trim().chars().take(20).collect::<String>()
        )
    }

    fn name(&mut self) -> Parsed<String> {
        self.expect("[")?;
        let mut name = String::new();
        loop {
            let (piece, rest) = self.rest.split_once(']').ok_or_else(|| self.invalid())?;
            name.push_str(piece);
            self.rest = rest.strip_prefix(']').unwrap_or(rest);
            if !rest.starts_with(']') {
                return Ok(name);
            }
            name.push(']');
        }
    }

    /// A dimension and a key.
    fn member(&mut self) -> Parsed<(String, String)> {
        let dimension = self.name()?;
        self.expect(".")?;
        Ok((dimension, self.name()?))
    }

    fn members(&mut self, end: &str) -> Parsed<Vec<(String, String)>> {
        let mut members = vec![self.member()?];
        while self.take(",") {
            members.push(self.member()?);
        }
        self.expect(end).map(|()| members)
    }

    /// BW's CROSSJOIN takes two sets.
    fn sets(&mut self) -> Parsed<Vec<Set>> {
        if self.take("CROSSJOIN(") {
            let mut sets = self.sets()?;
            self.expect(",")?;
            sets.extend(self.sets()?);
            return self.expect(")").map(|()| sets);
        }
        if self.take("{") {
            let (dimensions, keys): (Vec<_>, Vec<_>) = self.members("}")?.into_iter().unzip();
            if dimensions.iter().any(|dimension| *dimension != dimensions[0]) {
                return Err("The members of a set must belong to one dimension".into());
            }
            return Ok(vec![Set { dimension: dimensions[0].clone(), keys: Some(keys) }]);
        }
        let dimension = self.name()?;
        self.expect(".[LEVEL01].MEMBERS").map(|()| vec![Set { dimension, keys: None }])
    }

    fn slicer(&mut self) -> Parsed<Vec<Set>> {
        if !self.take("(") {
            return self.sets();
        }
        let single = |(dimension, key)| Set { dimension, keys: Some(vec![key]) };
        Ok(self.members(")")?.into_iter().map(single).collect())
    }

    fn entry(&mut self) -> Parsed<Entry> {
        let variable = self.name()?;
        let sign =
            if self.take("EXCLUDING") { "E" } else { self.expect("INCLUDING").map(|()| "I")? };
        let operators = [(">=", "GE"), ("<=", "LE"), (">", "GT"), ("<", "LT")];
        let option =
            operators.into_iter().find(|(sign, _)| self.take(sign)).map_or("EQ", |it| it.1);
        let (dimension, low) = self.member()?;
        let (option, high) =
            if self.take(":") { ("BT", self.member()?.1) } else { (option, String::new()) };
        Ok(Entry { variable, dimension, row: [sign.into(), option.into(), low, high] })
    }
}
