//! The OpenAPI document, derived from each handler's own argument and return types.

use std::borrow::Cow;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{ApiError, ApiResult, Body, Path, Query};

pub struct Document {
    schemas: SchemaGenerator,
    paths: Map<String, Value>,
}

/// One method of one path, while it is being described.
pub struct Operation<'a> {
    schemas: &'a mut SchemaGenerator,
    json: &'a mut Value,
}

/// An extractor or a reply that can say what it takes or gives.
pub trait Described {
    fn describe(_operation: &mut Operation) {}
}

/// A handler whose arguments and reply are all [`Described`].
pub trait Documented<Arguments> {
    fn describe(operation: &mut Operation);
}

/// A 202 reply: the work goes on after it.
pub struct Accepted<T>(pub T);

/// Stands in for a `DateTime` in a schema: `#[schemars(with = "Time")]`.
pub struct Time;

impl Default for Document {
    fn default() -> Self {
        let mut settings = SchemaSettings::draft2020_12();
        settings.definitions_path = "/components/schemas".into();
        Self { schemas: settings.into_generator(), paths: Map::new() }
    }
}

impl Document {
    pub fn add(&mut self, method: &str, path: &str, json: Value) -> Operation<'_> {
        let slot = &mut self.paths.entry(path).or_insert(json!({}))[method.to_lowercase()];
        *slot = json;
        let mut operation = Operation { schemas: &mut self.schemas, json: slot };
        for name in path.split('/').filter_map(|it| it.strip_prefix('{')?.strip_suffix('}')) {
            operation.parameter(name, "path", true, &json!({"type": "string"}));
        }
        operation
    }

    pub fn finish(mut self) -> Value {
        json!({
            "openapi": "3.1.0",
            "info": {"title": "agent", "version": env!("CARGO_PKG_VERSION")},
            "security": [{"token": []}],
            "paths": self.paths,
            "components": {
                "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
                "schemas": self.schemas.take_definitions(true),
            },
        })
    }
}

impl Operation<'_> {
    pub fn parameter(&mut self, name: &str, place: &str, required: bool, schema: &Value) {
        let mut parameter =
            json!({"name": name, "in": place, "required": required, "schema": schema});
        if let Some(description) = schema.get("description") {
            parameter["description"] = description.clone();
        }
        let mut all = self.json["parameters"].as_array().cloned().unwrap_or_default();
        all.push(parameter);
        self.json["parameters"] = all.into();
    }

    pub fn reply(&mut self, status: &str, description: &str) -> &mut Value {
        let reply = &mut self.json["responses"][status];
        reply["description"] = description.into();
        reply
    }

    fn json_reply<T: JsonSchema>(&mut self, status: &str, description: &str) {
        self.reply(status, description)["content"] = self.content::<T>();
    }

    fn content<T: JsonSchema>(&mut self) -> Value {
        json!({"application/json": {"schema": self.schemas.subschema_for::<T>()}})
    }
}

impl<T> Described for State<T> {}
impl<T> Described for Path<T> {}
impl Described for HeaderMap {}
// A handler that takes or builds these itself says the rest through its `Route`.
impl Described for Request {}
impl Described for Response {}

impl<T: JsonSchema> Described for Query<T> {
    fn describe(operation: &mut Operation) {
        let schema = T::json_schema(operation.schemas).to_value();
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let required =
                schema["required"].as_array().is_some_and(|it| it.contains(&json!(name)));
            operation.parameter(name, "query", required, field);
        }
    }
}

impl<T: JsonSchema> Described for Body<T> {
    fn describe(operation: &mut Operation) {
        operation.json["requestBody"] = json!({"content": operation.content::<T>()});
    }
}

impl<T: JsonSchema> Described for Json<T> {
    fn describe(operation: &mut Operation) {
        operation.json_reply::<T>("200", "OK");
    }
}

impl<T: JsonSchema> Described for Accepted<T> {
    fn describe(operation: &mut Operation) {
        operation.json_reply::<T>("202", "Accepted");
    }
}

impl Described for ApiError {
    fn describe(operation: &mut Operation) {
        operation.json_reply::<Self>("default", "What failed, and what to do");
    }
}

impl<T: Described> Described for ApiResult<T> {
    fn describe(operation: &mut Operation) {
        T::describe(operation);
    }
}

macro_rules! documented {
    ($($argument:ident),*) => {
        impl<F, Reply, $($argument: Described),*> Documented<($($argument,)*)> for F
        where
            F: FnOnce($($argument),*) -> Reply,
            Reply: Future<Output: Described>,
        {
            fn describe(operation: &mut Operation) {
                $($argument::describe(operation);)*
                Reply::Output::describe(operation);
            }
        }
    };
}

documented!();
documented!(A);
documented!(A, B);
documented!(A, B, C);
documented!(A, B, C, D);

impl<T: Serialize> IntoResponse for Accepted<T> {
    fn into_response(self) -> Response {
        (StatusCode::ACCEPTED, Json(self.0)).into_response()
    }
}

impl JsonSchema for Time {
    fn schema_name() -> Cow<'static, str> {
        "Time".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": "date-time"})
    }
}
