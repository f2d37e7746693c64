//! Sets of rows among a list of files, at one bit a row.

use std::collections::BTreeMap;

use adapter_api::Result;
use arrow_array::RecordBatch;
use arrow_buffer::{BooleanBuffer, Buffer};
use arrow_cast::display::array_value_to_string;
use dataset::{DataFile, FileSize, Shape, Stage, Table, Writer};
use indexmap::IndexMap;

/// By the file's place in its list.
#[derive(Debug, Clone, Default)]
pub struct Rows(BTreeMap<usize, Vec<u64>>);

impl Rows {
    pub fn all(files: &[DataFile]) -> Self {
        let words = |rows: u64| {
            let mut words = vec![u64::MAX; (rows / 64) as usize];
            words.push((1 << (rows % 64)) - 1);
            words
        };
        Self(files.iter().map(|file| words(file.rows())).enumerate().collect())
    }

    pub fn insert(&mut self, file: usize, row: usize) {
        let words = self.0.entry(file).or_default();
        if words.len() <= row / 64 {
            words.resize(row / 64 + 1, 0);
        }
        words[row / 64] |= 1 << (row % 64);
    }

    pub fn count(&self) -> u64 {
        self.0.keys().map(|file| self.count_in(*file)).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.values().flatten().all(|word| *word == 0)
    }

    pub fn count_in(&self, file: usize) -> u64 {
        self.0.get(&file).into_iter().flatten().map(|word| u64::from(word.count_ones())).sum()
    }

    #[must_use]
    pub fn with(mut self, other: &Self) -> Self {
        for (file, theirs) in &other.0 {
            let ours = self.0.entry(*file).or_default();
            ours.resize(ours.len().max(theirs.len()), 0);
            ours.iter_mut().zip(theirs).for_each(|(ours, theirs)| *ours |= theirs);
        }
        self
    }

    #[must_use]
    pub fn without(mut self, other: &Self) -> Self {
        for (file, ours) in &mut self.0 {
            let theirs = other.0.get(file).into_iter().flatten();
            ours.iter_mut().zip(theirs).for_each(|(ours, theirs)| *ours &= !theirs);
        }
        self
    }

    #[must_use]
    pub fn within(self, other: &Self) -> Self {
        let outside = self.clone().without(other);
        self.without(&outside)
    }

    /// Each row's file and number, in order.
    fn places(&self) -> impl Iterator<Item = (usize, usize)> {
        self.0.iter().flat_map(|(file, words)| {
            let set = (0..words.len() * 64).filter(|row| words[row / 64] >> (row % 64) & 1 == 1);
            set.map(|row| (*file, row))
        })
    }

    /// At most `count` of these rows, after the first `skip`.
    pub fn page(&self, skip: usize, count: usize) -> Self {
        let mut page = Self::default();
        self.places().skip(skip).take(count).for_each(|(file, row)| page.insert(file, row));
        page
    }

    /// Those of these rows that pass a test, which is given batches of the shape's columns.
    pub fn filter(
        &self,
        table: &Table,
        files: &[DataFile],
        shape: &Shape,
        mut test: impl FnMut(&RecordBatch) -> Result<Vec<bool>>,
    ) -> Result<Self> {
        let (mut places, mut passed) = (self.places(), Self::default());
        for batch in self.read(table, files, shape) {
            let judged = test(&batch?)?.into_iter().zip(&mut places);
            judged
                .filter(|(passes, _)| *passes)
                .for_each(|(_, (file, row))| passed.insert(file, row));
        }
        Ok(passed)
    }

    /// For two lists that were joined into one: the rows of each, by its own places.
    pub fn split_at(mut self, files: usize) -> (Self, Self) {
        let second = self
            .0
            .split_off(&files)
            .into_iter()
            .map(|(file, words)| (file - files, words))
            .collect();
        (self, Self(second))
    }

    /// One bit for each row of the file.
    pub fn mask(&self, place: usize, file: &DataFile) -> BooleanBuffer {
        let rows = file.rows() as usize;
        let mut words = self.0.get(&place).cloned().unwrap_or_default();
        words.resize(rows.div_ceil(64), 0);
        words.iter_mut().for_each(|word| *word = word.to_le());
        BooleanBuffer::new(Buffer::from_vec(words), 0, rows)
    }

    /// The shape's columns of these rows, in the files' order.
    pub fn read<'a>(
        &'a self,
        table: &'a Table,
        files: &'a [DataFile],
        shape: &Shape,
    ) -> impl Iterator<Item = Result<RecordBatch>> + use<'a> {
        let schema = shape.arrow();
        let chosen = files.iter().enumerate().filter(|(place, _)| self.count_in(*place) > 0);
        chosen.flat_map(move |(place, file)| {
            let (batches, failure) = match file.read(table, &schema, Some(&self.mask(place, file)))
            {
                Ok(batches) => (Some(batches), None),
                Err(error) => (None, Some(Err(error))),
            };
            batches.into_iter().flatten().chain(failure)
        })
    }

    /// Writes the keys of these rows to a file.
    pub fn stage_keys(
        &self,
        stage: &Stage,
        files: &[DataFile],
        shape: &Shape,
    ) -> Result<Vec<DataFile>> {
        let keys = shape.project(&shape.key);
        let mut writer = Writer::new(stage, &keys, FileSize::Rows(u32::MAX.into()));
        self.read(stage.table(), files, &keys).try_for_each(|batch| writer.write(&batch?))?;
        writer.finish()
    }

    /// The first of these rows.
    pub fn head(
        &self,
        table: &Table,
        files: &[DataFile],
        shape: &Shape,
        most: usize,
    ) -> Result<RecordBatch> {
        head(shape, self.read(table, files, shape), most)
    }
}

pub fn count(files: &[DataFile]) -> u64 {
    files.iter().map(DataFile::rows).sum()
}

pub fn head(
    shape: &Shape,
    mut batches: impl Iterator<Item = Result<RecordBatch>>,
    most: usize,
) -> Result<RecordBatch> {
    let (mut taken, mut wanted) = (Vec::new(), most);
    while wanted > 0
        && let Some(batch) = batches.next().transpose()?
    {
        let rows = batch.num_rows().min(wanted);
        taken.push(batch.slice(0, rows));
        wanted -= rows;
    }
    Ok(arrow_select::concat::concat_batches(&shape.arrow(), &taken)?)
}

/// A row's values in the named columns, as text.
pub fn texts(
    batch: &RecordBatch,
    names: &[String],
    row: usize,
) -> Result<IndexMap<String, String>> {
    let columns = names.iter().filter_map(|name| Some((name, batch.column_by_name(name)?)));
    columns.map(|(name, column)| Ok((name.clone(), array_value_to_string(column, row)?))).collect()
}
