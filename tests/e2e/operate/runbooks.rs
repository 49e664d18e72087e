//! The manual's own SQL for changing a table, on a single server, while the sink writes and repeats itself.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use weir_testbed::events::Money;
use weir_testbed::http::Request;
use weir_testbed::traffic::{Group, Topic, rows_of};
use weir_testbed::{Weir, manual, wait_until};

use crate::common::{Bed, Filter, sink_to};

fn act(weir: &Weir, route: &str, table: &str) {
    let reply = weir.admin(&Request::post(route).param("table", table));
    assert_eq!(reply.status, 200, "{route}: {}", reply.text());
}

struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[test]
fn no_row_is_lost_or_doubled_by_an_exchange() {
    let bed = Bed::forgetful(Filter::Redis);
    // Only a database of the Atomic engine can exchange tables.
    let events = bed.direct_table();
    let weir = bed.weir(&format!("[batch]\nmax_delay = '100ms'\n{}", events.weir_config()));
    let sink = sink_to(&weir).database(events.database());
    let (sent, done) = (Mutex::new(Vec::<Group>::new()), AtomicBool::new(false));
    let more_is_sent = || {
        let before = sent.lock().unwrap().len();
        wait_until("the sink to write on", || sent.lock().unwrap().len() >= before + 3);
    };
    thread::scope(|scope| {
        let _stop = Stop(&done);
        scope.spawn(|| {
            let mut topic = Topic::new(8);
            while !done.load(Ordering::Relaxed) {
                let (group, earlier) = (topic.group(), sent.lock().unwrap().first().cloned());
                earlier.iter().chain([&group]).for_each(|group| _ = sink.insert(group).unwrap());
                sent.lock().unwrap().push(group);
                thread::sleep(std::time::Duration::from_millis(20));
            }
        });
        more_is_sent();
        ["/flush", "/pause"].iter().for_each(|route| act(&weir, route, &events.name()));
        for statement in manual::statements("operations.md", "Replacing a table") {
            more_is_sent();
            let request = Request::post("/").param("database", events.database());
            weir.send(&request.body(statement)).into_result().unwrap();
        }
        act(&weir, "/resume", &events.name());
        more_is_sent();
    });
    weir.flush();
    let rows = rows_of(&sent.into_inner().unwrap());
    let stored = (events.rows(&bed.server), events.duplicates(&bed.server));
    assert_eq!(stored, (rows.len() as u64, 0));
    assert_eq!(events.report_total(&bed.server), Money::total(&rows).to_string());
}
