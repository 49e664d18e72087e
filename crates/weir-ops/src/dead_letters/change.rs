//! `replay` and `drop`.

use std::collections::{BTreeSet, HashSet};
use std::io::{Write, stdout};
use std::time::Duration;

use anyhow::Context;

use super::find::{Choice, Letter};
use super::read;
use crate::control::post_until_done;
use crate::outcome::{Outcome, Usage};
use crate::output::{counted, printable};
use crate::runtime::block_on;

/// How delivery marks rows that it refused after a send whose outcome was lost.
const MAY_BE_STORED: &str = "the table may hold these rows";

pub fn replay(choice: &Choice, force: bool) -> anyhow::Result<Outcome> {
    let admin = choice.place.admin()?;
    let (before, letters) = (choice.place.letters()?, choice.letters()?);
    let mut rows = 0;
    for letter in &letters {
        let content = letter.read()?;
        if content.reason.contains(MAY_BE_STORED) && !force {
            let why = "its table may already hold its rows. Look for them, then give --force";
            return Err(
                Usage(format!("nothing was replayed, because of {}: {why}", letter.id)).into()
            );
        }
        rows += content.rows.rows() as u64;
    }
    let tables = BTreeSet::from_iter(letters.iter().map(|letter| &letter.table));
    block_on(async {
        for letter in &letters {
            let id = &letter.id;
            letter.post(&admin, "/dead-letters/replay").await.context(format!("letter {id}"))?;
            say(&format!("replayed {id}"));
        }
        for table in &tables {
            let flushed = post_until_done(
                &admin,
                "/flush",
                (Some(table), choice.place.local),
                Duration::ZERO,
            )
            .await;
            flushed.context("the rows are back in the journal, and not delivered yet")?;
        }
        Ok(())
    })?;
    let known = HashSet::<&str>::from_iter(before.iter().map(|letter| letter.id.as_str()));
    let mut new = choice.place.letters()?;
    new.retain(|letter| tables.contains(&letter.table) && !known.contains(letter.id.as_str()));
    let (rows, came_back) = (counted(rows, "row"), counted(new.len() as u64, "new letter"));
    say(&format!("{rows} went through delivery again, which left {came_back}"));
    read::list(&new, false)?;
    Ok(Outcome::found(!new.is_empty()))
}

pub fn drop(letters: &[Letter], confirmed: bool) -> anyhow::Result<()> {
    if !confirmed && !letters.is_empty() {
        // A damaged letter has been reported, and may be dropped like any other.
        let _ = read::list(letters, false);
        let these = counted(letters.len() as u64, "letter");
        let message =
            format!("nothing was dropped. To lose the rows of {these} for good, add --yes");
        return Err(Usage(message).into());
    }
    for letter in letters {
        letter.remove()?;
        say(&format!("dropped {} of {}", letter.id, letter.table));
    }
    Ok(())
}

/// Ignores a closed standard output, which must not stop the work halfway.
fn say(line: &str) {
    let _ = writeln!(stdout(), "{}", printable(line));
}
