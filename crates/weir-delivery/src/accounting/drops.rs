//! The latest rows that did not reach the table, and why. It lives in memory alone.

use std::collections::VecDeque;

pub(crate) const DROPS_MAX: usize = 1000;
/// The most that is kept of a key or a token.
const TEXT_BYTES_MAX: usize = 300;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DropReason {
    /// The table has the key, with the same content.
    Duplicate,
    /// The table has a higher version.
    Stale,
    /// The whole INSERT had come before.
    Repeat,
    /// The key or the token is taken by other content.
    Conflict,
    /// ClickHouse would not take the rows.
    Refused,
}

impl DropReason {
    pub fn name(self) -> &'static str {
        match self {
            Self::Duplicate => "duplicate",
            Self::Stale => "stale",
            Self::Repeat => "repeat",
            Self::Conflict => "conflict",
            Self::Refused => "refused",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dropped {
    pub at_ms: u64,
    /// Empty if the rows went without a look at their key.
    pub key: String,
    pub rows: usize,
    pub token: String,
    pub reason: DropReason,
    /// The dead letter that holds the rows.
    pub letter: Option<String>,
    /// The rows were forwarded all the same.
    pub shadow: bool,
}

impl Dropped {
    pub(crate) fn new(at_ms: u64, reason: DropReason, token: &[u8], rows: usize) -> Self {
        let token = String::from_utf8_lossy(&token[..token.len().min(2 * TEXT_BYTES_MAX)]).into();
        Self { at_ms, key: String::new(), rows, token, reason, letter: None, shadow: false }
    }
}

/// Oldest first.
#[derive(Default)]
pub(crate) struct Drops(VecDeque<Dropped>);

impl Drops {
    pub fn extend(&mut self, drops: impl IntoIterator<Item = Dropped>) {
        for mut dropped in drops {
            [&mut dropped.key, &mut dropped.token].into_iter().for_each(shorten);
            if self.0.len() == DROPS_MAX {
                self.0.pop_front();
            }
            self.0.push_back(dropped);
        }
    }

    pub fn newest_first(&self) -> Vec<Dropped> {
        self.0.iter().rev().cloned().collect()
    }
}

fn shorten(text: &mut String) {
    if text.len() > TEXT_BYTES_MAX {
        *text = format!("{}…", &text[..text.floor_char_boundary(TEXT_BYTES_MAX)]);
    }
}
