//! Which settings can change what the server computes from rows that it has parsed.

use std::sync::LazyLock;

use super::class::Patterns;

/// What a setting can do to DEFAULTs, MATERIALIZED columns, constraints and views.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Influence {
    None,
    /// Only through a function that reads or writes a format, such as `formatRow`.
    Formats,
    /// It may change a value. So may any setting that is not known.
    Values,
    /// Its value is SQL or a path, which would run with the rights of whoever writes the rows.
    Code,
}

const CODE: &[&str] = &["additional_table_filters additional_result_filter
     rename_files_after_processing parallel_replicas_custom_key"];

/// Exceptions to the groups below. Casts, `toString` and the JSON functions read the formats' ones.
const VALUES: &[&str] =
    &["*_default_on_conversion_error output_format_json_* output_format_decimal_*
     input_format_try_infer_* input_format_json_try_infer_* max_dynamic_subcolumns_*
     max_subquery_depth max_ast_* max_expanded_ast_elements max_parser_* max_recursive_cte_*"];

const NONE: &[&str] = &[
    // Transport.
    "http_* enable_http_compression add_http_cors_header hsts_* network_* send_* receive_* tcp_*
     connect_* connection_* connections_* handshake_* idle_* poll_interval interactive_delay
     cancel_* wait_end_of_query buffer_size compression low_cardinality_allow_in_native_format
     partial_result_on_first_cancel replace_running_query* apply_settings_from_server
     use_client_time_zone load_balancing* *_format_native_* input_format_parallel_parsing
     enable_producing_buckets_out_of_order_in_aggregation",
    // The statement and its reply. What `compatibility` changes is listed as changed itself.
    "compatibility profile database dialect format input_format output_format default_format
     implicit_select allow_settings_after_format_in_insert extremes describe_* show_*
     errors_output_format implicit_transaction insert_allow_materialized_columns
     throw_if_no_data_to_insert use_query_cache query_cache_*
     enable_*_query_cache use_query_condition_cache storage_file_*",
    // Limits and scheduling.
    "max_* min_* memory_* *_overflow_mode *_overflow_mode_leaf timeout_* *_timeout *_timeout_ms
     *_timeout_sec *_timeout_seconds priority workload os_* queue_* readonly allow_ddl
     parts_to_*_insert throw_on_max_partitions_per_insert_block use_concurrency_control
     use_strict_insert_block_limits preferred_* temporary_* enable_parsing_to_custom_*
     parallel_view_processing allow_introspection_functions",
    // Logging.
    "log_* opentelemetry_* trace_* metrics_* calculate_text_stack_trace jemalloc_* query_profiler_*
     query_metric_log_*",
    // When the reply comes, and which repeats are dropped.
    "async_insert* wait_for_async_insert* insert_quorum* insert_deduplicate deduplicate_*
     *_deduplication_* insert_keeper_* fsync_metadata",
    // DDL.
    "alter_* mutations_* lightweight_* database_* distributed_ddl_* replication_* backup_*
     default_table_engine default_temporary_table_engine",
];

const FORMATS: &[&str] = &["input_format_* output_format_* format_* schema_inference_*"];

/// The influence of a setting, by its name alone.
pub fn influence(name: &str) -> Influence {
    static GROUPS: LazyLock<[(Patterns, Influence); 4]> = LazyLock::new(|| {
        [
            (Patterns::new(CODE), Influence::Code),
            (Patterns::new(VALUES), Influence::Values),
            (Patterns::new(NONE), Influence::None),
            (Patterns::new(FORMATS), Influence::Formats),
        ]
    });
    let found = GROUPS.iter().find(|(patterns, _)| patterns.contain(name));
    found.map_or(Influence::Values, |(_, influence)| *influence)
}
