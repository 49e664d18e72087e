//! The packets that open a connection.

use std::fmt;

use weir_columns::{Cursor, DecodeError, Put};

use crate::{Feature, Revision};

#[derive(Clone, PartialEq, Eq)]
pub struct ClientHello {
    pub name: String,
    pub version: [u64; 2],
    pub revision: Revision,
    pub database: String,
    pub user: String,
    pub password: Vec<u8>,
}

impl ClientHello {
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        out.put_string(&self.name);
        self.version.iter().for_each(|part| out.put_varint(*part));
        out.put_varint(self.revision.0);
        out.put_string(&self.database);
        out.put_string(&self.user);
        out.put_string(&self.password);
    }

    pub(crate) fn decode(input: &mut Cursor<'_>) -> Result<Self, DecodeError> {
        Ok(Self {
            name: input.text()?.to_owned(),
            version: [input.varint()?, input.varint()?],
            revision: Revision(input.varint()?),
            database: input.text()?.to_owned(),
            user: input.text()?.to_owned(),
            password: input.string()?.to_vec(),
        })
    }

    /// What a client sends after the server's Hello. It has no packet code.
    pub fn encode_addendum(revision: Revision, quota_key: &[u8], out: &mut Vec<u8>) {
        if revision.has(Feature::HelloAddendum) {
            out.put_string(quota_key);
        }
    }

    /// Returns the quota key.
    pub fn decode_addendum(
        revision: Revision,
        input: &mut Cursor<'_>,
    ) -> Result<Vec<u8>, DecodeError> {
        if !revision.has(Feature::HelloAddendum) {
            return Ok(Vec::new());
        }
        input.atomically(|input| input.string().map(<[u8]>::to_vec))
    }
}

/// Leaves out the password.
impl fmt::Debug for ClientHello {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("ClientHello");
        fields.field("name", &self.name).field("user", &self.user).finish_non_exhaustive()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServerHello {
    pub name: String,
    pub version: [u64; 3],
    pub revision: Revision,
    pub time_zone: String,
    pub display_name: String,
}

impl ServerHello {
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        let [major, minor, patch] = self.version;
        out.put_string(&self.name);
        [major, minor, self.revision.0].into_iter().for_each(|part| out.put_varint(part));
        out.put_string(&self.time_zone);
        out.put_string(&self.display_name);
        out.put_varint(patch);
    }

    pub(crate) fn decode(input: &mut Cursor<'_>) -> Result<Self, DecodeError> {
        let name = input.text()?.to_owned();
        let (major, minor, revision) = (input.varint()?, input.varint()?, input.varint()?);
        if Revision(revision) < Revision::OLDEST {
            return Err(DecodeError::invalid(
                "the server is too old: weir needs ClickHouse 24.8 or later",
            ));
        }
        Ok(Self {
            name,
            revision: Revision(revision),
            time_zone: input.text()?.to_owned(),
            display_name: input.text()?.to_owned(),
            version: [major, minor, input.varint()?],
        })
    }
}
