//! `entities` and `discover` for sources whose entities are a plain list of names.

use adapter_api::config::SyncConfig;
use adapter_api::{Error, Object, Result, Selection};
use adapter_odata::{fits, table_name};

pub fn matches(pattern: &str, object: &Object) -> bool {
    fits(pattern, &object.name) || fits(pattern, &object.table)
}

pub fn select(sync: &SyncConfig, objects: &[Object]) -> Result<Vec<Selection>> {
    let Some(entries) = &sync.entities else {
        return Ok(vec![Selection { table: None, sync: sync.clone(), optional: false }]);
    };
    let is_excluded =
        |object| sync.exclude.iter().flat_map(|names| &names.0).any(|name| matches(name, object));
    let (patterns, named): (Vec<_>, Vec<_>) = entries.iter().partition(|it| it.name.contains('*'));
    let mut chosen: Vec<Selection> = Vec::new();
    for entry in named.into_iter().chain(patterns) {
        let optional = entry.name.contains('*');
        let found: Vec<_> = objects.iter().filter(|object| matches(&entry.name, object)).collect();
        // An unknown name fails on its own, when it is opened.
        let unknown = (found.is_empty() && !optional).then_some(&entry.name);
        let names = found.into_iter().filter(|it| !is_excluded(*it)).map(|object| &object.name);
        for name in names.chain(unknown) {
            let table = Some(table_name(name));
            match chosen.iter().any(|earlier| earlier.table == table) {
                true if optional => continue,
                true => {
                    let error = Error::config(format!("{name} is listed twice"));
                    return Err(error.remedy("Keep one entry.").key("entities"));
                }
                false => {}
            }
            let sync = SyncConfig {
                entity: Some(name.clone()),
                entities: None,
                exclude: None,
                select: entry.select.clone().or_else(|| sync.select.clone()),
                filter: entry.filter.clone().or_else(|| sync.filter.clone()),
                ..sync.clone()
            };
            chosen.push(Selection { table, sync, optional });
        }
    }
    if chosen.is_empty() {
        let error = Error::config("entities selects nothing");
        return Err(error.remedy("`agent discover` lists the entities.").key("entities"));
    }
    Ok(chosen)
}
