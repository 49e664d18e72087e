//! The statement of a request, from its URL and its body.

use std::sync::Arc;

use memchr::memmem;
use tokio::task::block_in_place;
use weir_catalog::Refusal;
use weir_formats::sql::{Outline, Scan, outline};
use weir_ingest::{Budget, INLINE_BYTES_MAX, Reservation, cost};

use crate::content::{BodyError, content, is_compressed};
use crate::parameters::query_parameters;
use crate::request::Head;
use crate::upload::Upload;

pub struct Statement {
    /// The SQL and any data after it, as far as they are known.
    pub text: Vec<u8>,
    pub whole: Result<(), BodyError>,
    pub scan: Arc<Scan>,
    /// Covers the text, and the work of taking it as an INSERT.
    pub reservation: Reservation,
    parameters: Vec<(String, String)>,
}

impl Statement {
    /// Reads and decodes at most `bytes_max` of the body. The caller holds no reservation in the
    /// budget, which this might wait for.
    pub async fn read(
        budget: &Budget,
        head: &Head,
        upload: &mut Upload,
        bytes_max: usize,
    ) -> Result<Self, Refusal> {
        upload.read(bytes_max).await?;
        let body = if is_compressed(head) { bytes_max } else { upload.raw().len().min(bytes_max) };
        let reservation =
            budget.take(cost(body + head.parameter("query").map_or(0, <[u8]>::len))).await?;
        let work = || Self::new(head, upload, bytes_max, reservation);
        let mut statement = if body > INLINE_BYTES_MAX { block_in_place(work) } else { work() };
        statement.reservation.shrink(cost(statement.text.len()));
        Ok(statement)
    }

    pub fn is_long(&self) -> bool {
        matches!(self.whole, Err(BodyError::TooLong))
    }

    /// Keeps only the SQL, which ends at `offset`, and gives back the memory.
    pub fn forget_data(&mut self, offset: usize) {
        self.text.truncate(offset);
        self.text.shrink_to_fit();
        self.reservation.shrink(0);
    }

    fn new(head: &Head, upload: &Upload, bytes_max: usize, reservation: Reservation) -> Self {
        let query = head.parameter("query").unwrap_or_default();
        let mut text = Vec::with_capacity(query.len() + 1 + upload.raw().len().min(bytes_max));
        text.extend_from_slice(query);
        let mut fields = Vec::new();
        let whole = if let Some(boundary) = head.form_boundary() {
            let mut form = Vec::new();
            let whole = content(head, upload, bytes_max, &mut form);
            fields = form_fields(&form, boundary);
            text.extend(fields.iter().filter(|(name, _)| name == "query").flat_map(|(_, sql)| sql));
            whole
        } else {
            text.extend((!text.is_empty()).then_some(b'\n'));
            content(head, upload, bytes_max, &mut text)
        };
        let fields = fields.iter().map(|(name, value)| (name.as_str(), &value[..]));
        let parameters = query_parameters(head.parameters.iter().chain(fields));
        let scan = head.last_scan.lock().scan(&text, whole.is_ok(), &parameters);
        Self { scan, text, whole, reservation, parameters }
    }

    pub fn outline(&self, is_form: bool) -> Outline {
        let mut outline = outline(&self.text, &self.parameters);
        // A form's SQL comes before its files, and an INSERT's head before its data.
        let seen = matches!(*self.scan, Scan::Insert(_)) || (is_form && *self.scan == Scan::Other);
        outline.overflow |= self.whole.is_err() && !seen;
        outline
    }
}

/// The fields of a multipart form that are not files.
fn form_fields(form: &[u8], boundary: &str) -> Vec<(String, Vec<u8>)> {
    let delimiter = format!("--{boundary}");
    let starts: Vec<_> = memmem::find_iter(form, &delimiter).collect();
    let field = |bounds: &[usize]| {
        let part = &form[bounds[0] + delimiter.len()..bounds[1]];
        let blank_line = |mark: &[u8]| memmem::find(part, mark).map(|at| (at, at + mark.len()));
        let (headers, value) =
            [blank_line(b"\r\n\r\n"), blank_line(b"\n\n")].into_iter().flatten().min()?;
        let headers = String::from_utf8_lossy(&part[..headers]);
        let mut attributes = headers.split([';', '\n']).filter_map(|pair| pair.split_once('='));
        let named = |wanted: &'static str| {
            move |(name, _): &(&str, &str)| name.trim().eq_ignore_ascii_case(wanted)
        };
        if attributes.clone().any(|attribute| named("filename")(&attribute)) {
            return None;
        }
        let name = attributes.find(named("name"))?.1.trim().trim_matches('"');
        let value = part[value..].strip_suffix(b"\n").unwrap_or(&part[value..]);
        Some((name.to_owned(), value.strip_suffix(b"\r").unwrap_or(value).to_vec()))
    };
    starts.windows(2).filter_map(field).collect()
}
