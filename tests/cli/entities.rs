//! Syncs of several entities.
