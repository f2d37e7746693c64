//! A query as XMLA describes it.

use adapter_api::{Error, Result, did_you_mean};
use serde::{Deserialize, Serialize};

use super::last_part;
use super::variables::Variable;
use super::xmla::{Row, Xmla};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Cube {
    pub catalog: String,
    /// `PROVIDER/QUERY`.
    pub name: String,
    pub description: String,
}

/// A characteristic, a structure or a key figure.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Element {
    /// As MDX names it.
    pub unique_name: String,
    pub name: String,
    pub caption: String,
    /// A key figure's, such as `CURR`.
    pub data_type: String,
    /// BW's estimate of a characteristic's members.
    pub cardinality: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Query {
    pub cube: Cube,
    pub dimensions: Vec<Element>,
    pub measures: Vec<Element>,
    pub variables: Vec<Variable>,
}

impl Cube {
    /// The name without the provider's.
    pub fn query(&self) -> &str {
        let own = self.name.strip_prefix(&self.catalog).and_then(|rest| rest.strip_prefix('/'));
        own.or(self.name.rsplit('/').next()).unwrap_or(&self.name)
    }
}

pub async fn cubes(xmla: &Xmla, name: Option<&str>) -> Result<Vec<Cube>> {
    let restriction = name.map(|name| ("CUBE_NAME", name));
    let fetch = async {
        let cube = |row: &Row| Cube {
            catalog: row.text("CATALOG_NAME").into(),
            name: row.text("CUBE_NAME").into(),
            description: first_of(row, &["DESCRIPTION", "CUBE_CAPTION"]).into(),
        };
        Ok(xmla
            .discover("MDSCHEMA_CUBES", restriction.as_slice())
            .await?
            .iter()
            .map(cube)
            .collect())
    };
    xmla.connection.cached(&format!("queries {}", name.unwrap_or("*")), fetch).await
}

fn first_of<'a>(row: &'a Row, columns: &[&str]) -> &'a str {
    columns.iter().map(|column| row.text(column)).find(|text| !text.is_empty()).unwrap_or_default()
}

impl Query {
    pub async fn describe(xmla: &Xmla, name: &str) -> Result<Self> {
        let cube = find(xmla, name).await?;
        let restrictions = [("CATALOG_NAME", cube.catalog.as_str()), ("CUBE_NAME", &cube.name)];
        let elements = async {
            let (mut dimensions, measures) = futures::try_join!(
                xmla.discover("MDSCHEMA_DIMENSIONS", &restrictions),
                xmla.discover("MDSCHEMA_MEASURES", &restrictions),
            )?;
            let measures: Vec<_> = measures.iter().map(|row| Element::of(row, "MEASURE")).collect();
            // The key figures are a dimension too, which may bear the ID of their structure.
            dimensions.retain(|row| {
                let name = row.text("DIMENSION_UNIQUE_NAME");
                !name.eq_ignore_ascii_case("[Measures]")
                    && !measures.iter().any(|measure| measure.unique_name.starts_with(name))
            });
            Ok((dimensions.iter().map(|row| Element::of(row, "DIMENSION")).collect(), measures))
        };
        // Variables are never cached: their positional names shift when the query is edited.
        let key = format!("query {}", cube.name);
        let ((dimensions, measures), variables) = futures::try_join!(
            xmla.connection.cached::<(Vec<Element>, Vec<Element>)>(&key, elements),
            xmla.discover("SAP_VARIABLES", &restrictions),
        )?;
        Ok(Self {
            dimensions,
            measures,
            variables: variables.iter().map(Variable::of).collect(),
            cube,
        })
    }
}

async fn find(xmla: &Xmla, name: &str) -> Result<Cube> {
    if name.contains('/')
        && let Some(cube) =
            cubes(xmla, Some(name)).await?.into_iter().find(|cube| cube.name == name)
    {
        return Ok(cube);
    }
    let all = cubes(xmla, None).await?;
    let mut alike = all.iter().filter(|cube| cube.name == name || cube.query() == name);
    match (alike.next(), alike.next()) {
        (Some(cube), None) => Ok(cube.clone()),
        (Some(one), Some(other)) => {
            Err(Error::config(format!("{name} could be {} or {}", one.name, other.name))
                .remedy("Write the whole name.")
                .key("obj"))
        }
        (None, _) => {
            let names = all.iter().flat_map(|cube| [cube.query(), &cube.name]);
            let hint =
                did_you_mean(name, names).map(|near| format!(" The nearest name is {near}."));
            Err(Error::config(format!("BW offers this user no query {name}"))
                .remedy(format!(
                    "Check the name, and that the query allows external access (OLE DB for OLAP).{}",
                    hint.unwrap_or_default()
                ))
                .key("obj"))
        }
    }
}

impl Element {
    fn of(row: &Row, kind: &str) -> Self {
        let unique_name = row.text(&format!("{kind}_UNIQUE_NAME"));
        let name = last_part(unique_name).trim();
        let caption = first_of(row, &[&format!("{kind}_CAPTION"), "DESCRIPTION"]);
        Self {
            unique_name: unique_name.into(),
            name: name.into(),
            caption: if caption.is_empty() { name } else { caption }.into(),
            data_type: row.text("DATA_TYPE").to_uppercase(),
            cardinality: row.text("DIMENSION_CARDINALITY").parse().unwrap_or(0),
        }
    }
}
