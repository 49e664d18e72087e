//! Sorts ClickHouse's settings by what they can do to an INSERT of data.

use std::sync::LazyLock;

/// What a setting can do to the rows of an INSERT.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SettingClass {
    /// Nothing: transport, limits, logging, output, SELECT, and how repeats are dropped.
    Neutral,
    /// It changes how the input is read. [`crate::Settings`] decides what follows from its value.
    Parsing,
    /// It can change what is stored in some other way.
    Storing,
    Unknown,
}

const STORING: &[&str] = &[
    // Off, a Replacing, Summing or Collapsing table stores a block's rows unmerged.
    "optimize_on_insert",
    // On, a row is stored although a view has failed to take it.
    "materialized_views_ignore_errors ignore_materialized_views_with_dropped_target_table",
    // On, the client may give the values of MATERIALIZED columns.
    "insert_allow_materialized_columns",
    // On, the table and its views are written together or not at all.
    "implicit_transaction",
];

/// Exceptions to [`PARSING`]: they change how fast the input is read, or nothing about it.
const NOT_PARSING: &[&str] =
    &["input_format_parallel_parsing input_format_allow_seeks input_format_max_block_*
     input_format_json_max_string_column_growth_step format_display_secrets_in_show_and_select
     cast_string_to_dynamic_use_inference"];

const PARSING: &[&str] = &["input_format input_format_* format format_* date_time_input_format
     date_time_overflow_behavior session_timezone precise_float_parsing bool_*_representation
     cast_* type_json_* json_type_* max_dynamic_subcolumns_in_json_type_parsing schema_inference_*
     compatibility dialect allow_settings_after_format_in_insert"];

const NEUTRAL: &[&str] = &[
    // Transport.
    "http_* enable_http_compression add_http_cors_header hsts_* network_* send_* receive_* tcp_*
     connect_* connection_* connections_* handshake_* idle_* poll_interval interactive_delay
     cancel_* wait_end_of_query buffer_size compression low_cardinality_allow_in_native_format
     partial_result_on_first_cancel replace_running_query* apply_settings_from_server",
    // Resource limits and scheduling.
    "max_* min_* memory_* *_overflow_mode *_overflow_mode_leaf timeout_* *_timeout *_timeout_ms
     *_timeout_sec *_timeout_seconds priority workload os_* queue_* readonly allow_ddl
     parts_to_*_insert throw_on_max_partitions_per_insert_block use_concurrency_control
     use_strict_insert_block_limits preferred_* parallel_* temporary_* enable_parsing_to_custom_*",
    // Logging.
    "log_* opentelemetry_* trace_* metrics_* calculate_text_stack_trace jemalloc_*",
    // Output.
    "output_format output_format_* default_format date_time_output_format extremes
     date_time_64_output_* interval_output_format describe_* show_* print_* errors_output_format",
    // When the reply comes, and which repeats are dropped.
    "async_insert* wait_for_async_insert* insert_quorum* insert_deduplicate
     insert_deduplication_token deduplicate_* *_deduplication_* insert_keeper_* fsync_metadata
     insert_distributed_sync",
    // Indexes and statistics, which a merge builds later.
    "materialize_* exclude_materialize_*",
    // SELECT, DDL and other engines.
    "optimize_* query_* enable_* allow_* use_* join_* joined_* group_by_* distributed_* merge_tree_*
     force_* prefer_* read_* remote_* local_* filesystem_* s3* azure_* hdfs_* kafka_* mysql_*
     postgresql_* odbc_* iceberg_* delta_lake_* backup_* compile_* totals_* count_distinct_*
     select_* implicit_select final limit offset load_balancing* skip_unavailable_shards
     fallback_to_stale_* insert_null_as_default mutations_* alter_* lightweight_* database_*
     replication_* default_table_engine default_temporary_table_engine flatten_nested
     data_type_default_nullable transform_null_in union_default_mode aggregate_functions_null_*
     any_join_* storage_file_* do_not_merge_* cluster_for_* analyzer_*",
];

/// The class of a setting, by its name alone.
pub fn classify_setting(name: &str) -> SettingClass {
    static CLASSES: LazyLock<[(Patterns, SettingClass); 4]> = LazyLock::new(|| {
        [
            (Patterns::new(STORING), SettingClass::Storing),
            (Patterns::new(NOT_PARSING), SettingClass::Neutral),
            (Patterns::new(PARSING), SettingClass::Parsing),
            (Patterns::new(NEUTRAL), SettingClass::Neutral),
        ]
    });
    let found = CLASSES.iter().find(|(patterns, _)| patterns.contain(name));
    found.map_or(SettingClass::Unknown, |(_, class)| *class)
}

/// Taken apart once, since a server lists well over a thousand settings.
pub(super) struct Patterns(Vec<Pattern>);

enum Pattern {
    Whole(&'static str),
    Ends(&'static str, &'static str),
    Middle(&'static str),
}

impl Patterns {
    /// Each group holds patterns between spaces. A pattern has one `*`, one at each end, or none.
    pub fn new(groups: &[&'static str]) -> Self {
        let parse = |pattern: &'static str| match pattern.split_once('*') {
            None => Pattern::Whole(pattern),
            Some((start, end)) => {
                end.strip_suffix('*').map_or(Pattern::Ends(start, end), Pattern::Middle)
            }
        };
        Self(groups.iter().flat_map(|group| group.split_ascii_whitespace()).map(parse).collect())
    }

    pub fn contain(&self, name: &str) -> bool {
        let initial = name.bytes().next();
        self.0.iter().any(|pattern| match *pattern {
            Pattern::Whole(whole) => name == whole,
            Pattern::Ends(start, _) if !start.is_empty() && start.bytes().next() != initial => {
                false
            }
            Pattern::Ends(start, end) => {
                name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end))
            }
            Pattern::Middle(middle) => name.contains(middle),
        })
    }
}
