//! Reports that stay equal to their table, on one server. `tests/drill/replicated` has replicas.

mod audit;
mod corrections;
mod gaps;
mod history;
mod repair;

use weir_testbed::payments::Payments;
use weir_testbed::{ClickHouse, Weir};

use crate::commands::execute;
use crate::common::{Bed, HOLD_BATCHES, WEIR};

const REPLACING: [&str; 2] = ["ReplacingMergeTree", "@.pay FINAL"];
const PLAIN: [&str; 2] = ["MergeTree", "@.pay"];

struct Rig {
    pay: Payments,
    bed: Bed,
}

impl Rig {
    fn new(kind: [&str; 2]) -> Self {
        Self::on(Bed::new(), kind)
    }

    fn on(bed: Bed, [engine, current]: [&str; 2]) -> Self {
        Self { pay: Payments::create(&bed.server, "default", engine, current), bed }
    }

    fn server(&self) -> &ClickHouse {
        &self.bed.server
    }

    /// `more` continues the table's section.
    fn toml(&self, more: &str) -> String {
        self.server().weir_config() + &self.pay.weir_config() + more + "\n"
    }

    fn weir(&self, more: &str) -> Weir {
        Weir::start(WEIR, &(self.toml(more) + HOLD_BATCHES))
    }

    #[track_caller]
    fn query(&self, sql: &str) -> String {
        self.server().query(sql)
    }

    #[track_caller]
    fn write_around(&self, rows: &str) {
        self.query(&self.pay.insert(rows));
    }

    #[track_caller]
    fn deliver(&self, weir: &Weir, rows: &str) {
        execute(weir, &self.pay.insert(rows));
        weir.flush();
    }

    /// The count and the sum over all days.
    #[track_caller]
    fn total(&self) -> String {
        self.query("SELECT sum(n), sum(total) FROM daily")
    }

    #[track_caller]
    fn assert_exact(&self, total: &str) {
        self.pay.assert_exact(self.server());
        assert_eq!(self.total(), total);
    }
}

fn groups_waiting(weir: &Weir) -> u64 {
    weir.metric("weir_view_groups_waiting", &[("table", "default.pay")])
}
