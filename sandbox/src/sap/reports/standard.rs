//! What a system without the report module offers.

use super::{Program, Selection, list};
use crate::sap::Session;
use crate::sap::call::{Failure, Function, Parameter};
use crate::sap::value::Record;

pub const EXECUTE: Function = Function {
    name: "INST_EXECUTE_REPORT",
    group: "INST",
    text: "Run a report and return its list",
    interface: |_| {
        Some(vec![
            Parameter::importing("PROGRAM", "TRDIR-NAME"),
            Parameter::exporting("RESULT", "SONV-FLAG"),
            Parameter::exporting("RESULT_TEXT", "SYST-LISEL"),
            Parameter::tables("PARA", "INST_PARA").optional(),
            Parameter::tables("OUTPUT_TAB", "INST_LINE").optional(),
        ])
    },
    body: execute,
};

pub const VARIANT: Function = Function {
    name: "RS_VARIANT_CONTENTS_RFC",
    group: "SVAR",
    text: "Return a variant's values",
    interface: |_| {
        Some(vec![
            Parameter::importing("REPORT", "VARID-REPORT"),
            Parameter::importing("VARIANT", "VARID-VARIANT"),
            Parameter::tables("VALUTAB", "RSPARAMS"),
            Parameter::exception("VARIANT_NON_EXISTENT"),
        ])
    },
    body: variant,
};

/// Every value becomes "include, equal", and the line type cuts the list without notice.
fn execute(session: &Session, values: &mut Record) -> Result<(), Failure> {
    let Some(program) = Program::find(session, values.text("PROGRAM"))? else {
        values.set("RESULT", "E");
        values.set("RESULT_TEXT", "Program does not exist");
        return Ok(());
    };
    let selection = |row: &Record| {
        [row.text("PARA_NAME"), "I", "EQ", row.text("PARA_VALUE"), ""].map(Into::into).into()
    };
    let selections: Vec<Selection> = values.rows("PARA").map(selection).collect();
    values
        .set("OUTPUT_TAB", list::print(session, &program, &program.submit(session, &selections)?));
    Ok(())
}

fn variant(session: &Session, values: &mut Record) -> Result<(), Failure> {
    let absent = || Failure::raise("VARIANT_NON_EXISTENT");
    let program = Program::find(session, values.text("REPORT"))?.ok_or_else(absent)?;
    let saved = Some(program.variant(session, values.text("VARIANT"))?)
        .filter(|it| !it.is_empty())
        .ok_or_else(absent)?;
    let mut rows = Vec::new();
    for input in &program.screen {
        let blank = Record::from_iter([("SELNAME", input[0].as_str()), ("KIND", &input[1])]);
        let filled = saved.iter().filter(|row| row[0] == input[0]).map(|row| {
            let fields = ["SIGN", "OPTION", "LOW", "HIGH"].into_iter().zip(&row[1..]);
            fields.fold(blank.clone(), |record, (name, value)| record.with(name, value.as_str()))
        });
        let filled: Vec<Record> = filled.collect();
        rows.extend(if filled.is_empty() { vec![blank] } else { filled });
    }
    values.set("VALUTAB", rows);
    Ok(())
}
