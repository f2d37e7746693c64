//! Shares the marks of refused logons through `datasetRoot`, where that is an object store. A worker
//! starts with an empty disk, and without them each new one would try the wrong password again.

use std::path::PathBuf;

use adapter_api::Result;
use engine::Table;

use crate::project::Project;

/// Below `.agent` and below the root's `_agent` alike, with a folder for each logon.
const FOLDER: &str = "refused";

/// All its methods block.
pub struct SharedMarks {
    local: Table,
    shared: Table,
}

fn paths(store: &Table) -> Result<Vec<String>> {
    let mut paths = Vec::new();
    for logon in store.list("")? {
        let marks = store.list(&logon)?.into_iter().filter(|name| !name.starts_with('.'));
        paths.extend(marks.map(|name| format!("{logon}/{name}")));
    }
    Ok(paths)
}

fn copy(from: &Table, to: &Table) -> Result<()> {
    let paths = paths(from)?;
    let marks = paths.iter().zip(from.read_all(&paths)?);
    marks.into_iter().try_for_each(|(path, mark)| mark.map_or(Ok(()), |mark| to.put(path, mark)))
}

impl SharedMarks {
    pub fn of(project: &Project) -> Result<Option<Self>> {
        if !engine::is_url(&project.dataset_root) {
            return Ok(None);
        }
        let open = |folder: PathBuf| engine::open_store(&folder.join(FOLDER));
        Ok(Some(Self {
            local: open(project.state_dir())?,
            shared: open(project.dataset_root.join("_agent"))?,
        }))
    }

    pub fn fetch(&self) -> Result<()> {
        copy(&self.shared, &self.local)
    }

    pub fn publish(&self) -> Result<()> {
        copy(&self.local, &self.shared)
    }

    /// Removes from the store the marks that `clear` removes here.
    pub fn clear<T>(&self, clear: impl FnOnce() -> Result<T>) -> Result<T> {
        self.fetch()?;
        let before = paths(&self.local)?;
        let cleared = clear()?;
        let left = paths(&self.local)?;
        before
            .iter()
            .filter(|path| !left.contains(path))
            .try_for_each(|path| self.shared.remove(path))?;
        Ok(cleared)
    }
}
