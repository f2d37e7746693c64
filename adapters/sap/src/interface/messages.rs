//! What a function reports in RETURN.

use std::fmt;

use serde::Serialize;

use crate::call::Value;

/// A row of BAPIRET2, or of one of its older relatives.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Message {
    /// `S`, `I`, `W`, `E`, `A` or `X`.
    #[serde(rename = "type")]
    pub kind: String,
    pub id: String,
    pub number: String,
    pub text: String,
}

impl Message {
    /// From a table or a structure. A blank TYPE is no message.
    pub fn all_in(parameter: &Value) -> Vec<Self> {
        let rows = match parameter {
            Value::Table(rows) => rows,
            structure => std::slice::from_ref(structure),
        };
        rows.iter().filter(|row| !row.text("TYPE").is_empty()).map(Self::from_row).collect()
    }

    fn from_row(row: &Value) -> Self {
        // BAPIRETURN has the class and the number in one field.
        let (id, number) = row
            .text("CODE")
            .split_at_checked(2)
            .unwrap_or_else(|| (row.text("ID"), row.text("NUMBER")));
        let variables = ["MESSAGE_V1", "MESSAGE_V2", "MESSAGE_V3", "MESSAGE_V4"];
        let text = match row.text("MESSAGE") {
            "" => variables.map(|name| row.text(name)).join(" ").trim().into(),
            text => text.into(),
        };
        let (kind, number) = (row.text("TYPE").to_uppercase(), format!("{number:0>3}"));
        Self { kind, id: id.trim().into(), number, text }
    }

    pub fn is_error(&self) -> bool {
        matches!(self.kind.as_str(), "E" | "A" | "X")
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({} {} {})", self.text, self.kind, self.id, self.number)
    }
}
