//! The changes that an operator makes to a table in use.

use fastrand::Rng;

use super::pick;
use super::table::{Column, Table};

pub enum Effect {
    ChangesColumns,
    /// The rows of one day, or all.
    RemovesRows(Option<u8>),
}

pub struct Migration {
    pub statements: Vec<String>,
    pub effect: Effect,
}

impl Migration {
    /// Changes `table` to what the statements will make it.
    pub fn new(rng: &mut Rng, table: &mut Table) -> Self {
        let position = |name: &str| table.columns.iter().position(|column| column.name == name);
        let (old, at) = (position("old"), position("at").expect("no migration drops it"));
        let change = match (rng.u8(..7), old) {
            (0, _) => return Self::removal(table, None),
            (1 | 2, _) => return Self::removal(table, Some(rng.u8(..2))),
            (3, Some(old)) => format!("DROP COLUMN {}", table.columns.remove(old).name),
            (4, Some(old)) if table.columns[old].type_name == "UInt32" => modify(
                &mut table.columns[old],
                pick(rng, &["UInt64", "String", "Nullable(UInt32)"]),
            ),
            (5, _) => modify(&mut table.columns[at], "DateTime64(3)"),
            _ => add(rng, table),
        };
        let statements = vec![format!("ALTER TABLE {} {change}", table.name)];
        Self { statements, effect: Effect::ChangesColumns }
    }

    /// The targets lose the same rows. Otherwise their windows would keep a reload out of them.
    fn removal(table: &Table, day: Option<u8>) -> Self {
        let statement = |(name, _)| match day {
            Some(day) => format!("ALTER TABLE {name} DROP PARTITION {day}"),
            None => format!("TRUNCATE TABLE {name}"),
        };
        let statements = table.stores().into_iter().map(statement).collect();
        Self { statements, effect: Effect::RemovesRows(day) }
    }
}

fn modify(column: &mut Column, type_name: &'static str) -> String {
    column.type_name = type_name;
    format!("MODIFY COLUMN {} {type_name}", column.name)
}

/// A column in the middle moves those behind it, which matters to the formats without names.
fn add(rng: &mut Rng, table: &mut Table) -> String {
    let name = format!("added{}", rng.u32(..));
    let (type_name, default) =
        pick(rng, &[("UInt32", "DEFAULT 9"), ("String", ""), ("UInt64", "DEFAULT id + 1")]);
    let at = pick(rng, &[1, table.columns.len()]);
    let change =
        format!("ADD COLUMN {name} {type_name} {default} AFTER {}", table.columns[at - 1].name);
    table.columns.insert(at, Column { name, type_name, default });
    change
}
