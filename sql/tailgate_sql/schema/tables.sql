-- Store format 2. Tables are private; views.sql is the public surface.
--
-- Every write is a numbered batch. All rows of a trace belong to one batch: a late span moves
-- its whole trace to the newest. Batches and times both rise with the row order, so DuckDB's
-- zone maps narrow a look-up or a window without any index.
--
-- A new column goes last, where a migration puts it: backups copy columns by their place.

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

CREATE TABLE _resources (resource_id UBIGINT PRIMARY KEY, service VARCHAR, resource VARCHAR);

CREATE TABLE _spans (
    batch INTEGER NOT NULL,
    -- As received
    trace_hi UBIGINT NOT NULL,
    trace_lo UBIGINT NOT NULL,
    span_id UBIGINT NOT NULL,
    parent_id UBIGINT NOT NULL,  -- 0 on a root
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
    -- The duration less the critical time. Most spans have 0 here, which costs no space.
    uncharged_ns BIGINT,
    path_ns BIGINT[],  -- from/to offsets in which the critical path runs through; NULL is "all"
    failed BOOLEAN DEFAULT false,  -- by its status, or by its attributes
    unfinished BOOLEAN DEFAULT false,
    call_id UBIGINT,  -- on a span that describes one model call, the innermost that does
    streaming BOOLEAN  -- NULL if the span does not say
);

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
    step_overlap_ns BIGINT[] NOT NULL,  -- wall time less critical time: mostly 0
    step_calls INTEGER[] NOT NULL,
    step_before_token_ns BIGINT[] NOT NULL,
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
    )[]
);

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
