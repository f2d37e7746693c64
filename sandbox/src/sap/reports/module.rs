//! `Z_AGENT_REPORT` as the source in `abap/` behaves. The job runs at once, and is said to be running when first asked.

use serde::{Deserialize, Serialize};

use super::{Program, Selection, layout, list};
use crate::sap::Session;
use crate::sap::call::{Failure, Function, Parameter};
use crate::sap::dictionary::Field;
use crate::sap::value::Record;
use crate::settings::lists;

const CHUNK_CHARACTERS: usize = 1_000_000;
const SPOOL_WIDTH: usize = 1023;

pub const FUNCTION: Function = Function {
    name: "Z_AGENT_REPORT",
    group: "ZAGENT_REPORT",
    text: "Run a report as a job and return its data",
    interface: |_| {
        let optional = |name, type_name| Parameter::importing(name, type_name).optional();
        Some(vec![
            Parameter::importing("IV_ACTION", "STRING"),
            optional("IV_PROGRAM", "TRDIR-NAME"),
            optional("IV_TCODE", "TSTC-TCODE"),
            optional("IV_VARIANT", "VARID-VARIANT"),
            optional("IV_LAYOUT", "DISVARIANT-VARIANT"),
            optional("IV_SPOOL", "SONV-FLAG"),
            optional("IV_RUN", "STRING"),
            optional("IV_CHUNK", "SYST-INDEX"),
            Parameter::exporting("EV_VERSION", "SYST-INDEX"),
            Parameter::exporting("EV_STATE", "SONV-FLAG"),
            Parameter::exporting("EV_MESSAGE", "STRING"),
            Parameter::exporting("EV_RUN", "STRING"),
            Parameter::exporting("EV_ROWS", "SYST-INDEX"),
            Parameter::exporting("EV_CHUNKS", "SYST-INDEX"),
            Parameter::exporting("EV_DATA", "STRING"),
            Parameter::tables("IT_SELECTIONS", "RSPARAMS").optional(),
            Parameter::tables("ET_FIELDS", "DFIES").optional(),
        ])
    },
    body: |session, values| {
        values.set("EV_VERSION", 1);
        values.set("EV_STATE", "F");
        if let Err((state, message)) = act(session, values)? {
            values.set("EV_STATE", state);
            values.set("EV_MESSAGE", message);
        }
        // It commits by itself, over either transport.
        Ok(session.database.end(true)?)
    },
};

/// The state and the message with which the module declines.
type Verdict<T = ()> = Result<Result<T, (&'static str, String)>, Failure>;

#[derive(Default, Serialize, Deserialize)]
struct Outcome {
    was_asked: bool,
    error: Option<String>,
    source: String,
    columns: Vec<String>,
    rows: usize,
    chunks: usize,
}

fn act(session: &Session, values: &mut Record) -> Verdict {
    let (database, run) = (session.database, values.text("IV_RUN").to_owned());
    let stored = |chunk: i64| {
        database.text("SELECT data FROM _report_runs WHERE run = ? AND chunk = ?", (&run, chunk))
    };
    let unknown = || Ok(Err(("E", format!("There is no run {run} of this user"))));
    match values.text("IV_ACTION") {
        action @ ("DESCRIBE" | "START") => {
            let starts = action == "START";
            match permitted(session, values)? {
                Ok(program) if starts => start(session, &program, values)?,
                Ok(program) => values.set("ET_FIELDS", screen(session, &program)?),
                Err(refusal) => return Ok(Err(refusal)),
            }
        }
        "STATUS" => {
            let Some(outcome) =
                stored(0)?.and_then(|json| serde_json::from_str::<Outcome>(&json).ok())
            else {
                return unknown();
            };
            if !outcome.was_asked {
                values.set("EV_STATE", "R");
                return keep(session, &run, &Outcome { was_asked: true, ..outcome }).map(Ok);
            } else if let Some(error) = outcome.error {
                return Ok(Err(("E", error)));
            }
            let source = database.object(&outcome.source)?;
            let fields = outcome.columns.iter().filter_map(|name| source.field(name));
            values.set("ET_FIELDS", fields.map(described).collect::<Vec<_>>());
            values.set("EV_ROWS", outcome.rows);
            values.set("EV_CHUNKS", outcome.chunks);
        }
        "FETCH" => {
            match stored(values.number("IV_CHUNK"))?.filter(|_| values.number("IV_CHUNK") > 0) {
                Some(data) => values.set("EV_DATA", data),
                None => return unknown(),
            }
        }
        "DISCARD" => _ = database.execute("DELETE FROM _report_runs WHERE run = ?", [&run])?,
        other => return Ok(Err(("E", format!("There is no action {other}")))),
    }
    Ok(Ok(()))
}

fn permitted(session: &Session, values: &Record) -> Verdict<Program> {
    let [name, variant, layout_name] =
        ["IV_PROGRAM", "IV_VARIANT", "IV_LAYOUT"].map(|it| values.text(it));
    Ok(match Program::find(session, name)? {
        _ if lists(&session.settings.denied_functions, name) => {
            Err(("D", format!("No authorization S_PROGNAM to submit {name}")))
        }
        None => Err(("E", format!("There is no executable program {name}"))),
        Some(program) if !variant.is_empty() && program.variant(session, variant)?.is_empty() => {
            Err(("E", format!("{name} has no variant {variant}")))
        }
        _ if !layout_name.is_empty() && layout(session, layout_name)?.is_none() => {
            Err(("E", format!("There is no layout {layout_name}")))
        }
        Some(program) => Ok(program),
    })
}

fn described(field: &Field) -> Record {
    let texts = [
        ("FIELDNAME", field.name.as_str()),
        ("DATATYPE", field.data_type),
        ("INTTYPE", field.type_code),
        ("ROLLNAME", &field.element),
        ("CONVEXIT", &field.conversion_exit),
        ("REFFIELD", &field.reference.1),
        ("FIELDTEXT", &field.text),
    ];
    Record::from_iter(texts).with("LENG", field.length).with("DECIMALS", field.decimals)
}

fn screen(session: &Session, program: &Program) -> Result<Vec<Record>, Failure> {
    let (source, layout) =
        (session.database.object(&program.source)?, session.database.object("DISVARIANT")?);
    let input = |input: &Vec<String>| {
        let field = source.field(&input[2]).or(layout.fields.first())?;
        Some(described(field).with("FIELDNAME", input[0].as_str()).with("KEYFLAG", input[1] == "P"))
    };
    Ok(program.screen.iter().filter_map(input).collect())
}

fn start(session: &Session, program: &Program, values: &mut Record) -> Result<(), Failure> {
    let row = |row: &Record| {
        ["SELNAME", "SIGN", "OPTION", "LOW", "HIGH"].map(|name| row.text(name).into()).into()
    };
    let given: Vec<Selection> = values.rows("IT_SELECTIONS").map(row).collect();
    let mut selections = program.variant(session, values.text("IV_VARIANT"))?;
    selections.retain(|saved| given.iter().all(|row| row[0] != saved[0]));
    selections.extend(given);

    let mut outcome = Outcome { source: program.source.clone(), ..Outcome::default() };
    let rows = match program.submit(session, &selections) {
        Ok(shown) if values.text("IV_SPOOL") == "X" => {
            let lines = list::print(session, program, &shown).into_iter();
            lines.map(|line| vec![line.chars().take(SPOOL_WIDTH).collect()]).collect()
        }
        Ok(shown) if program.kind == "ALV" => {
            outcome.columns = shown.fields.into_iter().map(|field| field.name).collect();
            shown.rows
        }
        submitted => {
            let message = match submitted {
                Ok(_) => {
                    "The report showed no ALV list. It found no data, or needs ingestionType: spool"
                }
                Err(_) => "The job was cancelled. See its log in SM37, and ST22",
            };
            outcome.error = Some(message.into());
            Vec::new()
        }
    };
    session.database.begin()?;
    let run = format!("{:022}", session.database.next_number("REPORT_RUN")?);
    let mut chunk = String::from("|");
    for (at, row) in rows.iter().enumerate() {
        for cell in row {
            chunk.extend([&cell.replace('~', "~t").replace('|', "~p"), "|"]);
        }
        if chunk.len() >= CHUNK_CHARACTERS || at + 1 == rows.len() {
            outcome.chunks += 1;
            let values = (&run, outcome.chunks as i64, &chunk);
            session.database.execute("INSERT INTO _report_runs VALUES (?, ?, ?)", values)?;
            chunk.truncate(1);
        }
    }
    keep(session, &run, &Outcome { rows: rows.len(), ..outcome })?;
    values.set("EV_RUN", run);
    Ok(())
}

fn keep(session: &Session, run: &str, outcome: &Outcome) -> Result<(), Failure> {
    let json = serde_json::to_string(outcome).unwrap_or_default();
    session.database.execute("REPLACE INTO _report_runs VALUES (?, 0, ?)", [run, &json])?;
    Ok(())
}
