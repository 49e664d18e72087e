//! What a replica computes from rows that it is not to store.

use weir_columns::{Block, Column, Field};
use weir_upstream::{Computation, DryRun, Error};
use weir_wire::Code;

use crate::row::{Flaw, Row, block, cell, cells, field};
use crate::world::World;

impl World {
    pub(super) fn dry_run(&self, run: &DryRun<'_>) -> Result<Block, Error> {
        let serials = cells(run.block, "serial").into_iter();
        let rows: Vec<_> = serials.map(|at| self.history.rows[at as usize]).collect();
        match run.computation {
            Computation::Derive(fields) if rows.is_empty() => {
                Ok(block(fields.to_vec(), &vec![Row::default(); run.block.rows()]))
            }
            Computation::Derive(fields) => Ok(block(fields.to_vec(), &rows)),
            Computation::Convert(fields) => {
                Ok(fields.iter().map(|field| converted(run.block, field)).collect())
            }
            Computation::PartitionIds => {
                let day = |day| Row { day, ..Row::default() };
                let ids = cells(run.block, "day").into_iter();
                Ok(one_column("String", ids.map(|id| self.scenario.partition_id(&day(id)))))
            }
            Computation::Table => {
                let numbers = rows.iter().map(|row| self.broken_constraint(row));
                let numbers = numbers.collect::<Result<Vec<_>, _>>()?;
                Ok(one_column("UInt16", numbers.into_iter().map(u16::to_le_bytes)))
            }
            Computation::Output(..) => unreachable!("no scenario has a Null table"),
            Computation::Views([]) => Ok(Block::default()),
            Computation::Views(_) => {
                self.refuse_flawed(&rows, Flaw::BreaksView).map(|()| Block::default())
            }
        }
    }

    /// A condition that is false can be selected. An expression that throws ends the query.
    fn broken_constraint(&self, row: &Row) -> Result<u16, Error> {
        match self.refuse_flawed(&[*row], Flaw::BreaksConstraint) {
            Err(error) if error.code() == Some(Code::VIOLATED_CONSTRAINT) => Ok(1),
            other => other.map(|()| 0),
        }
    }
}

fn converted(from: &Block, to: &Field) -> (Field, Column) {
    let mut column = Column::new(&to.data_type);
    let width = to.data_type.width().expect("every column has a fixed width");
    for row in 0..from.rows() {
        let value = cell(from, &to.name, row).expect("the block has the column to convert");
        column.push_scalar(&value.to_le_bytes()[..width]);
    }
    (to.clone(), column)
}

fn one_column(type_name: &str, values: impl Iterator<Item = impl AsRef<[u8]>>) -> Block {
    let field = field("result", type_name);
    let mut column = Column::new(&field.data_type);
    values.for_each(|value| column.push_scalar(value.as_ref()));
    [(field, column)].into_iter().collect()
}
