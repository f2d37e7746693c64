//! The add-on's two endpoints for the document management system.

use axum::http::StatusCode;
use rusqlite::OptionalExtension;
use serde_json::{Value as Json, json};

use super::Session;
use crate::http::{Reply, Request};

/// An unknown or blank parameter is ignored, so it selects everything.
pub fn list(session: &Session, request: &Request, _path: &str) -> Reply {
    let [kind, format, link] = ["DOCUMENTTYPE", "FILEFORMAT", "OBJECTLINK"]
        .map(|name| request.parameter(name).unwrap_or_default());
    let sql = "SELECT ID, NAME FROM _documents WHERE MANDT = ?1 AND ?2 IN ('', DOCUMENTTYPE)
               AND ?3 IN ('', FILEFORMAT) AND ?4 IN ('', OBJECTLINK) ORDER BY random()";
    let listed = session.database.prepare_cached(sql).and_then(|mut statement| {
        let rows = statement.query_map([&session.client, kind, format, link], |row| {
            let (id, name): (String, String) = (row.get(0)?, row.get(1)?);
            Ok(json!({"DOCUMENT_ID": id, "DOCUMENT_NAME": name}))
        });
        rows?.collect::<Result<Vec<Json>, _>>()
    });
    match listed {
        Ok(listed) => Reply::json(StatusCode::OK, &listed),
        Err(error) => Reply::text(StatusCode::INTERNAL_SERVER_ERROR, error),
    }
}

pub fn download(session: &Session, request: &Request, _path: &str) -> Reply {
    let id = request.parameter("DOCUMENT_ID").unwrap_or_default();
    let sql = "SELECT CAST(CONTENT AS BLOB) FROM _documents WHERE MANDT = ? AND ID = ?";
    let content = session.database.query_row(sql, [&session.client, id], |row| row.get(0));
    match content.optional() {
        Ok(Some::<Vec<u8>>(content)) => {
            session.returned("DRAW", 1, 1);
            Reply::new(StatusCode::OK, "application/octet-stream", content)
        }
        Ok(None) => Reply::text(StatusCode::NOT_FOUND, format!("Document {id} does not exist")),
        Err(error) => Reply::text(StatusCode::INTERNAL_SERVER_ERROR, error),
    }
}
