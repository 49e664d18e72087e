//! The values of a group, as merges would leave them, and how two of them are compared.

use std::cmp::Ordering;

use weir_columns::DataType;
use weir_formats::sql::clauses::{Engine, elements};
use weir_formats::sql::printed::References;
use weir_upstream::{ColumnInfo, TableInfo, quote_name};

/// How the names of aggregate functions begin whose result depends on the order of the rows.
const ORDER_DEPENDENT: [&str; 13] = [
    "any",
    "arg",
    "first",
    "last",
    "groupArray",
    "groupUniq",
    "groupConcat",
    "topK",
    "approx",
    "quantile",
    "median",
    "histogram",
    "deltaSum",
];
/// Likewise for those that work in floats or estimate, with the share by which they may differ.
const ROUNDING: [(&str, f64); 8] = [
    ("avg", 1e-9),
    ("var", 1e-6),
    ("stddev", 1e-6),
    ("covar", 1e-6),
    ("corr", 1e-6),
    ("skew", 1e-6),
    ("kurt", 1e-6),
    ("entropy", 1e-6),
];

pub(crate) struct Measure {
    pub column: String,
    /// The aggregate that merges a group's rows.
    merged: String,
    pub comparison: Comparison,
    pub trend: Trend,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Comparison {
    Exact,
    /// A float, which may differ by this share.
    Within(f64),
    /// The same rows may give another value.
    Unreliable,
}

/// What more rows do to the value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Trend {
    Count,
    /// A sum whose terms may be negative.
    Sum,
    Max,
    Min,
    Unknown,
}

/// The measures of a Summing or Aggregating table. A column of which merges keep any value has none.
pub(crate) fn measures(table: &TableInfo) -> Vec<Measure> {
    let keys = References::of(&format!("{}, {}", table.sorting_key, table.partition_key));
    let listed =
        Engine::parse(&table.engine_full).arguments.first().map(|list| References::of(list));
    let mut all = Vec::new();
    for column in table.columns.iter().filter(|column| column.default.is_stored()) {
        let is_summed = table.family() == "SummingMergeTree"
            && listed.as_ref().is_none_or(|listed| listed.may_read(&column.name));
        if !keys.may_read(&column.name) {
            all.extend(Measure::of(column, is_summed));
        }
    }
    // With nothing better to go by, these must do.
    if all.iter().all(|measure| measure.comparison == Comparison::Unreliable) {
        let shown = all.iter_mut().filter(|measure| !measure.merged.contains("MergeState"));
        shown.for_each(|measure| measure.comparison = Comparison::Exact);
    }
    all
}

impl Measure {
    fn of(column: &ColumnInfo, is_summed: bool) -> Vec<Self> {
        let (name, type_name) = (quote_name(&column.name), column.type_name.as_str());
        let arguments = |start: &str| {
            let mut all = elements(type_name.strip_prefix(start)?.strip_suffix(')')?);
            // The version of a state may come first.
            all.retain(|argument| argument.parse::<u64>().is_err());
            let call = all.first()?;
            let (function, parameters) = call.split_at(call.find('(').unwrap_or(call.len()));
            Some((function.to_owned(), parameters.to_owned(), all[1..].join(", ")))
        };
        let new = |function: &str, merged, input: &str| Self {
            column: column.name.clone(),
            merged,
            comparison: match column.is_volatile() {
                true => Comparison::Unreliable,
                false => comparison(function, input),
            },
            trend: trend(function, input),
        };
        if let Some((function, parameters, input)) = arguments("AggregateFunction(") {
            let mut all =
                vec![new(&function, format!("{function}Merge{parameters}({name})"), &input)];
            // These have more in their state than their result shows.
            if function.starts_with("avg") || function.starts_with("arg") {
                all.push(new("any", format!("{function}MergeState{parameters}({name})"), ""));
            }
            all
        } else if let Some((function, parameters, input)) = arguments("SimpleAggregateFunction(") {
            vec![new(&function, format!("{function}{parameters}({name})"), &input)]
        } else if is_summed && is_number(type_name) {
            // A merge sums in the column's own type.
            vec![new("sum", format!("sumWithOverflow({name})"), type_name)]
        } else {
            Vec::new()
        }
    }

    /// The merged value as short text. What a group without rows would have is empty.
    pub fn text(&self) -> String {
        format!(
            "arrayMap(x -> multiIf(x IN ('0', '-0', '[]', 'nan'), '', length(x) > 80, \
             hex(sipHash128(x)), x), [ifNull(toString({}), '')])[1]",
            self.merged
        )
    }

    /// The condition that two texts stand for the same value.
    pub fn agrees(&self, a: &str, b: &str) -> Option<String> {
        let [x, y] = [a, b].map(|text| format!("toFloat64OrZero({text})"));
        match self.comparison {
            Comparison::Exact => Some(format!("{a} = {b}")),
            Comparison::Within(share) => Some(format!(
                "({a} = {b} OR abs({x} - {y}) <= {share:e} * greatest(abs({x}), abs({y}), 1))"
            )),
            Comparison::Unreliable => None,
        }
    }

    /// How a group's value stands to its recomputation. `Less` means that it looks like fewer rows.
    fn order(&self, present: &str, wanted: &str) -> Ordering {
        let number = |text: &str| if text.is_empty() { Some(0.) } else { text.parse::<f64>().ok() };
        let share = if let Comparison::Within(share) = self.comparison { share } else { 0. };
        let order = match number(present).zip(number(wanted)) {
            Some((a, b)) if (a - b).abs() <= share * a.abs().max(b.abs()) => Ordering::Equal,
            Some((a, b)) => a.total_cmp(&b),
            None => present.cmp(wanted),
        };
        if self.trend == Trend::Min { order.reverse() } else { order }
    }
}

/// Whether a group looks as if it lacked rows, and held none beyond its recomputation. Sums with a
/// sign count only where the table has no counter.
pub(crate) fn is_short(measures: &[Measure], present: &[String], wanted: &[String]) -> bool {
    let has_counter = measures.iter().any(|measure| measure.trend == Trend::Count);
    let orders = measures.iter().zip(present.iter().zip(wanted)).filter_map(|(measure, (a, b))| {
        let tells =
            measure.trend != Trend::Unknown && !(measure.trend == Trend::Sum && has_counter);
        tells.then(|| measure.order(a, b))
    });
    let orders = Vec::from_iter(orders);
    present.iter().all(String::is_empty)
        || (orders.contains(&Ordering::Less) && !orders.contains(&Ordering::Greater))
}

pub(crate) fn is_number(type_name: &str) -> bool {
    type_name.parse::<DataType>().is_ok_and(|data_type| {
        matches!(
            data_type.plain(),
            DataType::Int { .. }
                | DataType::UInt { .. }
                | DataType::Float32
                | DataType::Float64
                | DataType::Decimal { .. }
        )
    })
}

fn comparison(function: &str, input: &str) -> Comparison {
    let starts = |start: &&str| function.starts_with(start);
    let rounding = ROUNDING.iter().find(|(start, _)| starts(start)).map(|(_, share)| *share);
    let is_exact_quantile = function.contains("Exact");
    let picks = ["min", "max", "count", "uniq"].iter().any(starts) || is_exact_quantile;
    let is_list = function.contains("Map") || function.contains("ForEach");
    match rounding {
        _ if ORDER_DEPENDENT.iter().any(starts) && !is_exact_quantile => Comparison::Unreliable,
        _ if picks => Comparison::Exact,
        _ if is_list && (rounding.is_some() || input.contains("Float")) => Comparison::Unreliable,
        _ if input.contains("Float32") => Comparison::Within(1e-4),
        Some(share) => Comparison::Within(share),
        None if input.contains("Float") => Comparison::Within(1e-9),
        None => Comparison::Exact,
    }
}

fn trend(function: &str, input: &str) -> Trend {
    match function.strip_suffix("If").unwrap_or(function) {
        "count" => Trend::Count,
        name if name.starts_with("uniq") => Trend::Count,
        "sum" | "sumWithOverflow" if input.starts_with("UInt") => Trend::Count,
        "sum" | "sumWithOverflow" => Trend::Sum,
        "max" => Trend::Max,
        "min" => Trend::Min,
        _ => Trend::Unknown,
    }
}

#[cfg(test)]
mod tests {
    use weir_upstream::ColumnDefault;

    use super::*;

    fn of(engine: &str, types: &[&str]) -> Vec<Measure> {
        let column = |(at, type_name): (usize, &&str)| ColumnInfo {
            name: format!("c{at}"),
            type_name: (*type_name).into(),
            default: ColumnDefault::None,
        };
        measures(&TableInfo {
            engine: engine.split('(').next().unwrap().into(),
            engine_full: engine.into(),
            sorting_key: "c0".into(),
            columns: types.iter().enumerate().map(column).collect(),
            ..TableInfo::default()
        })
    }

    #[test]
    fn each_column_is_merged_as_the_engine_would() {
        let state = "AggregateFunction(1, quantilesExact(0.5, 0.9), UInt8)";
        let types =
            ["UInt8", "UInt32", "UInt32", "String", state, "SimpleAggregateFunction(max, Date)"];
        let merged =
            Vec::from_iter(of("SummingMergeTree(c1)", &types).into_iter().map(|m| m.merged));
        assert_eq!(
            merged,
            ["sumWithOverflow(`c1`)", "quantilesExactMerge(0.5, 0.9)(`c4`)", "max(`c5`)"]
        );
    }

    #[test]
    fn a_counter_outweighs_a_sum_in_telling_whether_rows_are_missing() {
        let short = |types: &[&str], present: &[&str], wanted: &[&str]| {
            let texts =
                |values: &[&str]| Vec::from_iter(values.iter().map(|text| text.to_string()));
            is_short(&of("SummingMergeTree", types), &texts(present), &texts(wanted))
        };
        let counted = ["UInt8", "UInt64", "Int64"];
        assert!(short(&counted, &["9", "50"], &["10", "-5"]));
        assert!(!short(&counted, &["10", "40"], &["10", "50"]));
        assert!(!short(&counted, &["11", "40"], &["10", "50"]));
        assert!(short(&["UInt8", "Int64"], &["9"], &["10"]));
    }
}
