//! The only place that names concrete adapters.

use std::sync::Arc;

use adapter_api::config::{SourceConfig, SourceType, SyncConfig};
use adapter_api::{Adapter, Context, Result};
pub use adapter_http::{Traffic, clear_refused_logon, traffic};

/// Checks what can be checked without a connection or a secret.
pub fn validate(sync: &SyncConfig, source: &SourceConfig) -> Result<()> {
    match source.kind {
        SourceType::Sap => adapter_sap::validate(sync, &without_placeholders(source)),
        SourceType::Odata | SourceType::SuccessFactors => adapter_odata::OData::validate(sync),
    }
}

/// Values that are not known until their secrets are read, replaced by ones that allow any sync.
fn without_placeholders(source: &SourceConfig) -> SourceConfig {
    let mut source = source.clone();
    let remotes = source.contexts.values_mut().map(|it| (&mut it.url, &mut it.time_zone));
    for (url, zone) in remotes.chain([(&mut source.url, &mut source.time_zone)]) {
        if url.contains("{{") {
            *url = "https://host/sap/palantir".into();
        }
        zone.take_if(|zone| zone.contains("{{"));
    }
    source
}

pub fn build(source: &SourceConfig, context: Context) -> Result<Arc<dyn Adapter>> {
    Ok(match source.kind {
        SourceType::Sap => Arc::new(adapter_sap::Sap::new(source, context)?),
        SourceType::Odata | SourceType::SuccessFactors => {
            Arc::new(adapter_odata::OData::new(source, context)?)
        }
    })
}
