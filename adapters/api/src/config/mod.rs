//! The YAML of sources and syncs. These types drive parsing, JSON Schema and the reference.

mod entity;
mod kafka;
mod scalars;
mod source;
mod sync;

pub use entity::*;
pub use kafka::*;
pub use scalars::*;
pub use source::*;
pub use sync::*;
