//! The function modules. To add some, write a file with a `FUNCTIONS` list and name it in `GROUPS`.

mod custom;
mod field_info;
mod read_table;
mod repository;
mod sales_order;
mod system;
mod texts;
mod users;

use super::call::{Function, Parameter};
use crate::Settings;
use crate::settings::lists;

const GROUPS: &[&[Function]] = &[
    super::bw::FUNCTIONS,
    super::reports::FUNCTIONS,
    custom::FUNCTIONS,
    field_info::FUNCTIONS,
    read_table::FUNCTIONS,
    repository::FUNCTIONS,
    sales_order::FUNCTIONS,
    system::FUNCTIONS,
    texts::FUNCTIONS,
    users::FUNCTIONS,
];

fn all() -> impl Iterator<Item = &'static Function> {
    GROUPS.iter().copied().flatten()
}

/// The function and its interface, if this system has it.
pub fn find(name: &str, settings: &Settings) -> Option<(&'static Function, Vec<Parameter>)> {
    let function = all()
        .find(|function| function.name == name && !lists(&settings.missing_functions, name))?;
    Some((function, (function.interface)(settings)?))
}
