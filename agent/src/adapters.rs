//! The only place that names concrete adapters.

use std::sync::Arc;

use adapter_api::config::{SapType, SourceConfig, SourceType, SyncConfig};
use adapter_api::{Adapter, Context, ErrorKind, Module, Object, Reader, Result, Selection};
pub use adapter_http::{Traffic, clear_refused_logon, traffic};
pub use adapter_kafka::Producer;
use adapter_masterdata::{directory, target};
use adapter_odata::Cds;
use adapter_odata::odp::{KnownField, Odp};
use adapter_sap::Sap;
use adapter_sap::dictionary::{Field, Table};
use async_trait::async_trait;

/// Checks what can be checked without a connection or a secret.
pub fn validate(sync: &SyncConfig, source: &SourceConfig) -> Result<()> {
    target::validate(sync, source.kind)?;
    sync.kafka.iter().try_for_each(adapter_kafka::validate)?;
    match source.kind {
        SourceType::Sap => {
            adapter_sap::validate(sync, &without_placeholders(source))?;
            if Cds::serves(sync) {
                Cds::validate(sync)
            } else if Odp::serves(sync.sap_type) {
                Odp::validate(sync)
            } else {
                Ok(())
            }
        }
        SourceType::EntraId | SourceType::Ldap => directory::validate(sync),
        _ => adapter_odata::OData::validate(sync),
    }
}

/// What only one kind of source asks of its file.
pub fn validate_source(source: &SourceConfig) -> Result<()> {
    if source.kind == SourceType::Ldap { adapter_ldap::validate(source) } else { Ok(()) }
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
    let adapter: Arc<dyn Adapter> = match source.kind {
        SourceType::Sap => return Ok(Arc::new(SapSource::new(source, context)?)),
        SourceType::Odata | SourceType::SuccessFactors => {
            Arc::new(adapter_odata::OData::new(source, context)?)
        }
        SourceType::EntraId => {
            Arc::new(directory::Source(Arc::new(adapter_masterdata::Entra::new(source, &context)?)))
        }
        SourceType::Ldap => {
            Arc::new(directory::Source(Arc::new(adapter_ldap::Ldap::new(source, &context)?)))
        }
        SourceType::SapFi => Arc::new(adapter_masterdata::SapFi::new(source, context)?),
        SourceType::Dynamics => Arc::new(adapter_masterdata::dynamics(source, context)?),
    };
    Ok(Arc::new(target::Targets::new(adapter, source)))
}

/// An SAP source: its queues and published CDS views are read over OData, and all else through function calls.
struct SapSource {
    sap: Sap,
    odp: Odp,
    cds: Cds,
}

impl SapSource {
    fn new(source: &SourceConfig, context: Context) -> Result<Self> {
        let sap = Sap::new(source, context.clone())?;
        let odp = Odp::new(sap.connection(None)?.http().clone(), source, &context);
        let cds = Cds::new(sap.connection(None)?.http().clone(), source, context);
        Ok(Self { sap, odp, cds })
    }

    /// The table behind an SLT queue, if the host has it and the user may ask. A queue needs neither.
    async fn dictionary(&self, sync: &SyncConfig) -> Result<Vec<KnownField>> {
        let Some(name) = sync.obj.as_deref().filter(|_| sync.sap_type == Some(SapType::Slt)) else {
            return Ok(Vec::new());
        };
        let table = match Table::describe(&self.sap.connection(None)?.for_sync(sync), name).await {
            Ok(table) => table,
            Err(error) if matches!(error.kind, ErrorKind::Logon | ErrorKind::Unavailable) => {
                return Err(error);
            }
            Err(error) => {
                tracing::debug!("{name} is read without the dictionary: {}", error.message);
                return Ok(Vec::new());
            }
        };
        let known = |(at, field): (usize, &Field)| KnownField {
            field: field.filter_field(),
            is_key: field.is_key,
            is_client: table.client() == Some(at),
        };
        Ok(table.fields.iter().enumerate().map(known).collect())
    }
}

#[async_trait]
impl Adapter for SapSource {
    async fn connect(&self) -> Result<String> {
        match self.sap.connect().await {
            // An SLT server may open nothing but its OData services.
            Err(error) if self.odp.is_slt_server() && error.kind != ErrorKind::Logon => {
                self.odp.connect().await
            }
            connected => connected,
        }
    }

    async fn list(&self, pattern: &str, kind: Option<SapType>) -> Result<Vec<Object>> {
        match kind.filter(|kind| Odp::serves(Some(*kind))) {
            Some(kind) => self.odp.list(pattern, kind).await,
            None => self.sap.list(pattern, kind).await,
        }
    }

    async fn modules(&self) -> Result<Vec<Module>> {
        self.sap.modules().await
    }

    async fn in_context(&self, name: &str) -> Result<Arc<dyn Adapter>> {
        self.sap.in_context(name).await
    }

    async fn select(&self, sync: &SyncConfig) -> Result<Vec<Selection>> {
        self.sap.select(sync).await
    }

    async fn open(&self, sync: &SyncConfig) -> Result<Arc<dyn Reader>> {
        match Odp::serves(sync.sap_type) {
            _ if Cds::serves(sync) => self.cds.open(sync).await,
            true => self.odp.open(sync, &self.dictionary(sync).await?).await,
            false => self.sap.open(sync).await,
        }
    }

    async fn release(&self, sync: &SyncConfig) -> Result<String> {
        match Odp::serves(sync.sap_type) {
            true => self.odp.release(sync).await,
            false => self.sap.release(sync).await,
        }
    }
}
