//! What datasets hold after each kind of run.
