//! `RSDRI_INFOPROV_READ_RFC` with result type V: no paging, and a line for each cell.

use std::collections::BTreeSet;

use super::{InfoObject, OverLimit, selection, texts};
use crate::sap::call::{Failure, Function, Parameter};
use crate::sap::value::Record;
use crate::sap::{Session, decimal};
use crate::settings::lists;

pub const FUNCTION: Function = Function {
    name: "RSDRI_INFOPROV_READ_RFC",
    group: "RSDRI",
    text: "Read an InfoProvider",
    interface: |_| {
        let flag = |name| Parameter::importing(name, "SONV-FLAG");
        let exceptions = "ILLEGAL_INPUT ILLEGAL_INPUT_SFC ILLEGAL_INPUT_SFK ILLEGAL_INPUT_RANGE \
                          NO_AUTHORIZATION ILLEGAL_RESULTTYPE";
        let parameters = [
            Parameter::importing("I_INFOPROV", "BAPI6112-INFOCUBE"),
            Parameter::importing("I_MAXROWS", "SOID-ACCNT").with_default("0"),
            flag("I_RESULTTYPE").optional(),
            flag("I_ROLLUP_ONLY").with_default("X"),
            flag("I_USE_AGGREGATES").with_default("X"),
            flag("I_CURRENCY_CONVERSION").with_default("X"),
            Parameter::exporting("E_END_OF_DATA", "SONV-FLAG"),
            Parameter::exporting("E_SPLIT_OCCURRED", "SONV-FLAG"),
            Parameter::tables("I_T_SFC", "RSDRI_S_SFC"),
            Parameter::tables("I_T_SFK", "RSDRI_S_SFK"),
            Parameter::tables("I_T_RANGE", "RSDRI_S_RANGE").optional(),
            Parameter::tables("E_T_RFCDATAV", "RSDRI_S_RFCDATAV").optional(),
        ];
        Some(
            parameters.into_iter().chain(exceptions.split(' ').map(Parameter::exception)).collect(),
        )
    },
    body: read,
};

/// A column of the result.
struct Output<'a> {
    name: &'a str,
    sql: String,
    /// For a key figure.
    decimals: Option<usize>,
    unit: &'a str,
}

fn read(session: &Session, values: &mut Record) -> Result<(), Failure> {
    let (database, settings) = (session.database, &session.settings.bw);
    let provider = values.text("I_INFOPROV");
    let objects = InfoObject::of_provider(database, provider)?;
    if objects.is_empty() {
        return Err(Failure::raise("ILLEGAL_INPUT"));
    } else if lists(&session.settings.denied_tables, provider) {
        return Err(Failure::Exception(
            "NO_AUTHORIZATION",
            "You do not have sufficient authorization".into(),
        ));
    } else if values.text("I_RESULTTYPE") != "V" {
        return Err(Failure::raise("ILLEGAL_RESULTTYPE"));
    }
    let outputs = outputs(&objects, values, settings.row_count)?;
    let grouped = outputs.iter().filter(|it| it.decimals.is_none()).map(|it| it.sql.clone());
    let unit =
        |it: &Output| if it.unit.is_empty() { "''".into() } else { format!("\"{}\"", it.unit) };
    let groups: Vec<String> = grouped.chain(outputs.iter().map(unit)).collect();
    let columns: Vec<String> =
        outputs.iter().map(|it| format!("{}, {}", it.sql, unit(it))).collect();
    let cap = Some(values.number("I_MAXROWS")).filter(|rows| *rows > 0).unwrap_or(-1);
    let sql = format!(
        "SELECT {}, _part FROM \"_bw_{provider}\" WHERE {} GROUP BY _part, {} LIMIT {cap}",
        columns.join(", "),
        condition(&objects, values)?,
        groups.join(", "),
    );
    let mut rows = texts(database, &sql, [])?;
    let room = settings.cell_limit / outputs.len();
    let is_whole = rows.len() <= room;
    if !is_whole && settings.over_limit == OverLimit::Error {
        let text = "No more storage space available for extending an internal table.";
        return Err(Failure::Dump("TSV_TNEW_PAGE_ALLOC_FAILED", text.into()));
    }
    rows.truncate(room);

    let mut cells = Vec::with_capacity(rows.len() * outputs.len());
    for (number, row) in rows.iter().enumerate() {
        // A unit gets no line of its own.
        for (output, cell) in outputs.iter().zip(row.chunks(2)) {
            if outputs.iter().all(|other| other.unit != output.name) {
                let value =
                    output.decimals.map_or_else(|| cell[0].clone(), |it| written(&cell[0], it));
                let line = Record::default().with("ID", number + 1).with("IOBJNM", output.name);
                cells.push(line.with("VALUE", value).with("UNIT", cell[1].as_str()));
            }
        }
    }
    session.returned(provider, rows.len(), outputs.len());
    let is_split = rows.iter().map(|row| row.last()).collect::<BTreeSet<_>>().len() > 1;
    values.set("E_T_RFCDATAV", cells);
    values.set("E_END_OF_DATA", is_whole);
    values.set("E_SPLIT_OCCURRED", is_split);
    Ok(())
}

fn outputs<'a>(
    objects: &'a [InfoObject],
    values: &Record,
    counts_rows: bool,
) -> Result<Vec<Output<'a>>, Failure> {
    let find = |name: &str| objects.iter().find(|object| object.name == name);
    let mut outputs = Vec::new();
    for row in values.rows("I_T_SFC") {
        let object = find(row.text("CHANM")).filter(|object| !object.is_key_figure());
        let name = &object.ok_or(Failure::raise("ILLEGAL_INPUT_SFC"))?.name;
        outputs.push(Output { name, sql: format!("\"{name}\""), decimals: None, unit: "" });
    }
    for row in values.rows("I_T_SFK") {
        outputs.push(match (row.text("KYFNM"), find(row.text("KYFNM")), row.text("AGGR")) {
            ("1ROWCOUNT", _, "CNT") if counts_rows => {
                Output { name: "1ROWCOUNT", sql: "count(*)".into(), decimals: Some(0), unit: "" }
            }
            (name, Some(object), how @ ("SUM" | "MIN" | "MAX"))
                if object.is_key_figure() && object.stock.is_empty() =>
            {
                let (sql, decimals) =
                    (format!("{how}(\"{name}\")"), Some(object.decimals as usize));
                Output { name: &object.name, sql, decimals, unit: &object.unit }
            }
            _ => return Err(Failure::raise("ILLEGAL_INPUT_SFK")),
        });
    }
    if outputs.is_empty() { Err(Failure::raise("ILLEGAL_INPUT")) } else { Ok(outputs) }
}

fn condition(objects: &[InfoObject], values: &Record) -> Result<String, Failure> {
    let mut tests = vec!["1".to_owned()];
    let names: BTreeSet<&str> = values.rows("I_T_RANGE").map(|row| row.text("CHANM")).collect();
    for name in names {
        let rows = values.rows("I_T_RANGE").filter(|row| row.text("CHANM") == name);
        let rows = rows.map(|row| ["SIGN", "COMPOP", "LOW", "HIGH"].map(|field| row.text(field)));
        let is_known = objects.iter().any(|object| object.name == name && !object.is_key_figure());
        tests.push(
            selection(name, rows)
                .filter(|_| is_known)
                .ok_or(Failure::raise("ILLEGAL_INPUT_RANGE"))?,
        );
    }
    if values.text("I_ROLLUP_ONLY") == "X" && objects.iter().any(|object| object.name == "0REQUID")
    {
        tests.push(format!(
            "\"0REQUID\" NOT IN (SELECT REQUID FROM \"/BI0/SREQUID\", RSMDATASTATE WHERE INFOCUBE = '{}' AND SID > \"ROLLUP\")",
            values.text("I_INFOPROV")
        ));
    }
    Ok(tests.join(" AND "))
}

/// As ABAP moves a number into text: at the right, with its sign behind it.
fn written(units: &str, decimals: usize) -> String {
    let units: i64 = units.parse().unwrap_or_default();
    format!(
        "{:>22}{}",
        decimal::from_units(units.abs(), decimals),
        if units < 0 { '-' } else { ' ' }
    )
}
