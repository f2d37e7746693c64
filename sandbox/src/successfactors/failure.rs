//! Errors as SuccessFactors sends them.

use axum::http::StatusCode;
use quick_xml::escape::escape;
use serde_json::json;

use super::odata::Refusal;
use super::odata::atom::{METADATA_NAMESPACE, PROLOGUE};
use crate::http::Reply;

pub struct Failure {
    status: StatusCode,
    code: &'static str,
    message: String,
}

impl Failure {
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into() }
    }

    pub fn bad_request(message: &str) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "COE_GENERAL_BAD_REQUEST", format!("[COE0018]{message}"))
    }

    pub fn unsupported(message: &str) -> Self {
        let message = format!("[COE0025]Unsupported feature: {message}");
        Self::new(StatusCode::BAD_REQUEST, "COE_UNSUPPORTED_FEATURE", message)
    }

    pub fn unknown_set(name: &str) -> Self {
        let message = format!("[COE0007]Entity {name} is not found. Please check the entity name.");
        Self::new(StatusCode::BAD_REQUEST, "COE_ENTITY_NOT_FOUND", message)
    }

    pub fn forbidden(set: &str) -> Self {
        let message = format!("[COE0020]You have no permission to read {set}.");
        Self::new(StatusCode::FORBIDDEN, "COE_GENERAL_FORBIDDEN", message)
    }

    pub fn not_found(message: String) -> Self {
        Self::new(StatusCode::NOT_FOUND, "NotFoundException", message)
    }

    pub fn server(message: &str) -> Self {
        let message = format!("[COE0019]{message}");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "COE_GENERAL_SERVER_FAILURE", message)
    }

    pub fn reply(self, as_json: bool) -> Reply {
        let Self { status, code, message } = self;
        if as_json {
            let error = json!({"code": code, "message": {"lang": "en-US", "value": message}});
            return Reply::json(status, &json!({ "error": error }));
        }
        let xml = format!(
            r#"{PROLOGUE}<error xmlns="{METADATA_NAMESPACE}"><code>{code}</code><message lang="en-US">{}</message></error>"#,
            escape(message)
        );
        Reply::new(status, "application/xml;charset=utf-8", xml)
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        let (code, message) = match refusal {
            Refusal::Syntax(message) => ("BadRequestException", message),
            Refusal::UnknownProperty(name) => {
                ("COE_PROPERTY_NOT_FOUND", format!("[COE0021]Invalid property names: {name}."))
            }
            Refusal::Restricted(name, quality) => (
                "COE_BAD_PROPERTY_EXPRESSION",
                format!("[COE0003]Bad property expression: {name} is not {quality}."),
            ),
        };
        Self::new(StatusCode::BAD_REQUEST, code, message)
    }
}
