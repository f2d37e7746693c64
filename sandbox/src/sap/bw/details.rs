//! The BAPIs that describe InfoProviders and InfoObjects. They report a wrong name in `RETURN`.

use super::{InfoObject, texts};
use crate::sap::Session;
use crate::sap::call::{Failure, Function, Parameter};
use crate::sap::value::Record;

pub const CUBE: Function = Function {
    name: "BAPI_CUBE_GETDETAIL",
    group: "RSBAPI_CUBE",
    text: "Describe an InfoCube",
    interface: |_| {
        Some(vec![
            Parameter::importing("INFOCUBE", "BAPI6112-INFOCUBE"),
            Parameter::importing("OBJVERS", "BAPI6112-OBJVERS").with_default("M"),
            Parameter::exporting("DETAILS", "BAPI6112"),
            Parameter::tables("INFOOBJECTS", "BAPI6112IO").optional(),
            Parameter::tables("RETURN", "BAPIRET2").optional(),
        ])
    },
    body: |session, values| provider(session, values, "INFOCUBE"),
};

pub const STORE: Function = Function {
    name: "BAPI_ODSO_GETDETAIL",
    group: "RSBAPI_ODSO",
    text: "Describe a DataStore object",
    interface: |_| {
        Some(vec![
            Parameter::importing("ODSOBJECT", "BAPI6116-ODSOBJECT"),
            Parameter::importing("OBJVERS", "BAPI6116-OBJVERS").with_default("M"),
            Parameter::exporting("DETAILS", "BAPI6116"),
            Parameter::exporting("RETURN", "BAPIRET2"),
            Parameter::tables("INFOOBJECTS", "BAPI6116IO").optional(),
        ])
    },
    body: |session, values| provider(session, values, "ODSOBJECT"),
};

pub const INFO_OBJECT: Function = Function {
    name: "BAPI_IOBJ_GETDETAIL",
    group: "RSBAPI_IOBJ",
    text: "Describe an InfoObject",
    interface: |_| {
        Some(vec![
            Parameter::importing("INFOOBJECT", "BAPI6108-INFOOBJECT"),
            Parameter::importing("VERSION", "BAPI6108-VERSION").with_default("A"),
            Parameter::exporting("DETAILS", "BAPI6108"),
            Parameter::exporting("RETURN", "BAPIRET2"),
        ])
    },
    body: info_object,
};

fn absent(what: &str, name: &str) -> Record {
    let message = format!("{what} {name} is not available in version A");
    Record::from_iter([("TYPE", "E"), ("ID", "RSAR"), ("NUMBER", "315"), ("MESSAGE", &message)])
}

fn provider(session: &Session, values: &mut Record, parameter: &str) -> Result<(), Failure> {
    let (name, is_cube) = (values.text(parameter).to_owned(), parameter == "INFOCUBE");
    let found =
        texts(session.database, "SELECT kind, keys, text FROM _providers WHERE name = ?", [&name])?;
    let is_meant = |row: &&Vec<String>| (row[0] != "O") == is_cube && values.text("OBJVERS") == "A";
    let Some([kind, keys, text]) = found.first().filter(is_meant).and_then(|row| row.first_chunk())
    else {
        if is_cube {
            values.set("RETURN", vec![absent("InfoCube", &name)]);
        } else {
            values.set("RETURN", absent("DataStore object", &name));
        }
        return Ok(());
    };
    let identity = Record::from_iter([(parameter, name.as_str()), ("OBJVERS", "A")]);
    let member = |(at, object): (usize, &InfoObject)| {
        let row = identity.clone().with("POSIT", at + 1).with("INFOOBJECT", object.name.as_str());
        row.with("IOBJTP", object.kind.as_str())
            .with("KEYFLAG", keys.split(',').any(|key| key == object.name))
    };
    let objects = InfoObject::of_provider(session.database, &name)?;
    let mut members: Vec<Record> = objects.iter().enumerate().map(member).collect();
    members.sort_by(|a, b| a.text("INFOOBJECT").cmp(b.text("INFOOBJECT")));
    values.set("INFOOBJECTS", members);
    values.set("DETAILS", identity.with("TEXTLONG", text.as_str()).with("CUBETYPE", kind.as_str()));
    Ok(())
}

fn info_object(session: &Session, values: &mut Record) -> Result<(), Failure> {
    let name = values.text("INFOOBJECT").to_owned();
    let Some(object) = InfoObject::select(session.database, "WHERE name = ?", &name)?.pop() else {
        values.set("RETURN", absent("InfoObject", &name));
        return Ok(());
    };
    let details = Record::from_iter([
        ("INFOOBJECT", object.name),
        ("VERSION", "A".into()),
        ("TYPE", object.kind),
        ("TEXTLONG", object.text),
        ("DATATP", object.data_type),
        ("INTLEN", object.length.to_string()),
        ("LENG", object.length.to_string()),
        ("DECIMALS", object.decimals.to_string()),
        ("CONVEXIT", object.conversion_exit),
        ("AGGRGEN", object.aggregation),
        ("NCUMFL", object.stock),
        ("UNINM", object.unit),
    ]);
    values.set("DETAILS", details);
    Ok(())
}
