//! The parts of an OData V2 server that belong to no one product.

pub mod atom;
pub mod edm;
pub mod filter;
pub mod json;
pub mod metadata;
pub mod query;
pub mod value;
pub mod xml;

use edm::{Navigation, Schema};
use value::Row;

/// Why a request cannot be served. Each product words it in its own way.
#[derive(Debug, PartialEq)]
pub enum Refusal {
    Syntax(String),
    UnknownProperty(String),
    /// A property, and what it is not: `viewable`, `filterable` or `sortable`.
    Restricted(String, &'static str),
}

/// What rendering needs from a service.
pub trait Service {
    fn schema(&self) -> &Schema;

    /// The service root, with no slash at the end.
    fn root(&self) -> &str;

    fn related(&self, navigation: &Navigation, row: &Row) -> Vec<Row>;
}

/// One page of a collection.
pub struct Page {
    pub rows: Vec<Row>,
    pub count: Option<usize>,
    pub next: Option<String>,
}
