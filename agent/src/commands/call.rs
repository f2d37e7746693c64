use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::PathBuf;

use adapter_api::{Error, Result};
use futures::StreamExt;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use tokio_util::sync::CancellationToken;

use crate::cli::Global;
use crate::run::{Runner, until_cancelled};
use crate::terminal;
use crate::webhooks::{
    Answer, Attempt, Given, Journal, Login, Outcome, Rows, RunAs, Webhook, Webhooks, account,
    short_hash,
};

/// Each leaves rows that somebody has to look up in SAP.
const MOST_UNANSWERED: u32 = 3;

/// Run a webhook from the shell, once or for each row of a file
///
/// With --rows, the same command run again skips every row that has reached SAP.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  agent call change-purchase-date --input '{\"sales-doc-id\": \"4711\", \"purchase-date\": \"2026-03-31\"}'
  agent call change-purchase-date --rows dates.csv --dry-run")]
pub struct Args {
    /// The webhook's name or file
    webhook: PathBuf,
    /// The inputs, as a JSON object
    #[arg(long, value_name = "JSON", conflicts_with = "rows")]
    input: Option<String>,
    /// A CSV, JSON Lines or Parquet file with a column for each input
    #[arg(long, value_name = "FILE")]
    rows: Option<PathBuf>,
    /// Check the inputs and show what would be sent, without calling the function
    #[arg(long)]
    dry_run: bool,
    /// Makes a repeat return the first reply; with --rows, a new key sends the same rows anew
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
    /// Send this many rows in each request [default: 100]
    #[arg(long, value_name = "ROWS", requires = "rows", num_args = 0..=1)]
    #[arg(default_missing_value = "100", value_parser = clap::value_parser!(u16).range(1..=10_000))]
    bulk: Option<u16>,
    /// Requests at once; above 1, rows no longer run in the file's order
    #[arg(long, value_name = "N", requires = "rows", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=128))]
    parallel: u8,
    /// Send again what ended so before; look in SAP first
    #[arg(long, value_name = "OUTCOME", value_delimiter = ',', ignore_case = true)]
    retry: Vec<Retry>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Retry {
    Refused,
    Unknown,
}

pub async fn run(args: Args, global: &Global, stop: &CancellationToken) -> Result<u8> {
    let named = Vec::from_iter(args.webhook.is_file().then(|| args.webhook.clone()));
    let webhooks = Webhooks::load(Runner::new(global.load_project(&named)?).into())?;
    let file = webhooks.named(&args.webhook)?;
    let webhook = file.webhook()?;
    let rows = match &args.rows {
        Some(path) => Rows::read(path, &webhook.inputs)?,
        None => {
            let input = args.input.as_deref().unwrap_or_default();
            Rows { rows: vec![Given::parse(input.as_bytes())?], ..Rows::default() }
        }
    };
    if !rows.ignored.is_empty() {
        let names = Vec::from_iter(rows.ignored.iter().map(String::as_str)).join(", ");
        terminal::warning(format_args!("these columns name no input, and are not sent: {names}"));
    }
    if webhooks.is_sandbox(webhook) {
        super::note_sandbox(&webhook.source.name);
    }
    let mut report = Report::new(&args, &file.name, global);
    if args.dry_run {
        until_cancelled(stop, rehearse(&webhooks, webhook, &rows, &mut report)).await?;
        return Ok(report.finish(rows.rows.len()));
    }
    let login = match webhook.config.run_as {
        RunAs::Caller => {
            Some(Login::new(&webhooks, &webhook.source, webhook.task.context.as_deref()).await?)
        }
        RunAs::Technical => None,
    };
    let retry = args.retry.iter().map(|retry| match retry {
        Retry::Refused => Outcome::Refused,
        Retry::Unknown => Outcome::Unknown,
    });
    let attempt = Attempt {
        webhooks: &webhooks,
        file,
        journal: &Journal::open(&webhooks.runner.project.state_dir()).await?,
        who: format!("agent call by {}", account()?),
        caller: None,
        retry: &retry.collect::<Vec<_>>(),
        is_row: args.rows.is_some(),
    };
    let keys = match &args.rows {
        Some(_) => rows.keys(&scope(&args, &webhooks, webhook)).into_iter().map(Some).collect(),
        None => vec![args.idempotency_key.clone()],
    };
    let calls: Vec<_> = keys.iter().map(Option::as_deref).zip(&rows.rows).collect();
    let sender = Sender { attempt, login, in_bulk: args.bulk.is_some(), unanswered: 0.into() };
    let halt = stop.child_token();
    let mut requests = futures::stream::iter(calls.chunks(args.bulk.unwrap_or(1).into()))
        .take_until(Box::pin(halt.cancelled()))
        .map(|calls| sender.send(calls, &halt))
        .buffered(args.parallel.into());
    while let Some(answers) = requests.next().await {
        answers.iter().for_each(|answer| report.answered(answer));
    }
    Ok(report.finish(calls.len()))
}

/// A row that went to a test system, or was not committed, is still to be sent to the real one.
fn scope(args: &Args, webhooks: &Webhooks, webhook: &Webhook) -> String {
    let context = webhook.task.context.as_deref().map(str::to_uppercase);
    let target = (&webhook.source.name, context, webhooks.is_sandbox(webhook), webhook.commits());
    let scope = serde_json::json!([&args.idempotency_key, target]).to_string();
    format!("{:.12}", short_hash(scope.as_bytes()))
}

async fn rehearse(
    webhooks: &Webhooks,
    webhook: &Webhook,
    rows: &Rows,
    report: &mut Report<'_>,
) -> Result<()> {
    for given in &rows.rows {
        match webhooks.rehearse(webhook, given).await {
            Ok(call) => report.add("dry_run", None, None, to_raw_value(&call).ok().as_deref()),
            Err((Outcome::NotSent, error)) => return Err(error),
            Err((outcome, error)) => report.answered(&Answer::failed(outcome, error)),
        }
    }
    Ok(())
}

struct Sender<'a> {
    attempt: Attempt<'a>,
    login: Option<Login>,
    in_bulk: bool,
    /// Requests in a row whose outcome is unknown.
    unanswered: Cell<u32>,
}

type Calls<'a> = [(Option<&'a str>, &'a Given)];

impl Sender<'_> {
    /// Makes one request, and cancels `halt` if more would be in vain.
    async fn send(&self, calls: &Calls<'_>, halt: &CancellationToken) -> Vec<Answer> {
        let mut answers = self.try_once(calls).await;
        let is_logged_out = |answer: &Answer| answer.outcome == Outcome::Unauthorized;
        // SAP ran nothing for a token that it turned down, and a renewed one may do.
        if answers.iter().any(is_logged_out)
            && self.login.as_ref().is_some_and(|it| it.expire().is_ok())
        {
            answers = self.try_once(calls).await;
        }
        let any = |outcome| answers.iter().any(|answer| answer.recorded_as() == outcome);
        let unanswered = if any(Outcome::Unknown) { self.unanswered.get() + 1 } else { 0 };
        self.unanswered.set(unanswered);
        if any(Outcome::NotSent) || any(Outcome::Unauthorized) || unanswered >= MOST_UNANSWERED {
            halt.cancel();
        }
        answers
    }

    async fn try_once(&self, calls: &Calls<'_>) -> Vec<Answer> {
        let mut attempt = self.attempt.clone();
        if let Some(login) = &self.login {
            match login.authorization().await {
                Ok(authorization) => attempt = attempt.in_name_of(authorization),
                Err(error) => {
                    return vec![attempt.turn_away(Outcome::NotSent, error).await; calls.len()];
                }
            }
        }
        match calls {
            [(key, given)] if !self.in_bulk => vec![attempt.call(*key, given).await],
            _ => attempt.call_in_bulk(calls).await,
        }
    }
}

/// Prints each result as it comes, and then their sum.
struct Report<'a> {
    webhook: &'a str,
    has_rows: bool,
    as_json: bool,
    counts: BTreeMap<&'static str, usize>,
    code: u8,
}

#[derive(Serialize)]
struct Line<'a> {
    webhook: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    row: Option<usize>,
    status: &'a str,
    call: Option<i64>,
    replayed: bool,
    error: Option<String>,
    /// What the server would answer.
    reply: Option<&'a RawValue>,
}

impl<'a> Report<'a> {
    fn new(args: &Args, webhook: &'a str, global: &Global) -> Self {
        let (has_rows, as_json) = (args.rows.is_some(), global.json);
        Self { webhook, has_rows, as_json, counts: BTreeMap::new(), code: 0 }
    }

    fn answered(&mut self, answer: &Answer) {
        let is_skipped = self.has_rows && answer.is_replay && answer.outcome == Outcome::Ok;
        let status = if is_skipped { "skipped" } else { answer.outcome.as_str() };
        let reply = serde_json::from_str(&answer.body).ok();
        self.add(status, Some(answer), answer.error.as_ref(), reply);
    }

    fn add(
        &mut self,
        status: &'static str,
        answer: Option<&Answer>,
        error: Option<&Error>,
        reply: Option<&RawValue>,
    ) {
        *self.counts.entry(status).or_default() += 1;
        let code = error.map_or(0, |error| error.kind.exit_code());
        // A bad row is a failure of that row, and not of the command's usage.
        self.code = self.code.max(if self.has_rows && status == "invalid" { 1 } else { code });
        let line = Line {
            webhook: self.webhook,
            row: self.has_rows.then(|| self.counts.values().sum()),
            status,
            call: answer.and_then(|answer| answer.call),
            replayed: answer.is_some_and(|answer| answer.is_replay),
            error: error.map(Error::to_string),
            reply,
        };
        if self.as_json {
            to_raw_value(&line).iter().for_each(terminal::json);
        }
        let earlier = line.call.filter(|_| line.replayed).map(|call| format!(" (in call {call})"));
        let (earlier, reply) = (earlier.unwrap_or_default(), reply.map_or("", RawValue::get));
        match (line.row, &line.error) {
            (None, Some(error)) => terminal::error(format_args!("{status}{earlier}: {error}")),
            _ if self.as_json => {}
            (None, None) => terminal::json(&reply),
            (Some(row), error) => {
                let shown = error.as_deref().or((status == "dry_run").then_some(reply));
                let detail = shown.map(|text| format!(": {}", terminal::one_line(text)));
                let detail = detail.unwrap_or_default();
                terminal::result(format_args!("row {row}: {status}{earlier}{detail}"));
            }
        }
        if line.row.is_none() && line.error.is_none() && line.replayed {
            terminal::note(format_args!("this key was used before{earlier}; nothing was sent"));
        }
    }

    /// Returns the exit code.
    fn finish(mut self, calls: usize) -> u8 {
        let untried = Answer::failed(Outcome::NotSent, Error::source("the run stopped before it"));
        (self.counts.values().sum()..calls).for_each(|_| self.answered(&untried));
        if !self.has_rows {
            return self.code;
        }
        let counts = self.counts.iter().map(|(status, count)| format!(", {count} {status}"));
        let rows = terminal::count(calls as u64, "row");
        terminal::note(format_args!("{rows}{}", counts.collect::<String>()));
        for (status, advice) in [
            ("skipped", "Skipped rows were sent before; a new --idempotency-key sends them anew."),
            ("not_sent", "Run the same command again for the rows that were not sent."),
            ("refused", "A refused row is sent again once it is changed, or with --retry refused."),
            (
                "unknown",
                "Look the unknown rows up in SAP, and remove those that it has before --retry unknown.",
            ),
        ] {
            if self.counts.contains_key(status) {
                terminal::note(advice);
            }
        }
        self.code
    }
}
