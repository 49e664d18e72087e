//! How many INSERTs a question waits for. No I/O.
//!
//! A question costs ClickHouse as much CPU as storing a hundred rows. Senders that each wait for
//! their reply return at about the same time, so one question can serve them all. If it started
//! with the first of them, the others would need a second one.

#[derive(Default)]
pub struct Group {
    /// The INSERTs that have arrived since the last question started.
    waiting: usize,
    /// Those that the last question was for.
    served: usize,
    /// How many were under way when it ended.
    expected: usize,
}

impl Group {
    /// Returns whether this INSERT is the last that was expected.
    pub fn join(&mut self) -> bool {
        self.waiting += 1;
        self.waiting == self.expected
    }

    pub fn is_complete(&self) -> bool {
        self.waiting >= self.expected
    }

    pub fn start_question(&mut self) {
        self.served = std::mem::take(&mut self.waiting);
    }

    pub fn end_question(&mut self) {
        self.expected = self.served + self.waiting;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of `arrivals` it takes to complete the group. `late` more come during the question.
    fn round(group: &mut Group, arrivals: usize, late: usize) -> Option<usize> {
        let mut complete = None;
        for arrived in 1..=arrivals {
            group.join();
            complete = complete.or(group.is_complete().then_some(arrived));
        }
        group.start_question();
        for _ in 0..late {
            group.join();
        }
        group.end_question();
        complete
    }

    #[test]
    fn a_lone_sender_never_waits() {
        let mut group = Group::default();
        assert_eq!([(); 3].map(|()| round(&mut group, 1, 0)), [Some(1); 3]);
    }

    #[test]
    fn senders_that_came_apart_share_the_next_question() {
        let mut group = Group::default();
        assert_eq!(round(&mut group, 1, 7), Some(1));
        assert!(!group.is_complete());
        assert_eq!(round(&mut group, 1, 0), Some(1));
        assert_eq!(round(&mut group, 8, 0), Some(8));
    }

    #[test]
    fn senders_that_have_left_are_waited_for_once() {
        let mut group = Group::default();
        round(&mut group, 8, 0);
        assert_eq!([(); 2].map(|()| round(&mut group, 2, 0)), [None, Some(2)]);
    }
}
