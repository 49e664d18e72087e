//! Merges, which each replica carries out in its own time. They rename rows and combine none, so
//! that the checks can still count every copy.

use super::part::{Merge, Part, PartName, Standing};
use super::table::Table;
use crate::random::any;
use crate::time::Time;

/// The default of `old_parts_lifetime` is 480 s, but servers are also run with much less.
const OLD_PARTS_LIFETIMES: [Time; 3] = [5000, 60_000, 480_000];

/// A line of `system.parts`.
#[derive(Debug)]
pub(crate) struct Listed {
    pub name: PartName,
    pub rows: usize,
    pub active: bool,
}

impl Table {
    /// Assigns a merge of the newest parts of a partition. It stops short of a part that still has
    /// to be committed or to get its `copies`, but spans one that Keeper has never heard of.
    pub(super) fn assign_merge(&mut self, partition: &str, copies: usize, now: Time) {
        let is_ready = |part: &&Part| match part.standing {
            Standing::Committed => part.holders.count_ones() as usize >= copies,
            Standing::Uncommitted(None) => true,
            Standing::Uncommitted(Some(_)) | Standing::Lost(_) => false,
        };
        let parts = self.parts.iter().filter(|part| part.name.partition == partition);
        let ready = parts.take_while(|part| is_ready(part) && !part.pre_active);
        let committed: Vec<_> = ready.filter(|part| part.is_committed()).collect();
        let planned = |part: &&Part| self.covering(&part.name, |_| true).clone();
        let mut sources: Vec<_> = committed.iter().map(planned).collect();
        sources.dedup();
        let sources = &sources[sources.len().saturating_sub(any(&[2, 2, 5]))..];
        if let [first, .., last] = sources {
            let level = sources.iter().map(|source| source.level).max().unwrap_or(0) + 1;
            self.merges.push(Merge {
                name: PartName { max_block: last.max_block, level, ..first.clone() },
                due: now + any(&[1, 50, 3000]),
                old_parts_lifetime: any(&OLD_PARTS_LIFETIMES),
                done_at: vec![None; committed[0].fetch_at.len()],
            });
        }
    }

    /// Each of the `workers` carries out the merges whose sources it has. The result replaces an
    /// uncommitted part between them.
    pub(super) fn run_merges(&mut self, workers: u8, now: Time) {
        for Merge { name, due, done_at, .. } in &mut self.merges {
            for (replica, done_at) in done_at.iter_mut().enumerate() {
                if done_at.is_some() || *due > now || workers >> replica & 1 == 0 {
                    continue;
                }
                let is_source = |part: &&Part| part.is_committed() && name.covers(&part.name);
                if self.parts.iter().filter(is_source).all(|part| part.is_on(replica)) {
                    *done_at = Some(now);
                    self.parts.retain(|part| {
                        part.is_committed() || !part.is_on(replica) || !name.covers(&part.name)
                    });
                }
            }
        }
    }

    pub(super) fn forget_merges(&mut self, replica: usize) {
        self.merges.iter_mut().for_each(|merge| merge.done_at[replica] = None);
    }

    /// A later merge covers an earlier one or lies beside it, so the last match is the widest.
    fn covering<'a>(&'a self, name: &'a PartName, counts: impl Fn(&Merge) -> bool) -> &'a PartName {
        let merge = self.merges.iter().rfind(|merge| merge.name.covers(name) && counts(merge));
        merge.map_or(name, |merge| &merge.name)
    }

    /// The active part in which a replica shows the rows of `part`.
    pub fn active_name<'a>(&'a self, part: &'a Part, replica: usize) -> &'a PartName {
        self.covering(&part.name, |merge| merge.done_at[replica].is_some())
    }

    /// What `system.parts` shows on a replica.
    pub fn list(&self, replica: usize, now: Time) -> Vec<Listed> {
        let written = || self.parts.iter().filter(|part| part.shows_on(1 << replica));
        let merged =
            || self.merges.iter().filter_map(|merge| Some((merge, merge.done_at[replica]?)));
        let line = |name: &PartName| {
            let successor =
                merged().find(|(merge, _)| merge.name != *name && merge.name.covers(name));
            let is_gone = successor.is_some_and(|(merge, at)| now >= at + merge.old_parts_lifetime);
            let sources = written().filter(|part| name.covers(&part.name));
            let rows = sources.map(|part| part.rows.len()).sum();
            (!is_gone).then(|| Listed { name: name.clone(), rows, active: successor.is_none() })
        };
        let names = written().map(|part| &part.name).chain(merged().map(|(merge, _)| &merge.name));
        names.filter_map(line).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::row::Row;
    use crate::scenario::Engine;

    fn write(table: &mut Table, partition: &str, standing: Standing) {
        let holders = if standing == Standing::Committed { 0b11 } else { 0b01 };
        let name = table.next_name(partition.into());
        table.parts.push(Part {
            name,
            host: 0,
            query_id: String::new(),
            token: String::new(),
            rows: vec![Row::default()],
            standing,
            pre_active: false,
            checked_at: Time::MAX,
            holders,
            past_holders: holders,
            fetch_at: vec![0; 2],
            stray: false,
        });
    }

    fn lines(table: &Table, replica: usize, now: Time) -> Vec<String> {
        let line = |listed: Listed| format!("{} {} {}", listed.name, listed.rows, listed.active);
        table.list(replica, now).into_iter().map(line).collect()
    }

    #[test]
    fn parts_are_numbered_as_the_server_numbers_them() {
        for (engine, replicated, names) in [
            (Engine::Plain, false, ["0_1_1_0 1 true", "1_2_2_0 1 true"]),
            (Engine::Summing, true, ["0_0_0_1 1 true", "1_0_0_1 1 true"]),
        ] {
            let mut table = Table::new(engine, 0, replicated);
            ["0", "1"]
                .iter()
                .for_each(|partition| write(&mut table, partition, Standing::Committed));
            assert_eq!(lines(&table, 0, 0), names);
        }
    }

    #[test]
    fn a_merge_replaces_an_uncommitted_part_and_leaves_its_sources_listed_for_a_while() {
        let mut table = Table::new(Engine::Plain, 0, true);
        for standing in [Standing::Committed, Standing::Uncommitted(None), Standing::Committed] {
            write(&mut table, "all", standing);
        }
        table.assign_merge("all", 2, 0);
        table.run_merges(0b01, 3000);
        let merged = ["all_0_0_0 1 false", "all_2_2_0 1 false", "all_0_2_1 2 true"];
        assert_eq!(lines(&table, 0, 3000), merged);
        assert_eq!(lines(&table, 1, 3000), ["all_0_0_0 1 true", "all_2_2_0 1 true"]);
        assert_eq!(lines(&table, 0, 500_000), merged[2..]);
    }
}
