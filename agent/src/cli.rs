//! The command line. Each command's own arguments are in its file under `commands/`.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

use crate::commands::{
    audit, call, check, discover, init, login, pause, plan, preview, resume, review, sandbox,
    schema, secret, serve, show, status, stream, sync, unsubscribe, verify,
};

const EPILOGUE: &str = "\
Try it on the built-in sandbox:
  agent init demo && cd demo && agent sync syncs/vbap.yaml

Exit codes: 0 done or waiting for review, 1 failed, 2 bad usage or configuration,
3 logon or authorisation refused, 4 verify found differences.";

#[derive(Parser)]
#[command(name = "agent", version, about, after_help = EPILOGUE, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Args)]
#[command(next_help_heading = "Options for every command")]
pub struct Global {
    /// The project [default: the nearest folder that holds sources/]
    #[arg(long, global = true, value_name = "DIR")]
    pub project: Option<PathBuf>,
    /// Print one JSON object a line, and nothing else, on stdout
    #[arg(long, global = true)]
    pub json: bool,
    /// Show no progress
    #[arg(short, long, global = true)]
    pub quiet: bool,
    /// Log decisions and requests on stderr
    #[arg(short, long, global = true)]
    pub verbose: bool,
}

#[derive(Subcommand)]
pub enum Command {
    Sync(sync::Args),
    Stream(stream::Args),
    Serve(serve::Args),
    Call(call::Args),
    Audit(audit::Args),
    Login(login::Args),
    Init(init::Args),
    Check(check::Args),
    Plan(plan::Args),
    Discover(discover::Args),
    Preview(preview::Args),
    Show(show::Args),
    Status(status::Args),
    Verify(verify::Args),
    Review(review::Args),
    Pause(pause::Args),
    Resume(resume::Args),
    Unsubscribe(unsubscribe::Args),
    Secret(secret::Args),
    Sandbox(Box<sandbox::Args>),
    Schema(schema::Args),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(agent completions bash)")]
    Completions {
        /// The shell
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn every_command_and_argument_has_help() {
        let cli = super::Cli::command();
        for command in cli.get_subcommands() {
            assert!(command.get_about().is_some(), "{command}");
            assert!(command.get_arguments().all(|it| it.get_help().is_some()), "{command}");
        }
        cli.debug_assert();
    }
}
