//! What is done to the pipeline. Each scenario has its own topics, tables and weir.

mod bad_record;
mod debezium;
mod destroyed;
mod drain;
mod duplicates;
mod formats;
mod moving;
mod outages;

use std::fmt;

use anyhow::Result;
use clap::ValueEnum;

use super::rig::Rig;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Scenario {
    /// Both clients, three kinds of record, exactlyOnce on and off
    Formats,
    /// auto.evolve adds a column
    Evolve,
    /// An INSERT is stored and its reply never comes
    LostReply,
    /// The worker is killed before it commits offsets
    KilledWorker,
    /// The producer sends records twice
    ProducedTwice,
    /// The offsets are rewound
    Rewind,
    /// A bad record goes to the dead-letter topic
    BadRecord,
    /// weir is down for a while
    Restart,
    /// weir is killed and stopped again and again, with requests in flight
    Crashes,
    /// The deployment files' two instances run behind their balancer, and one is destroyed
    Destroyed,
    /// weir's journal reaches its quota
    FullJournal,
    /// A running connector moves onto weir and back
    Move,
    /// Debezium's flattened change events keep a table with `on_conflict`, also when they come again
    Debezium,
    /// Measures how fast a backlog drains
    Drain,
}

impl Scenario {
    pub fn run(self, rig: &Rig) -> Result<()> {
        match self {
            Self::Formats => formats::every_format(rig),
            Self::Evolve => formats::evolve(rig),
            Self::LostReply => duplicates::lost_reply(rig),
            Self::KilledWorker => duplicates::killed_worker(rig),
            Self::ProducedTwice => duplicates::produced_twice(rig),
            Self::Rewind => duplicates::rewind(rig),
            Self::BadRecord => bad_record::run(rig),
            Self::Restart => outages::restart(rig),
            Self::Crashes => outages::crashes(rig),
            Self::Destroyed => destroyed::run(rig),
            Self::FullJournal => outages::full_journal(rig),
            Self::Move => moving::run(rig),
            Self::Debezium => debezium::run(rig),
            Self::Drain => drain::run(rig),
        }
    }
}

/// As on the command line.
impl fmt::Display for Scenario {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}
