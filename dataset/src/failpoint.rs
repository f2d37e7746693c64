//! Named places at which a test can make the process die, by setting `AGENT_FAILPOINT`.

use std::sync::LazyLock;

/// In the order in which a run passes them.
pub const NAMES: &[&str] = &[
    "part-written",
    "part-journaled",
    "before-commit",
    "files-linked",
    "log-written",
    "log-published",
    "folder-half-updated",
    "checkpoint-written",
    "before-cleanup",
    "compacted",
    "file-expired",
];

static ARMED: LazyLock<Option<String>> = LazyLock::new(|| std::env::var("AGENT_FAILPOINT").ok());

pub(crate) fn pass(name: &str) {
    debug_assert!(NAMES.contains(&name));
    if ARMED.as_deref() == Some(name) {
        std::process::abort();
    }
}

/// For steps that every atomic write has, and that are named only for the log's.
pub(crate) fn pass_in_log(path: &str, name: &str) {
    if path.starts_with(crate::log::FOLDER) {
        pass(name);
    }
}
