//! The system query options.

use std::cmp::Ordering;

use super::Refusal;
use super::edm::{EntitySet, Navigation, Schema};
use super::filter::Filter;
use super::value::Row;
use crate::http::Request;

const OPTIONS: [&str; 9] = [
    "$expand",
    "$filter",
    "$format",
    "$inlinecount",
    "$orderby",
    "$select",
    "$skip",
    "$skiptoken",
    "$top",
];
const DEEPEST_EXPAND: usize = 10;

/// Whether the user may see a property.
pub type Viewable<'a> = &'a dyn Fn(&EntitySet, usize) -> bool;

pub struct Query<'a> {
    pub filter: Option<Filter<'a>>,
    pub shape: Shape<'a>,
    /// Properties, each with whether it descends.
    pub order: Vec<(usize, bool)>,
    pub top: Option<usize>,
    pub skip: Option<usize>,
    pub inline_count: bool,
}

/// What `$select` and `$expand` ask of each entry.
pub struct Shape<'a> {
    pub set: &'a EntitySet,
    pub properties: Vec<usize>,
    /// A link without a shape is deferred.
    pub links: Vec<(&'a Navigation, Option<Shape<'a>>)>,
}

/// Atom is the default.
pub fn wants_json(request: &Request) -> bool {
    match request.parameter("$format") {
        Some(format) => format.eq_ignore_ascii_case("json"),
        None => request.header("accept").is_some_and(|types| types.contains("application/json")),
    }
}

impl<'a> Query<'a> {
    pub fn parse(
        request: &Request,
        schema: &'a Schema,
        set: &'a EntitySet,
        viewable: Viewable,
    ) -> Result<Self, Refusal> {
        let invalid = |name: &str| Refusal::Syntax(format!("Invalid query option {name}"));
        for (at, (name, value)) in request.parameters.iter().enumerate() {
            let repeats = request.parameters[..at].iter().any(|(earlier, _)| earlier == name);
            let is_valid = match name.as_str() {
                "$format" => ["json", "atom", "xml"].contains(&value.to_lowercase().as_str()),
                "$inlinecount" => value == "allpages" || value == "none",
                name => !name.starts_with('$') || OPTIONS.contains(&name) && !value.is_empty(),
            };
            if repeats || !is_valid {
                return Err(invalid(name));
            }
        }
        let number =
            |name| request.parameter(name).map(|text| text.parse().map_err(|_| invalid(name)));
        let list = |name| -> Vec<_> {
            request
                .parameter(name)
                .into_iter()
                .flat_map(|text| text.split(','))
                .map(str::trim)
                .collect()
        };
        let (select, expand) = (list("$select"), list("$expand"));
        if expand.iter().any(|path| path.split('/').count() > DEEPEST_EXPAND) {
            return Err(invalid("$expand"));
        }
        let filter = request.parameter("$filter").map(|text| Filter::parse(text, schema, set));
        Ok(Self {
            filter: filter.transpose()?,
            shape: Shape::new(schema, set, &select, &expand, viewable)?,
            order: list("$orderby")
                .into_iter()
                .map(|item| order(set, item))
                .collect::<Result<_, _>>()?,
            top: number("$top").transpose()?,
            skip: number("$skip").transpose()?,
            inline_count: request.parameter("$inlinecount") == Some("allpages"),
        })
    }

    pub fn sort(&self, rows: &mut [Row]) {
        rows.sort_by(|left, right| {
            let mut orders = self.order.iter().map(|&(at, descends)| {
                let order = left[at].order(&right[at]);
                if descends { order.reverse() } else { order }
            });
            orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
        });
    }
}

fn order(set: &EntitySet, item: &str) -> Result<(usize, bool), Refusal> {
    let (name, direction) = item.split_once(' ').unwrap_or((item, "asc"));
    let property = set.property(name)?;
    match direction.trim() {
        _ if !set.properties[property].sortable => Err(set.restricted(property, "sortable")),
        direction @ ("asc" | "desc") => Ok((property, direction == "desc")),
        _ => Err(Refusal::Syntax(format!("Invalid $orderby item {item}"))),
    }
}

impl<'a> Shape<'a> {
    fn new(
        schema: &'a Schema,
        set: &'a EntitySet,
        select: &[&str],
        expand: &[&str],
        viewable: Viewable,
    ) -> Result<Self, Refusal> {
        for path in expand {
            set.navigation(head(path))?;
        }
        for path in select.iter().filter(|path| **path != "*") {
            match set.position(path) {
                Some(at) if !viewable(set, at) => return Err(set.restricted(at, "viewable")),
                Some(_) => {}
                None => _ = set.navigation(head(path))?,
            }
        }
        let is_selected = |name: &str| {
            select.is_empty() || select.iter().any(|path| *path == "*" || head(path) == name)
        };
        let mut links = Vec::new();
        for navigation in set.navigations.iter().filter(|each| is_selected(&each.name)) {
            let name = navigation.name.as_str();
            let target = &schema.sets[navigation.target];
            let select = if select.contains(&name) { Vec::new() } else { tails(select, name) };
            let is_expanded = expand.iter().any(|path| head(path) == name);
            let shape = || Self::new(schema, target, &select, &tails(expand, name), viewable);
            links.push((navigation, is_expanded.then(shape).transpose()?));
        }
        let is_shown = |at: &usize| viewable(set, *at) && is_selected(&set.properties[*at].name);
        Ok(Self { set, properties: (0..set.properties.len()).filter(is_shown).collect(), links })
    }
}

fn head(path: &str) -> &str {
    path.split('/').next().unwrap_or(path)
}

/// What follows `name/` in each path that starts so.
fn tails<'a>(paths: &[&'a str], name: &str) -> Vec<&'a str> {
    paths.iter().filter_map(|path| path.strip_prefix(name)?.strip_prefix('/')).collect()
}
