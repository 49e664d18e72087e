//! The types of `Dynamic` values.

use std::collections::HashMap;
use std::rc::Rc;

use super::type_code;
use crate::cursor::{Cursor, DecodeError};
use crate::type_name::TypeError;
use crate::types::DataType;

#[derive(Debug)]
pub struct Member {
    pub name: String,
    /// What stands for the type at the start of a cell.
    pub code: Vec<u8>,
    pub data_type: DataType,
}

/// Those that one reader has met.
#[derive(Default)]
pub(super) struct Members(HashMap<String, Rc<Member>>);

impl Members {
    pub fn named(&mut self, name: &str, input: &mut Cursor<'_>) -> Result<Rc<Member>, DecodeError> {
        if let Some(known) = self.0.get(name) {
            return Ok(known.clone());
        }
        let data_type: DataType = name.parse()?;
        if !data_type.can_be_member() {
            return Err(TypeError(format!("{name:.200} inside Dynamic")).into());
        }
        input.expand(size_of::<Member>() + 3 * name.len() + data_type.inner_bytes())?;
        let member =
            Rc::new(Member { name: name.into(), code: type_code::encode(name), data_type });
        self.0.insert(name.into(), member.clone());
        Ok(member)
    }

    /// Reads a type in its binary encoding. `None` stands for NULL.
    pub fn read(&mut self, input: &mut Cursor<'_>) -> Result<Option<Rc<Member>>, DecodeError> {
        match &*type_code::decode(input)? {
            "Nothing" => Ok(None),
            name => self.named(name, input).map(Some),
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}
