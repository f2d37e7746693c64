//! Signing a browser in and out.

use std::sync::Arc;

use axum::extract::State;
use axum::http::header::SET_COOKIE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::serve::Daemon;
use crate::serve::http::{ApiError, ApiResult, Query, Route, Routes};

pub fn mount(routes: &mut Routes) {
    let link = Route::get("/signin", "Sign in with the link that `agent serve` prints").public();
    let open = Route::post("/api/session", "Sign in with the token");
    let close = Route::delete("/api/session", "Sign out");
    routes
        .add(link.replies(303, "To the console; with a session if the link is valid", None), follow)
        .add(open.replies(204, "The session is in a cookie", None), sign_in)
        .add(close.replies(204, "The session has ended", None), sign_out);
}

#[derive(Deserialize, JsonSchema)]
struct Link {
    code: String,
}

/// An old link leads to the console too, which asks for the token.
async fn follow(State(daemon): State<Arc<Daemon>>, Query(link): Query<Link>) -> Response {
    let session = daemon.auth.is_link_code(&link.code).then(|| daemon.auth.open_session());
    (session.map(|cookie| [(SET_COOKIE, cookie)]), Redirect::to("/")).into_response()
}

async fn sign_in(State(daemon): State<Arc<Daemon>>, headers: HeaderMap) -> ApiResult<Response> {
    // Otherwise a session could renew itself for ever.
    if !daemon.auth.token.is_in(&headers) {
        return Err(ApiError::new(StatusCode::UNAUTHORIZED, "signing in takes the token"));
    }
    Ok((StatusCode::NO_CONTENT, [(SET_COOKIE, daemon.auth.open_session())]).into_response())
}

async fn sign_out(State(daemon): State<Arc<Daemon>>, headers: HeaderMap) -> Response {
    (StatusCode::NO_CONTENT, [(SET_COOKIE, daemon.auth.close_session(&headers))]).into_response()
}
