//! The YAML of sources and syncs. These types drive parsing, JSON Schema and the reference.

mod scalars;
mod source;
mod sync;

pub use scalars::*;
pub use source::*;
pub use sync::*;
