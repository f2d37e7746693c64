//! Reads a `$metadata` document.

use std::collections::HashMap;

use super::edm::{EntitySet, Navigation, Property, Schema};
use super::value::Type;
use super::xml::Element;

/// `None` unless it is V2 metadata with at least one entity set.
pub fn read(xml: &str) -> Option<Schema> {
    let document = Element::parse(xml).filter(|root| root.attribute("Version") == Some("1.0"))?;
    let schemas: Vec<_> = document.find("DataServices")?.all("Schema").collect();
    let by_name = |kind| -> HashMap<_, _> {
        let elements = schemas.iter().flat_map(|schema| schema.all(kind));
        elements.filter_map(|element| Some((element.attribute("Name")?, element))).collect()
    };
    let (types, associations) = (by_name("EntityType"), by_name("Association"));
    let containers = schemas.iter().flat_map(|schema| schema.all("EntityContainer"));
    let (mut sets, declarations): (Vec<_>, Vec<_>) = containers
        .flat_map(|container| container.all("EntitySet"))
        .filter_map(|set| {
            let declaration = *types.get(unqualified(set.attribute("EntityType")?))?;
            Some((entity_set(set, declaration)?, declaration))
        })
        .unzip();
    let targets: HashMap<_, _> = sets
        .iter()
        .zip(0..)
        .map(|(set, at)| (unqualified(&set.type_name).to_owned(), at))
        .collect();
    for (at, declaration) in declarations.into_iter().enumerate() {
        let navigation = |element: &Element| {
            let association = associations.get(unqualified(element.attribute("Relationship")?))?;
            let role = element.attribute("ToRole");
            let end = association.all("End").find(|end| end.attribute("Role") == role)?;
            let target: usize = *targets.get(unqualified(end.attribute("Type")?))?;
            Some(Navigation {
                name: element.attribute("Name")?.to_owned(),
                target,
                many: end.attribute("Multiplicity") == Some("*"),
                join: shared_key_parts(&sets[at], &sets[target]),
            })
        };
        sets[at].navigations =
            declaration.all("NavigationProperty").filter_map(navigation).collect();
    }
    (!sets.is_empty()).then_some(Schema { sets })
}

fn unqualified(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

fn entity_set(set: &Element, declaration: &Element) -> Option<EntitySet> {
    let mut set = EntitySet {
        name: set.attribute("Name")?.to_owned(),
        type_name: set.attribute("EntityType")?.to_owned(),
        properties: declaration.all("Property").filter_map(property).collect(),
        ..EntitySet::default()
    };
    let parts = declaration.find("Key")?.all("PropertyRef");
    set.key = parts.map(|part| set.position(part.attribute("Name")?)).collect::<Option<_>>()?;
    (!set.key.is_empty()).then_some(set)
}

fn property(element: &Element) -> Option<Property> {
    let number = |name| element.attribute(name)?.parse().ok();
    let flag = |name| element.attribute(name) != Some("false");
    Some(Property {
        max_length: number("MaxLength"),
        precision: number("Precision"),
        scale: number("Scale"),
        visible: flag("visible"),
        sortable: flag("sortable"),
        filterable: flag("filterable"),
        ..Property::new(element.attribute("Name")?, Type::named(element.attribute("Type")?))
    })
}

/// Metadata rarely says how sets join, so key parts of one name and type are taken to be equal.
fn shared_key_parts(from: &EntitySet, to: &EntitySet) -> Vec<(usize, usize)> {
    let pair = |there: &usize| {
        let part = &to.properties[*there];
        let here = from.position(&part.name).filter(|at| from.properties[*at].kind == part.kind)?;
        Some((here, *there))
    };
    to.key.iter().filter_map(pair).collect()
}
