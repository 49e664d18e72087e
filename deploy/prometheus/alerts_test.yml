# promtool test rules alerts_test.yml
# Each alert is silent at one minute and fires at a later one.
rule_files: [alerts.yml]

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="weir"}', values: 1x4 0x20}
    alert_rule_test:
      - {eval_time: 6m, alertname: WeirDown}
      - eval_time: 8m
        alertname: WeirDown
        exp_alerts:
          - exp_labels: {severity: critical, job: weir}
            exp_annotations:
              summary: weir does not answer
              description: Start it on the same data directory. Its undelivered rows wait there.

  - interval: 1m
    input_series:
      - {series: 'weir_discard', values: 0x4 1x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: WeirDiscardsRows}
      - eval_time: 5m
        alertname: WeirDiscardsRows
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: weir runs with --discard, and throws acknowledged rows away
              description: Silence this for a load test. Otherwise stop it, and resend the rows.

  - interval: 1m
    input_series:
      - {series: 'weir_delivery_trouble{table="d.t"}', values: 1x4 2x20}
    alert_rule_test:
      - {eval_time: 6m, alertname: WeirRowsHeld}
      - eval_time: 8m
        alertname: WeirRowsHeld
        exp_alerts:
          - exp_labels: {severity: critical, table: d.t}
            exp_annotations:
              summary: Rows of d.t are held until an operator acts
              description: Run weir status. Usually the table, a column or a grant is gone.

  - interval: 1m
    input_series:
      - {series: 'weir_oldest_row_age_seconds{table="d.t"}', values: 0+60x30}
      - {series: 'weir_paused{table="d.t"}', values: 0x30}
      - {series: 'weir_oldest_row_age_seconds{table="d.paused"}', values: 0+60x30}
      - {series: 'weir_paused{table="d.paused"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: WeirDeliveryStalled}
      - eval_time: 12m
        alertname: WeirDeliveryStalled
        exp_alerts:
          - exp_labels: {severity: critical, table: d.t}
            exp_annotations:
              summary: Rows of d.t have waited for over five minutes
              description: Run weir status, which gives the cause.

  - interval: 1m
    input_series:
      - {series: 'weir_journal_bytes{table="d.t"}', values: 0+100x20}
      - {series: 'weir_journal_quota_bytes{table="d.t"}', values: 1000x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: WeirJournalFilling}
      - eval_time: 11m
        alertname: WeirJournalFilling
        exp_alerts:
          - exp_labels: {severity: critical, table: d.t}
            exp_annotations:
              summary: The journal of d.t is over 70% of its quota
              description: At the quota clients get code 252. End the outage or the pause, or raise journal_quota.

  - interval: 1m
    input_series:
      - {series: 'weir_dead_letters{table="d.t"}', values: 0x4 1x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: WeirDeadLetters}
      - eval_time: 5m
        alertname: WeirDeadLetters
        exp_alerts:
          - exp_labels: {severity: warning, table: d.t}
            exp_annotations:
              summary: Acknowledged rows of d.t could not be stored
              description: Run weir dead-letters list, then replay or drop them.

  - interval: 1m
    input_series:
      - {series: 'weir_view_oldest_group_age_seconds{table="d.t"}', values: 5x4 200x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: WeirViewsMayBeWrong}
      - eval_time: 5m
        alertname: WeirViewsMayBeWrong
        exp_alerts:
          - exp_labels: {severity: warning, table: d.t}
            exp_annotations:
              summary: The views of d.t may be wrong
              description: weir status gives the reason, and the command to run.

  - interval: 1m
    input_series:
      - {series: 'weir_unknown_fields_total{table="d.t",field="amt"}', values: _x25 1x20}
      - {series: 'weir_unknown_fields_total{table="d.t",field="old"}', values: 7x45}
    alert_rule_test:
      - {eval_time: 24m, alertname: WeirUnknownField}
      - eval_time: 26m
        alertname: WeirUnknownField
        exp_alerts:
          - exp_labels: {severity: warning, table: d.t, field: amt}
            exp_annotations:
              summary: INSERTs into d.t have a field that matches no column
              description: If the field was renamed, its old column now gets defaults. weir status names it.

  - interval: 1m
    input_series:
      - {series: 'weir_paused{table="d.t"}', values: 1x70}
    alert_rule_test:
      - {eval_time: 59m, alertname: WeirLeftPaused}
      - eval_time: 61m
        alertname: WeirLeftPaused
        exp_alerts:
          - exp_labels: {severity: warning, table: d.t}
            exp_annotations:
              summary: d.t has been paused for an hour
              description: Run weir resume once the work on it is done.

  - interval: 1m
    input_series:
      - {series: 'weir_unbatched_inserts_total{table="d.t",reason="format"}', values: 0+600x30}
      - {series: 'weir_unbatched_inserts_total{table="d.t",reason="engine"}', values: 0+6x30}
    alert_rule_test:
      - {eval_time: 14m, alertname: WeirNotBatching}
      - eval_time: 20m
        alertname: WeirNotBatching
        exp_alerts:
          - exp_labels: {severity: warning, table: d.t, reason: format}
            exp_annotations:
              summary: Over one INSERT a second goes to ClickHouse unbatched
              description: Each makes a part. docs/clients.md explains the reason label.

  - interval: 1m
    input_series:
      - {series: 'weir_config_reload_ok', values: 1x4 0x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: WeirConfigNotReloaded}
      - eval_time: 11m
        alertname: WeirConfigNotReloaded
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: weir refused its new configuration, and runs on the old one
              description: Run weir check --offline on the file.

  - interval: 1m
    input_series:
      - {series: 'weir_redis_up', values: 1x4 0x20}
    alert_rule_test:
      - {eval_time: 6m, alertname: WeirRedisDown}
      - eval_time: 8m
        alertname: WeirRedisDown
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: weir cannot reach Redis, so tables with a key wait
              description: Restore Redis. It may come back empty.

  - interval: 1m
    input_series:
      - {series: 'weir_instances_silent', values: 0x4 1x20}
    alert_rule_test:
      - {eval_time: 6m, alertname: WeirInstanceSilent}
      - eval_time: 8m
        alertname: WeirInstanceSilent
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: A silent weir has rows or dead letters on its disk alone
              description: Start it again. weir status says what it held.

  - interval: 1m
    input_series:
      - {series: 'weir_replica_up{replica="r1"}', values: 1x4 0x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: WeirReplicaDown}
      - eval_time: 11m
        alertname: WeirReplicaDown
        exp_alerts:
          - exp_labels: {severity: warning, replica: r1}
            exp_annotations:
              summary: weir cannot reach replica r1
              description: Bring it back. With one more lost, delivery stops.

  - interval: 1m
    input_series:
      - {series: 'weir_replica_read_only_episodes_total{replica="r1"}', values: 3x4 4x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: WeirReplicaWasReadOnly}
      - eval_time: 6m
        alertname: WeirReplicaWasReadOnly
        exp_alerts:
          - exp_labels: {severity: warning, replica: r1}
            exp_annotations:
              summary: Replica r1 has been read-only in the last half hour
              description: It lost its Keeper session. Look at Keeper's latency.

  - interval: 1m
    input_series:
      - {series: 'weir_replica_keeper_requests{replica="r1"}', values: 20x4 400x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: WeirKeeperBusy}
      - eval_time: 11m
        alertname: WeirKeeperBusy
        exp_alerts:
          - exp_labels: {severity: warning, replica: r1}
            exp_annotations:
              summary: Replica r1 has over 100 requests waiting for Keeper
              description: Look at Keeper's disk, and for small INSERTs that go around weir.

  - interval: 1m
    input_series:
      - {series: 'weir_replica_partition_parts{replica="r1",table="d.t"}', values: 50x4 400x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: WeirPartsPileUp}
      - eval_time: 16m
        alertname: WeirPartsPileUp
        exp_alerts:
          - exp_labels: {severity: warning, replica: r1, table: d.t}
            exp_annotations:
              summary: A partition of d.t has over 300 parts on r1
              description: Find out why merges lag, and who writes around weir.

  - interval: 1m
    input_series:
      - {series: 'weir_replica_delay_seconds{replica="r1",table="d.t"}', values: 0x4 90x20}
      - {series: 'weir_replica_queue{replica="r1",table="d.t"}', values: 3x24}
    alert_rule_test:
      - {eval_time: 14m, alertname: WeirReplicaBehind}
      - eval_time: 16m
        alertname: WeirReplicaBehind
        exp_alerts:
          - exp_labels: {severity: warning, replica: r1, table: d.t}
            exp_annotations:
              summary: r1 is behind on d.t
              description: See system.replication_queue on it.

  - interval: 1m
    input_series:
      - {series: 'weir_replica_log_used_ratio{replica="r1",table="d.t"}', values: 0.5x70}
      - {series: 'weir_replica_log_days_left{replica="r1",table="d.t"}', values: 400x4 30x66}
    alert_rule_test:
      - {eval_time: 64m, alertname: WeirLogRunningOut}
      - eval_time: 66m
        alertname: WeirLogRunningOut
        exp_alerts:
          - exp_labels: {severity: warning, replica: r1, table: d.t}
            exp_annotations:
              summary: The replication log of d.t is running out of numbers
              description: At 2^31 the table takes no more writes. Move it to a new Keeper path before then.
