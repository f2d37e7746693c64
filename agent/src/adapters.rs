//! The only place that names concrete adapters.

use std::sync::Arc;

use adapter_api::config::{SourceConfig, SourceType, SyncConfig};
use adapter_api::{Adapter, Context, Result};
pub use adapter_http::clear_refused_logon;

/// Checks what can be checked without a connection or a secret.
pub fn validate(sync: &SyncConfig, source: &SourceConfig) -> Result<()> {
    match source.kind {
        SourceType::Sap => adapter_sap::validate(sync, source),
        SourceType::Odata | SourceType::SuccessFactors => Ok(()),
    }
}

pub fn build(source: &SourceConfig, context: Context) -> Result<Arc<dyn Adapter>> {
    Ok(match source.kind {
        SourceType::Sap => Arc::new(adapter_sap::Sap::new(source, context)?),
        SourceType::Odata | SourceType::SuccessFactors => {
            return Err(adapter_api::Error::config("OData sources cannot be read"));
        }
    })
}
