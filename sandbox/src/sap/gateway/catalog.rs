//! `/IWFND/CATALOGSERVICE;v=2`.

use axum::http::StatusCode;
use serde_json::json;

use super::provider::Provider;
use super::settings::Quirk;
use super::{Failure, Outcome, wants_json};
use crate::http::{Reply, Request};
use crate::sap::Session;

/// Services that are listed beside the generated ones, each with its sets.
const OTHERS: &[(&str, &[&str])] = &[
    ("ZMARA_UPLOAD_SRV", &["Files"]),
    (super::cds::SERVICE, &["ZC_SalesOfYear", "ZC_SalesOfYearSet"]),
];

pub fn answer(session: &Session, request: &Request, resource: &str) -> Outcome<Reply> {
    if session.settings.queues.has(Quirk::NoCatalog) {
        let text = "No authorization to access Service '/IWFND/SG_MED_CATALOG_0002'";
        return Err(Failure::new(StatusCode::FORBIDDEN, "/IWFND/CM_CONSUMER/101", text));
    }
    if resource != "ServiceCollection" {
        return Err(Failure::no_segment(resource));
    }
    wants_json(request)?;
    session.counters.called("ServiceCollection");
    let generated = Provider::all(session)?.into_iter().map(|it| (it.service.clone(), it.sets()));
    let owned = |(name, sets): &(&str, &[&str])| {
        (name.to_string(), sets.iter().map(|set| set.to_string()).collect())
    };
    let entry = |(name, sets): (String, Vec<String>)| {
        let id = format!("{name}_0001");
        let set = |set: &String| json!({"ID": set, "SrvIdentifier": id, "Description": set});
        let sets = match request.parameter("$expand") {
            Some("EntitySets") => json!({"results": sets.iter().map(set).collect::<Vec<_>>()}),
            _ => json!({"__deferred": {"uri": format!("ServiceCollection('{id}')/EntitySets")}}),
        };
        json!({
            "ID": id,
            "Title": name,
            "Description": "Generated service",
            "TechnicalServiceName": name,
            "TechnicalServiceVersion": 1,
            // SAP writes its own host name, which clients often cannot reach.
            "ServiceUrl": format!("http://sapapp01.invalid:8000/sap/opu/odata/sap/{name}"),
            "EntitySets": sets,
        })
    };
    let entries: Vec<_> = generated.chain(OTHERS.iter().map(owned)).map(entry).collect();
    Ok(Reply::json(StatusCode::OK, &json!({"d": {"results": entries}})))
}
