//! The limits on what an INSERT holds.

use weir_catalog::Refusal;
use weir_columns::Block;
use weir_config::Limits;
use weir_wire::Code;

/// For a request that no retry will get through.
pub fn past(what: &str, limit: &str) -> Refusal {
    Refusal::new(Code::LIMIT_EXCEEDED, format!("{what} is past [limits] {limit}"))
}

pub fn check(limits: &Limits, block: &Block) -> Result<(), Refusal> {
    if block.fields.len() > limits.max_columns {
        return Err(past("the number of columns", "max_columns"));
    }
    if block.fields.iter().any(|field| field.data_type.depth() > limits.max_nesting) {
        return Err(past("a column's type", "max_nesting"));
    }
    let most = limits.max_string_bytes;
    if block.byte_size() > most && block.longest_string() > most {
        return Err(past("a string", "max_string_bytes"));
    }
    Ok(())
}
