//! Rows of names and types, declared by the format or detected as the server detects them.

use weir_columns::native::COLUMNS_MAX;

use super::order::Order;
use super::progress::Progress;
use crate::builder::Builder;
use crate::format::Header;
use crate::layout::Layout;
use crate::scalar::Scalar;
use crate::text::{BOM, Scanner};
use crate::unsure::UnsureCause;

pub(super) type Texts = Vec<Vec<u8>>;

pub(super) trait HeaderReader: Clone {
    fn is_empty(&self) -> bool;
    /// Reads one row as strings.
    fn texts(&mut self) -> Result<Texts, UnsureCause>;
}

pub(super) fn push_text(texts: &mut Texts, text: &[u8]) -> Result<(), UnsureCause> {
    texts.push(text.to_vec());
    UnsureCause::Header.unless(texts.len() <= COLUMNS_MAX)
}

/// The server skips a byte order mark where it cannot be the start of a value. Before a string,
/// 25.3 keeps it and later versions may not.
pub(super) fn skip_bom<'a>(
    data: &'a [u8],
    header: Header,
    progress: &Progress,
    layout: &Layout,
) -> Result<Scanner<'a>, UnsureCause> {
    if progress.has_begun {
        return Ok(Scanner::new(data));
    }
    if header != Header::None || !data.starts_with(BOM) {
        return Ok(Scanner::after_bom(data));
    }
    match layout.shapes[0].scalar() {
        Some(Scalar::Date | Scalar::Date32 | Scalar::Moment(_) | Scalar::Uuid) => {
            Ok(Scanner::after_bom(data))
        }
        Some(scalar) if scalar.is_number() => Ok(Scanner::after_bom(data)),
        _ => Err(UnsureCause::Header),
    }
}

/// Reads the header that the format's name promises.
pub(super) fn declared(
    reader: &mut impl HeaderReader,
    header: Header,
    rows: &mut Builder<'_>,
) -> Result<Order, UnsureCause> {
    if header == Header::None {
        return Ok(Order::of_layout(rows.layout));
    }
    UnsureCause::Cut.unless(!reader.is_empty())?;
    let names = reader.texts()?;
    let order = match rows.settings.use_names {
        Some(true) => Order::by_names(&names, rows)?,
        Some(false) if names.len() == rows.layout.shapes.len() => Order::of_layout(rows.layout),
        _ => return Err(UnsureCause::Header),
    };
    if header == Header::NamesAndTypes {
        UnsureCause::Cut.unless(!reader.is_empty())?;
        UnsureCause::OtherType.unless(types_match(&reader.texts()?, &order, rows.layout))?;
    }
    Ok(order)
}

/// As [`declared`], for CSV and TSV, where a header may come unannounced. A first row is one if
/// its fields are all names of columns, or if it names every column.
pub(super) fn declared_or_detected(
    reader: &mut impl HeaderReader,
    header: Header,
    detect: Option<bool>,
    is_last: bool,
    rows: &mut Builder<'_>,
) -> Result<Order, UnsureCause> {
    if header != Header::None || detect == Some(false) || reader.is_empty() {
        return declared(reader, header, rows);
    }
    let (layout, at_first) = (rows.layout, reader.clone());
    let names = whole_texts(reader, is_last)?;
    let mut named: Vec<_> = names.iter().filter_map(|name| layout.position(name)).collect();
    let only_names = named.len() == names.len();
    named.sort_unstable();
    named.dedup();
    if !only_names && named.len() < layout.shapes.len() {
        *reader = at_first;
        return Ok(Order::of_layout(layout));
    }
    UnsureCause::Header.unless(detect.is_some() && rows.settings.use_names == Some(true))?;
    let order = Order::by_names(&names, rows)?;
    // A second row is skipped too if all its fields are types, of which the server knows more.
    if !reader.is_empty() {
        let at_second = reader.clone();
        let second = whole_texts(reader, is_last)?;
        if second.iter().all(|text| may_be_type(text)) {
            UnsureCause::Header.unless(only_names && types_match(&second, &order, layout))?;
        } else {
            *reader = at_second;
        }
    }
    Ok(order)
}

/// A part of a row cannot tell whether the row is a header.
fn whole_texts(reader: &mut impl HeaderReader, is_last: bool) -> Result<Texts, UnsureCause> {
    let texts = reader.texts()?;
    UnsureCause::Cut.unless(is_last || !reader.is_empty()).map(|()| texts)
}

fn may_be_type(text: &[u8]) -> bool {
    !matches!(text, [] | [b'0'..=b'9' | b'[' | b'{', ..] | [b'-', b'0'..=b'9', ..])
}

fn types_match(types: &Texts, order: &Order, layout: &Layout) -> bool {
    let fits = |(name, target): (&Vec<u8>, &Option<usize>)| {
        target.is_none_or(|at| layout.fields()[at].type_name.as_bytes() == name)
    };
    types.len() == order.targets.len() && types.iter().zip(&order.targets).all(fits)
}
