//! The kill checker.
