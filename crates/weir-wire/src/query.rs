//! The Query packet.

use std::collections::HashSet;

use weir_columns::{Cursor, DecodeError, Put};

use crate::{Feature, Revision};

const SETTINGS_MAX: usize = 10_000;
const CUSTOM_FLAG: u64 = 2;
const STAGE_COMPLETE: u64 = 2;
const NO_QUERY: u8 = 0;
const INITIAL_QUERY: u8 = 1;
const SECONDARY_QUERY: u8 = 2;
const INTERFACE_TCP: u8 = 1;
const INTERFACE_HTTP: u8 = 2;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Query {
    pub id: Vec<u8>,
    /// Kept as it came, so it fits only the revision that it was made or read with.
    client_info: Vec<u8>,
    pub settings: Vec<Setting>,
    stage: u64,
    /// Whether this query's Data packets are compressed, in both directions.
    pub compressed: bool,
    /// Not always UTF-8: rows may follow the statement.
    pub text: Vec<u8>,
    /// Each value is a quoted SQL string.
    pub parameters: Vec<Setting>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    pub name: String,
    pub flags: u64,
    pub value: SettingValue,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SettingValue {
    Text(Vec<u8>),
    /// A varint, before [`Feature::TextSettings`].
    Number(u64),
}

impl Setting {
    /// A setting that a server ignores if it does not know it, from [`Feature::TextSettings`] on.
    pub fn text(name: &str, value: &str) -> Self {
        Self { name: name.to_owned(), flags: 0, value: SettingValue::Text(value.into()) }
    }

    /// A setting that only `getSetting()` reads. `literal` is its value as `system.settings` would
    /// dump it, such as `'text'` or `UInt64_7`.
    pub fn custom(name: &str, literal: &str) -> Self {
        Self { flags: CUSTOM_FLAG, ..Self::text(name, literal) }
    }

    pub fn number(name: &str, value: u64) -> Self {
        Self { name: name.to_owned(), flags: 0, value: SettingValue::Number(value) }
    }

    fn encode_all(settings: &[Self], revision: Revision, out: &mut Vec<u8>) {
        let as_text = revision.has(Feature::TextSettings);
        for setting in settings {
            out.put_string(&setting.name);
            if as_text {
                out.put_varint(setting.flags);
            }
            match &setting.value {
                SettingValue::Text(text) => out.put_string(text),
                SettingValue::Number(number) if as_text => out.put_string(number.to_string()),
                SettingValue::Number(number) => out.put_varint(*number),
            }
        }
        out.put_string("");
    }

    fn decode_all(
        input: &mut Cursor<'_>,
        revision: Revision,
        text_settings: &HashSet<String>,
    ) -> Result<Vec<Self>, DecodeError> {
        let as_text = revision.has(Feature::TextSettings);
        let mut settings = Vec::new();
        while settings.len() < SETTINGS_MAX {
            let name = input.text()?.to_owned();
            if name.is_empty() {
                return Ok(settings);
            }
            let flags = if as_text { input.varint()? } else { 0 };
            let value = if as_text || text_settings.contains(&name) {
                SettingValue::Text(input.string()?.to_vec())
            } else {
                SettingValue::Number(input.varint()?)
            };
            settings.push(Self { name, flags, value });
        }
        Err(DecodeError::invalid("a query has too many settings"))
    }
}

impl Query {
    /// A query of weir's own, with compressed data.
    pub fn new(revision: Revision, id: &str, text: &str, settings: Vec<Setting>) -> Self {
        Self {
            id: id.into(),
            client_info: own_client_info(revision, None),
            settings,
            stage: STAGE_COMPLETE,
            compressed: true,
            text: text.into(),
            parameters: Vec::new(),
        }
    }

    /// Makes `currentUser()` return `user`, as in a query that a Distributed table forwards. The
    /// query still has the rights of the account that is logged in.
    pub fn with_initial_user(self, revision: Revision, user: &str) -> Self {
        Self { client_info: own_client_info(revision, Some(user)), ..self }
    }

    /// Another statement from the same client, with the same settings and parameters.
    pub fn with_text(&self, text: impl Into<Vec<u8>>) -> Self {
        Self {
            id: Vec::new(),
            client_info: self.client_info.clone(),
            settings: self.settings.clone(),
            stage: STAGE_COMPLETE,
            compressed: self.compressed,
            text: text.into(),
            parameters: self.parameters.clone(),
        }
    }

    pub(crate) fn encode(&self, revision: Revision, out: &mut Vec<u8>) {
        out.put_string(&self.id);
        out.extend_from_slice(&self.client_info);
        Setting::encode_all(&self.settings, revision, out);
        if revision.has(Feature::ExternalRoles) {
            out.put_string("");
        }
        if revision.has(Feature::InterserverSecret) {
            out.put_string("");
        }
        out.put_varint(self.stage);
        out.put_varint(self.compressed.into());
        out.put_string(&self.text);
        if revision.has(Feature::Parameters) {
            Setting::encode_all(&self.parameters, revision, out);
        }
    }

    pub(crate) fn decode(
        input: &mut Cursor<'_>,
        revision: Revision,
        text_settings: &HashSet<String>,
    ) -> Result<Self, DecodeError> {
        let id = input.string()?.to_vec();
        let start = input.rest();
        skip_client_info(input, revision)?;
        let client_info = start[..start.len() - input.rest().len()].to_vec();
        let settings = Setting::decode_all(input, revision, text_settings)?;
        if revision.has(Feature::ExternalRoles) {
            input.string()?;
        }
        if revision.has(Feature::InterserverSecret) {
            input.string()?;
        }
        let (stage, compressed) = (input.varint()?, input.varint()? != 0);
        let text = input.string()?.to_vec();
        let parameters = if revision.has(Feature::Parameters) {
            Setting::decode_all(input, revision, text_settings)?
        } else {
            Vec::new()
        };
        Ok(Self { id, client_info, settings, stage, compressed, text, parameters })
    }
}

fn own_client_info(revision: Revision, initial_user: Option<&str>) -> Vec<u8> {
    let zeros = |feature, bytes| vec![0; if revision.has(feature) { bytes } else { 0 }];
    let mut out = vec![initial_user.map_or(INITIAL_QUERY, |_| SECONDARY_QUERY)];
    [initial_user.unwrap_or(""), "", "0.0.0.0:0"]
        .iter()
        .for_each(|initial| out.put_string(initial));
    out.extend(zeros(Feature::QueryStartTime, 8));
    out.push(INTERFACE_TCP);
    ["", "", "weir"].iter().for_each(|user_host_client| out.put_string(user_host_client));
    [0, 0, revision.0].into_iter().for_each(|version| out.put_varint(version));
    out.put_string(""); // quota key
    out.extend(zeros(Feature::DistributedDepth, 1));
    out.put_varint(0); // patch version
    out.extend(zeros(Feature::TraceContext, 1));
    out.extend(zeros(Feature::ParallelReplicas, 3));
    out
}

fn skip_client_info(input: &mut Cursor<'_>, revision: Revision) -> Result<(), DecodeError> {
    let strings = |input: &mut Cursor<'_>, n| (0..n).try_for_each(|_| input.string().map(drop));
    let varints = |input: &mut Cursor<'_>, n| (0..n).try_for_each(|_| input.varint().map(drop));
    let one_if = |feature| usize::from(revision.has(feature));
    if input.u8()? == NO_QUERY {
        return Ok(());
    }
    strings(input, 3)?; // the initial user, query id and address
    input.take(8 * one_if(Feature::QueryStartTime))?;
    let interface = input.u8()?;
    if interface == INTERFACE_TCP {
        strings(input, 3)?; // the OS user, host and client
        varints(input, 3)?; // its version
    } else if interface == INTERFACE_HTTP {
        input.u8()?; // the method, then the user agent
        strings(input, 1 + one_if(Feature::ForwardedFor) + one_if(Feature::Referer))?;
    }
    strings(input, 1)?; // the quota key
    varints(input, one_if(Feature::DistributedDepth) + usize::from(interface == INTERFACE_TCP))?;
    if revision.has(Feature::TraceContext) && input.u8()? != 0 {
        input.take(16 + 8)?; // the trace and span ids, then their state and flags
        strings(input, 1)?;
        input.u8()?;
    }
    varints(input, 3 * one_if(Feature::ParallelReplicas))
}
