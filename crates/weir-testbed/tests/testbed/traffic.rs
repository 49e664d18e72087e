//! The rows, their encodings and the sink's requests, as ClickHouse reads them.

use weir_testbed::events::{EventsTable, Format, Money, distinct};
use weir_testbed::traffic::{self, Group, Topic, rows_of};
use weir_testbed::{ClickHouse, Client, Sink, SinkError};

fn sink_for(table: &EventsTable, client: Client) -> Sink {
    Sink::new(ClickHouse::shared().http_port(), client)
        .database(table.database())
        .setting("network_compression_method", "LZ4")
}

#[test]
fn every_client_and_format_stores_the_same_values() {
    let server = ClickHouse::shared();
    let group = Group::by_hand(rows_of(&Topic::new(1).groups(20)));
    let mut dumps = Vec::new();
    for client in Client::ALL {
        for format in Format::ALL {
            let table = EventsTable::create(server, &format!("{client:?}_{format:?}"));
            sink_for(&table, client).format(format).insert(&group).unwrap();
            assert_eq!(table.rows(server), 380);
            assert_eq!(table.duplicates(server), 0);
            assert_eq!(table.report_total(server), Money::total(&group.rows).to_string());
            let sql = format!("SELECT * EXCEPT create_time FROM {} ORDER BY ALL", table.name());
            dumps.push(server.query(&sql));
        }
    }
    assert!(dumps.iter().all(|dump| *dump == dumps[0]));
}

#[test]
fn the_sink_reads_answers_and_refusals() {
    let table = EventsTable::create(ClickHouse::shared(), "answers");
    for client in Client::ALL {
        let sink = sink_for(&table, client);
        let answers = sink.start_up_requests().map(|request| sink.send(&request).unwrap().text());
        assert_eq!(answers[0], "1\n");
        assert_eq!(answers[3].matches("\"default_type\":\"DEFAULT\"").count(), 4);
        sink.insert(&Group::by_hand(Vec::new())).unwrap();

        let refusal = sink.send(&sink.insert_request("missing", "RowBinary", b"x"));
        assert!(matches!(refusal, Err(SinkError::Refused(error)) if error.code == 60));
        let sink = sink.setting("network_compression_method", "ZSTD");
        let answer = sink.send(&sink.start_up_requests()[0]);
        // Older servers answer in LZ4 whatever is asked.
        let is_zstd = ClickHouse::shared().version() == weir_testbed::Version::V26_11;
        assert_eq!(matches!(answer, Err(SinkError::Unreadable(_))), is_zstd, "{answer:?}");
    }
}

#[test]
fn the_server_drops_a_repeated_token_but_not_a_replay() {
    let server = ClickHouse::shared();
    let table = EventsTable::create(server, "tokens");
    let sink = sink_for(&table, Client::V2);
    let groups = Topic::new(2).groups(16);
    for _ in 0..2 {
        assert_eq!(traffic::play(&sink, &groups, 4, || ()).unwrap().len(), 16);
    }
    assert_eq!((table.new_parts(server), table.duplicates(server)), (16, 0));

    let replayed = traffic::replay(&groups, 30);
    assert_eq!(replayed[1].token().unwrap(), "events-0-30-37");
    traffic::play(&sink, &replayed, 4, || ()).unwrap();
    assert_eq!(table.duplicates(server), 16 * 19);
}

#[test]
fn a_retrying_producer_repeats_two_rows_of_each_group() {
    let rows = rows_of(&Topic::new(3).groups_with_retries(5));
    assert_eq!((rows.len(), distinct(&rows).len()), (5 * 21, 5 * 19));
}
