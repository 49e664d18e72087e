//! Seeded schemas, values and bodies.

mod body;
mod damage;
mod schema;
mod value;

pub use body::Style;
pub use schema::SCALARS;

/// The source of all choices in one case.
pub struct Generator {
    pub rng: fastrand::Rng,
    /// Whether to mix in spellings that no ordinary client writes, valid or not.
    pub odd: bool,
    /// Whether the server's best-effort parser reads the times.
    pub best_effort: bool,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self { rng: fastrand::Rng::with_seed(seed), odd: false, best_effort: false }
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.rng.usize(..count) == 0
    }

    fn oddly(&mut self) -> bool {
        self.odd && self.one_in(8)
    }

    fn digits(&mut self, count: usize) -> String {
        (0..count).map(|_| self.rng.digit(10)).collect()
    }
}
