//! What the Kafka sink, and whoever operates it, sees of weir over HTTP.

use weir_testbed::events::Format;
use weir_testbed::http::{Reply, Request};
use weir_testbed::traffic::{Group, Topic, rows_of};
use weir_testbed::{Client, ServerError, Sink, SinkError, Weir};

use crate::common::{Bed, HOLD_BATCHES, WEIR, counter, insert_all, rows_counted, sink_to};

const USERS: [(&str, &str); 2] = [("sink", "sink-secret"), ("default", "")];

/// The same sink straight to the server. Left to itself, 26.11 compresses its replies with ZSTD,
/// which the sink cannot read.
fn direct_sink(bed: &Bed, client: Client) -> Sink {
    Sink::new(bed.server.http_port(), client).setting("network_compression_method", "LZ4")
}

#[test]
fn start_up_queries_get_clickhouses_answers_in_lz4() {
    let bed = Bed::new();
    let weir = bed.weir("");
    for client in Client::ALL {
        let answers = |sink: Sink| {
            sink.start_up_requests().map(|request| {
                let reply = sink.send(&request).unwrap();
                (reply.header("X-ClickHouse-Format").map(str::to_owned), reply.body)
            })
        };
        let expected = answers(direct_sink(&bed, client));
        assert_eq!(answers(Sink::new(weir.http_port(), client)), expected, "{client:?}");
    }
}

#[test]
fn json_each_row_from_both_clients() {
    check_format(Format::JsonEachRow);
}

#[test]
fn row_binary_from_both_clients() {
    check_format(Format::RowBinary);
}

#[test]
fn row_binary_with_defaults_from_both_clients() {
    check_format(Format::RowBinaryWithDefaults);
}

/// Each client sends small INSERTs, one of many chunks, and one with no rows.
fn check_format(format: Format) {
    let bed = Bed::new();
    let weir = bed.weir(HOLD_BATCHES);
    let mut topic = Topic::new(1);
    let mut rows = Vec::new();
    for client in Client::ALL {
        let mut groups = topic.groups(5);
        groups.push(Group::by_hand(rows_of(&topic.groups(50))));
        groups.push(Group::by_hand(Vec::new()));
        insert_all(&Sink::new(weir.http_port(), client).format(format), &groups);
        rows.extend(rows_of(&groups));
    }
    assert_eq!(bed.events.rows(&bed.server), 0, "rows went around the batch");
    weir.flush();
    bed.assert_holds(format, &rows);
    assert_eq!(bed.events.new_parts(&bed.server), 1);
    assert_eq!(counter(&weir, "weir_unbatched_inserts_total"), 0);
}

#[test]
fn an_acknowledgement_looks_like_clickhouses() {
    let bed = Bed::new();
    let weir = bed.weir("");
    // A view would add its own rows to the server's `written_rows`.
    bed.server.query("DROP VIEW report");
    let data = Format::JsonEachRow.encode(&Topic::new(2).group().rows);
    let request = Request::post("/")
        .param("query", "INSERT INTO events FORMAT JSONEachRow")
        .params(&[("query_id", "my-query"), ("compress", "1"), ("async_insert", "0")])
        .body(data);
    let (expected, reply) = (bed.server.send(&request), weir.send(&request));

    assert_eq!((reply.status, &reply.body), (200, &expected.body));
    let headers = ["Query-Id", "Server-Display-Name", "Timezone", "Exception-Code", "Format"];
    for name in headers.map(|name| format!("X-ClickHouse-{name}")) {
        assert_eq!(reply.header(&name), expected.header(&name), "{name}");
    }
    assert!(reply.headers.iter().any(|(name, _)| name == "X-ClickHouse-Summary"));
    assert_eq!(reply.header("Content-Type"), expected.header("Content-Type"));
    assert_eq!(summary(&reply)["written_rows"], summary(&expected)["written_rows"]);
}

fn summary(reply: &Reply) -> serde_json::Value {
    serde_json::from_str(reply.header("X-ClickHouse-Summary").expect("no summary")).unwrap()
}

#[test]
fn bad_data_gets_clickhouses_refusal_and_stores_nothing() {
    let bed = Bed::new();
    let weir = bed.weir("");
    let rows = Topic::new(3).group().rows;
    // Each fault follows good rows, which must not be stored either.
    let faults: [(Format, &[u8]); 11] = [
        (Format::JsonEachRow, br#"{"id":"x","product_id":"many"}"#),
        (Format::JsonEachRow, br#"{"id":"x","amount":1234567890123.5}"#),
        (Format::JsonEachRow, br#"{"id":"x","id":"y"}"#),
        (Format::JsonEachRow, br#"{"id":"cut inside a str"#),
        (Format::JsonEachRow, br#"{"id":"x","rev":1"#),
        (Format::JsonEachRow, b"junk"),
        (Format::RowBinary, b"\x24cut inside a value"),
        (Format::RowBinary, b"\x01x"),
        (Format::RowBinary, b"\xff\xff\xff\xff\xff\xff\x7f"),
        (Format::RowBinaryWithDefaults, b"\x00\x24cut inside a value"),
        (Format::RowBinaryWithDefaults, b"\x00\x01x"),
    ];
    for (format, fault) in faults {
        let data = [&format.encode(&rows), fault].concat();
        let case = format!("{format:?} ending in {}", fault.escape_ascii());
        assert_same_refusal(&bed, &weir, &case, &USERS, |sink| {
            sink.insert_request("events", format.name(), &data)
        });
    }
    assert_nothing_was_accepted(&bed, &weir);
}

#[test]
fn bad_statements_get_clickhouses_refusal_and_store_nothing() {
    let bed = Bed::new();
    let weir = bed.weir("");
    let good = Format::JsonEachRow.encode(&Topic::new(4).group().rows);
    for statement in [
        "INSERT INTO missing FORMAT JSONEachRow",
        "INSERT INTO missing.events FORMAT JSONEachRow",
        "INSERT INTO events FORMAT Missing",
        "INSERT INTO events (id, missing) FORMAT JSONEachRow",
        "INSERT INTO events SETTINGS missing = 1 FORMAT JSONEachRow",
        "INSERT INTO events SETTINGS input_format_skip_unknown_fields = 0 \
         FORMAT JSONEachRow {\"missing\":1}",
        "INSERT INTO events FORMAT JSONEachRow;",
    ] {
        let body = [statement.as_bytes(), b"\n", &good].concat();
        assert_same_refusal(&bed, &weir, statement, &USERS, |sink| {
            sink.request("JSONEachRow").body(body.clone())
        });
    }
    assert_same_refusal(&bed, &weir, "an unknown setting in the URL", &USERS, |sink| {
        sink.insert_request("events", "JSONEachRow", &good).param("missing", "1")
    });
    assert_nothing_was_accepted(&bed, &weir);
}

#[test]
fn only_those_who_may_insert_are_acknowledged() {
    let bed = Bed::new();
    let weir = bed.weir("");
    let groups = Topic::new(5).groups(3);
    // weir now remembers that these users may insert, which must not hold for other passwords.
    for ((user, password), group) in USERS.into_iter().zip(&groups) {
        sink_to(&weir).user(user, password).insert(group).unwrap();
    }
    let strangers = [("sink", "wrong"), ("sink", ""), ("default", "wrong"), ("nobody", "")];
    assert_same_refusal(&bed, &weir, "a stranger", &strangers, |sink| {
        sink.group_request(&groups[2])
    });

    // The sink's own settings are already too much for this user, so this request has none.
    let read_only = Request::post("/")
        .basic_auth("reader", "reader-secret")
        .param("query", "INSERT INTO events FORMAT JSONEachRow")
        .body(Format::JsonEachRow.encode(&groups[2].rows));
    let refusal = |reply: Reply| reply.into_result().err().map(|error| (error.status, error.code));
    assert_eq!(refusal(bed.server.send(&read_only)), Some((500, 164)));
    assert_eq!(refusal(weir.send(&read_only)), Some((500, 164)));

    weir.flush();
    bed.assert_holds(Format::JsonEachRow, &rows_of(&groups[..2]));
    assert!(!weir.log().contains("sink-secret"), "a password is in the log");
}

/// Sends the request as each client and user, to the server and to weir.
#[track_caller]
fn assert_same_refusal(
    bed: &Bed,
    weir: &Weir,
    case: &str,
    users: &[(&str, &str)],
    request: impl Fn(&Sink) -> Request,
) {
    for client in Client::ALL {
        for (user, password) in users {
            let case = format!("{case}, from {client:?} as {user}");
            let refusal = |sink: Sink| -> ServerError {
                let sink = sink.user(user, password);
                match sink.send(&request(&sink)) {
                    Err(SinkError::Refused(refusal)) => refusal,
                    other => panic!("{case}: {other:?}"),
                }
            };
            let expected = refusal(direct_sink(bed, client));
            let got = refusal(Sink::new(weir.http_port(), client));
            let shape = format!("Code: {}. DB::", expected.code);
            assert!(
                (got.status, got.code) == (expected.status, expected.code)
                    // Older servers give some errors in the format that was asked for.
&& (got.message.starts_with(&shape) || got.message == expected.message),
                "{case}\nClickHouse: {expected}\nweir: {got}"
            );
        }
    }
}

#[track_caller]
fn assert_nothing_was_accepted(bed: &Bed, weir: &Weir) {
    weir.flush();
    assert_eq!(bed.events.rows(&bed.server), 0);
    assert_eq!(rows_counted(weir, "received"), 0);
}

#[test]
fn a_body_cut_between_rows_leaves_no_rows_keys_or_token() {
    let bed = Bed::new();
    let weir = bed.weir("");
    let group = Topic::new(6).group();
    let sized = Request::post("/")
        .param("query", "INSERT INTO events FORMAT RowBinary")
        .param("insert_deduplication_token", "one-token")
        .body(Format::RowBinary.encode(&group.rows));
    let six_rows = Format::RowBinary.encode(&group.rows[..6]).len();
    for request in [sized.clone(), sized.clone().chunked(1000)] {
        let reply = request.cut_after(six_rows).send(weir.http_port());
        assert!(!reply.is_ok_and(|reply| reply.status == 200));
    }
    assert_nothing_was_accepted(&bed, &weir);

    weir.send(&sized).into_result().unwrap();
    weir.flush();
    bed.assert_holds(Format::RowBinary, &group.rows);
}

#[test]
fn other_statements_run_as_the_clients_user() {
    let bed = Bed::new();
    let weir = bed.weir("");
    let run = |user, password, sql: &str| {
        let request = Request::post("/").basic_auth(user, password).body(sql);
        weir.send(&request).into_result().map(|reply| reply.text())
    };
    assert_eq!(run("sink", "sink-secret", "SELECT currentUser()").unwrap(), "sink\n");
    assert_eq!(run("reader", "reader-secret", "SELECT currentUser()").unwrap(), "reader\n");
    assert_eq!(run("sink", "sink-secret", "DROP VIEW report").unwrap_err().code, 497);
    assert_eq!(bed.server.query("EXISTS report"), "1");
    run("default", "", "DROP VIEW report").unwrap();
    assert_eq!(bed.server.query("EXISTS report"), "0");
}

/// A read-only user cannot ask the server for LZ4, so weir cannot either.
#[test]
fn a_long_compressed_answer_is_lz4_for_every_user() {
    let bed = Bed::new();
    let weir = bed.weir("");
    let sql = "SELECT number FROM numbers(500000) FORMAT RowBinary";
    let expected = bed.server.query_bytes(sql);
    for (user, password) in [("sink", "sink-secret"), ("reader", "reader-secret")] {
        let request = Request::post("/").param("compress", "1").basic_auth(user, password);
        let answer = sink_to(&weir).send(&request.body(sql)).unwrap();
        assert!(answer.body == expected, "the answer for {user} differs");
    }
}

#[test]
fn admin_routes_report_and_flush() {
    let bed = Bed::new();
    let weir = bed.weir(HOLD_BATCHES);
    let groups = Topic::new(7).groups(3);
    insert_all(&sink_to(&weir), &groups);
    let rows = rows_of(&groups);
    assert_eq!(counter(&weir, "weir_inserts_total"), 3);
    assert_eq!(rows_counted(&weir, "received"), rows.len() as u64);
    assert_eq!(rows_counted(&weir, "stored"), 0);
    assert!(counter(&weir, "weir_journal_bytes") > 0);

    let flush = Request::post("/flush").param("table", "default.events");
    assert_eq!(weir.admin(&flush).status, 200);
    bed.assert_holds(Format::JsonEachRow, &rows);
    assert_eq!(rows_counted(&weir, "stored"), rows.len() as u64);
    assert!(weir.admin(&Request::get("/metrics")).text().ends_with("# EOF\n"));
    assert_eq!(weir.admin(&Request::get("/missing")).status, 404);

    // These are weir's own answers, and it can still accept rows.
    bed.server.kill();
    assert_eq!(weir.admin(&Request::get("/health")).status, 200);
    assert_eq!(weir.admin(&Request::get("/ready")).status, 200);
    assert_eq!(weir.send(&Request::get("/ping")).text(), "Ok.\n");
}

#[test]
fn flags_alone_configure_a_keyed_table() {
    let bed = Bed::new();
    let replica = format!("{},{}", bed.server.http_url(), bed.server.native_url());
    let arguments = ["--replica", &replica, "--key", "default.events=settle_ms,id,rev"];
    let weir = Weir::start_with_arguments(WEIR, &arguments);
    let mut topic = Topic::new(8);
    let rows = topic.group().rows;
    for _ in 0..2 {
        sink_to(&weir).insert(&topic.produce(rows.clone())).unwrap();
        weir.flush();
    }
    bed.assert_holds(Format::JsonEachRow, &rows);
}
