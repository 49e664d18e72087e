# Alerts for Prometheus. WeirDown expects the scrape job to be named `weir`.
groups:
  - name: weir
    rules:
      - alert: WeirDown
        expr: up{job="weir"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: weir does not answer
          description: Start it on the same data directory. Its undelivered rows wait there.

      - alert: WeirDiscardsRows
        expr: weir_discard == 1
        labels: {severity: critical}
        annotations:
          summary: weir runs with --discard, and throws acknowledged rows away
          description: Silence this for a load test. Otherwise stop it, and resend the rows.

      - alert: WeirRowsHeld
        expr: weir_delivery_trouble == 2
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Rows of {{ $labels.table }} are held until an operator acts
          description: Run weir status. Usually the table, a column or a grant is gone.

      - alert: WeirDeliveryStalled
        expr: weir_oldest_row_age_seconds > 300 unless weir_paused == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Rows of {{ $labels.table }} have waited for over five minutes
          description: Run weir status, which gives the cause.

      - alert: WeirJournalFilling
        expr: weir_journal_bytes / weir_journal_quota_bytes > 0.7
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The journal of {{ $labels.table }} is over 70% of its quota
          description: At the quota clients get code 252. End the outage or the pause, or raise journal_quota.

      - alert: WeirDeadLetters
        expr: weir_dead_letters > 0
        labels: {severity: warning}
        annotations:
          summary: Acknowledged rows of {{ $labels.table }} could not be stored
          description: Run weir dead-letters list, then replay or drop them.

      - alert: WeirViewsMayBeWrong
        expr: weir_view_oldest_group_age_seconds > 120
        labels: {severity: warning}
        annotations:
          summary: The views of {{ $labels.table }} may be wrong
          description: weir status gives the reason, and the command to run.

      - alert: WeirUnknownField
        expr: >-
          increase(weir_unknown_fields_total[15m]) > 0
          or (weir_unknown_fields_total unless weir_unknown_fields_total offset 15m)
        labels: {severity: warning}
        annotations:
          summary: INSERTs into {{ $labels.table }} have a field that matches no column
          description: If the field was renamed, its old column now gets defaults. weir status names it.

      - alert: WeirLeftPaused
        expr: weir_paused == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} has been paused for an hour"
          description: Run weir resume once the work on it is done.

      - alert: WeirNotBatching
        expr: rate(weir_unbatched_inserts_total[5m]) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over one INSERT a second goes to ClickHouse unbatched
          description: Each makes a part. docs/clients.md explains the reason label.

      - alert: WeirConfigNotReloaded
        expr: weir_config_reload_ok == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: weir refused its new configuration, and runs on the old one
          description: Run weir check --offline on the file.

      - alert: WeirRedisDown
        expr: weir_redis_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: weir cannot reach Redis, so tables with a key wait
          description: Restore Redis. It may come back empty.

      - alert: WeirInstanceSilent
        expr: max(weir_instances_silent) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A silent weir has rows or dead letters on its disk alone
          description: Start it again. weir status says what it held.

      - alert: WeirReplicaDown
        expr: weir_replica_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: weir cannot reach replica {{ $labels.replica }}
          description: Bring it back. With one more lost, delivery stops.

      - alert: WeirReplicaWasReadOnly
        expr: increase(weir_replica_read_only_episodes_total[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Replica {{ $labels.replica }} has been read-only in the last half hour
          description: It lost its Keeper session. Look at Keeper's latency.

      - alert: WeirKeeperBusy
        expr: weir_replica_keeper_requests > 100
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Replica {{ $labels.replica }} has over 100 requests waiting for Keeper
          description: Look at Keeper's disk, and for small INSERTs that go around weir.

      - alert: WeirPartsPileUp
        expr: weir_replica_partition_parts > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A partition of {{ $labels.table }} has over 300 parts on {{ $labels.replica }}
          description: Find out why merges lag, and who writes around weir.

      - alert: WeirReplicaBehind
        expr: weir_replica_delay_seconds > 60 or weir_replica_queue > 100
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.replica }} is behind on {{ $labels.table }}"
          description: See system.replication_queue on it.

      - alert: WeirLogRunningOut
        expr: weir_replica_log_used_ratio > 0.8 or weir_replica_log_days_left < 60
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The replication log of {{ $labels.table }} is running out of numbers
          description: At 2^31 the table takes no more writes. Move it to a new Keeper path before then.
