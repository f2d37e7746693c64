//! Serves the console, whose files are in `agent/console/`. It is a client of the API like any other.

use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};

use super::http::{ApiError, ApiResult, Path, Route, Routes};

const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/console.rs"));

/// Trusted Types make the browser refuse any attempt to turn text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

pub fn mount(routes: &mut Routes) {
    let page = Route::get("/", "The console").replies(200, "Its page", Some("text/html"));
    let part = Route::get("/console/{file}", "A file of the console");
    routes
        .add(page.public(), || file(Path("index.html".into())))
        .add(part.replies(200, "A script, style sheet or image", None).public(), file);
}

async fn file(Path(name): Path<String>) -> ApiResult<Response> {
    let found = FILES.iter().find(|(path, _)| path.strip_prefix("console/") == Some(&name));
    let (_, text) = found.ok_or_else(|| ApiError::not_found("the console has no such file"))?;
    let media = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Ok(([(CONTENT_TYPE, media), (CONTENT_SECURITY_POLICY, POLICY)], *text).into_response())
}
