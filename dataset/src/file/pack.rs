//! Joins small files into files of the wanted size.

use adapter_api::Result;

use super::{DataFile, FileSize, Writer};
use crate::{Shape, Stage};

/// A file this full is left alone.
pub(crate) const FULL_ENOUGH: f64 = 0.5;

/// Small row groups compress and read badly, so their rows are encoded again rather than copied.
fn is_worth_copying(file: &DataFile) -> bool {
    file.rows() >= 2048 || (file.rows() >= 512 && file.bytes >= 512 << 10)
}

/// Returns files with the same rows: the inputs that were full enough, and staged files in place of the rest.
pub fn pack(
    stage: &Stage,
    shape: &Shape,
    size: FileSize,
    files: Vec<DataFile>,
) -> Result<Vec<DataFile>> {
    let (mut packed, mut small): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| {
        let share = size.share(file.rows(), file.bytes);
        share >= 1.0 || (share >= FULL_ENOUGH && is_worth_copying(file))
    });
    if small.len() < 2 {
        packed.append(&mut small);
        return Ok(packed);
    }
    // Neighbouring keys share a file, so that statistics keep telling files apart.
    shape.sort_by_key(&mut small);
    let mut writer = Writer::new(stage, shape, size);
    for file in &small {
        if is_worth_copying(file) {
            writer.append(file)?;
        } else {
            writer.rewrite(file)?;
        }
    }
    packed.extend(writer.finish()?);
    Ok(packed)
}
