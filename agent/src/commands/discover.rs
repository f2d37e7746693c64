use std::collections::HashSet;

use adapter_api::config::{SapType, SourceType};
use adapter_api::{Adapter, Error, Object, Result};
use serde_json::json;

use crate::cli::Global;
use crate::project::{Project, SourceDef};
use crate::run::Runner;
use crate::terminal::{self, count};
use crate::yaml::{Node, Place, quote};

const MAX_WRITTEN: usize = 5000;

/// List a source's tables, entities or other objects
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  agent discover erp 'VB*'\n  agent discover erp MAKT --write")]
pub struct Args {
    /// The source's name
    source: String,
    /// A name, in which * is any text
    #[arg(default_value = "*")]
    pattern: String,
    /// The kind of SAP object, as in a sync's sapType [default: table]
    #[arg(long = "type", value_name = "T")]
    kind: Option<String>,
    /// Make a file in syncs/ for each object that has none
    #[arg(long)]
    write: bool,
}

pub async fn run(args: Args, global: &Global) -> Result<u8> {
    let runner = Runner::new(global.load_project(&[args.source.clone().into()])?);
    let source = runner.project.source(&args.source)?;
    let kind = args.kind.as_deref().map(sap_type).transpose()?;
    if kind.is_some() && source.config.kind != SourceType::Sap {
        return Err(Error::config("--type is for SAP sources only"));
    }
    let connection = runner.connection(&source);
    let objects = connection.list(&args.pattern, kind).await?;
    let sandbox = connection.is_sandbox(None);
    if sandbox {
        super::note_sandbox(&source.name);
    }
    let files = args.write.then(|| write(&runner.project, &source, kind, &objects));
    let files = files.transpose()?.unwrap_or_default();
    if global.json {
        for (index, object) in objects.iter().enumerate() {
            let mut line = json!(object);
            line["sandbox"] = sandbox.into();
            if let Some((file, written)) = files.get(index) {
                (line["file"], line["written"]) = (json!(file), json!(written));
            }
            terminal::json(&line);
        }
    } else if objects.is_empty() {
        terminal::note(format_args!("nothing in `{}` matches `{}`", source.name, args.pattern));
    } else {
        let header = ["NAME", "TABLE", "KIND", "DESCRIPTION", "FILE"];
        let lines = objects.into_iter().enumerate().map(|(index, object)| {
            let file = files.get(index).map(|(file, written)| {
                format!("{file} ({})", if *written { "written" } else { "exists; left alone" })
            });
            [object.name, object.table, object.kind, object.description]
                .into_iter()
                .chain(file)
                .collect()
        });
        terminal::result(terminal::table(&header[..4 + usize::from(args.write)], lines));
    }
    Ok(0)
}

fn sap_type(text: &str) -> Result<SapType> {
    let place = Place { file: "--type".into(), line: 0 };
    Node::scalar(text, place).to()
}

/// Each object's file, and whether it was written now.
fn write(
    project: &Project,
    source: &SourceDef,
    kind: Option<SapType>,
    objects: &[Object],
) -> Result<Vec<(String, bool)>> {
    if objects.len() > MAX_WRITTEN {
        let found = count(objects.len() as u64, "object");
        return Err(Error::config(format!(
            "{found} match, and --write takes at most {MAX_WRITTEN}"
        ))
        .remedy("Narrow the pattern."));
    }
    let existing = project.syncs(&[])?;
    let mut taken = HashSet::new();
    let write = |object: &Object| {
        let mut name = file_stem(&object.table);
        while !taken.insert(name.clone()) {
            name.push('_');
        }
        if let Some(sync) = existing.iter().find(|sync| sync.name == name) {
            return Ok((project.label(&sync.path), false));
        }
        let path = project.syncs_dir().join(name + ".yaml");
        Ok((project.label(&path), crate::files::create(&path, &yaml(source, kind, object))?))
    };
    objects.iter().map(write).collect()
}

/// A name from the source may hold anything, and must not lead out of the folder.
fn file_stem(table: &str) -> String {
    let plain: String = table.chars().map(|c| if c.is_alphanumeric() { c } else { '_' }).collect();
    let stem: String = plain.trim_start_matches('_').chars().take(60).collect();
    if stem.is_empty() { "object".into() } else { stem }
}

fn yaml(source: &SourceDef, kind: Option<SapType>, object: &Object) -> String {
    let description = terminal::one_line(&object.description.replace(char::is_whitespace, " "));
    let mut text = if description.is_empty() { description } else { format!("# {description}\n") };
    let (from, name) = (quote(&source.name), quote(&object.name));
    text += &if source.config.kind == SourceType::Sap {
        let kind = kind.or(sap_type(&object.kind).ok()).unwrap_or(SapType::Table);
        format!("type: magritte-sap-source-adapter\nsource: {from}\nsapType: {kind}\nobj: {name}\n")
    } else {
        format!("source: {from}\nentity: {name}\n")
    };
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn file_names_stay_inside_the_folder() {
        assert_eq!(super::file_stem("../../etc/x.y"), "etc_x_y");
        assert_eq!(super::file_stem("/"), "object");
    }
}
