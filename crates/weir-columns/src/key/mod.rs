//! Evaluates a table's partition key or sorting key over a block.
//!
//! Splitting and sorting are optimisations, so wherever the server's answer is in doubt the result
//! is `None`, and the work is left to the server.

mod arithmetic;
mod calendar;
mod call;
mod convert;
mod expr;
mod function;
mod numbers;
mod parse;
mod round;
mod sharding;
mod zone;

use std::collections::HashMap;

use self::arithmetic::{Modulo, Operator};
use self::expr::Expr;
use self::numbers::Numbers;
pub use self::sharding::ShardingKey;
use crate::block::Block;
use crate::column::Column;
use crate::sort::{Direction, SortKeys};
use crate::types::DataType;

/// A partition key or a sorting key.
#[derive(Clone, Debug)]
pub struct KeyExpr {
    parts: Vec<(Expr, Direction)>,
    server_zone: String,
}

impl KeyExpr {
    /// `text` is `system.tables.partition_key` or `sorting_key`. `None` if weir cannot evaluate it.
    ///
    /// The server may print `sorting_key` without its `DESC` marks. They are honoured if present.
    pub fn parse(text: &str, server_zone: &str) -> Option<Self> {
        Some(Self { parts: parse::key(text)?, server_zone: server_zone.to_owned() })
    }

    /// Rows rank as the server ranks them, and equal keys mean the same partition. `None` if the
    /// block lacks a column, a type does not fit, or the server would throw or might differ.
    pub fn sort_keys(&self, block: &Block) -> Option<SortKeys> {
        let keys = self.evaluate(block, Modulo::Current)?;
        // In a partition key the server reads `%` as `moduloLegacy`, whose narrower result can
        // wrap. The text does not say which key it is, so both readings must group rows alike.
        let has_modulo = self.nodes().any(|node| matches!(node, Expr::Binary(Operator::Modulo, _)));
        if has_modulo && !group_alike(&keys, &self.evaluate(block, Modulo::Legacy)?, block.rows()) {
            return None;
        }
        Some(keys)
    }

    /// The columns that the key reads, each once, in order of appearance.
    pub fn columns(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for node in self.nodes() {
            match node {
                Expr::Column(name) if !names.contains(&name.as_str()) => names.push(name.as_str()),
                _ => {}
            }
        }
        names
    }

    fn nodes(&self) -> impl Iterator<Item = &Expr> {
        let mut pending: Vec<_> = self.parts.iter().rev().map(|(part, _)| part).collect();
        std::iter::from_fn(move || {
            let node = pending.pop()?;
            match node {
                Expr::Tuple(items) => pending.extend(items.iter().rev()),
                Expr::Binary(_, operands) => pending.extend(operands.iter().rev()),
                Expr::Call { argument, .. } => pending.push(argument),
                _ => {}
            }
            Some(node)
        })
    }

    fn evaluate(&self, block: &Block, modulo: Modulo) -> Option<SortKeys> {
        let scope = Scope { block, server_zone: &self.server_zone, modulo };
        let parts = self.parts.iter().map(|(part, _)| scope.part(part));
        let parts = parts.collect::<Option<Vec<_>>>()?;
        let parts = parts.iter().zip(&self.parts).map(|(part, (_, direction))| match part {
            Part::Stored(data_type, column) => (*data_type, *column, *direction),
            Part::Computed(data_type, column) => (data_type, column, *direction),
        });
        Some(SortKeys::directed(&parts.collect::<Vec<_>>(), block.rows()))
    }
}

fn group_alike(first: &SortKeys, second: &SortKeys, rows: usize) -> bool {
    let (mut forth, mut back) = (HashMap::new(), HashMap::new());
    (0..rows).map(|row| (first.of(row), second.of(row))).all(|(one, other)| {
        *forth.entry(one).or_insert(other) == other && *back.entry(other).or_insert(one) == one
    })
}

/// The values of one part of a key.
enum Part<'a> {
    Stored(&'a DataType, &'a Column),
    Computed(DataType, Column),
}

struct Scope<'a> {
    block: &'a Block,
    server_zone: &'a str,
    modulo: Modulo,
}

impl<'a> Scope<'a> {
    fn part(&self, expr: &Expr) -> Option<Part<'a>> {
        if let Expr::Column(name) = expr {
            let (field, column) = self.block.column(name)?;
            return Some(Part::Stored(&field.data_type, column));
        }
        let (data_type, column) = self.numbers(expr)?.into_column()?;
        Some(Part::Computed(data_type, column))
    }

    fn numbers(&self, expr: &Expr) -> Option<Numbers> {
        let rows = self.block.rows();
        match expr {
            Expr::Column(name) => {
                let (field, column) = self.block.column(name)?;
                Numbers::read(&field.data_type, column)
            }
            Expr::Integer(value) => Numbers::literal(*value, rows),
            Expr::Float(value) => Some(Numbers::of_floats(vec![*value; rows])),
            Expr::Binary(operator, operands) => match &**operands {
                [left, Expr::Interval(unit, count)] => {
                    arithmetic::shift(*operator, self.numbers(left)?, unit.seconds()? * count)
                }
                [left, right] => {
                    operator.apply(self.numbers(left)?, self.numbers(right)?, self.modulo)
                }
            },
            Expr::Call { function, argument, zone } => {
                let argument = self.numbers(argument)?;
                let zone = zone.as_deref().or(argument.zone()).unwrap_or(self.server_zone);
                Some(function.apply(&argument, zone)?.with_nulls(argument.nulls))
            }
            Expr::Text(_) | Expr::Interval(..) | Expr::Tuple(_) => None,
        }
    }
}
