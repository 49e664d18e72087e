//! Type names and SQL.

use weir_columns::native::{read_column, write_column};
use weir_columns::{Column, Cursor, DataType, SortKeys};
use weir_formats::sql::{Scan, Source, outline, scan};

use crate::{BYTES_MAX, bounded};

/// Any type that parses can hold a value, sort it, and carry it through the Native encoding.
pub fn type_names(input: &[u8]) -> bool {
    let Ok(name) = str::from_utf8(input) else { return false };
    let Ok(data_type) = bounded(input, || name.parse::<DataType>()) else { return false };
    assert_eq!(format!(" {name} ").parse().as_ref(), Ok(&data_type));
    if is_huge(&data_type) {
        return true;
    }
    let mut column = Column::new(&data_type);
    (0..2).for_each(|_| column.push_default(&data_type));
    let keys = SortKeys::new(&[(&data_type, &column)], 2);
    assert_eq!(keys.of(0), keys.of(1));

    let (mut bytes, mut again) = (Vec::new(), Column::new(&data_type));
    write_column(&data_type, &column, &mut bytes);
    let mut written = Cursor::new(&bytes);
    assert_eq!(read_column(&mut written, &data_type, 2, &mut again), Ok(()));
    assert!(written.is_empty() && again == column);
    true
}

pub(crate) fn is_huge(data_type: &DataType) -> bool {
    data_type.width().is_some_and(|bytes| bytes > BYTES_MAX / 64)
        || data_type.children().iter().any(is_huge)
}

/// A prefix gets the answer of the whole text or none, and a comment in front changes nothing.
pub fn sql(input: &[u8]) -> bool {
    const COMMENT: &[u8] = b"/* INSERT INTO x VALUES */ ";
    let parameters = [("p".to_owned(), "a`b".to_owned())];
    let whole = bounded(input, || scan(input, true, &parameters));
    assert_ne!(whole, Scan::NeedMore);
    for length in (0..=input.len()).rev().step_by(input.len() / 16 + 1) {
        let early = scan(&input[..length], false, &parameters);
        assert!(early == Scan::NeedMore || early == whole, "{early:?} at {length}");
    }

    let commented = [COMMENT, input].concat();
    let mut moved = whole.clone();
    if let Scan::Insert(insert) = &mut moved
        && let Source::Data { offset, .. } = &mut insert.source
    {
        assert!(*offset <= input.len());
        *offset += COMMENT.len();
    }
    assert_eq!(scan(&commented, true, &parameters), moved);
    assert_eq!(bounded(input, || outline(input, &parameters)), outline(&commented, &parameters));
    whole != Scan::Unreadable
}
