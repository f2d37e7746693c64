//! Changes to a table that no application here knows, such as one that a test defined.

use super::editor::{Editor, Maintenance};
use crate::sap::dictionary::{Definition, Field, Kind, quoted};
use crate::sap::value::{Record, digits};
use crate::{Error, Result};

pub const MAINTENANCE: Maintenance = Maintenance {
    table: "",
    insert,
    update,
    delete: |editor, table, row| editor.delete(&table.name, row),
};

fn is_text(field: &&Field) -> bool {
    matches!(field.data_type, "CHAR" | "NUMC")
}

/// A row of initial values, with the next free number in the widest key field.
fn insert(editor: &mut Editor, table: &Definition) -> Result<()> {
    let unsuited =
        || Error::Usage(format!("{} has no CHAR or NUMC key with a free number", table.name));
    let numbered =
        table.key().filter(is_text).max_by_key(|field| field.length).ok_or_else(unsuited)?;
    let taken = format!("SELECT '' FROM \"{}\" WHERE {} = ?", table.name, quoted([numbered]));
    let key = loop {
        let number = editor.database.next_number(&table.name)?.to_string();
        let key = Some(digits(&number, numbered.length))
            .filter(|key| key.ends_with(&number))
            .ok_or_else(unsuited)?;
        if editor.database.text(&taken, [&key])?.is_none() {
            break key;
        }
    };
    let (date, stamp) = (editor.now.date(), editor.now.stamp());
    let mut values = vec![(numbered.name.as_str(), key.as_str())];
    values.extend(table.client().map(|client| (client.name.as_str(), editor.client)));
    let stamps = [("ERDAT", date.as_str()), ("AEDAT", &date), ("UPD_TMSTMP", &stamp)];
    values.extend(stamps.into_iter().filter(|(name, _)| table.field(name).is_some()));
    editor.insert(&table.name, &values)
}

fn update(editor: &mut Editor, table: &Definition, row: &Record) -> Result<()> {
    let unsuited =
        || Error::Usage(format!("{} has no CHAR or NUMC field outside its key", table.name));
    let fields = table.columns().filter(|field| !field.key).filter(is_text);
    let field =
        fields.max_by_key(|field| (field.kind == Kind::Char, field.length)).ok_or_else(unsuited)?;
    let value = loop {
        let value = digits(&editor.random.next().to_string(), field.length.min(12));
        if value != row.text(&field.name) {
            break value;
        }
    };
    editor.update(&table.name, row, &[(&field.name, &value)])
}
