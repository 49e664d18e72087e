//! Tables over every type.

use std::sync::LazyLock;

use weir_testbed::Version;

use super::Generator;

/// The scalar types that the server has. Older ones lack `BFloat16`, `Time` and `Time64`.
pub static SCALARS: LazyLock<Vec<&str>> = LazyLock::new(|| {
    ALL_SCALARS.iter().copied().filter(|name| Version::of_single_node().has_type(name)).collect()
});

const ALL_SCALARS: &[&str] = &[
    "UInt8",
    "UInt16",
    "UInt32",
    "UInt64",
    "UInt128",
    "UInt256",
    "Int8",
    "Int16",
    "Int32",
    "Int64",
    "Int128",
    "Int256",
    "BFloat16",
    "Float32",
    "Float64",
    "Bool",
    "Decimal(9, 2)",
    "Decimal(4, 4)",
    "Decimal(18, 0)",
    "Decimal(20, 8)",
    "Decimal(76, 30)",
    "String",
    "FixedString(12)",
    "UUID",
    "IPv4",
    "IPv6",
    "Enum8('none' = 0, 'it\\'s' = 1, '7' = 2)",
    "Enum16('low' = -300, 'zero' = 0, 'a,b' = 300)",
    "Enum8('one' = 1, 'two' = 2)",
    "Date",
    "Date32",
    "DateTime",
    "DateTime('America/New_York')",
    "DateTime64(3)",
    "DateTime64(0, 'Asia/Kolkata')",
    "DateTime64(6, 'UTC')",
    "DateTime64(9, 'UTC')",
    "Time",
    "Time64(3)",
];

const KEYS: &[&str] =
    &["String", "LowCardinality(String)", "UInt16", "Int64", "UUID", "Date", "FixedString(12)"];

const ALIASES: &[&str] = &[
    "Point",
    "Ring",
    "Polygon",
    "SimpleAggregateFunction(sum, UInt64)",
    "SimpleAggregateFunction(anyLast, Nullable(String))",
];

impl Generator {
    /// The column list of a CREATE TABLE.
    pub fn columns(&mut self) -> String {
        let columns: Vec<_> = (0..self.rng.usize(1..6)).map(|at| self.column(at)).collect();
        columns.join(", ")
    }

    fn column(&mut self, at: usize) -> String {
        let type_name = if self.one_in(15) { self.pick(ALIASES).into() } else { self.data_type(0) };
        let name = format!("`{}{at}`", self.pick(&["c", "Col", "a b", "é"]));
        // No string can be cast to a map, and a cast to a float depends on the INSERT's settings.
        let awkward = ["Map", "Float", "Point", "Ring", "Polygon"];
        if awkward.iter().any(|part| type_name.contains(part)) || !self.one_in(3) {
            return format!("{name} {type_name}");
        }
        let text = self.literal_text(&type_name.parse().unwrap());
        let constant = format!("CAST(unhex('{text}') AS {type_name})");
        match self.rng.bool() {
            true => format!("{name} {type_name} DEFAULT {constant}"),
            false => format!("{name} {type_name} DEFAULT materialize({constant})"),
        }
    }

    fn data_type(&mut self, depth: usize) -> String {
        let scalar = if self.one_in(6) { "String" } else { self.pick(&SCALARS) };
        let has_dictionary = !["Decimal", "Enum", "DateTime64", "Time"]
            .iter()
            .any(|family| scalar.starts_with(family));
        let mut inner = || self.data_type(depth + 1);
        let (first, second) = if depth < 2 { (inner(), inner()) } else { Default::default() };
        match self.rng.usize(..if depth < 2 { 16 } else { 11 }) {
            0 | 1 => format!("Nullable({scalar})"),
            2 if has_dictionary => format!("LowCardinality({scalar})"),
            3 if has_dictionary => format!("LowCardinality(Nullable({scalar}))"),
            11 | 12 => format!("Array({first})"),
            13 => format!("Map({}, {first})", self.pick(KEYS)),
            14 => format!("Tuple({first}, {second})"),
            15 => format!("Tuple(x {first}, y {second})"),
            _ => scalar.to_owned(),
        }
    }
}
