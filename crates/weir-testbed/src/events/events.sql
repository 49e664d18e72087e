-- Payment transactions. The business key is (settle_ms, id, rev). Producers leave create_time
-- to the server, so two copies of one row need not agree in it.
CREATE TABLE events (
    id String,
    provider_txn String,
    round_ref String,
    order_ref String,
    product_id UInt32,
    product_code String,
    provider_uid UInt64,
    provider_login String,
    provider_id UInt32,
    provider_code String,
    channel_id UInt32 DEFAULT 0,
    account_id UInt64,
    account_name String,
    tenant_id UInt32,
    confirm_state Int8,
    session_ref String DEFAULT '',
    group_id UInt32,
    group_code String,
    currency_id UInt32,
    currency String,
    amount Decimal(20, 8),
    paid_out Decimal(20, 8),
    net_amount Decimal(20, 8),
    volume Decimal(20, 8),
    rebate Decimal(20, 8),
    outcome Int32,
    txn_type Int32 DEFAULT 1,
    rev Int8,
    marker Int8,
    status Int8,
    begin_ms UInt64,
    settle_ms UInt64,
    outcome_ms Nullable(UInt64),
    create_time DateTime DEFAULT now(),
    INDEX by_settle settle_ms TYPE minmax GRANULARITY 12,
    INDEX by_begin begin_ms TYPE minmax GRANULARITY 12,
    INDEX by_create create_time TYPE minmax GRANULARITY 12,
    INDEX by_tenant tenant_id TYPE bloom_filter GRANULARITY 4,
    INDEX by_currency currency_id TYPE bloom_filter GRANULARITY 4,
    INDEX by_provider provider_id TYPE bloom_filter GRANULARITY 4,
    INDEX by_id id TYPE bloom_filter GRANULARITY 12,
    INDEX by_refs (round_ref, order_ref) TYPE bloom_filter GRANULARITY 12
)
ENGINE = MergeTree
PARTITION BY toYYYYMMDD(toDateTime(settle_ms / 1000))
PRIMARY KEY (settle_ms, id)
ORDER BY (settle_ms, id, rev)
SETTINGS non_replicated_deduplication_window = 1000
