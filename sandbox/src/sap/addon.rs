//! The add-on at `/sap/palantir`: its published endpoints, in whichever dialect the settings choose.

use axum::http::{Method, StatusCode};
use percent_encoding::percent_decode_str;
use serde::ser::{Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value as Json, json};

use super::Session;
use super::call::{self, Failure, Outcome};
use super::dictionary::{Field, Kind};
use super::value::{Notation, Record, Shape, Value, width};
use crate::Settings;
use crate::http::{Reply, Request};
use crate::settings::{JsonDates, JsonErrors, JsonNumbers, JsonRaw, JsonTrim};

const LEAST_FREE_WORK_PROCESSES: u8 = 2;

#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct Body {
    commit: bool,
    input: Map<String, Json>,
    bulkinput: Vec<Map<String, Json>>,
    parallel: bool,
    output: Vec<String>,
}

pub fn serve(session: &Session, request: &Request, path: &str) -> Reply {
    let segments: Vec<&str> = path.split('/').skip(1).collect();
    match (&request.method, &segments[..]) {
        (&Method::GET, ["system"]) if request.parameter("obj") == Some("resource") => {
            resources(session.settings)
        }
        (&Method::POST, ["v2", "function", name, mode @ ("writeback" | "parallel_writeback")]) => {
            let name = percent_decode_str(name).decode_utf8_lossy();
            functions(session, request, &name, *mode != "writeback")
                .unwrap_or_else(|failure| error(failure, session.settings))
        }
        _ => Reply::page(StatusCode::NOT_FOUND, "Resource not found"),
    }
}

fn resources(settings: &Settings) -> Reply {
    let free = settings.free_work_processes;
    let verdict = if free >= LEAST_FREE_WORK_PROCESSES { "S" } else { "E" };
    let text = format!(
        "MSGTYP\tMSGTXT\r\n\
         S\tCPU idle 87,50 % (threshold 5,00 %)\r\n\
         S\tFree memory 41,25 % (threshold 5,00 %)\r\n\
         {verdict}\tFree dialog work processes {free},00 (threshold {LEAST_FREE_WORK_PROCESSES},00)\r\n\
         S\tFree background work processes 3,00 (threshold 1,00)\r\n"
    );
    Reply::new(StatusCode::OK, "text/plain; charset=utf-8", text)
}

fn functions(
    session: &Session,
    request: &Request,
    name: &str,
    bulk: bool,
) -> Result<Reply, Failure> {
    if !request.has_content_type("application/json") {
        return Err(Failure::Unreadable("Expected application/json".into()));
    }
    let body: Body = serde_json::from_slice(&request.body)
        .map_err(|error| Failure::Unreadable(error.to_string()))?;
    let settings = session.settings;
    let run = |input: &Map<String, Json>| {
        let given = |name: &str, shape: &Shape| {
            input.get(name).map(|json| read(json, shape, settings)).transpose()
        };
        let Outcome { outputs, values } = call::run(session, name, body.commit, given)?;
        let asked =
            outputs.into_iter().filter(|(name, _)| body.output.iter().any(|each| each == name));
        Ok((
            Shape::Structure(asked.map(|(name, shape)| (name.to_owned(), shape)).collect()),
            values,
        ))
    };
    if !bulk {
        let (shape, value) = &run(&body.input)?;
        return Ok(Reply::json(StatusCode::OK, &Typed { shape, value, settings }));
    }
    let mut results: Vec<(Shape, Value)> =
        body.bulkinput.iter().map(run).collect::<Result<_, Failure>>()?;
    // Jobs that run side by side report as they end.
    if body.parallel {
        results.reverse();
    }
    let typed: Vec<Typed> =
        results.iter().map(|(shape, value)| Typed { shape, value, settings }).collect();
    Ok(Reply::json(StatusCode::OK, &typed))
}

fn error(failure: Failure, settings: &Settings) -> Reply {
    let (status, code, message) = match failure {
        Failure::Exception(name, text) | Failure::Dump(name, text) => {
            (StatusCode::INTERNAL_SERVER_ERROR, name, text)
        }
        Failure::Unreadable(text) => (StatusCode::BAD_REQUEST, "BAD_REQUEST", text),
        Failure::UnknownFunction(name) => (
            StatusCode::NOT_FOUND,
            "FU_NOT_FOUND",
            format!("Function module \"{name}\" not found."),
        ),
        Failure::NotAuthorized(name) => (
            StatusCode::FORBIDDEN,
            "RFC_NO_AUTHORITY",
            format!("No RFC authorization for function module {name}."),
        ),
    };
    let line = format!("{code} {message}");
    match settings.json_errors {
        JsonErrors::Nested => {
            Reply::json(status, &json!({"error": {"code": code, "message": message}}))
        }
        JsonErrors::Flat => Reply::json(status, &json!({"MSGTYP": "E", "MSGTXT": line.trim()})),
        JsonErrors::Text => Reply::new(status, "text/plain; charset=utf-8", line),
        JsonErrors::Ok => {
            Reply::json(StatusCode::OK, &json!({"EXCEPTION": code, "MESSAGE": message}))
        }
    }
}

fn read(json: &Json, shape: &Shape, settings: &Settings) -> Result<Value, Failure> {
    // Dates go in as YYYYMMDD whatever form they come back in.
    let notation = Notation { iso_dates: false, base64: settings.json_raw == JsonRaw::Base64 };
    match (shape, json) {
        (_, Json::Null) => Ok("".into()),
        (Shape::Scalar(field), Json::String(text)) => notation.read(field, text).map(Value::Text),
        (Shape::Scalar(field), Json::Number(number)) => {
            notation.read(field, &number.to_string()).map(Value::Text)
        }
        (Shape::Scalar(_), Json::Bool(set)) => Ok((*set).into()),
        (Shape::Structure(components), Json::Object(object)) => {
            let given = components.iter().filter_map(|(name, shape)| {
                Some(read(object.get(name)?, shape, settings).map(|value| (name.as_str(), value)))
            });
            given.collect::<Result<Record, _>>().map(Value::Record)
        }
        (Shape::Table(row), Json::Array(rows)) => rows
            .iter()
            .map(|each| read(each, row, settings))
            .collect::<Result<_, _>>()
            .map(Value::Table),
        _ => Err(Failure::Unreadable(format!("{json} does not fit its parameter's type"))),
    }
}

struct Typed<'a> {
    shape: &'a Shape,
    value: &'a Value,
    settings: &'a Settings,
}

impl Serialize for Typed<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let part = |shape, value| Typed { shape, value, settings: self.settings };
        match self.shape {
            Shape::Scalar(field) => self.scalar(field, serializer),
            Shape::Structure(components) => serializer.collect_map(
                components
                    .iter()
                    .map(|(name, shape)| (name, part(shape, self.value.component(name)))),
            ),
            Shape::Table(row) => {
                serializer.collect_seq(self.value.rows().iter().map(|each| part(row, each)))
            }
        }
    }
}

impl Typed<'_> {
    fn scalar<S: Serializer>(&self, field: &Field, serializer: S) -> Result<S::Ok, S::Error> {
        let settings = self.settings;
        let notation = Notation {
            iso_dates: settings.json_dates == JsonDates::Iso,
            base64: settings.json_raw == JsonRaw::Base64,
        };
        let text = notation.write(field, self.value);
        let numeric =
            matches!(field.kind, Kind::Packed | Kind::Integer | Kind::Float | Kind::DecimalFloat);
        match (field.kind, settings.json_trim, settings.json_numbers) {
            (Kind::Char | Kind::String, JsonTrim::Both, _) => {
                text.trim_matches(' ').serialize(serializer)
            }
            (Kind::Char, JsonTrim::None, _) => {
                (text.to_string() + &" ".repeat(field.length - width(&text))).serialize(serializer)
            }
            (Kind::Numc, _, JsonNumbers::All) if field.length < 19 => {
                text.parse::<u64>().unwrap_or_default().serialize(serializer)
            }
            (_, _, JsonNumbers::Number | JsonNumbers::All) if numeric => {
                RawValue::from_string(text.into_owned())
                    .map_err(serde::ser::Error::custom)?
                    .serialize(serializer)
            }
            (Kind::Packed | Kind::Integer, _, JsonNumbers::Abap) => match text.strip_prefix('-') {
                Some(digits) => format!("{digits}-").serialize(serializer),
                None => format!("{text} ").serialize(serializer),
            },
            _ => text.serialize(serializer),
        }
    }
}
