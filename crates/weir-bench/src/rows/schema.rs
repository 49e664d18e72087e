//! The table of payments: 34 columns, 8 skip indexes, about 300 bytes a row.

/// The columns that an INSERT gives, each with its type and any DEFAULT.
pub const COLUMNS: [(&str, &str, Option<&str>); 33] = [
    ("id", "String", None),
    ("provider_txn", "String", None),
    ("round_ref", "String", None),
    ("order_ref", "String", None),
    ("product_id", "UInt32", None),
    ("product_code", "String", None),
    ("provider_uid", "UInt64", None),
    ("provider_login", "String", None),
    ("provider_id", "UInt32", None),
    ("provider_code", "String", None),
    ("channel_id", "UInt32", Some("0")),
    ("account_id", "UInt64", None),
    ("account_name", "String", None),
    ("tenant_id", "UInt32", None),
    ("confirm_state", "Int8", None),
    ("session_ref", "String", Some("''")),
    ("group_id", "UInt32", None),
    ("group_code", "String", None),
    ("currency_id", "UInt32", None),
    ("currency", "String", None),
    ("amount", "Decimal(20, 8)", None),
    ("paid_out", "Decimal(20, 8)", None),
    ("net_amount", "Decimal(20, 8)", None),
    ("volume", "Decimal(20, 8)", None),
    ("rebate", "Decimal(20, 8)", None),
    ("outcome", "Int32", None),
    ("txn_type", "Int32", Some("1")),
    ("rev", "Int8", None),
    ("marker", "Int8", None),
    ("status", "Int8", None),
    ("begin_ms", "UInt64", None),
    ("settle_ms", "UInt64", None),
    ("outcome_ms", "Nullable(UInt64)", None),
];

const REST: &str = "    create_time DateTime DEFAULT now(),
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
SETTINGS non_replicated_deduplication_window = 1000";

pub fn create_statement(table: &str) -> String {
    let columns = COLUMNS.map(|(name, type_name, default)| match default {
        Some(value) => format!("    {name} {type_name} DEFAULT {value},\n"),
        None => format!("    {name} {type_name},\n"),
    });
    format!("CREATE TABLE {table} (\n{}{REST}", columns.concat())
}
