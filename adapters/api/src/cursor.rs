//! Where the next incremental run starts.
