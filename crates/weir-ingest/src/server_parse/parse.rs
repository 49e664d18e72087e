//! One INSERT that the server is to parse.

use weir_catalog::authorization::Schema;

use crate::admit::Admitted;
use crate::payload::Unparsed;

pub struct ServerParse<'a> {
    pub admitted: &'a Admitted<'a>,
    pub schema: &'a Schema,
    pub payload: Unparsed<'a>,
}
