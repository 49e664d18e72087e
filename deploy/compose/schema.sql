CREATE TABLE IF NOT EXISTS default.events (settle_ms UInt64, id String, rev Int8, amount Decimal(20, 8))
ENGINE = ReplicatedMergeTree('/clickhouse/tables/default/events', '{replica}')
PARTITION BY toYYYYMMDD(toDateTime(settle_ms / 1000))
ORDER BY (settle_ms, id, rev)
