//! One worker's share of a project's syncs.

use std::str::FromStr;

#[derive(Debug, Clone, Copy)]
pub struct Shard {
    index: u64,
    count: u64,
}

const MOST: u64 = 10_000;

impl FromStr for Shard {
    type Err = String;

    /// N/N is 0/N, so workers may count from 0 or from 1.
    fn from_str(text: &str) -> Result<Self, String> {
        let number = |text: &str| text.trim().parse::<u64>().ok();
        match text.split_once('/').map(|(index, count)| (number(index), number(count))) {
            Some((Some(index), Some(count @ 1..=MOST))) if index <= count => {
                Ok(Self { index: index % count, count })
            }
            _ => Err(format!("write I/N, such as 0/4, with I at most N and N from 1 to {MOST}")),
        }
    }
}

impl Shard {
    /// Rendezvous hashing: a sync stays with its shard when other syncs come and go, and a further
    /// shard takes its share from the others without shuffling the rest.
    pub fn takes(self, sync: &str) -> bool {
        let score = |shard: &u64| xxhash_rust::xxh3::xxh3_64_with_seed(sync.as_bytes(), *shard);
        (0..self.count).max_by_key(score) == Some(self.index)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owner(sync: &str, count: u64) -> u64 {
        let owners: Vec<_> =
            (0..count).filter(|index| Shard { index: *index, count }.takes(sync)).collect();
        assert_eq!(owners.len(), 1);
        owners[0]
    }

    #[test]
    fn shares_are_even_and_move_only_to_a_new_shard() {
        let mut sizes = [0; 8];
        for sync in (0..5000).map(|number| format!("table{number}")) {
            sizes[owner(&sync, 8) as usize] += 1;
            assert!([owner(&sync, 8), 8].contains(&owner(&sync, 9)));
        }
        assert!(sizes.iter().all(|size| (540..710).contains(size)), "{sizes:?}");
    }
}
