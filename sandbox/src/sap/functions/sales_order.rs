//! The BAPIs that write. A change lasts only if its own session commits.

use crate::random::Random;
use crate::sap::Session;
use crate::sap::call::{Failure, Function, Parameter};
use crate::sap::model::Editor;
use crate::sap::value::{Record, cut};

/// The BAPI's name for a field, and the table's.
type Mapping = [(&'static str, &'static str)];

const HEADER: &Mapping = &[
    ("COLLECT_NO", "SUBMI"),
    ("SALES_GRP", "VKGRP"),
    ("SALES_OFF", "VKBUR"),
    ("REQ_DATE_H", "VDATU"),
    ("PURCH_DATE", "BSTDK"),
    ("PO_METHOD", "BSARK"),
    ("REF_1", "IHREZ"),
    ("NAME", "BNAME"),
    ("TELEPHONE", "TELF1"),
    ("DLV_BLOCK", "LIFSK"),
    ("BILL_BLOCK", "FAKSK"),
    ("ORD_REASON", "AUGRU"),
    ("PURCH_NO_C", "BSTNK"),
    ("DUN_COUNT", "MAHZA"),
];
const ITEM: &Mapping = &[("SHORT_TEXT", "ARKTX"), ("REASON_REJ", "ABGRU"), ("TARGET_QTY", "ZMENG")];

pub const FUNCTIONS: &[Function] = &[
    Function {
        name: "BAPI_SALESORDER_CHANGE",
        group: "2032",
        text: "Change a sales order",
        interface: |_| {
            Some(vec![
                Parameter::importing("SALESDOCUMENT", "BAPIVBELN-VBELN"),
                Parameter::importing("ORDER_HEADER_IN", "BAPISDH1").optional(),
                Parameter::importing("ORDER_HEADER_INX", "BAPISDH1X"),
                Parameter::importing("SIMULATION", "BAPIFLAG-BAPIFLAG").optional(),
                Parameter::tables("RETURN", "BAPIRET2"),
                Parameter::tables("ORDER_ITEM_IN", "BAPISDITM").optional(),
                Parameter::tables("ORDER_ITEM_INX", "BAPISDITMX").optional(),
            ])
        },
        body: |session, values| {
            let messages = change(session, values)?;
            values.set("RETURN", messages);
            Ok(())
        },
    },
    // Each request is a session of its own, so these two find nothing to do, and report success.
    Function {
        name: "BAPI_TRANSACTION_COMMIT",
        group: "BAPT",
        text: "Commit the session's changes",
        interface: |_| {
            Some(vec![
                Parameter::importing("WAIT", "BAPITA-WAIT").optional(),
                Parameter::exporting("RETURN", "BAPIRET2"),
            ])
        },
        body: |session, _| Ok(session.database.end(true)?),
    },
    Function {
        name: "BAPI_TRANSACTION_ROLLBACK",
        group: "BAPT",
        text: "Discard the session's changes",
        interface: |_| Some(vec![Parameter::exporting("RETURN", "BAPIRET2")]),
        body: |session, _| Ok(session.database.end(false)?),
    },
];

/// What it has changed before an error stays in the session: rolling back is the caller's job.
fn change(session: &Session, values: &Record) -> Result<Vec<Record>, Failure> {
    let structure = |name| values.rows(name).next().cloned().unwrap_or_default();
    let (new, flags) = (structure("ORDER_HEADER_IN"), structure("ORDER_HEADER_INX"));
    // As in SAP, no conversion exit runs: 4711 is not 0000004711.
    let number = values.text("SALESDOCUMENT");
    let key = Record::default().with("VBELN", number);
    let mut editor =
        Editor::new(session.database, &session.client, session.now(), Random::unseeded());
    editor.signed_on = Some(&session.user);
    session.database.begin()?;
    let Some(header) = editor.related("VBAK", &key, &["VBELN"])?.pop() else {
        return Ok(vec![message(
            "E",
            "V1",
            "302",
            format!("Sales document {number} does not exist"),
        )]);
    };
    if flags.text("UPDATEFLAG") != "U" {
        return Ok(vec![message(
            "E",
            "V4",
            "219",
            format!("Sales document {number} was not changed"),
        )]);
    }
    apply(&mut editor, "VBAK", &header, HEADER, &new, &flags)?;
    let mut messages = vec![message("S", "V4", "233", "The header has been processed".into())];
    for flags in values.rows("ORDER_ITEM_INX").filter(|flags| flags.text("UPDATEFLAG") == "U") {
        let position = flags.text("ITM_NUMBER");
        let stored =
            editor.related("VBAP", &key.clone().with("POSNR", position), &["VBELN", "POSNR"]);
        let new = values.rows("ORDER_ITEM_IN").find(|item| item.text("ITM_NUMBER") == position);
        match stored?.pop().zip(new) {
            Some((item, new)) => apply(&mut editor, "VBAP", &item, ITEM, new, flags)?,
            None => {
                messages.push(message("E", "V1", "331", format!("Item {position} does not exist")))
            }
        }
    }
    editor.save()?;
    if !values.text("SIMULATION").is_empty() {
        session.database.end(false)?;
    } else if messages.len() == 1 {
        messages.push(message("S", "V1", "311", format!("Standard Order {number} has been saved")));
    }
    Ok(messages)
}

/// A field changes only if its flag is X, and becomes initial if it then has no value.
fn apply(
    editor: &mut Editor,
    table: &str,
    row: &Record,
    mapping: &Mapping,
    new: &Record,
    flags: &Record,
) -> Result<(), Failure> {
    let definition = editor.database.object(table)?;
    let flagged = mapping.iter().filter(|(name, _)| flags.text(name) == "X");
    let changes = flagged.filter_map(|(name, column)| {
        let field = definition.field(column)?;
        let value = match new.text(name) {
            "" => field.initial(),
            text if field.data_type == "CHAR" => cut(text, field.length).to_owned(),
            text => text.to_owned(),
        };
        Some((*column, value))
    });
    let changes: Vec<_> = changes.collect();
    let changes: Vec<_> = changes.iter().map(|(column, value)| (*column, value.as_str())).collect();
    Ok(editor.update(table, row, &changes)?)
}

fn message(kind: &str, class: &str, number: &str, text: String) -> Record {
    Record::default()
        .with("TYPE", kind)
        .with("ID", class)
        .with("NUMBER", number)
        .with("MESSAGE", text)
}
