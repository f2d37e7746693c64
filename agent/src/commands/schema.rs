use adapter_api::Result;
use adapter_api::config::{SourceConfig, SyncConfig};
use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Value, json};

use crate::cli::Global;
use crate::project::Settings;
use crate::terminal;
use crate::webhooks::WebhookConfig;

/// Print the JSON Schema of a kind of YAML file, for editors
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agent schema sync > sync.schema.json")]
pub struct Args {
    /// The kind of file; `project` is agent.yaml
    #[arg(ignore_case = true)]
    kind: Kind,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    Source,
    Sync,
    Webhook,
    Project,
}

pub fn run(args: Args, global: &Global) -> Result<u8> {
    let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(allow_numbers));
    let generator = settings.into_generator();
    let schema = match args.kind {
        Kind::Source => generator.into_root_schema_for::<SourceConfig>(),
        Kind::Sync => generator.into_root_schema_for::<SyncConfig>(),
        Kind::Webhook => generator.into_root_schema_for::<WebhookConfig>(),
        Kind::Project => generator.into_root_schema_for::<Settings>(),
    };
    if global.json {
        terminal::json(schema.as_value());
    } else {
        terminal::result(format_args!("{:#}", schema.as_value()));
    }
    Ok(0)
}

/// The agent takes an unquoted `100` for text, so an editor should too.
fn allow_numbers(schema: &mut Schema) {
    if schema.get("enum").is_none()
        && let Some(types) = schema.get_mut("type")
    {
        if *types == "string" {
            *types = json!(["string", "number"]);
        } else if let Value::Array(types) = types
            && *types == ["string", "null"]
        {
            types.insert(1, "number".into());
        }
    }
}
