use std::net::SocketAddr;
use std::path::Path;

use adapter_api::{Error, Result};
use sandbox::{CLIENT, Changed, Changes, PASSWORD, Settings, USER};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::cli::Global;
use crate::project::STATE;
use crate::run::sandbox_error;
use crate::{files, terminal};

/// Serve the simulated systems to other programs, or change their data
///
/// A source with a sandbox:// URL needs no server. Both use the data in the project's .agent/sandbox.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  agent sandbox --listen 127.0.0.1:8000\n  agent sandbox change VBAP --updates 5"
)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// The address to listen on; port 0 takes any free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8000")]
    listen: SocketAddr,
    #[command(flatten)]
    settings: Settings,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Insert, update and delete rows as an application would
    ///
    /// With no count given it makes a few of each.
    Change {
        /// A table or an entity, such as VBAP
        object: String,
        #[command(flatten)]
        changes: Changes,
    },
}

pub async fn run(args: Args, global: &Global, stop: &CancellationToken) -> Result<u8> {
    // Serving needs no project; outside one, the data is kept in the working directory.
    let root = global.project_root(&[]).unwrap_or_default();
    let state_dir = files::resolved(&root.join(STATE).join("sandbox"));
    if let Some(Action::Change { object, changes }) = args.action {
        if args.settings != Settings::from_query("").map_err(sandbox_error)? {
            return Err(Error::config("a server's settings do not apply to `sandbox change`"));
        }
        return change(&state_dir, &object, changes, global);
    }
    let server =
        sandbox::serve(args.listen, &state_dir, args.settings).await.map_err(sandbox_error)?;
    let url = server.url();
    if global.json {
        terminal::json(&json!({"url": url, "user": USER, "password": PASSWORD, "client": CLIENT}));
    } else {
        terminal::result(format_args!("The sandbox serves simulated data at {url}"));
        terminal::result(terminal::fields([
            ("  Add-on", format!("{url}sap/palantir")),
            ("  SOAP", format!("{url}sap/bc/soap/rfc")),
            ("  Logon", format!("{USER}:{PASSWORD}, client {CLIENT}")),
        ]));
    }
    stop.cancelled().await;
    Ok(0)
}

fn change(state_dir: &Path, object: &str, changes: Changes, global: &Global) -> Result<u8> {
    let changed = sandbox::change(state_dir, object, changes).map_err(sandbox_error)?;
    if global.json {
        terminal::json(&json!(changed));
    } else {
        let Changed { object, inserted, updated, deleted } = changed;
        let counts = format!("{inserted} inserted, {updated} updated, {deleted} deleted");
        terminal::result(format_args!("{object} in the sandbox: {counts}"));
    }
    Ok(0)
}
