//! One line of a scripted scenario.

use crate::fault::Fault;
use crate::row::Row;
use crate::servers::Trap;
use crate::time::Time;

#[derive(Clone, Debug)]
pub enum Step {
    /// A client sends rows to an instance, without a token. Their `time` and `serial` are filled
    /// in.
    Send(usize, Vec<Row>),
    /// It befalls the next INSERT that no earlier trap does, on whichever replica.
    Trap(Trap),
    Fault {
        fault: Fault,
        host: usize,
        replica: usize,
        length: Time,
    },
}
