//! A query's definition, and the rowsets that describe it.

use super::{InfoObject, texts};
use crate::Result;
use crate::sap::store::Database;

/// Longer names of variables are replaced by their position.
const LONGEST_VARIABLE_NAME: usize = 8;

pub struct Query {
    pub provider: String,
    pub cube: String,
    pub text: String,
    name: String,
}

pub struct Variable {
    /// As MDX knows it.
    pub name: String,
    pub id: String,
    pub characteristic: String,
    /// 1 for one value, 2 for an interval, 3 for anything.
    pub selection: String,
    pub entry: String,
    pub text: String,
}

pub type Row = Vec<(&'static str, String)>;

impl Query {
    /// Those that allow external access.
    pub fn released(database: &Database) -> Result<Vec<Self>> {
        let sql =
            "SELECT provider, provider || '/' || name, text, name FROM _queries WHERE is_released";
        let query = |[provider, cube, text, name]: [String; 4]| Self { provider, cube, text, name };
        Ok(texts(database, sql, [])?.into_iter().flat_map(TryInto::try_into).map(query).collect())
    }

    pub fn characteristics(&self, database: &Database) -> Result<Vec<InfoObject>> {
        let rest = "JOIN _query_places ON infoobject = o.name WHERE query = ? ORDER BY o.name";
        InfoObject::select(database, rest, &self.name)
    }

    /// The dimension of the key figures, and each one's name in it.
    pub fn measures(&self, database: &Database) -> Result<(String, Vec<(String, InfoObject)>)> {
        let names = texts(
            database,
            "SELECT uid FROM _query_measures WHERE query = ? ORDER BY infoobject",
            [&self.name],
        )?;
        let rest = "JOIN _query_measures ON infoobject = o.name WHERE query = ? ORDER BY o.name";
        let measures: Vec<_> = names
            .concat()
            .into_iter()
            .zip(InfoObject::select(database, rest, &self.name)?)
            .collect();
        let has_ids = measures.iter().any(|(name, object)| *name != object.name);
        Ok((if has_ids { format!("K{}", self.name) } else { "Measures".into() }, measures))
    }

    pub fn variables(&self, database: &Database) -> Result<Vec<Variable>> {
        let sql = "SELECT name, 'V' || rowid, infoobject, selection, entry, text FROM _query_variables WHERE query = ?";
        let variable = |(at, row): (usize, [String; 6])| {
            let [name, id, characteristic, selection, entry, text] = row;
            let name =
                if name.len() > LONGEST_VARIABLE_NAME { format!("!V{:06}", at + 1) } else { name };
            Variable { name, id, characteristic, selection, entry, text }
        };
        let rows = texts(database, sql, [&self.name])?.into_iter().flat_map(TryInto::try_into);
        Ok(rows.enumerate().map(variable).collect())
    }

    pub fn has_condition(&self, database: &Database) -> Result<bool> {
        let sql = "SELECT 'X' FROM _query_places WHERE query = ? AND infoobject = '1CONDITION'";
        Ok(database.text(sql, [&self.name])?.is_some())
    }

    /// `None` for a rowset that BW does not have.
    pub fn rowset(&self, database: &Database, kind: &str) -> Result<Option<Vec<Row>>> {
        let (structure, measures) = self.measures(database)?;
        let dimension = |name: &str, caption: &str, kind: &str, members: usize| {
            vec![
                ("DIMENSION_NAME", name.to_owned()),
                ("DIMENSION_UNIQUE_NAME", format!("[{name}]")),
                ("DIMENSION_CAPTION", caption.into()),
                ("DIMENSION_TYPE", kind.into()),
                ("DIMENSION_CARDINALITY", members.to_string()),
            ]
        };
        let mut rows: Vec<Row> = Vec::new();
        match kind {
            "MDSCHEMA_CUBES" => {
                rows.push(vec![("CUBE_TYPE", "CUBE".into()), ("DESCRIPTION", self.text.clone())])
            }
            "MDSCHEMA_DIMENSIONS" => {
                for InfoObject { name, text, .. } in self.characteristics(database)? {
                    // An estimate, as in BW.
                    let sql = format!(
                        "SELECT DISTINCT \"{name}\" FROM (SELECT * FROM \"_bw_{}\" LIMIT 5000)",
                        self.provider
                    );
                    rows.push(dimension(&name, &text, "3", texts(database, &sql, [])?.len() + 1));
                }
                rows.push(dimension(&structure, "Key Figures", "2", measures.len()));
            }
            "MDSCHEMA_MEASURES" => rows.extend(measures.into_iter().map(|(name, object)| {
                vec![
                    ("MEASURE_UNIQUE_NAME", format!("[{structure}].[{name}]")),
                    ("MEASURE_NAME", name),
                    ("MEASURE_CAPTION", object.text),
                    ("DATA_TYPE", object.data_type),
                ]
            })),
            "SAP_VARIABLES" => rows.extend(self.variables(database)?.into_iter().map(|variable| {
                vec![
                    ("VARIABLE_NAME", format!("[{}]", variable.name)),
                    ("VARIABLE_CAPTION", variable.text),
                    ("VARIABLE_UID", variable.id),
                    ("VARIABLE_TYPE", "1".into()),
                    ("VARIABLE_SELECTION_TYPE", variable.selection),
                    ("VARIABLE_ENTRY_TYPE", variable.entry),
                    ("REFERENCE_DIMENSION", format!("[{}]", variable.characteristic)),
                ]
            })),
            _ => return Ok(None),
        }
        let identity = [("CATALOG_NAME", self.provider.clone()), ("CUBE_NAME", self.cube.clone())];
        Ok(Some(rows.into_iter().map(|row| [&identity[..], &row].concat()).collect()))
    }
}
