//! Reading and saving the files in `syncs/`.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use adapter_api::{Error, Result};
use aws_lc_rs::digest;
use axum::Json;
use axum::extract::State;
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::files;
use crate::project::{Project, SyncDef};
use crate::serve::Daemon;
use crate::serve::http::{ApiError, ApiResult, Body, Path, Route, Routes};
use crate::serve::reload::Loaded;
use crate::yaml::{MAX_FILE_BYTES, Node};

const MAX_NAME_BYTES: usize = 100;
const HIDDEN: &str = "hidden-value-";

pub fn mount(routes: &mut Routes) {
    routes
        .add(Route::get("/api/syncs/{name}/file", "Its YAML, with secrets hidden"), read)
        .add(Route::put("/api/syncs/{name}/file", "Check its YAML, then save it"), save);
}

#[derive(Serialize, JsonSchema)]
struct SyncText {
    /// Within the project.
    file: String,
    /// `hidden-value-N` stands for a password or a URL, and saving puts that back.
    yaml: String,
    /// Changes whenever the file is written.
    revision: String,
}

impl SyncText {
    fn new(project: &Project, path: &std::path::Path, text: &str) -> Self {
        Self { file: project.label(path), yaml: hidden(text), revision: revision(path, text) }
    }
}

/// A hash of the whole text would let a hidden password be guessed, so the time of writing stands
/// in for what is hidden.
fn revision(path: &std::path::Path, text: &str) -> String {
    let written = fs::metadata(path).and_then(|file| file.modified()).ok();
    let visible = format!("{written:?}{}", hidden(text));
    hex::encode(&digest::digest(&digest::SHA256, visible.as_bytes()).as_ref()[..12])
}

/// A link in `syncs/` could lead to any file.
fn inside(project: &Project, path: &std::path::Path) -> Result<PathBuf> {
    let real = files::resolved(path);
    if real.starts_with(files::resolved(&project.syncs_dir())) {
        return Ok(real);
    }
    Err(Error::config(format!("{} is a link that leads out of syncs/", project.label(path)))
        .remedy("Edit the file where it lies."))
}

pub(super) fn read_text(project: &Project, path: &std::path::Path) -> Result<String> {
    let mut text = String::new();
    File::open(inside(project, path)?)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text))
        .map_err(|error| Error::config(format!("cannot read {}: {error}", project.label(path))))?;
    check_size(&text).map(|()| text)
}

fn check_size(text: &str) -> Result<()> {
    if text.len() as u64 > MAX_FILE_BYTES {
        return Err(Error::config("the file is over the limit of 1 MiB"));
    }
    Ok(())
}

async fn read(
    State(daemon): State<Arc<Daemon>>,
    Path(name): Path<String>,
) -> ApiResult<Json<SyncText>> {
    let loaded = daemon.loaded();
    let (project, path) = (&loaded.runner.project, &loaded.file(&name)?.path);
    let text = tokio::task::block_in_place(|| read_text(project, path))?;
    Ok(Json(SyncText::new(project, path, &text)))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SavedText {
    yaml: String,
    /// That of the text that was edited; null for a new sync. Any other gets 409.
    revision: Option<String>,
}

async fn save(
    State(daemon): State<Arc<Daemon>>,
    Path(name): Path<String>,
    Body(text): Body<SavedText>,
) -> ApiResult<Json<SyncText>> {
    daemon.reload().await;
    let saved = tokio::task::block_in_place(|| write(&daemon.loaded(), &name, &text))?;
    daemon.reload().await;
    Ok(Json(saved))
}

fn write(loaded: &Loaded, name: &str, new: &SavedText) -> ApiResult<SyncText> {
    let project = &loaded.runner.project;
    let _turn = files::lock(&project.state_dir().join("edit.lock"))?;
    let taken = || {
        ApiError::conflict(format!("there is a sync `{name}` already"))
            .remedy("Choose another name.")
    };
    let (path, old) = match (loaded.syncs.get(name), &new.revision) {
        (Some(file), Some(_)) => (file.path.clone(), read_text(project, &file.path)?),
        (Some(_), None) => return Err(taken()),
        (None, Some(_)) => {
            return Err(ApiError::conflict(format!("the file of `{name}` was removed meanwhile")));
        }
        (None, None) => (new_path(project, name)?, String::new()),
    };
    let label = project.label(&path);
    if new.revision.as_ref().is_some_and(|seen| *seen != revision(&path, &old)) {
        return Err(ApiError::conflict(format!("{label} has changed since it was opened"))
            .remedy("Nothing was saved. Load it again, and repeat the change."));
    }
    let mut text = revealed(&new.yaml, &old)?;
    // A browser's text area turns every line ending into LF.
    if old.contains("\r\n") && !text.contains('\r') {
        text = text.replace('\n', "\r\n");
    }
    check_size(&text)?;
    let sync = project.define_among_others(name, &path, Node::parse(&text, &label)?)?;
    check_reach(&sync)?;
    if new.revision.is_some() {
        let real = inside(project, &path)?;
        replace(&real, &text).map_err(files::cannot("write", &real))?;
    } else if !files::create(&path, &text)? {
        return Err(taken());
    }
    tracing::info!("{label} was saved through the API");
    Ok(SyncText::new(project, &path, &text))
}

fn new_path(project: &Project, name: &str) -> ApiResult<PathBuf> {
    let is_plain = name.starts_with(char::is_alphanumeric)
        && name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-');
    if !is_plain || name.len() > MAX_NAME_BYTES {
        return Err(ApiError::bad_request("that cannot be a sync's name").remedy(format!(
            "Use up to {MAX_NAME_BYTES} letters, digits, `_` and `-`, with a letter or digit first."
        )));
    }
    Ok(project.syncs_dir().join(format!("{name}.yaml")))
}

/// Whole or not at all, and with the permissions that the file had.
fn replace(path: &std::path::Path, text: &str) -> std::io::Result<()> {
    let mut staged = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    staged.write_all(text.as_bytes())?;
    staged.as_file().set_permissions(fs::metadata(path)?.permissions())?;
    staged.as_file().sync_all()?;
    Ok(staged.persist(path).map(drop)?)
}

/// Keeps YAML from the API from having a token's or a source's file read, and quoted back, as keys.
pub(super) fn check_reach(sync: &SyncDef) -> Result<()> {
    let Some(path) = &sync.config.keys_from else { return Ok(()) };
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    if extension == "csv" || extension == "parquet" {
        return Ok(());
    }
    let error = Error::config("through the API, keysFrom must name a .csv or .parquet file");
    Err(sync.locate(error.key("keysFrom")))
}

/// Each `password` and `url` (an alert's URL is its own key) with the place of its value. This goes
/// by the text, so that it also covers comments and files that do not parse.
fn secrets(text: &str) -> Vec<(String, Range<usize>)> {
    static ENTRY: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let quoted = r#""(?:[^"\\]|\\.)*"|'(?:[^']|'')*'"#;
        let value = format!(r"{quoted}|[|>][-+]?\s+\S[^\r\n]*|\S[^\r\n]*");
        Regex::new(&format!(r#"(?i)(\w*password|\burl)["']?[ \t]*:\s*({value})"#)).ok()
    });
    let (mut found, mut from) = (Vec::new(), 0);
    while let Some(entry) = ENTRY.as_ref().and_then(|regex| regex.captures_at(text, from))
        && let (Some(key), Some(value)) = (entry.get(1), entry.get(2))
    {
        let mut written = value.as_str();
        let is_placeholder = written.trim_start_matches(['"', '\'']).starts_with("{{");
        if !written.starts_with(['"', '\'', '|', '>']) {
            let before = &text[..key.start()];
            let in_flow = before.trim_end_matches(['"', '\'']).trim_end().ends_with(['{', ',']);
            let flow_end = written.find([',', '}']).filter(|_| in_flow);
            let end = flow_end.into_iter().chain(written.find(" #")).min();
            written = written[..end.unwrap_or(written.len())].trim_end();
        }
        from = value.start() + written.len();
        if !is_placeholder && !written.is_empty() {
            found.push((key.as_str().to_lowercase(), value.start()..from));
        }
    }
    found
}

fn hidden(text: &str) -> String {
    let mut shown = text.to_owned();
    for (index, (_, place)) in secrets(text).into_iter().enumerate().rev() {
        shown.replace_range(place, &format!("{HIDDEN}{}", index + 1));
    }
    shown
}

/// Puts back what [`hidden`] took from `saved`, but only under the key that it was taken from.
pub(super) fn revealed(edited: &str, saved: &str) -> Result<String> {
    let (mut text, known) = (edited.to_owned(), secrets(saved));
    for (key, place) in secrets(edited).into_iter().rev() {
        let stand_in = edited[place.clone()].trim_matches(['"', '\'']);
        let Some(number) = stand_in.strip_prefix(HIDDEN) else { continue };
        let secret = number.parse::<usize>().ok().and_then(|it| known.get(it.checked_sub(1)?));
        let Some((_, value)) = secret.filter(|(own, _)| *own == key) else {
            return Err(Error::config(format!(
                "`{stand_in}` stands for no {key} in the saved file"
            ))
            .remedy("Write the value itself."));
        };
        text.replace_range(place, &saved[value.clone()]);
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_hidden_and_put_back() {
        let saved = "onFailure: {url: https://h/S1, x: 1} # a\nkafka:\n  sasl:\n    password: S2, S3 # b\n\
                     # password: 'S4''s'\nPASSWORD: >-\n  S5\nin: '{\"PASSWORD\":\"S6\"}'\nother: {password: \"{{kept}}\"}\n";
        let shown = hidden(saved);
        assert!(!(1..=6).any(|number| shown.contains(&format!("S{number}"))), "{shown}");
        assert!(
            ["x: 1} # a", "# b", "{{kept}}"].iter().all(|kept| shown.contains(kept)),
            "{shown}"
        );
        assert_eq!(revealed(&shown, saved).unwrap(), saved);
        assert_eq!(revealed("obj: hidden-value-2", saved).unwrap(), "obj: hidden-value-2");
        assert!(revealed("url: hidden-value-2", saved).is_err());
    }
}
