//! SAP function calls, and the objects that are read through them.

use std::sync::Arc;

use adapter_api::config::{SapType, SourceConfig, SyncConfig};
use adapter_api::{Adapter, Context, Error, Object, Reader, Result};
use async_trait::async_trait;

pub struct Sap;

impl Sap {
    pub fn new(_config: &SourceConfig, _context: Context) -> Result<Self> {
        Ok(Self)
    }
}

/// Checks what can be checked without a connection.
pub fn validate(_sync: &SyncConfig, _source: &SourceConfig) -> Result<()> {
    Ok(())
}

#[async_trait]
impl Adapter for Sap {
    async fn connect(&self) -> Result<String> {
        Err(Error::config("SAP sources are not built yet"))
    }

    async fn list(&self, _pattern: &str, _kind: Option<SapType>) -> Result<Vec<Object>> {
        Err(Error::config("SAP sources are not built yet"))
    }

    async fn open(&self, _sync: &SyncConfig) -> Result<Arc<dyn Reader>> {
        Err(Error::config("SAP sources are not built yet"))
    }
}
