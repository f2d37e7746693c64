//! Function modules that describe function modules.

use crate::sap::Session;
use crate::sap::call::{Direction, Failure, Function, Parameter};
use crate::sap::value::{Record, Shape};

pub const FUNCTIONS: &[Function] = &[
    Function {
        name: "RFC_GET_FUNCTION_INTERFACE",
        group: "RFC1",
        text: "Read the interface of a function module",
        interface: |_| {
            Some(vec![
                Parameter::importing("FUNCNAME", "RFCFUNC-FUNCNAME"),
                Parameter::importing("LANGUAGE", "SYST-LANGU").optional(),
                Parameter::importing("NONE_UNICODE_LENGTH", "SONV-FLAG").optional(),
                Parameter::exporting("REMOTE_BASXML_SUPPORTED", "SONV-FLAG"),
                Parameter::exporting("REMOTE_CALL", "SONV-FLAG"),
                Parameter::exporting("UPDATE_TASK", "SONV-FLAG"),
                Parameter::tables("PARAMS", "RFC_FUNINT"),
                Parameter::tables("RESUMABLE_EXCEPTIONS", "RSEXC").optional(),
                Parameter::exception("FU_NOT_FOUND"),
                Parameter::exception("NAMETAB_FAULT"),
            ])
        },
        body: interface,
    },
    Function {
        name: "RFC_FUNCTION_SEARCH",
        group: "RFC1",
        text: "Search for remote-enabled function modules",
        interface: |_| {
            Some(vec![
                Parameter::importing("FUNCNAME", "RFCFUNC-FUNCNAME"),
                Parameter::importing("GROUPNAME", "RFCFUNC-GROUPNAME").optional(),
                Parameter::importing("LANGUAGE", "SYST-LANGU").optional(),
                Parameter::tables("FUNCTIONS", "RFCFUNC"),
                Parameter::exception("NOTHING_SPECIFIED"),
                Parameter::exception("NO_FUNCTION_FOUND"),
            ])
        },
        body: search,
    },
];

fn interface(session: &Session, values: &mut Record) -> Result<(), Failure> {
    let (_, parameters) = super::find(values.text("FUNCNAME"), session.settings)
        .ok_or(Failure::raise("FU_NOT_FOUND"))?;
    let rows = parameters.iter().map(|parameter| describe(session, parameter));
    let mut rows = rows.collect::<Result<Vec<_>, _>>()?;
    rows.sort_by_key(|row| ["PARAMCLASS", "PARAMETER"].map(|name| row.text(name).to_owned()));
    values.set("PARAMS", rows);
    values.set("REMOTE_CALL", "R");
    Ok(())
}

fn describe(session: &Session, parameter: &Parameter) -> Result<Record, Failure> {
    let row = Record::default().with("PARAMETER", parameter.name);
    let class = match parameter.direction {
        Direction::Importing => "I",
        Direction::Exporting => "E",
        Direction::Tables => "T",
        Direction::Exception => return Ok(row.with("PARAMCLASS", "X")),
    };
    let (table, field) = parameter.type_name.split_once('-').unwrap_or((parameter.type_name, ""));
    let default = match parameter.default {
        text if text.bytes().all(|byte| byte.is_ascii_digit()) => text.to_owned(),
        text => format!("'{text}'"),
    };
    let row = row
        .with("PARAMCLASS", class)
        .with("TABNAME", table)
        .with("FIELDNAME", field)
        .with("OPTIONAL", parameter.optional)
        .with("DEFAULT", default);
    Ok(match Shape::resolve(session.database, parameter.type_name)? {
        Shape::Scalar(field) => row
            .with("EXID", field.type_code)
            .with("INTLENGTH", field.bytes())
            .with("DECIMALS", field.decimals)
            .with("PARAMTEXT", field.text),
        Shape::Structure(_) => {
            row.with("EXID", "u").with("INTLENGTH", session.database.object(table)?.bytes())
        }
        Shape::Table(_) => row.with("EXID", "h").with("INTLENGTH", 8),
    })
}

fn search(session: &Session, values: &mut Record) -> Result<(), Failure> {
    let (name, group) = (values.text("FUNCNAME"), values.text("GROUPNAME"));
    if name.is_empty() && group.is_empty() {
        return Err(Failure::raise("NOTHING_SPECIFIED"));
    }
    let mut found = Vec::new();
    for function in super::all().filter(|each| super::find(each.name, session.settings).is_some()) {
        let sql = "SELECT '' WHERE (?1 = '' OR ?2 GLOB ?1) AND (?3 = '' OR ?4 GLOB ?3)";
        if session.database.text(sql, [name, function.name, group, function.group])?.is_some() {
            found.push(Record::from_iter([
                ("FUNCNAME", function.name),
                ("GROUPNAME", function.group),
                ("STEXT", function.text),
            ]));
        }
    }
    if found.is_empty() {
        return Err(Failure::raise("NO_FUNCTION_FOUND"));
    }
    values.set("FUNCTIONS", found);
    Ok(())
}
