//! The types that weir can hold in columns.

/// A ClickHouse type, reduced to what decides its layout, order and text form.
///
/// Aliases are resolved: `Nested` is an array of named tuples, the geo types are tuples and arrays
/// of `Float64`, and `SimpleAggregateFunction(f, T)` is `T`. [`crate::Field`] keeps the spelling.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DataType {
    Int {
        bytes: usize,
    },
    UInt {
        bytes: usize,
    },
    BFloat16,
    Float32,
    Float64,
    Bool,
    Decimal {
        precision: u8,
        scale: u8,
    },
    String,
    FixedString(usize),
    Uuid,
    Ipv4,
    Ipv6,
    /// `values` is in ascending order of number.
    Enum {
        bytes: usize,
        values: Vec<(Vec<u8>, i16)>,
    },
    Date,
    Date32,
    DateTime {
        zone: Option<String>,
    },
    DateTime64 {
        scale: u8,
        zone: Option<String>,
    },
    Time,
    Time64 {
        scale: u8,
    },
    /// The type of a bare `NULL` or `[]`. One placeholder byte a row.
    Nothing,
    Nullable(Box<DataType>),
    LowCardinality(Box<DataType>),
    Array(Box<DataType>),
    /// Holds the entry type, a tuple of key and value, because a map is laid out as an array of it.
    Map(Box<DataType>),
    /// `names` is empty for a plain tuple. There is at least one item.
    Tuple {
        names: Vec<String>,
        items: Vec<DataType>,
    },
    /// The members, in the order of their names. This and the types below are *opaque*: each value
    /// is held as one string of bytes, which `proto/records.md` specifies.
    Variant(Vec<DataType>),
    Dynamic {
        types_max: usize,
    },
    Json(Box<JsonType>),
    /// `AggregateFunction`. Only a server can tell where a state ends, or whether bytes are one.
    State,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JsonType {
    pub paths_max: usize,
    pub types_max: usize,
    /// The paths that have a declared type, in the order of their bytes.
    pub typed: Vec<(String, DataType)>,
    /// Whether it has a `SKIP` clause.
    pub skips: bool,
}

impl JsonType {
    pub(crate) const TYPES_MAX: usize = 32;

    /// The place of a path in [`Self::typed`].
    pub fn position(&self, path: &[u8]) -> Option<usize> {
        self.typed.binary_search_by(|(known, _)| known.as_bytes().cmp(path)).ok()
    }
}

impl Default for JsonType {
    fn default() -> Self {
        Self { paths_max: 1024, types_max: Self::TYPES_MAX, typed: Vec::new(), skips: false }
    }
}

impl DataType {
    /// Bytes per value, for the types that are stored as [`crate::Column::Fixed`].
    pub fn width(&self) -> Option<usize> {
        Some(match self {
            Self::Int { bytes } | Self::UInt { bytes } | Self::Enum { bytes, .. } => *bytes,
            Self::FixedString(bytes) => *bytes,
            Self::Bool | Self::Nothing => 1,
            Self::Date | Self::BFloat16 => 2,
            Self::Float32 | Self::Ipv4 | Self::Date32 | Self::DateTime { .. } | Self::Time => 4,
            Self::Float64 | Self::DateTime64 { .. } | Self::Time64 { .. } => 8,
            Self::Uuid | Self::Ipv6 => 16,
            Self::Decimal { precision, .. } => match precision {
                ..=9 => 4,
                10..=18 => 8,
                19..=38 => 16,
                _ => 32,
            },
            Self::LowCardinality(inner) => return inner.width(),
            _ => return None,
        })
    }

    pub fn is_opaque(&self) -> bool {
        matches!(self, Self::Variant(_) | Self::Dynamic { .. } | Self::Json(_) | Self::State)
    }

    /// Whether it is opaque, or has such a type inside.
    #[inline]
    pub fn has_opaque(&self) -> bool {
        self.is_opaque() || self.children().iter().any(Self::has_opaque)
    }

    pub fn has_state(&self) -> bool {
        *self == Self::State || self.children().iter().any(Self::has_state)
    }

    /// The type under `LowCardinality`, which changes the wire form and nothing else.
    pub fn plain(&self) -> &Self {
        match self {
            Self::LowCardinality(inner) => inner,
            other => other,
        }
    }

    /// The type under `LowCardinality` and `Nullable`.
    pub fn non_null(&self) -> &Self {
        match self.plain() {
            Self::Nullable(inner) => inner,
            other => other,
        }
    }

    /// Whether values are two's-complement integers.
    pub fn is_signed_integer(&self) -> bool {
        matches!(
            self.plain(),
            Self::Int { .. }
                | Self::Decimal { .. }
                | Self::Enum { .. }
                | Self::Date32
                | Self::DateTime64 { .. }
                | Self::Time
                | Self::Time64 { .. }
        )
    }

    /// How many arrays, maps and tuples lie inside one another: 0 for `Nullable(String)`, and 2 for
    /// `Map(String, Array(UInt8))`.
    pub fn depth(&self) -> usize {
        let inner = self.children().iter().map(Self::depth).max().unwrap_or(0);
        // A map's level is that of its entry.
        inner + usize::from(matches!(self, Self::Array(_) | Self::Tuple { .. }))
    }

    /// The types of the columns directly inside this one's.
    pub fn children(&self) -> &[Self] {
        match self {
            Self::Nullable(inner)
            | Self::LowCardinality(inner)
            | Self::Array(inner)
            | Self::Map(inner) => std::slice::from_ref(inner),
            Self::Tuple { items, .. } => items,
            _ => &[],
        }
    }
}
