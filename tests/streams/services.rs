//! Finding a provider's service.

use super::Stock;
use crate::support::Sandbox;

#[test]
fn a_missing_service_becomes_a_task_for_the_basis_team() {
    let stock = Stock::new("", "");
    stock.project.add_sync("ekko", "sapType: slt\nobj: EKKO\ncontext: SLT~P40");
    let refusal = stock.project.try_sync("ekko").exits(2);
    refusal
        .says("no ODP service for EKKO")
        .says("SEGW")
        .says("SLT~P40")
        .says("/IWFND/MAINT_SERVICE");
    stock.define("stock", "service: ZNONE_SRV");
    stock.project.try_sync("stock").exits(2).says("no active service ZNONE_SRV");
    stock.define("stock", "service: ZSALES_ITEMS_SRV");
    stock.project.try_sync("stock").exits(2).says("has no set for ZSTOCK");
}

#[test]
fn a_named_service_needs_neither_the_catalog_nor_function_calls() {
    let stock = Stock::new("quirks=no-catalog&denied-functions=DDIF_FIELDINFO_GET", "");
    stock.project.try_sync("stock").exits(3).says("`service`");
    stock.define("stock", "service: zzstock_srv");
    assert_eq!(stock.sync(), 5);
}

#[test]
fn the_catalog_is_asked_once() {
    let stock = Stock::new("", "");
    stock.sync();
    stock.sync();
    assert_eq!(stock.calls("ServiceCollection"), 1);
}

#[test]
fn discover_lists_the_providers_that_have_a_service() {
    let sandbox = Sandbox::start("rows=10");
    let names = |kind: &str, pattern: &str| {
        let found = sandbox.project().run(&["discover", "erp", pattern, "--type", kind, "--json"]);
        found.success().lines().iter().map(|line| line["name"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(names("slt", "MA*"), ["MAKT", "MARA"]);
    assert_eq!(names("extractor", "*M*"), ["0COMP_CODE_TEXT", "0MATERIAL_ATTR", "2LIS_11_VAITM"]);
}
