//! S/4HANA's cost center and business partner services, as one source.

use std::sync::Arc;

use adapter_api::config::{SapType, SourceConfig, SyncConfig};
use adapter_api::{Adapter, Context, Object, Reader, Result, Selection};
use adapter_http::Client;
use adapter_odata::metadata::EntitySet;
use adapter_odata::{OData, Plain, Profile, Scope, Service};
use async_trait::async_trait;
use chrono::NaiveDate;

use crate::entities;

const SERVICES: &str = "/sap/opu/odata/sap";

pub struct SapFi {
    cost_centers: OData,
    partners: OData,
}

impl SapFi {
    /// The URL is the host, or any address below its OData services.
    pub fn new(config: &SourceConfig, context: Context) -> Result<Self> {
        let client = Client::new(config, &context)?;
        // YAML that is written without quotes may have lost the zeros.
        let company = config.company_code.as_deref().map(str::trim).map(|code| {
            let is_number = code.bytes().all(|byte| byte.is_ascii_digit());
            if is_number { format!("{code:0>4}") } else { code.to_uppercase() }
        });
        let profile = Arc::new(Finance { company });
        let service = |name: &str| {
            let mut root = client.base().clone();
            let prefix = root.path().split("/sap/opu").next().unwrap_or_default().to_owned();
            root.set_path(&format!("{}{SERVICES}/{name}", prefix.trim_end_matches('/')));
            let service = Service::new(client.clone(), root, config, profile.clone());
            OData::on(service, config, context.clone())
        };
        Ok(Self {
            cost_centers: service("API_COSTCENTER_SRV")?,
            partners: service("API_BUSINESS_PARTNER")?,
        })
    }
}

#[async_trait]
impl Adapter for SapFi {
    /// Many systems release only one of the two services.
    async fn connect(&self) -> Result<String> {
        match self.cost_centers.connect().await {
            Err(error) => self.partners.connect().await.map_err(|_| error),
            answer => answer,
        }
    }

    async fn list(&self, pattern: &str, kind: Option<SapType>) -> Result<Vec<Object>> {
        let cost_centers = self.cost_centers.list(pattern, kind).await;
        match (cost_centers, self.partners.list(pattern, kind).await) {
            (Ok(first), Ok(second)) => Ok([first, second].concat()),
            (Err(error), Err(_)) => Err(error),
            (Ok(objects), Err(error)) | (Err(error), Ok(objects)) => {
                let may_pass = error.kind == adapter_api::ErrorKind::Unavailable;
                if may_pass { Err(error) } else { Ok(objects) }
            }
        }
    }

    async fn select(&self, sync: &SyncConfig) -> Result<Vec<Selection>> {
        let objects = if sync.entities.is_some() { self.list("*", None).await? } else { vec![] };
        entities::select(sync, &objects)
    }

    async fn open(&self, sync: &SyncConfig) -> Result<Arc<dyn Reader>> {
        let name = sync.entity.as_deref().unwrap_or_default().replace('_', "").to_lowercase();
        let service = if name.contains("costcenter") { &self.cost_centers } else { &self.partners };
        service.open(sync).await
    }
}

struct Finance {
    company: Option<String>,
}

impl Profile for Finance {
    fn name(&self) -> &'static str {
        "SAP FI"
    }

    fn scope(&self, set: &EntitySet, sync: &SyncConfig, today: NaiveDate) -> Result<Scope> {
        let mut scope = Plain.scope(set, sync, today)?;
        if let Some(company) = &self.company
            && set.entity.property("CompanyCode").is_some()
        {
            scope.conditions.push(format!("CompanyCode eq '{}'", company.replace('\'', "''")));
        }
        Ok(scope)
    }
}
