//! Entity sets by name and by pattern, and the tables that they become.

use std::collections::HashSet;

use adapter_api::config::{EntityEntry, SyncConfig};
use adapter_api::{Error, Result, Selection, did_you_mean};

use crate::Profile;
use crate::metadata::{EntitySet, Metadata};

/// `EmpJob` is `emp_job`, `FOCompany` is `fo_company`, and `cust_ContractType` is `cust__contract_type`.
pub fn table_name(set: &str) -> String {
    let letters: Vec<char> =
        set.chars().map(|c| if c.is_alphanumeric() { c } else { '_' }).collect();
    let mut name = String::new();
    for (index, letter) in letters.iter().enumerate() {
        let begins_word = letters.get(index + 1).is_some_and(char::is_ascii_lowercase);
        let before = index.checked_sub(1).map(|before| letters[before]);
        if letter.is_ascii_uppercase()
            && before.is_some_and(|c| begins_word || c.is_ascii_lowercase() || c.is_ascii_digit())
        {
            name.push('_');
        }
        name.extend(letter.to_lowercase());
    }
    name
}

/// Each set with its table. Of two sets that would share one, the later by name gets a number.
pub fn tables(metadata: &Metadata) -> Vec<(&EntitySet, String)> {
    let mut sets: Vec<_> = metadata.sets.iter().collect();
    sets.sort_by_key(|set| &set.name);
    sets.dedup_by_key(|set| &set.name);
    let mut taken = HashSet::new();
    let mut unique = |set: &EntitySet| {
        let plain = table_name(&set.name);
        let numbered = (2..).map(|number| format!("{plain}_{number}"));
        std::iter::once(plain.clone())
            .chain(numbered)
            .find(|name| taken.insert(name.clone()))
            .unwrap_or_default()
    };
    sets.into_iter().map(|set| (set, unique(set))).collect()
}

/// Whether a name fits a pattern in any letter case, `*` being any text.
pub fn fits(pattern: &str, name: &str) -> bool {
    let (pattern, name) = (pattern.trim().to_lowercase(), name.to_lowercase());
    let parts: Vec<&str> = pattern.split('*').collect();
    let [first, inner @ .., last] = &parts[..] else { return pattern == name };
    let middle = name.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    middle
        .and_then(|middle| {
            inner.iter().try_fold(middle, |rest, part| Some(rest.split_once(part)?.1))
        })
        .is_some()
}

/// Takes a set's name in any letter case, its table's name, or `Category – Name`.
pub fn find_set<'a>(metadata: &'a Metadata, typed: &str) -> Result<&'a EntitySet> {
    let name = typed.rsplit([' ', '–']).next().unwrap_or(typed);
    let sets = || metadata.sets.iter();
    let found =
        metadata.set(name).or_else(|| sets().find(|set| set.name.eq_ignore_ascii_case(name)));
    found.or_else(|| sets().find(|set| table_name(&set.name) == name)).ok_or_else(|| {
        let remedy = match did_you_mean(name, sets().map(|set| set.name.as_str())) {
            Some(nearest) => format!("Did you mean {nearest}?"),
            None => "`agent discover` lists the entities.".to_owned(),
        };
        Error::config(format!("there is no entity {typed}")).remedy(remedy).key("entity")
    })
}

/// A selection for each set that `entities` names or matches.
///
/// Each one's `entities` lists those of its possible parents that are selected too.
pub fn select(
    metadata: &Metadata,
    profile: &dyn Profile,
    sync: &SyncConfig,
    entries: &[EntityEntry],
) -> Result<Vec<Selection>> {
    let tables = tables(metadata);
    let matches = |pattern: &str, (set, table): &(&EntitySet, String)| {
        fits(pattern, &set.name) || fits(pattern, table)
    };
    let is_excluded = |table: &(&EntitySet, String)| {
        sync.exclude.iter().flat_map(|names| &names.0).any(|pattern| matches(pattern, table))
    };
    let (patterns, named): (Vec<_>, Vec<_>) =
        entries.iter().partition(|entry| entry.name.contains('*'));

    let mut chosen: Vec<(String, String, &EntityEntry)> = Vec::new();
    for entry in named {
        // An unknown name fails on its own, when it is opened.
        let known = find_set(metadata, entry.name.trim())
            .ok()
            .and_then(|found| tables.iter().find(|(set, _)| set.name == found.name));
        let (name, table) = known.map_or_else(
            || (entry.name.clone(), table_name(&entry.name)),
            |(set, table)| (set.name.clone(), table.clone()),
        );
        if chosen.iter().any(|(_, earlier, _)| *earlier == table) {
            return Err(Error::config(format!("{name} is listed twice"))
                .remedy("Keep one entry.")
                .key("entities"));
        }
        if !known.is_some_and(is_excluded) {
            chosen.push((name, table, entry));
        }
    }
    for entry in patterns {
        let matched: Vec<_> = tables.iter().filter(|table| matches(&entry.name, table)).collect();
        if matched.is_empty() {
            tracing::warn!("the pattern {} matches no entity", entry.name);
        }
        for (set, table) in matched.into_iter().filter(|table| !is_excluded(table)) {
            if !chosen.iter().any(|(name, ..)| *name == set.name) {
                chosen.push((set.name.clone(), table.clone(), entry));
            }
        }
    }
    if chosen.is_empty() {
        return Err(Error::config("entities selects nothing")
            .remedy("`agent discover` lists the entities.")
            .key("entities"));
    }

    let selected: HashSet<&str> = chosen.iter().map(|(name, ..)| name.as_str()).collect();
    let parents = |name: &str| {
        let possible =
            metadata.set(name).map(|set| profile.parents(set, metadata)).unwrap_or_default();
        let present = possible.into_iter().filter(|parent| selected.contains(parent.set.as_str()));
        present.map(|parent| EntityEntry { name: parent.set, ..EntityEntry::default() }).collect()
    };
    let selection = |(name, table, entry): &(String, String, &EntityEntry)| Selection {
        table: Some(table.clone()),
        optional: entry.name.contains('*'),
        sync: SyncConfig {
            entity: Some(name.clone()),
            entities: Some(parents(name)),
            select: entry.select.clone().or_else(|| sync.select.clone()),
            filter: entry.filter.clone().or_else(|| sync.filter.clone()),
            ..sync.clone()
        },
    };
    Ok(chosen.iter().map(selection).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_are_named_in_snake_case() {
        let cases = [
            ("PerPerson", "per_person"),
            ("FOCompany", "fo_company"),
            ("Background_Awards", "background__awards"),
            ("cust_ContractType", "cust__contract_type"),
            ("cust_nonRecurring", "cust_non_recurring"),
            ("ONB2EquipmentType", "onb2_equipment_type"),
            ("Goal_21", "goal_21"),
            ("../x-y", "___x_y"),
        ];
        for (set, table) in cases {
            assert_eq!(table_name(set), table);
        }
    }

    #[test]
    fn only_a_star_is_a_wildcard() {
        assert!(
            fits("emp*", "EmpJob")
                && fits("*J*b", "EmpJob")
                && fits("*", "")
                && fits("EMPJOB", "EmpJob")
        );
        assert!(!fits("Emp", "EmpJob") && !fits("Emp???", "EmpJob") && !fits("Em*mp", "Emp"));
    }
}
