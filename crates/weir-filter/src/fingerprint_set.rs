//! Sets of fingerprints, in sorted lists: a hash set would take up to 21 bytes for each.

/// The recent list is merged into the other once it has this share of its length.
const RECENT_SHARE: usize = 16;

/// An addition moves the short list, and only now and then the long one.
#[derive(Default)]
pub struct FingerprintSet {
    earlier: Vec<u64>,
    recent: Vec<u64>,
}

impl FingerprintSet {
    pub fn len(&self) -> usize {
        self.earlier.len() + self.recent.len()
    }

    /// Tells of fingerprints that ascend whether it has each. Each search goes on from the last,
    /// so a large claim reads the lists once, in order.
    pub fn finder(&self) -> impl FnMut(u64) -> bool {
        let (mut earlier, mut recent) = (&self.earlier[..], &self.recent[..]);
        move |print| skip_to(&mut earlier, print) || skip_to(&mut recent, print)
    }

    /// Adds fingerprints that ascend, and that it lacks.
    pub fn add(&mut self, prints: &[u64]) {
        if (self.recent.len() + prints.len()) * RECENT_SHARE < self.earlier.len() {
            return merge(&mut self.recent, prints);
        }
        merge(&mut self.earlier, prints);
        merge(&mut self.earlier, &std::mem::take(&mut self.recent));
    }
}

/// Drops what is less than `print`, and returns whether that is then the first.
fn skip_to(list: &mut &[u64], print: u64) -> bool {
    let mut reach = 16;
    while list.get(reach).is_some_and(|old| *old < print) {
        (*list, reach) = (&list[reach..], 2 * reach);
    }
    *list = &list[list[..reach.min(list.len())].partition_point(|old| *old < print)..];
    list.first() == Some(&print)
}

/// From the back, so that it needs no second list.
fn merge(list: &mut Vec<u64>, more: &[u64]) {
    let mut unmoved = list.len();
    list.reserve_exact(more.len());
    list.extend_from_slice(more);
    for (before, print) in more.iter().enumerate().rev() {
        let greater = list[..unmoved].iter().rev().take_while(|old| *old > print).count();
        let at = unmoved - greater;
        list.copy_within(at..unmoved, at + before + 1);
        list[at + before] = *print;
        unmoved = at;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_holds_what_a_set_would_and_no_spare_room() {
        let (mut rng, mut prints) = (fastrand::Rng::with_seed(1), FingerprintSet::default());
        let mut model = BTreeSet::new();
        for _ in 0..300 {
            let count = if rng.usize(..20) == 0 { 200 } else { rng.usize(..8) };
            let drawn = BTreeSet::from_iter((0..count).map(|_| rng.u64(..5000)));
            prints.add(&Vec::from_iter(drawn.difference(&model).copied()));
            model.extend(drawn);
            for step in [1, 7, 900] {
                let (mut has, mut asked) = (prints.finder(), (rng.u64(..900)..5000).step_by(step));
                assert!(asked.all(|print| has(print) == model.contains(&print)));
                assert!((0..900).all(|print| prints.finder()(print) == model.contains(&print)));
            }
            assert_eq!(prints.len(), model.len());
            assert_eq!(prints.earlier.capacity() + prints.recent.capacity(), model.len());
        }
    }
}
