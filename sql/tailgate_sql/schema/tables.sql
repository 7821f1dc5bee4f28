-- Store format 2. Tables are private; views.sql is the public surface.
--
-- Every write is a numbered batch. All rows of a trace belong to one batch: a late span moves
-- its whole trace to the newest. Batches and times both rise with the row order, so DuckDB's
-- zone maps narrow a look-up or a window without any index.
--
-- A new column goes last, where a migration puts it: backups copy columns by their place.
-- Some columns hold NULL in place of their usual value, because a NULL takes one bit.

CREATE TABLE _meta (key VARCHAR PRIMARY KEY, value VARCHAR NOT NULL);

CREATE TABLE _batches (
    batch INTEGER NOT NULL,
    arrived_at TIMESTAMPTZ NOT NULL,
    aged_from TIMESTAMPTZ NOT NULL,  -- the arrival, until retention finds a trace dated later
    spans BIGINT NOT NULL,  -- as written; some may have moved on since
    imported BOOLEAN NOT NULL,
    has_spans BOOLEAN NOT NULL  -- false once retention has left only facts
);

CREATE TABLE _traces (
    batch INTEGER NOT NULL,
    trace_hi UBIGINT NOT NULL,  -- a trace id's first eight bytes
    trace_lo UBIGINT NOT NULL
);

-- Runs of `_traces` in the order of `_trace_key`, so that a look-up reads a little of each.
CREATE TABLE _trace_index (key UINTEGER NOT NULL, batch INTEGER NOT NULL);

CREATE TABLE _resources (resource_id UBIGINT PRIMARY KEY, service VARCHAR, resource VARCHAR);

CREATE TABLE _spans (
    batch INTEGER NOT NULL,
    -- As received
    trace_hi UBIGINT NOT NULL,
    trace_lo UBIGINT NOT NULL,
    span_id UBIGINT NOT NULL,
    parent_id UBIGINT,  -- 0 on a root; NULL for the usual one, which `_stored_spans` fills in
    follows BOOLEAN NOT NULL,
    name VARCHAR NOT NULL,
    kind UTINYINT NOT NULL,
    started_at TIMESTAMPTZ NOT NULL,
    start_extra_ns USMALLINT NOT NULL,  -- what a timestamp's microseconds leave out
    duration_ns BIGINT NOT NULL,
    status UTINYINT NOT NULL,
    status_message VARCHAR,
    attributes VARCHAR NOT NULL USING COMPRESSION zstd,
    resource_id UBIGINT NOT NULL,
    trace_state VARCHAR,
    scope VARCHAR,
    events VARCHAR,
    dropped_events UINTEGER,
    links VARCHAR,
    release_label VARCHAR,
    -- Derived
    service VARCHAR NOT NULL,
    step VARCHAR NOT NULL,
    cancelled BOOLEAN NOT NULL,
    request_id UBIGINT,  -- the outermost request's span
    adopter_id UBIGINT,  -- its parent on the critical path, where it outlived its own
    shift_ns BIGINT NOT NULL,  -- the correction for clock skew
    uncharged_ns BIGINT,  -- the duration less the critical time; NULL for 0
    path_ns BIGINT[],  -- from/to offsets in which the critical path runs through; NULL is "all"
    failed BOOLEAN DEFAULT false,  -- by its status, or by its attributes
    unfinished BOOLEAN DEFAULT false,
    call_id UBIGINT,  -- on a span that describes one model call, the innermost that does
    streaming BOOLEAN,  -- NULL if the span does not say
    value_id BIGINT  -- of its large values
);

-- Each distinct text of a span's large values; see large_values.py. DuckDB reads 2,048 rows at a
-- time and rewrites 122,880, so empty rows after each text keep those to a few megabytes.
CREATE TABLE _values (
    value_id BIGINT,  -- NULL in the empty rows
    value VARCHAR USING COMPRESSION zstd,
    owner_id BIGINT NOT NULL  -- the `value_id` that a row is deleted with
);

CREATE TABLE _value_ids (value_id BIGINT NOT NULL, digest UBIGINT NOT NULL, length BIGINT NOT NULL);

-- The attributes that have had a large value.
CREATE TABLE _large_keys (key VARCHAR NOT NULL);

-- Parts of a model call's span that were reported or seen, but are no spans themselves.
CREATE TABLE _phases (
    batch INTEGER NOT NULL,
    trace_hi UBIGINT NOT NULL,
    trace_lo UBIGINT NOT NULL,
    span_id UBIGINT NOT NULL,
    step VARCHAR NOT NULL,
    source VARCHAR NOT NULL,
    started_at TIMESTAMPTZ NOT NULL,
    start_extra_ns USMALLINT NOT NULL,
    duration_ns BIGINT NOT NULL,
    uncharged_ns BIGINT NOT NULL,
    path_ns BIGINT[]
);

CREATE TABLE _steps (step_id INTEGER PRIMARY KEY, step VARCHAR NOT NULL);

-- The names in use, which count towards the limit on them.
CREATE TABLE _action_names (action VARCHAR NOT NULL);
CREATE TABLE _step_names (step VARCHAR NOT NULL);

CREATE TABLE _requests (
    batch INTEGER NOT NULL,
    trace_hi UBIGINT NOT NULL,
    trace_lo UBIGINT NOT NULL,
    span_id UBIGINT NOT NULL,
    action VARCHAR NOT NULL,
    service VARCHAR NOT NULL,
    release VARCHAR,
    environment VARCHAR,
    region VARCHAR,
    started_at TIMESTAMPTZ NOT NULL,
    duration_ns BIGINT NOT NULL,
    ttft_ns BIGINT,
    time_per_token_ms DOUBLE,
    longest_gap_ms DOUBLE,
    input_tokens BIGINT,
    cached_tokens BIGINT,
    output_tokens BIGINT,
    reasoning_tokens BIGINT,
    model VARCHAR,
    model_calls INTEGER NOT NULL,
    phase_source VARCHAR,
    cold_start BOOLEAN NOT NULL,
    cache_hit BOOLEAN,
    queue_depth BIGINT,
    status VARCHAR NOT NULL,
    weight DOUBLE NOT NULL,
    simulated BOOLEAN NOT NULL,
    load_run VARCHAR,
    scores VARCHAR,  -- a JSON object, name to number
    escalated BOOLEAN NOT NULL,
    attributes VARCHAR NOT NULL USING COMPRESSION zstd,
    -- Parallel lists with an entry for each step, so that filtering steps needs no join.
    step_ids INTEGER[] NOT NULL,
    step_critical_ns BIGINT[] NOT NULL,
    step_overlap_ns BIGINT[] NOT NULL,  -- wall time less critical time; NULL for 0
    step_calls INTEGER[] NOT NULL,
    step_before_token_ns BIGINT[] NOT NULL,  -- NULL for all of the critical time
    rejected BOOLEAN DEFAULT false,
    ttft_is_first_byte BOOLEAN DEFAULT false,
    tool_calls INTEGER,
    session_id VARCHAR,
    paused_ns BIGINT DEFAULT 0,
    resource_id UBIGINT,
    step_call_ns BIGINT[][],  -- for each step that was entered more than once, each time's length
    in_session_totals BOOLEAN DEFAULT true,  -- false inside another request of its session
    -- Its model calls and tool calls. They are kept here so that they last as long as it does.
    calls STRUCT(
        span_id UBIGINT, is_tool BOOLEAN, name VARCHAR, input_tokens BIGINT, cached_tokens BIGINT,
        output_tokens BIGINT, reasoning_tokens BIGINT, ttft_ns BIGINT, repeated BOOLEAN,
        turn INTEGER, offset_ns BIGINT, duration_ns BIGINT, status VARCHAR
    )[],
    value_id BIGINT
);

-- Sample tiers: copies of one request in so many, chosen by a hash of its ids.
CREATE TABLE _sample_16 AS FROM _requests LIMIT 0;
CREATE TABLE _sample_64 AS FROM _requests LIMIT 0;
CREATE TABLE _sample_256 AS FROM _requests LIMIT 0;
CREATE TABLE _sample_1024 AS FROM _requests LIMIT 0;

-- What the rollups have yet to learn of batches that they hold. A negative batch is a removal.
CREATE TABLE _request_changes AS FROM _requests LIMIT 0;

-- Requests that are alike in these columns are counted together.
CREATE TABLE _series (
    series INTEGER NOT NULL,
    action VARCHAR NOT NULL,
    service VARCHAR NOT NULL,
    release VARCHAR,
    environment VARCHAR,
    region VARCHAR,
    model VARCHAR,
    status VARCHAR NOT NULL,
    rejected BOOLEAN,
    cold_start BOOLEAN NOT NULL,
    escalated BOOLEAN NOT NULL,
    load_run VARCHAR,
    simulated BOOLEAN NOT NULL,
    weight DOUBLE NOT NULL,
    ttft_is_first_byte BOOLEAN,
    phase_source VARCHAR,
    attributes VARCHAR NOT NULL,  -- only those that budgets select or split by
    _resource_id UBIGINT,  -- only where the resource has one of those
    expired BOOLEAN NOT NULL  -- retention has removed these requests
);

-- Histograms. Rows of the same period, series, measure and bucket add up, and may be negative.
CREATE TABLE _rollups_1m (
    part INTEGER NOT NULL,  -- rises with each addition, and is 0 once merged
    minute INTEGER NOT NULL,  -- when the period begins, since the epoch
    series INTEGER NOT NULL,
    measure INTEGER NOT NULL,  -- see rollups.py
    bucket SMALLINT NOT NULL,
    requests BIGINT NOT NULL,
    most DOUBLE NOT NULL,  -- the greatest value, in a top bucket that has lost none; else infinity
    first TIMESTAMPTZ,  -- in the measure that only counts: when its requests began
    last TIMESTAMPTZ
);
CREATE TABLE _rollups_5m AS FROM _rollups_1m LIMIT 0;
CREATE TABLE _rollups_1h AS FROM _rollups_1m LIMIT 0;
CREATE TABLE _rollups_1d AS FROM _rollups_1m LIMIT 0;

CREATE TABLE _declared_budgets (
    action VARCHAR NOT NULL,
    step VARCHAR,
    budget VARCHAR NOT NULL,
    release VARCHAR,
    environment VARCHAR,
    first_ns BIGINT NOT NULL,
    last_ns BIGINT NOT NULL
);

-- The ids that a server gave to regressions between releases, and when each may have begun.
CREATE TABLE _findings (
    id VARCHAR PRIMARY KEY,
    action VARCHAR NOT NULL,
    step VARCHAR,
    earliest TIMESTAMPTZ NOT NULL,
    latest TIMESTAMPTZ NOT NULL
);

-- Running totals of the live collector. A name that begins with "last " holds its latest reading.
CREATE TABLE _counters (name VARCHAR PRIMARY KEY, value BIGINT NOT NULL);

-- Alert messages, as JSON, that their destination has not yet accepted.
CREATE TABLE _outbox (
    number BIGINT NOT NULL,  -- rises in the order of sending
    destination VARCHAR NOT NULL,
    message VARCHAR NOT NULL
);
