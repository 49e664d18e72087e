//! Failovers under Sentinel and in a cluster, with TLS and the least rights.

use weir_testbed::http::Request;
use weir_testbed::redis::{Cluster, Sentinels};

use super::*;

/// The master dies with fingerprints that its replica never gets. Rows keep being acknowledged.
fn lose_the_last_writes(pair: &mut Pair, master: &Redis, replica: &Redis) -> u64 {
    pair.await_warm();
    replica.fall_behind(master);
    pair.store_unchecked();
    let had = slice_bytes(master);
    master.kill();
    replica.thaw();
    had
}

#[test]
fn a_sentinel_failover_that_loses_the_last_writes() {
    let trust = Trust::new();
    let server = trust.server().line(&user("+select"));
    let master = server.start();
    let replica = server.line(&format!("replicaof 127.0.0.1 {}", master.public_port())).start();
    replica.await_copy_of(&master);
    let watcher = "user watcher on >pa55-of-sentinels +sentinel|get-master-addr-by-name";
    let sentinels = Sentinels::start(trust.server().line(watcher), 3, &master);
    let login = "sentinel_user = \"watcher\"\nsentinel_password = \"pa55-of-sentinels\"\n";
    let config = sentinels.weir_config() + &trust.weir_config() + login;
    let mut pair = Pair::start([&config; 2]);
    sentinels.await_acquaintance();

    let had = lose_the_last_writes(&mut pair, &master, &replica);
    assert_eq!(slice_bytes(&replica), had - 8 * ROWS_PER_INSERT, "what the replica lacks");
    pair.resend();
    sentinels.lose_patience();
    pair.assert_exact();
    assert_eq!(replica.info("role"), "master");

    // The first that weir lists hangs, and the other two are enough.
    pair.await_warm();
    sentinels.servers[0].freeze();
    let asked = || sentinels.servers[1].run("CLIENT LIST").matches("user=watcher").count();
    sentinels.servers[1].run("CLIENT KILL USER watcher");
    wait_until("both to ask the sentinels again", || {
        pair.await_warm();
        asked() >= 2
    });
    pair.assert_exact();
}

/// The old master still runs, and looks as if nothing had happened.
#[test]
fn a_deposed_master_is_left_and_not_trusted_on_its_return() {
    let [old, new] = [(); 2].map(|()| Redis::start());
    let sentinels = Sentinels::start(Redis::builder(), 1, &old);
    let mut pair = Pair::start([&sentinels.weir_config(); 2]);
    let await_use_of = |pair: &Pair, master: &Redis| {
        // Rows that were never stored before would be exposed to the split brain meanwhile.
        for weir in &pair.weirs {
            master.run("DEL weir:{t:default.t}:turn");
            master.run("HSET weir:{t:default.t}:turn lapsed 1");
            wait_until("weir to follow the sentinel", || {
                insert(weir, 0..1);
                flush_patiently(weir);
                master.run("HEXISTS weir:{t:default.t}:turn lapsed") == "0"
            });
        }
    };
    pair.await_warm();
    sentinels.appoint(&new);
    await_use_of(&pair, &new);
    pair.await_warm();
    pair.store_unchecked();

    sentinels.appoint(&old);
    await_use_of(&pair, &old);
    pair.resend();
    pair.assert_exact();
}

#[test]
fn a_cluster_failover_that_loses_the_last_writes_and_a_resharding() {
    const ODD: &str = "a}{b\"c'\n*";
    let trust = Trust::new();
    let server = trust.server().valkey().line(&user("+cluster|slots"));
    let cluster = Cluster::start(&server, "{t:default.t}");
    let rest =
        format!("{}[tables.{:?}]\nkey = [\"id\"]\n", trust.weir_config(), format!("odd.`{ODD}`"));
    // One is redirected to the holder. The other knows only the holder, which is going to die.
    let urls = cluster.others.each_ref().map(Redis::url);
    let mut pair = Pair::start([
        &format!("[redis]\ncluster = {urls:?}\n{rest}"),
        &(cluster.holder.weir_config() + &rest),
    ]);

    let had = lose_the_last_writes(&mut pair, &cluster.holder, &cluster.replica);
    pair.resend();
    pair.weirs[1].freeze();
    pair.weirs[0].freeze();
    cluster.await_failover();
    wait_until("the cluster to serve", || cluster.replica.run("CLUSTER INFO").contains("state:ok"));
    assert_eq!(slice_bytes(&cluster.replica), had - 8 * ROWS_PER_INSERT, "what the replica lacks");
    pair.weirs.iter().for_each(Weir::thaw);
    pair.assert_exact();

    pair.await_warm();
    pair.store_unchecked();
    cluster.move_slot(&cluster.replica, &cluster.others[0], || {
        pair.resend();
        await_log(&pair.weirs[1], "on its way to another node");
    });
    pair.assert_exact();
    pair.await_warm();
    assert!(slice_bytes(&cluster.others[0]) >= 8 * pair.sent);

    // Its keys must share a slot, or the cluster refuses the script.
    let odd = format!("odd.`{ODD}`");
    pair.bed.server.query("CREATE DATABASE odd");
    pair.bed.server.query(&create(&odd));
    let rows = Request::post("/").body(format!("INSERT INTO {odd} VALUES (1, '{MARK}')"));
    let slices = || {
        cluster
            .others
            .iter()
            .map(|node| node.run("KEYS *%7D%7Bb%22c%27%0A%2A*:slice:*").lines().count())
    };
    wait_until("the odd table's slices", || {
        for weir in &pair.weirs {
            weir.send(&rows).into_result().unwrap();
            flush_patiently(weir);
        }
        slices().any(|count| count == 64)
    });
    pair.bed.assert_table_holds(&odd, [1]);
}
