//! BAPI_USER_GETLIST: a BAPI with several tables, a row limit and a RETURN table.

use crate::sap::Session;
use crate::sap::call::{Failure, Function, Parameter};
use crate::sap::value::Record;

pub const FUNCTIONS: &[Function] = &[Function {
    name: "BAPI_USER_GETLIST",
    group: "SU_USER",
    text: "Search for users",
    interface: |_| {
        Some(vec![
            Parameter::importing("MAX_ROWS", "BAPIUSMISC-BAPIMAXROW").with_default("0"),
            Parameter::importing("WITH_USERNAME", "BAPIUSMISC-WITH_NAME").optional(),
            Parameter::exporting("ROWS", "BAPIUSMISC-BAPIMAXROW"),
            Parameter::tables("SELECTION_RANGE", "BAPIUSSRGE").optional(),
            Parameter::tables("USERLIST", "BAPIUSNAME").optional(),
            Parameter::tables("RETURN", "BAPIRET2").optional(),
        ])
    },
    body: list,
}];

pub fn message(kind: &str, id: &str, number: &str, text: &str) -> Record {
    Record::from_iter([("TYPE", kind), ("ID", id), ("NUMBER", number), ("MESSAGE", text)])
}

fn list(session: &Session, values: &mut Record) -> Result<(), Failure> {
    let ranges: Vec<Record> = values.rows("SELECTION_RANGE").cloned().collect();
    if let Some(range) = ranges.iter().find(|range| range.text("PARAMETER") != "USERNAME") {
        let text = format!("Parameter {} is not supported", range.text("PARAMETER"));
        values.set("RETURN", vec![message("E", "01", "572", &text)]);
        return Ok(());
    }
    let mut users =
        session.database.records("USR21", "WHERE MANDT = ? ORDER BY BNAME", [&session.client])?;
    users.retain(|user| ranges.is_empty() || ranges.iter().any(|it| fits(it, user.text("BNAME"))));
    if let Ok(most @ 1..) = usize::try_from(values.number("MAX_ROWS"))
        && users.len() > most
    {
        users.truncate(most);
        values.set("RETURN", vec![message("I", "01", "573", "There are more hits than MAX_ROWS")]);
    }
    let named = !values.text("WITH_USERNAME").is_empty();
    let row = |user: &Record| {
        let names = ["NAME_FIRST", "NAME_LAST"].map(|field| user.text(field));
        let [first, last] = if named { names } else { [""; 2] };
        Record::from_iter([
            ("USERNAME", user.text("BNAME")),
            ("FIRSTNAME", first),
            ("LASTNAME", last),
            ("FULLNAME", format!("{first} {last}").trim()),
        ])
    };
    values.set("ROWS", users.len());
    values.set("USERLIST", users.iter().map(row).collect::<Vec<_>>());
    Ok(())
}

fn fits(range: &Record, name: &str) -> bool {
    let low = range.text("LOW");
    match range.text("OPTION") {
        "CP" => name.starts_with(low.trim_end_matches('*')),
        "BT" => (low..=range.text("HIGH")).contains(&name),
        _ => name == low,
    }
}
