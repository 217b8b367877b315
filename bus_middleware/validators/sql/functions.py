"""Which functions only compute. Any other may write, so it is refused until the policy names it."""

import re


def any_of(globs: str) -> re.Pattern[str]:
    """`globs` are parted by white space. A `*` stops at a dot."""
    patterns = (re.escape(glob).replace(r"\*", r"\w{0,64}") for glob in globs.split())
    return re.compile("|".join(patterns) or "(?!)", re.IGNORECASE)


# These are refused even if sqlglot knows them, and also without brackets: PostgreSQL takes `x.f` for `f(x)`, Oracle has
# `sequence.nextval`, and SQLite has `FROM f`.
HAS_EFFECTS = any_of(
    """
    nextval setval setseed set_config ts_stat ts_rewrite query_to_xml* cursor_to_xml* dblink* crosstab* connectby
    lo_close lo_creat lo_create lo_export lo_from_bytea lo_get lo_import lo_open lo_put lo_truncate* lo_unlink
    loread lowrite brin_*summarize* gin_clean_pending_list binary_upgrade_* pg_advisory_* pg_try_advisory_* pg_backup_*
    pg_start_backup pg_stop_backup pg_cancel_backend pg_terminate_backend pg_copy_* pg_create_* pg_drop_* pg_file_*
    pg_import_* pg_log_* pg_logical_* pg_ls_* pg_notify pg_prewarm pg_promote pg_read_* pg_reload_conf pg_rotate_*
    pg_replication_origin_*_* pg_replication_origin_advance pg_replication_origin_create pg_replication_origin_drop
    pg_replication_slot_advance pg_sleep* pg_stat_file pg_stat_*reset* pg_switch_wal pg_wal_replay_* pg_truncate_*
    http_get http_head http_delete load_file load_extension readfile writefile fsdir zipfile fts3_tokenizer
    pragma_optimize pragma_wal_checkpoint pragma_incremental_vacuum read_csv* read_parquet read_json* read_text
    read_blob openrowset openquery opendatasource dbms_* utl_*
    """
)

# sqlglot knows these, or may come to. They are ordinary names for a column, so only a call counts.
CALL_HAS_EFFECTS = any_of("sleep benchmark get_lock release_lock identifier directory secret *to_file ai_*")

# Built-ins that sqlglot does not know. A glob covers only families in which a user is unlikely to have named one.
COMPUTES = any_of(
    """
    age clock_timestamp statement_timestamp transaction_timestamp timeofday isfinite timezone make_timestamptz
    make_time make_date make_interval now date_subtract date_part julianday unixepoch strftime datetime time timediff
    adddate addtime subdate subtime period_add period_diff from_days to_seconds sec_to_time time_to_sec time_format
    makedate yearweek weekday microsecond unix_timestamp get_format century decade millennium epoch_us epoch_ns
    getutcdate sysutcdatetime switchoffset isdate isnumeric numtodsinterval numtoyminterval ago to_iso8601
    try_strptime to_years to_months to_weeks to_hours to_minutes isoyear
    acosd asind atand atan2d cosd cotd sind tand gcd lcm scale min_scale trim_scale erf erfc gamma lgamma div conv bin
    oct ord crc32 isinf even product total geomean entropy mad fsum favg mean var varp stdevp ratio_to_report
    every random_normal num_nulls num_nonnulls choose interval field strcmp export_set make_set nvl2 lnnvl
    quote quote_ident quote_literal quote_nullable quotename parse_ident patindex difference to_ascii to_bin to_oct
    convert_from convert_to unistr unaccent casefold strip_accents prefix suffix format_bytes datalength lengthb
    get_byte set_byte set_bit sha224 digest hash hashtext checksum word_similarity metaphone dmetaphone jaccard hamming
    regexp_matches regexp_count regexp_like regexp_instr regexp_substr to_json to_hex width_bucket bit_count
    regexp_match regexp_split_to_array regexp_split_to_table regexp_escape string_to_table zeroblob randomblob
    likely unlikely likelihood octet_length is_uuid uuid_to_bin bin_to_uuid uuid_generate_v4 uuidv4 uuidv7
    array_dims array_fill array_lower array_upper array_ndims array_positions array_replace array_sample array_shuffle
    array_to_json trim_array generate_subscripts list_aggregate list_avg list_sum list_count list_extract list_position
    list_unique list_reverse list_reduce list_zip map_keys map_entries map_extract map_agg offset ordinal safe_offset
    safe_ordinal rollup cube to_jsonb row_to_json hstore akeys avals xpath xpath_exists xmlagg xmlforest extractvalue
    json jsonb json*_agg* json*_array json*_array_elements* json*_array_length json*_build_array json*_build_object
    json*_each json*_each_text json*_extract* json*_insert json*_object json*_object_keys json*_populate_record*
    json*_pretty json*_set json*_strip_nulls json*_to_record* json*_typeof jsonb_path_* json_tree json_valid json_quote
    json_patch json_replace json_unquote json_length json_depth json_contains* json_search json_overlaps json_merge*
    json_structure json_size isjson
    to_tsvector to_tsquery plainto_tsquery phraseto_tsquery websearch_to_tsquery ts_rank ts_rank_cd ts_headline
    setweight bm25 highlight snippet int4range int8range numrange daterange tsrange tstzrange isempty lower_inc
    upper_inc lower_inf upper_inf range_agg range_merge enum_range enum_first enum_last
    text int2 int4 int8 float4 float8 numeric timestamptz point box circle polygon area center
    inet_aton inet_ntoa inet6_aton inet6_ntoa abbrev broadcast family masklen netmask network
    st_area st_asgeojson st_astext st_buffer st_centroid st_contains st_distance_sphere st_distancesphere st_dwithin
    st_geomfromtext st_intersection st_intersects st_length st_setsrid st_transform st_union st_within
    version current_setting current_schemas currval lastval found_rows row_count changes total_changes connection_id
    last_insert_id last_insert_rowid format_type col_description obj_description to_regclass to_regtype
    has_*_privilege pg_has_role
    pg_typeof pg_backend_pid pg_blocking_pids pg_is_in_recovery pg_postmaster_start_time pg_size_pretty pg_*_size
    pg_*_is_visible pg_get_*def pg_get_expr pg_get_userbyid pg_get_serial_sequence pg_get_function_* db_name object_name
    pragma_table_info pragma_table_xinfo pragma_table_list pragma_index_list pragma_index_info pragma_foreign_key_list
    duckdb_tables duckdb_columns duckdb_views
    """
)
