//! `incrementalType: REQUEST`: each load into a cube is read once.
//!
//! Requests are numbered in ascending order, and BW keeps two marks among those numbers: how far the
//! requests are released for reporting, and how far they are compressed, which takes their number away.

use std::collections::{BTreeMap, HashSet};

use adapter_api::{Error, Result};
use arrow_array::cast::AsArray;
use arrow_array::{BooleanArray, RecordBatch};
use serde::{Deserialize, Serialize};

use super::provider::REQUEST;
use crate::consult::{Tables, rows};
use crate::table::Access;

pub const TABLES: [&str; 3] = ["RSMDATASTATE", "RSICCONT", "/BI0/SREQUID"];

pub struct Requests {
    cube: String,
    marks: Access,
    loads: Access,
    numbers: Access,
}

/// The cursor.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reached {
    /// The number of the last request that was read.
    pub request: i64,
    /// How many requests there were after `compressed` and up to `request`, to notice one that is deleted.
    deletable: usize,
    compressed: i64,
}

/// The requests of one run.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Window {
    /// `None` for a first load, which also reads compressed rows.
    pub after: Option<i64>,
    pub reaches: Reached,
    pub ids: Vec<String>,
}

struct Marks {
    released: i64,
    compressed: i64,
}

impl Requests {
    pub async fn open(tables: &Tables, cube: &str) -> Result<Self> {
        let [marks, loads, numbers] = TABLES.map(|name| tables.access(name));
        let (marks, loads, numbers) = futures::try_join!(marks, loads, numbers)?;
        Ok(Self { cube: cube.into(), marks, loads, numbers })
    }

    /// The released requests after a cursor, or after the number that `--since` gave.
    pub async fn window(&self, from: Option<Reached>, since: Option<i64>) -> Result<Window> {
        let marks = self.marks().await?;
        let loaded = rows(&self.loads, &["RNR"], ("ICUBE", &[&self.cube])).await?;
        let numbers = self.numbers(&loaded.iter().map(|row| &*row[0]).collect::<Vec<_>>()).await?;
        let between = |after: i64, up_to: i64| {
            numbers.iter().filter(move |(_, number)| (after + 1..=up_to).contains(*number))
        };
        if let Some(from) = from.filter(|_| since.is_none())
            && (marks.released < from.request
                || between(from.compressed, from.request).count() < from.deletable)
        {
            return Err(
                self.reload("a request that the dataset holds was deleted or withdrawn in BW")
            );
        }
        let after = since.or(from.map(|from| from.request));
        let ids: Vec<String> =
            between(after.unwrap_or(0), marks.released).map(|(id, _)| id.clone()).collect();
        let deletable = between(marks.compressed, marks.released).count();
        let reaches = Reached { request: marks.released, deletable, compressed: marks.compressed };
        let window = Window { after, reaches, ids };
        self.check_against(&window, &marks)?;
        if window.ids.is_empty() && after.is_some_and(|after| after < marks.released) {
            return Err(Error::source(format!(
                "{}: request {} is released, but RSICCONT does not list it",
                self.cube, marks.released
            )));
        }
        Ok(window)
    }

    /// Call it after each read: compression may have taken rows away meanwhile.
    pub async fn confirm(&self, window: &Window) -> Result<()> {
        self.check_against(window, &self.marks().await?)
    }

    fn check_against(&self, window: &Window, marks: &Marks) -> Result<()> {
        if marks.compressed > window.after.unwrap_or(window.reaches.request) {
            return Err(self.reload(&format!(
                "request {} was compressed before it was read, so its rows cannot be told from older ones",
                marks.compressed
            )));
        }
        if marks.released < window.reaches.request {
            return Err(self.reload("a request was deleted or withdrawn in BW while it was read"));
        }
        Ok(())
    }

    /// Leaves out the rows of requests that are still loading or came after the window.
    pub async fn within(&self, window: &Window, batch: RecordBatch) -> Result<RecordBatch> {
        let Some(requests) = batch.column_by_name(REQUEST) else { return Ok(batch) };
        let requests = requests.as_string::<i32>();
        let mut others: HashSet<&str> = requests.iter().flatten().collect();
        others.retain(|id| !window.ids.iter().any(|known| known == id));
        let is_compressed = |id: &str| id.bytes().all(|byte| byte == b'0');
        let asked: Vec<&str> = others.iter().copied().filter(|id| !is_compressed(id)).collect();
        let numbers = self.numbers(&asked).await?;
        let mut outside = HashSet::new();
        for id in others {
            let number = numbers.get(id).copied().or(is_compressed(id).then_some(0));
            let number = number.or(id.parse().ok()).ok_or_else(|| {
                Error::source(format!("{}: /BI0/SREQUID lacks the request {id}", self.cube))
            })?;
            if number > window.reaches.request || window.after.is_some_and(|after| number <= after)
            {
                outside.insert(id);
            }
        }
        let is_inside = requests.iter().map(|id| Some(!outside.contains(id.unwrap_or_default())));
        Ok(arrow_select::filter::filter_record_batch(&batch, &is_inside.collect::<BooleanArray>())?)
    }

    async fn marks(&self) -> Result<Marks> {
        let fields = ["QUALOK", "COMPR", "COMPR_DUAL"];
        let found = rows(&self.marks, &fields, ("INFOCUBE", &[&self.cube])).await?;
        let Some(row) = found.first() else {
            // A cube that was never loaded has no marks, and no requests either.
            if rows(&self.loads, &["RNR"], ("ICUBE", &[&self.cube])).await?.is_empty() {
                return Ok(Marks { released: 0, compressed: 0 });
            }
            return Err(Error::source(format!("RSMDATASTATE has no row for {}", self.cube)));
        };
        Ok(Marks { released: number(&row[0])?, compressed: number(&row[1])?.max(number(&row[2])?) })
    }

    async fn numbers(&self, ids: &[&str]) -> Result<BTreeMap<String, i64>> {
        let found = rows(&self.numbers, &["REQUID", "SID"], ("REQUID", ids)).await?;
        found.into_iter().map(|row| Ok((row[0].clone(), number(&row[1])?))).collect()
    }

    fn reload(&self, reason: &str) -> Error {
        Error::source(format!("{}: {reason}", self.cube)).remedy(
            "Repeat the initial load with `agent sync --full`, and let BW compress only requests that the sync has read.",
        )
    }
}

impl Window {
    pub fn has_compressed_rows(&self) -> bool {
        self.reaches.compressed > 0
    }
}

fn number(text: &str) -> Result<i64> {
    text.parse().map_err(|_| Error::source(format!("{text:?} is not the number of a request")))
}
