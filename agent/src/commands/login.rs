use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use adapter_api::{Error, ErrorKind, Result};
use axum::extract::Query;
use axum::http::StatusCode;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::mpsc;

use crate::cli::Global;
use crate::run::Runner;
use crate::terminal;
use crate::webhooks::{Login, Webhooks};

const PORT: u16 = 8765;
const PATIENCE: Duration = Duration::from_secs(600);

/// Sign in to SAP as yourself, for webhooks with `runAs: caller`
///
/// Prints a link to open in a browser on this machine. The tokens are kept encrypted, and
/// `agent call` renews them.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agent login erp")]
pub struct Args {
    /// The source's name
    source: String,
    /// Sign in to this context of the source instead
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Forget the tokens
    #[arg(long)]
    forget: bool,
}

pub async fn run(args: Args, global: &Global) -> Result<u8> {
    let webhooks = Webhooks::load(Runner::new(global.load_project(&[])?).into())?;
    let source = webhooks.runner.project.source(&args.source)?;
    let login = Login::new(&webhooks, &source, args.context.as_deref()).await?;
    let status = if !args.forget {
        sign_in(&login, global).await.map(|()| "logged in")?
    } else if login.forget()? {
        "logged out"
    } else {
        "not logged in"
    };
    if global.json {
        terminal::json(&json!({"source": source.name, "status": status}));
    } else {
        terminal::result(format_args!("{}: {status}", source.name));
    }
    Ok(0)
}

async fn sign_in(login: &Login, global: &Global) -> Result<()> {
    let port = login.client.redirect_port.unwrap_or(PORT);
    let unusable = |error| {
        Error::config(format!("cannot listen on 127.0.0.1:{port}: {error}"))
            .remedy("Free the port, or register another and name it as oauth's redirectPort.")
    };
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(unusable)?;
    let flow = login.begin(format!("http://{}/callback", listener.local_addr().map_err(unusable)?));
    if global.json {
        terminal::json(&json!({"url": flow.url}));
    } else {
        terminal::result(format_args!("Open this link, and sign in to SAP:\n{}", flow.url));
    }
    let ((sender, mut answers), state) = (mpsc::channel(1), flow.state.clone());
    let callback = async move |Query(query): Query<HashMap<String, String>>| {
        // Any page in the browser can call this address; only SAP's redirect knows the state.
        if query.get("state") != Some(&state) || sender.try_send(query).is_err() {
            return (StatusCode::BAD_REQUEST, "This is not the sign-in that agent waits for.\n");
        }
        (StatusCode::OK, "SAP has answered. Close this page, and go back to the terminal.\n")
    };
    let router = axum::Router::new().route("/callback", axum::routing::get(callback));
    tokio::spawn(axum::serve(listener, router).into_future());
    let refused = |why: String| Error::new(ErrorKind::Logon, why);
    let answer = tokio::time::timeout(PATIENCE, answers.recv()).await.ok().flatten();
    let answer = answer.ok_or_else(|| refused("nobody signed in within 10 minutes".into()))?;
    let Some(code) = answer.get("code") else {
        // Lets the browser have its page.
        tokio::time::sleep(Duration::from_millis(100)).await;
        let said = ["error", "error_description"].map(|name| answer.get(name).map_or("", |it| it));
        return Err(refused(format!("SAP granted no access: {}", said.join(" ").trim()))
            .remedy("Check the client's scope in SOAUTH2, and that you have S_SCOPE for it."));
    };
    login.finish(&flow, code).await
}
