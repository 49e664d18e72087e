//! A parsed key expression.

use super::arithmetic::Operator;
use super::function::Function;
use super::round;

#[derive(Clone, Debug)]
pub(super) enum Expr {
    Column(String),
    Integer(i128),
    Float(f64),
    Text(String),
    Interval(round::Unit, i64),
    Tuple(Vec<Expr>),
    Binary(Operator, Box<[Expr; 2]>),
    Call { function: Function, argument: Box<Expr>, zone: Option<String> },
}
