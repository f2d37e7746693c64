//! Where the query's author put each characteristic. XMLA does not tell, so it comes from BW's own tables.

use adapter_api::Result;
use serde::{Deserialize, Serialize};

use super::query::Query;
use crate::catalog::is_lacking;
use crate::consult::Tables;

pub const TABLES: [&str; 3] = ["RSRREPDIR", "RSZELTXREF", "RSZSELECT"];

/// What a condition, such as "top 10", selects by.
const CONDITION: &str = "1CONDITION";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Layout {
    /// Names of dimensions, in their order.
    pub rows: Vec<String>,
    pub columns: Vec<String>,
    /// Those of them that are structures and not characteristics.
    pub structures: Vec<String>,
    pub has_conditions: bool,
}

impl Layout {
    /// `None` if the tables are missing, refused, or do not know the query.
    pub async fn read(tables: &Tables, query: &Query) -> Result<Option<Self>> {
        let key = format!("layout {}", query.cube.name);
        match tables.connection.cached(&key, Self::fetch(tables, query)).await {
            Err(error) if is_lacking(error.kind) => {
                tracing::debug!("doing without the query's layout: {}", error.message);
                Ok(None)
            }
            outcome => outcome,
        }
    }

    async fn fetch(tables: &Tables, query: &Query) -> Result<Option<Self>> {
        let [directory, references, selections] = TABLES;
        let found = tables.rows(directory, &["COMPUID"], ("COMPID", &[query.cube.query()])).await?;
        let Some(root) = found.first() else { return Ok(None) };
        let children = async |parents: &[&str]| {
            tables.rows(references, &["TELTUID", "LAYTP", "POSN"], ("SELTUID", parents)).await
        };
        // Since BW 7 the axes hang below a sheet, and before that below the query itself.
        let mut placed = children(&[&root[0]]).await?;
        let sheets: Vec<&str> =
            placed.iter().filter(|row| row[1] == "SHT").map(|row| &*row[0]).collect();
        let below = children(&sheets).await?;
        placed.extend(below);
        placed.sort_by_key(|row| row[2].parse::<i32>().unwrap_or(0));
        let ids: Vec<&str> = placed.iter().map(|row| &*row[0]).collect();
        let selected = tables.rows(selections, &["ELTUID", "IOBJNM"], ("ELTUID", &ids)).await?;

        let has_conditions = selected.iter().any(|row| row[1] == CONDITION);
        let mut layout = Self { has_conditions, ..Self::default() };
        for row in &placed {
            let id = &row[0];
            let is_selected =
                |name: &String| selected.iter().any(|it| it[0] == *id && it[1] == *name);
            let mut names = query.dimensions.iter().map(|dimension| &dimension.name);
            let Some(name) = names.find(|name| *name == id || is_selected(name)) else { continue };
            match (row[1].as_str(), name == id) {
                ("ROW" | "COL", true) => {
                    layout.structures.push(name.clone());
                    layout.rows.push(name.clone());
                }
                ("ROW", false) => layout.rows.push(name.clone()),
                ("COL", false) => layout.columns.push(name.clone()),
                _ => {}
            }
        }
        Ok((!placed.is_empty()).then_some(layout))
    }
}
