//! Choices drawn from the run's seed.

pub(crate) fn one_in(cases: u32) -> bool {
    fastrand::u32(..cases) == 0
}

pub(crate) fn any<T: Copy>(choices: &[T]) -> T {
    choices[fastrand::usize(..choices.len())]
}
