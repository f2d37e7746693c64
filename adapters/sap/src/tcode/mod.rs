//! `sapType: tcode`: ABAP reports, by transaction or by program.
//!
//! [`module`] runs a report as a job through the function in `abap/`. Where that is not installed,
//! [`direct`] does what `INST_EXECUTE_REPORT` can do correctly.

mod direct;
mod list;
mod module;
mod reader;
mod report;
mod selections;
mod target;

use adapter_api::config::{ProgramType, SyncConfig};
use adapter_api::{Error, Object, Result};

use crate::call::Connection;
use crate::consult::Tables;
pub use report::open;

pub fn validate(sync: &SyncConfig, name: &str) -> Result<()> {
    let (what, longest) = match sync.program_type {
        Some(ProgramType::Program) => ("program", 40),
        _ => ("transaction", 20),
    };
    let names = [
        (Some(name), what, longest, "obj"),
        (sync.selection_variant.as_deref(), "variant", 14, "selectionVariant"),
        (sync.output_variant.as_deref(), "layout", 12, "outputVariant"),
    ];
    // SAP would cut a longer name, and run whatever the rest stands for.
    for (name, what, longest, key) in names {
        if let Some(name) =
            name.filter(|name| !(1..=longest).contains(&name.trim().chars().count()))
        {
            let hint = if what == "transaction" {
                " For a program, add `programType: program`."
            } else {
                ""
            };
            return Err(Error::config(format!("{name:?} cannot be the name of a {what}"))
                .remedy(format!("A {what}'s name has 1 to {longest} characters.{hint}"))
                .key(key));
        }
    }
    Ok(())
}

pub async fn list(connection: &Connection, pattern: &str) -> Result<Vec<Object>> {
    let search = async {
        let tables = Tables::open(connection).await?;
        let (all, mut texts) = futures::try_join!(
            tables.matching("TSTC", &["TCODE", "CINFO"], pattern),
            tables.matching("TSTCT", &["TCODE", "SPRSL", "TTEXT"], pattern),
        )?;
        let reports = all.iter().filter(|row| target::may_be_report(&row[1])).map(|row| &row[0]);
        let reports: std::collections::HashSet<&String> = reports.collect();
        texts.retain(|row| reports.contains(&row[0]));
        texts.extend(
            reports.into_iter().map(|name| vec![name.clone(), String::new(), String::new()]),
        );
        Ok(tables.objects(texts, "transaction"))
    };
    connection.cached(&format!("transactions {pattern}"), search).await
}
