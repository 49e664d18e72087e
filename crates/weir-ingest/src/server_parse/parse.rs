//! One INSERT that the server is to parse.

use weir_catalog::authorization::Schema;

use crate::admit::Admitted;
use crate::payload::Payload;

pub struct ServerParse<'a> {
    pub admitted: &'a Admitted<'a>,
    pub schema: &'a Schema,
    pub payload: Payload<'a>,
}
