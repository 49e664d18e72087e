//! The statement of a request, from its URL and its body.

use memchr::memmem;
use weir_formats::sql::{Outline, Scan, outline, scan};

use super::request::{Head, query_parameters};
use super::upload::{Shortfall, Upload};

pub struct Statement {
    /// The SQL and any data after it, as far as they are known.
    pub text: Vec<u8>,
    pub whole: Result<(), Shortfall>,
    pub scan: Scan,
    parameters: Vec<(String, String)>,
}

impl Statement {
    /// Looks at what has been read of the body, decoding at most `bytes_max` of it.
    pub fn new(head: &Head, upload: &Upload, bytes_max: usize) -> Self {
        let mut text = head.parameter("query").unwrap_or_default().to_vec();
        let mut fields = Vec::new();
        let whole = if let Some(boundary) = head.form_boundary() {
            let mut form = Vec::new();
            let whole = upload.content(head, bytes_max, &mut form);
            fields = form_fields(&form, boundary);
            text.extend(fields.iter().filter(|(name, _)| name == "query").flat_map(|(_, sql)| sql));
            whole
        } else {
            text.extend((!text.is_empty()).then_some(b'\n'));
            upload.content(head, bytes_max, &mut text)
        };
        let parameters = query_parameters(head.parameters.iter().chain(&fields));
        Self { scan: scan(&text, whole.is_ok(), &parameters), text, whole, parameters }
    }

    pub fn outline(&self, is_form: bool) -> Outline {
        let mut outline = outline(&self.text, &self.parameters);
        // A form's SQL comes before its files, and an INSERT's head before its data.
        let seen = matches!(self.scan, Scan::Insert(_)) || (is_form && self.scan == Scan::Other);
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
