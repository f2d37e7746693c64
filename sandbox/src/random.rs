//! A small seeded generator (SplitMix64), so that a seed gives the same data whatever the libraries' versions.

use std::hash::{BuildHasher, RandomState};

pub(crate) struct Random(u64);

impl Random {
    pub fn seeded(seed: u64) -> Self {
        Self(seed)
    }

    pub fn unseeded() -> Self {
        Self(RandomState::new().hash_one(0))
    }

    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        mixed ^ (mixed >> 31)
    }

    /// A number in `0..limit`, or 0 where there is none.
    pub fn below(&mut self, limit: i64) -> i64 {
        (self.next() % limit.max(1).unsigned_abs()) as i64
    }

    pub fn chance(&mut self, share: f64) -> bool {
        (self.next() as f64) < share * u64::MAX as f64
    }

    /// One of a list that is not empty. Early entries are commoner, as with real materials and customers.
    pub fn pick<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        let count = choices.len() as i64;
        &choices[self.below(count).min(self.below(count)) as usize]
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in 1..items.len() {
            items.swap(last, self.below(last as i64 + 1) as usize);
        }
    }
}
