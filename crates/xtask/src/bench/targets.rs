//! What weir sets out to reach, each beside what was measured.

use std::fmt;

use serde::Serialize;

use super::measured::Measured;
use super::scenario::{INPUTS, Proxy, SINK_RATE};
use super::trial::Figures;

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    AtLeast(f64),
    Above(f64),
    AtMost(f64),
    Below(f64),
}

#[derive(Serialize)]
pub struct Target {
    pub name: String,
    pub bound: Bound,
    pub measured: f64,
    pub met: bool,
}

impl Target {
    pub fn new(name: impl Into<String>, bound: Bound, measured: f64) -> Self {
        let met = match bound {
            Bound::AtLeast(limit) => measured >= limit,
            Bound::Above(limit) => measured > limit,
            Bound::AtMost(limit) => measured <= limit,
            Bound::Below(limit) => measured < limit,
        };
        Self { name: name.into(), bound, measured, met }
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtLeast(limit) => write!(formatter, "at least {limit}"),
            Self::Above(limit) => write!(formatter, "above {limit}"),
            Self::AtMost(limit) => write!(formatter, "at most {limit}"),
            Self::Below(limit) => write!(formatter, "below {limit}"),
        }
    }
}

/// A figure, and what to call it.
#[derive(Clone, Copy)]
struct Figure(&'static str, fn(&Figures) -> Option<f64>);

const RATE: Figure = Figure("rows/s", |figures| Some(figures.rows_per_second));
const CPU: Figure = Figure("CPU per row", |figures| figures.cpu_us);
const P50: Figure = Figure("p50", |figures| Some(figures.p50_ms));
const P99: Figure = Figure("p99", |figures| Some(figures.p99_ms));

/// The targets whose scenarios both ran. Each is a ratio within the run.
pub fn of_comparison(measured: &[Measured], proxies: &[Proxy]) -> Vec<Target> {
    let value = |(name, Figure(_, read)): (&str, Figure)| {
        read(&measured.iter().find(|scenario| scenario.name == name)?.median)
    };
    let ratio = |ours: (&str, Figure), theirs: (&str, Figure), bound| {
        let (replicas, (ours_is, theirs_is)) = (measured.first()?.replicas, (ours.1.0, theirs.1.0));
        let name =
            format!("{replicas} replica(s): {ours_is} of {} / {theirs_is} of {}", ours.0, theirs.0);
        Some(Target::new(name, bound, value(ours)? / value(theirs)?))
    };
    let [direct_paced, weir_paced] = ["direct", "weir"].map(|path| format!("{path}-{SINK_RATE}"));
    let mut targets = vec![
        ratio(("weir", RATE), ("async-insert-no-wait", RATE), Bound::AtLeast(10.0)),
        ratio(("weir", CPU), ("limit", CPU), Bound::AtMost(3.5)),
        ratio(("weir-rowbinary", CPU), ("limit", CPU), Bound::AtMost(2.5)),
        ratio(("weir-native", CPU), ("limit", CPU), Bound::AtMost(2.5)),
        ratio(("weir-native", RATE), ("weir", RATE), Bound::AtLeast(1.0)),
        ratio(("weir-native", RATE), ("weir-rowbinary", RATE), Bound::AtLeast(1.0)),
        ratio(("weir", RATE), ("direct", RATE), Bound::AtLeast(40.0)),
        ratio(("weir", RATE), ("buffer", RATE), Bound::AtLeast(10.0)),
    ];
    let rivals =
        proxies.iter().flat_map(|it| ["weir", "weir-no-tokens"].into_iter().zip(it.scenarios()));
    targets
        .extend(rivals.map(|(weir, rival)| ratio((weir, RATE), (&rival, RATE), Bound::Above(1.0))));
    targets.extend([
        ratio(("weir", CPU), ("direct", CPU), Bound::AtMost(0.02)),
        ratio(("weir", CPU), ("bulk-json", CPU), Bound::Below(1.0)),
        ratio(("weir", CPU), ("limit", CPU), Bound::AtMost(3.0)),
        ratio(("weir", P99), ("direct", P50), Bound::Below(1.0)),
        ratio((&weir_paced, P99), ("direct", P50), Bound::Below(0.1)),
        ratio((&weir_paced, P99), (&direct_paced, P50), Bound::Below(0.1)),
    ]);
    targets.extend(INPUTS.map(|(input, ..)| {
        let [weir, direct] = ["weir", "direct"].map(|path| format!("{path}-{input}"));
        ratio((&weir, RATE), (&direct, RATE), Bound::AtLeast(1.0))
    }));
    targets.into_iter().flatten().collect()
}
