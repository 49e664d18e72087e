//! The packets that open a connection.

use std::fmt;

use weir_columns::{Cursor, DecodeError, Put};

use crate::{Feature, Revision};

/// weir frames no packets in chunks. Said so, the other side must do without them too.
const NOT_CHUNKED: &str = "notchunked";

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
        if revision.has(Feature::Chunking) {
            [NOT_CHUNKED; 2].iter().for_each(|each_way| out.put_string(each_way));
        }
        if revision.has(Feature::ParallelReplicasVersion) {
            out.put_varint(0);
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
        input.atomically(|input| {
            let quota_key = input.string()?.to_vec();
            if revision.has(Feature::Chunking) && [input.text()?, input.text()?] != [NOT_CHUNKED; 2]
            {
                return Err(DecodeError::invalid("the client insists on chunked packets"));
            }
            if revision.has(Feature::ParallelReplicasVersion) {
                input.varint()?;
            }
            Ok(quota_key)
        })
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
    pub(crate) fn encode(&self, client: Revision, out: &mut Vec<u8>) {
        let has = |feature| self.revision.min(client).has(feature);
        let [major, minor, patch] = self.version;
        out.put_string(&self.name);
        [major, minor, self.revision.0].into_iter().for_each(|part| out.put_varint(part));
        if has(Feature::ParallelReplicasVersion) {
            out.put_varint(0);
        }
        out.put_string(&self.time_zone);
        out.put_string(&self.display_name);
        out.put_varint(patch);
        if has(Feature::Chunking) {
            [NOT_CHUNKED; 2].iter().for_each(|each_way| out.put_string(each_way));
        }
        // The server checks its rules for passwords itself, and the nonce is for other servers.
        if has(Feature::PasswordRules) {
            out.put_varint(0);
        }
        if has(Feature::Nonce) {
            out.put_u64(0);
        }
    }

    /// Its fields are those of the lower of its own revision and the client's.
    pub(crate) fn decode(input: &mut Cursor<'_>, client: Revision) -> Result<Self, DecodeError> {
        let name = input.text()?.to_owned();
        let (major, minor, revision) =
            (input.varint()?, input.varint()?, Revision(input.varint()?));
        if revision < Revision::OLDEST {
            return Err(DecodeError::invalid(
                "the server is too old: weir needs ClickHouse 24.8 or later",
            ));
        }
        let has = |feature| revision.min(client).has(feature);
        if has(Feature::ParallelReplicasVersion) {
            input.varint()?;
        }
        let (time_zone, display_name) = (input.text()?.to_owned(), input.text()?.to_owned());
        let version = [major, minor, input.varint()?];
        if has(Feature::Chunking) && [input.text()?, input.text()?].contains(&"chunked") {
            return Err(DecodeError::invalid("the server insists on chunked packets"));
        }
        if has(Feature::PasswordRules) {
            (0..input.size()?).try_for_each(|_| input.string().and(input.string()).map(drop))?;
        }
        if has(Feature::Nonce) {
            input.u64()?;
        }
        Ok(Self { name, version, revision, time_zone, display_name })
    }
}
