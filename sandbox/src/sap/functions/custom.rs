//! Function modules as a customer might write them.

use super::users::message;
use crate::sap::Session;
use crate::sap::call::{Failure, Function, Parameter};
use crate::sap::value::Record;

pub const FUNCTIONS: &[Function] = &[
    Function {
        name: "Z_READ_TYPES",
        group: "ZREAD",
        text: "Return every type, flat and nested, and log the call",
        interface: |_| {
            Some(vec![
                Parameter::importing("IS_ROW", "ZFLAT").optional(),
                Parameter::exporting("ES_ROW", "ZFLAT"),
                Parameter::exporting("ET_NESTED", "ZNESTED_ROWS"),
                Parameter::tables("ET_TYPES", "ZTYPES").optional(),
            ])
        },
        body: types,
    },
    Function {
        name: "Z_READ_BOOKINGS",
        group: "ZREAD",
        text: "Return flight bookings",
        interface: |_| {
            Some(vec![
                Parameter::importing("OPTIONS", "ZREAD_OPTIONS"),
                Parameter::exporting("RETURN", "BAPIRETURN"),
                Parameter::tables("BOOKINGS", "SBOOK"),
            ])
        },
        body: bookings,
    },
];

/// Its log entry stays only if the caller commits.
fn types(session: &Session, values: &mut Record) -> Result<(), Failure> {
    let database = session.database;
    database.begin()?;
    let call = database.next_number("ZCALL_LOG")?.to_string();
    database.insert("ZCALL_LOG", &[("MANDT", &session.client), ("ID", &call)])?;
    let rows = database.records("ZTYPES", "WHERE MANDT = ?", [&session.client])?;
    let nested = rows.iter().map(|row| {
        let total = [("AMOUNT", row.text("F_CURR")), ("CURRENCY", row.text("F_CUKY"))];
        let total = Record::from_iter(total);
        let parts = vec![total.clone(); usize::from(!row.text("F_CUKY").is_empty())];
        Record::default().with("ID", row.text("ID")).with("TOTAL", total).with("PARTS", parts)
    });
    values.set("ET_NESTED", nested.collect::<Vec<_>>());
    values.set("ET_TYPES", rows);
    let echo = values.rows("IS_ROW").next().cloned().unwrap_or_default();
    values.set("ES_ROW", echo);
    Ok(())
}

/// Returns its rows beside a message of any type that it is asked for.
fn bookings(session: &Session, values: &mut Record) -> Result<(), Failure> {
    let options = values.rows("OPTIONS").next().cloned().unwrap_or_default();
    let most = Some(options.number("ROWCOUNT")).filter(|rows| *rows > 0).unwrap_or(-1);
    let parameters = (&session.client, options.text("FROM_DATE"), most);
    let rest = "WHERE MANDT = ? AND ORDER_DATE >= ? LIMIT ?";
    let rows = session.database.records("SBOOK", rest, parameters)?;
    session.returned("SBOOK", rows.len(), session.database.object("SBOOK")?.fields.len());
    values.set("BOOKINGS", rows);
    if let kind @ ("W" | "E" | "A") = options.text("MESSAGE_TYPE") {
        let said = message(kind, "", "", "Some airlines could not be read");
        values.set("RETURN", said.with("CODE", "BC042"));
    }
    Ok(())
}
