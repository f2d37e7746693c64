//! What the table readers make of CDS entities.

use crate::sap::Session;
use crate::sap::call::Failure;
use crate::sap::dictionary::{Class, Definition};

/// The classic reader knows only tables and SQL views. None can pass a parameter, which shows only once it selects.
pub fn check(
    session: &Session,
    table: &Definition,
    generation: u8,
    selects: bool,
) -> Result<(), Failure> {
    if table.class != Class::Entity {
        return Ok(());
    } else if generation == 1 {
        return Err(Failure::raise("TABLE_NOT_AVAILABLE"));
    }
    let sql = "SELECT PARAMETERNAME FROM DD10B WHERE STRUCOBJN = ?";
    match session.database.text(sql, [&table.name])? {
        Some(name) if selects => Err(Failure::Dump(
            "SAPSQL_PARSE_ERROR",
            format!("The parameter \"{name}\" was not bound."),
        )),
        _ => Ok(()),
    }
}
