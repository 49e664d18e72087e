//! The deployment files, run. `cargo xtask interop connector` does this with the real connector.

use weir_testbed::deployment::Deployment;
use weir_testbed::events::Format;
use weir_testbed::http::Request;
use weir_testbed::traffic::{Topic, rows_of};
use weir_testbed::{Client, Sink, wait_until};

use crate::common::{Bed, WEIR};

#[test]
fn a_sink_behind_the_balancer_loses_no_row_with_an_instance() {
    let bed = Bed::new();
    bed.events.set_dedup_window(&bed.server, 1);
    let deployment = Deployment::start(WEIR, &bed.server, "default.events");
    let post = |route| Request::post(route).send(deployment.admin_port()).unwrap().status;
    let (sink, groups) = (Sink::new(deployment.http_port(), Client::V1), Topic::new(1).groups(40));
    assert_eq!(post("/pause"), 200);
    for (number, group) in groups.iter().enumerate() {
        if number == 20 {
            assert!(deployment.instances[1].metric("weir_inserts_total", &[]) > 0);
            deployment.instances[1].destroy();
        }
        wait_until("an acknowledgement", || match sink.insert(group) {
            Err(error) if error.is_retriable() => false,
            reply => reply.map(|_| true).unwrap(),
        });
    }
    assert_eq!([post("/resume"), post("/flush")], [200; 2]);
    bed.assert_holds(Format::JsonEachRow, &rows_of(&groups));
}
