//! `agent serve`: its server, its API and its scheduler.

mod access;
pub mod daemon;
