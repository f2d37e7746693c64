//! The tenant's entity sets, and their `$metadata` as SuccessFactors writes it.

use std::fmt::Write;

use super::odata::atom::{METADATA_NAMESPACE, PROLOGUE};
use super::odata::edm::{EntitySet, Navigation, Property, Schema};
use super::odata::value::Type;

const MODEL: &str = include_str!("model.txt");
const STAMPS: &str = "createdBy createdDateTime:DateTimeOffset createdOn:DateTime \
    lastModifiedBy lastModifiedDateTime:DateTimeOffset lastModifiedOn:DateTime";
const EXTRA_SET: &str = "*externalCode externalName cust_amount:Decimal cust_validFrom:DateTime \
    lastModifiedDateTime:DateTimeOffset";

/// Join columns that the real sets do not have, and metadata therefore does not show.
const INTERNAL: [&str; 2] = ["managerKey", "picklistKey"];

pub fn built_in(extra_sets: u16, custom_fields: u8) -> Schema {
    let mut sources: Vec<(String, String)> = Vec::new();
    for line in MODEL.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        match sources.last_mut() {
            Some((_, members)) if line.starts_with(' ') => {
                members.push_str(&line.replace("+stamps", STAMPS));
            }
            _ if line == "EmpJob" => {
                sources.push((line.into(), format!("cust_field1..{custom_fields}")))
            }
            _ => sources.push((line.into(), String::new())),
        }
    }
    sources.extend((1..=extra_sets).map(|n| (format!("cust_Extra{n:03}"), EXTRA_SET.to_owned())));
    let sets = sources.iter().map(|(name, members)| entity_set(name, members));
    let mut schema = Schema { sets: sets.collect() };
    for (at, (_, members)) in sources.iter().enumerate() {
        let navigation = |member| navigation(&schema, &schema.sets[at], member);
        schema.sets[at].navigations = members.split(' ').filter_map(navigation).collect();
    }
    schema
}

fn entity_set(name: &str, members: &str) -> EntitySet {
    let type_name = format!("SFOData.{name}");
    let mut set = EntitySet { name: name.to_owned(), type_name, ..EntitySet::default() };
    for member in members.split_whitespace().filter(|member| !member.contains('>')) {
        if member.starts_with('*') {
            set.key.push(set.properties.len());
        }
        let member = member.trim_start_matches('*');
        let (member, flags) = member.split_once('!').unwrap_or((member, ""));
        let (name, kind) = member.split_once(':').unwrap_or((member, "String"));
        let (kind, length) = kind.split_once('(').unwrap_or((kind, ""));
        let names = match name.split_once("1..") {
            Some((stem, last)) => {
                (1..=last.parse().unwrap_or(0)).map(|n| format!("{stem}{n}")).collect()
            }
            None => vec![name.to_owned()],
        };
        set.properties.extend(names.iter().map(|name| Property {
            max_length: length.trim_end_matches(')').parse().ok(),
            visible: !flags.contains('v'),
            sortable: !flags.contains('s'),
            filterable: !flags.contains('f'),
            ..Property::new(name, Type::named(kind))
        }));
    }
    set
}

fn navigation(schema: &Schema, set: &EntitySet, member: &str) -> Option<Navigation> {
    let (name, rest) = member.split_once('>')?;
    let (target, join) = rest.trim_matches(['>', ']']).split_once('[')?;
    let target = schema.position(target)?;
    let pair = |pair: &str| {
        let (here, there) = pair.split_once('=').unwrap_or((pair, pair));
        Some((set.position(here)?, schema.sets[target].position(there)?))
    };
    let join = join.split(',').map(pair).collect::<Option<_>>()?;
    Some(Navigation { name: name.to_owned(), target, many: rest.starts_with('>'), join })
}

/// The metadata of some sets. Their associations may name types that it leaves out.
pub fn metadata(schema: &Schema, sets: &[&EntitySet]) -> String {
    const NAMESPACES: &str = r#"xmlns="http://schemas.microsoft.com/ado/2008/09/edm" xmlns:sap="http://www.successfactors.com/edm/sap""#;
    let (mut container, mut types) = (String::new(), String::new());
    for set in sets {
        let name = &set.name;
        _ = write!(
            container,
            r#"<EntitySet Name="{name}" EntityType="SFOData.{name}" sap:label="{name}" sap:creatable="false" sap:updatable="false" sap:upsertable="true" sap:deletable="true"><Documentation><Summary>{name}</Summary></Documentation></EntitySet>"#
        );
        entity_type(&mut types, set);
        for navigation in &set.navigations {
            let (role, target) = (&navigation.name, &schema.sets[navigation.target].name);
            let (here, there) = if navigation.many { ("1", "*") } else { ("*", "0..1") };
            _ = write!(
                container,
                r#"<AssociationSet Name="{role}_of_{name}" Association="SFOData.{role}_of_{name}"><End EntitySet="{name}" Role="{name}"/><End EntitySet="{target}" Role="{role}"/></AssociationSet>"#
            );
            _ = write!(
                types,
                r#"<Association Name="{role}_of_{name}"><End Type="SFOData.{name}" Multiplicity="{here}" Role="{name}"/><End Type="SFOData.{target}" Multiplicity="{there}" Role="{role}"/></Association>"#
            );
        }
    }
    format!(
        r#"{PROLOGUE}<edmx:Edmx Version="1.0" xmlns:edmx="http://schemas.microsoft.com/ado/2007/06/edmx"><edmx:DataServices m:DataServiceVersion="2.0" xmlns:m="{METADATA_NAMESPACE}"><Schema Namespace="SFODataSet" {NAMESPACES}><EntityContainer Name="EntityContainer" m:IsDefaultEntityContainer="true">{container}</EntityContainer></Schema><Schema Namespace="SFOData" {NAMESPACES}>{types}</Schema></edmx:DataServices></edmx:Edmx>"#
    )
}

fn entity_type(out: &mut String, set: &EntitySet) {
    let set_name = &set.name;
    _ = write!(out, r#"<EntityType Name="{set_name}"><Key>"#);
    for at in &set.key {
        _ = write!(out, r#"<PropertyRef Name="{}"/>"#, set.properties[*at].name);
    }
    out.push_str("</Key>");
    for (at, property) in set.properties.iter().enumerate() {
        let Property { name, kind, visible, sortable, filterable, .. } = property;
        if INTERNAL.contains(&name.as_str()) || *kind == Type::Complex {
            continue;
        }
        let is_key = set.key.contains(&at);
        _ = write!(
            out,
            r#"<Property Name="{name}" Type="Edm.{kind:?}" Nullable="{}" sap:required="{is_key}" sap:creatable="false" sap:updatable="false" sap:upsertable="true" sap:visible="{visible}" sap:sortable="{sortable}" sap:filterable="{filterable}" sap:label="{name}""#,
            !is_key
        );
        let sizes = [property.max_length, property.precision, property.scale];
        for (facet, size) in ["MaxLength", "Precision", "Scale"].into_iter().zip(sizes) {
            out.extend(size.map(|size| format!(r#" {facet}="{size}""#)));
        }
        if *kind == Type::DateTime {
            out.push_str(r#" sap:display-format="Date""#);
        }
        if name == "endDate" {
            out.push_str(r#" DefaultValue="/Date(253402214400000)/""#);
        }
        out.push_str("/>");
    }
    for Navigation { name, .. } in &set.navigations {
        _ = write!(
            out,
            r#"<NavigationProperty Name="{name}" sap:visible="true" Relationship="SFOData.{name}_of_{set_name}" FromRole="{set_name}" ToRole="{name}"/>"#
        );
    }
    out.push_str("</EntityType>");
}
