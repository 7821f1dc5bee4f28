-- The public views and macros. They hold no data, and are replaced whenever this file changes.
-- The comment above each, and after each column, becomes its COMMENT and its reference entry.

CREATE MACRO _hex(id) AS printf('%016x', id);

CREATE MACRO _trace_half(id, position) AS
    try_cast('0x' || substr(lpad(id, 32, '0'), position, 16) AS UBIGINT);

CREATE MACRO _is_work(name) AS name != 'tailgate.late_score';

CREATE MACRO _trace_key(high, low) AS (xor(high % 4294967291, low % 4294967279))::UINTEGER;

CREATE MACRO _whole(lean, large) AS CASE WHEN large IS NULL THEN lean ELSE list_reduce(
    string_split(large, chr(10)),
    lambda text, line: replace(text, line[:42], line[43:]),
    lean::VARCHAR
)::JSON END;

CREATE MACRO _place_in_decade(mantissa) AS ceil(
    least(mantissa - 100, 50 + mantissa / 2.5, 150 + mantissa / 5) - 1e-11
);

CREATE MACRO _bucket(value) AS CASE WHEN value <= 0 THEN 0 WHEN value <= 1e-3 THEN 1 ELSE least(
    1 + 350 * (floor(log10(value)) + 3)
        + _place_in_decade(value / pow(10, floor(log10(value)) - 2)),
    7700
) END::SMALLINT;

CREATE VIEW _stored_spans AS
SELECT * REPLACE (
    coalesce(parent_id, CASE WHEN span_id = request_id THEN 0 ELSE request_id END) AS parent_id,
    CASE WHEN request_id IS NOT NULL THEN coalesce(uncharged_ns, 0) END AS uncharged_ns
) FROM _spans;

CREATE VIEW _span_rows AS
SELECT
    _hex(trace_hi) || _hex(trace_lo) AS trace_id,  -- 32 hex digits
    _hex(s.span_id) AS span_id,  -- 16 hex digits
    _hex(nullif(parent_id, 0)) AS parent_span_id,  -- NULL on a root
    name,  -- as it was sent
    service,  -- the resource's `service.name`
    step,  -- the step that the span's own time belongs to; see also `phases`
    started_at,  -- by the sender's clock
    duration_ns / 1e6 AS duration_ms,  -- from start to end
    (duration_ns - uncharged_ns) / 1e6 AS critical_ms,  -- its own time on the outermost request's critical path, its phases included; NULL outside any request
    CASE
        WHEN cancelled THEN 'cancelled' WHEN failed THEN 'error'
        WHEN unfinished THEN 'unfinished' ELSE 'ok'
    END AS status,  -- `ok`, `error`, `cancelled` or `unfinished`
    s.attributes::JSON AS attributes,  -- read one with `attributes ->> 'key'`
    ['unspecified', 'internal', 'server', 'client', 'producer', 'consumer'][s.kind + 1]
        AS kind,  -- OpenTelemetry's span kind, in lower case
    status_message,  -- the sender's description of an error
    _hex(request_id) AS request_span_id,  -- the outermost request that it belongs to
    shift_ns / 1e6 AS clock_shift_ms,  -- how far it was moved to correct clock skew
    s.events::JSON AS events,  -- an array of name, time_ns and attributes
    s.links::JSON AS links,  -- an array of trace_id, span_id and attributes
    scope,  -- the instrumentation that made it
    _hex(s.resource_id) AS resource_id,  -- joins `resources`
    batch AS _batch,
    trace_hi AS _trace_hi,
    trace_lo AS _trace_lo,
    start_extra_ns AS _start_extra_ns,
    _hex(coalesce(adopter_id, nullif(parent_id, 0))) AS _path_parent_id,
    path_ns AS _path_ns,
    value_id AS _value_id
FROM _stored_spans AS s WHERE _is_work(s.name);

CREATE MACRO _rows_of(stored) AS TABLE
SELECT
    _hex(trace_hi) || _hex(trace_lo) AS trace_id,  -- 32 hex digits
    _hex(r.span_id) AS span_id,  -- the request's own span
    action,  -- what the user did
    service,  -- the service that answered
    release,  -- from `import --release`, or the resource's `service.version`
    environment,  -- the resource's `deployment.environment.name`
    region,  -- the resource's `cloud.region`
    started_at,  -- when the request's span began
    duration_ns / 1e6 AS duration_ms,  -- that span's own duration, unless a rule adds a queue or takes out a pause
    ttft_ns / 1e6 AS ttft_ms,  -- from the start to the first token that the user saw; NULL if nothing streamed
    input_tokens,  -- summed over its model calls, cached tokens included
    output_tokens,  -- summed over its model calls, reasoning included
    model,  -- of its last model call
    cold_start,  -- whether it was the first request of its process
    status,  -- `ok`, `error`, `cancelled`, or `unfinished` if it still runs or was killed
    time_per_token_ms,  -- the mean gap between output tokens in its last streamed call
    longest_gap_ms,  -- the longest gap between two tokens
    cached_tokens,  -- input tokens served from a prompt cache
    reasoning_tokens,  -- output tokens spent on reasoning
    model_calls,  -- how many model calls it made
    phase_source,  -- who timed its last call's phases: `spans`, `engine`, `response`, or `client`, whose prefill is an estimate that includes the network and the provider's queue
    cache_hit,  -- whether every span with `cache.hit` was a hit
    queue_depth,  -- the most waiters that it found ahead in a queue
    weight,  -- how many requests it stands for after sampling
    simulated,  -- whether its sender labelled it as simulated
    load_run,  -- the load run that sent it; NULL for real traffic
    r.scores::JSON AS scores,  -- its quality scores, name to number; NULL if it has none
    escalated,  -- whether it or a span inside it has `tailgate.escalated`
    r.attributes::JSON AS attributes,  -- those of the request's own span
    rejected,  -- whether it was turned down with a 4xx status, which is no error and no success
    ttft_is_first_byte,  -- whether the body's format is unknown or its first chunk was empty, so that `ttft_ms` may be too early
    tool_calls,  -- how many tools it ran
    session_id,  -- the conversation that it is part of
    paused_ns / 1e6 AS paused_ms,  -- how long it waited for a person, which `duration_ms` leaves out
    batch AS _batch,
    trace_hi AS _trace_hi,
    trace_lo AS _trace_lo,
    r.span_id AS _span_id,
    resource_id AS _resource_id,
    in_session_totals AS _in_session_totals,
    calls AS _calls,
    step_ids AS _step_ids,
    step_critical_ns AS _step_critical_ns,
    step_overlap_ns AS _step_overlap_ns,
    step_calls AS _step_calls,
    step_call_ns AS _step_call_ns,
    step_before_token_ns AS _step_before_token_ns,
    value_id AS _value_id
FROM query_table(stored) AS r;

CREATE VIEW _request_rows AS FROM _rows_of('_requests');

CREATE VIEW _shown_values AS FROM _values WHERE getvariable('_lean') IS NOT TRUE;

CREATE VIEW _whole_span_rows AS
SELECT _span_rows.* REPLACE (
    _whole(attributes, value) AS attributes,
    _whole(events, value) AS events
) FROM _span_rows LEFT JOIN _shown_values ON value_id = _value_id;

CREATE VIEW _whole_request_rows AS
SELECT _request_rows.* REPLACE (_whole(attributes, value) AS attributes)
FROM _request_rows LEFT JOIN _shown_values ON value_id = _value_id;

CREATE VIEW _phase_rows AS
SELECT
    _hex(trace_hi) || _hex(trace_lo) AS trace_id,  -- 32 hex digits
    _hex(p.span_id) AS span_id,  -- the model call's span, or that of a job that waited in its broker
    step,  -- `queue`, `prefill`, `reasoning`, `decode`, `model_load` or `outside_engine`
    source,  -- `engine`, `response` or `client`, as in `requests.phase_source`
    started_at,  -- after any correction for clock skew
    duration_ns / 1e6 AS duration_ms,  -- from start to end
    (duration_ns - uncharged_ns) / 1e6 AS critical_ms,  -- its part of the call's `critical_ms`
    batch AS _batch,
    trace_hi AS _trace_hi,
    trace_lo AS _trace_lo,
    start_extra_ns AS _start_extra_ns,
    path_ns AS _path_ns
FROM _phases AS p;

-- Every span that was received, except those that only brought a late score.
CREATE VIEW spans AS SELECT COLUMNS('^[^_]') FROM _whole_span_rows;

-- One row for each time that a user performed an action.
CREATE VIEW requests AS SELECT COLUMNS('^[^_]') FROM _whole_request_rows;

-- One row for each step that ran in each request.
CREATE VIEW request_steps AS
SELECT
    trace_id,  -- 32 hex digits
    span_id,  -- the request's span
    action,  -- the request's action
    step,  -- `other` is the request's own time
    critical_ns / 1e6 AS critical_ms,  -- its share of the critical path; a request's shares sum to its duration
    (critical_ns + coalesce(overlap_ns, 0)) / 1e6 AS wall_ms,  -- how long any of its spans was running; a step's budget is judged on this
    calls,  -- how many times the step was entered
    CASE WHEN ttft_ms IS NOT NULL THEN coalesce(before_token_ns, critical_ns) / 1e6 END
        AS ttft_critical_ms,  -- the part of `critical_ms` before the first token; these sum to `ttft_ms`
    started_at,  -- when the request began
    release  -- the request's release
FROM (
    SELECT
        trace_id, span_id, action, started_at, release, ttft_ms,
        unnest(_step_ids) AS step_id,
        unnest(_step_critical_ns) AS critical_ns,
        unnest(_step_overlap_ns) AS overlap_ns,
        unnest(_step_calls) AS calls,
        unnest(_step_before_token_ns) AS before_token_ns
    FROM _request_rows
)
JOIN _steps USING (step_id);

-- One row for each quality score of each request.
CREATE VIEW scores AS
SELECT
    trace_id,  -- 32 hex digits
    span_id,  -- the request's span
    action,  -- the request's action
    unnest(json_keys(r.scores)) AS name,  -- the score's name
    unnest(r.scores ->> '$.*')::DOUBLE AS value,  -- the newest that was given
    started_at,  -- when the request began
    release  -- the request's release
FROM _request_rows AS r WHERE r.scores IS NOT NULL;

CREATE VIEW _call_rows AS
SELECT
    trace_id,  -- 32 hex digits
    _hex(c.span_id) AS span_id,  -- the call's outermost span
    r.span_id AS request_span_id,  -- joins `requests.span_id`
    action,  -- the request's action
    release,  -- the request's release
    session_id,  -- the request's session
    c.turn AS turn,  -- how many of the request's model calls had begun with this call or before it
    r.started_at + to_microseconds(c.offset_ns // 1000) AS started_at,  -- after any correction for clock skew
    c.duration_ns / 1e6 AS duration_ms,  -- from start to end, less any pause
    c.status AS status,  -- `ok`, `error`, `cancelled` or `unfinished`
    c AS _call
FROM (SELECT *, unnest(_calls) AS c FROM _request_rows) AS r;

-- One row for each model call of each request.
CREATE VIEW model_calls AS
SELECT
    COLUMNS('^[^_]'),
    _call.name AS model,  -- the model that was asked
    _call.ttft_ns / 1e6 AS ttft_ms,  -- from the call's start to its first token; NULL if it did not stream
    _call.input_tokens AS input_tokens,  -- cached tokens included
    _call.cached_tokens AS cached_tokens,  -- input tokens served from a prompt cache
    _call.output_tokens AS output_tokens,  -- reasoning included
    _call.reasoning_tokens AS reasoning_tokens  -- output tokens spent on reasoning
FROM _call_rows WHERE NOT _call.is_tool;

-- One row for each tool call of each request.
CREATE VIEW tool_calls AS
SELECT
    COLUMNS('^[^_]'),
    _call.name AS tool,  -- its stated name, or else its span's
    _call.repeated AS repeated  -- whether the request had called it with the same arguments; NULL if its span has neither them nor a digest
FROM _call_rows WHERE _call.is_tool;

-- One row for each session. Sums leave out a request that is nested in another of the session.
CREATE VIEW sessions AS
SELECT
    session_id,  -- as it was sent
    min(r.started_at) AS started_at,  -- when its first request began
    max(r.started_at + to_milliseconds(r.duration_ms + r.paused_ms)) AS ended_at,  -- when its last request ended
    count(*) AS requests,  -- how many it has
    count(*) FILTER (status = 'error') AS errors,  -- how many of them failed
    list_sort(list(DISTINCT action)) AS actions,  -- the actions of its requests
    sum(r.duration_ms) FILTER (_in_session_totals) AS duration_ms,  -- summed over its requests, so without the time between them
    max(r.duration_ms) AS slowest_ms,  -- its longest request
    sum(r.paused_ms) FILTER (_in_session_totals) AS paused_ms,  -- summed over its requests
    (sum(r.model_calls) FILTER (_in_session_totals))::BIGINT AS model_calls,  -- summed over its requests
    (sum(r.tool_calls) FILTER (_in_session_totals))::BIGINT AS tool_calls,  -- summed over its requests
    (sum(r.input_tokens) FILTER (_in_session_totals))::BIGINT AS input_tokens,  -- summed over its requests
    (sum(r.output_tokens) FILTER (_in_session_totals))::BIGINT AS output_tokens  -- summed over its requests
FROM _request_rows AS r WHERE session_id IS NOT NULL GROUP BY session_id;

-- The phases of each model call, where its span reports them and they are no spans themselves.
CREATE VIEW phases AS SELECT COLUMNS('^[^_]') FROM _phase_rows;

-- The processes that sent spans.
CREATE VIEW resources AS
SELECT
    _hex(r.resource_id) AS resource_id,  -- joins `spans`
    service,  -- its `service.name`
    resource::JSON AS attributes  -- all its attributes
FROM _resources AS r;

CREATE VIEW _counts AS
SELECT
    coalesce(sum(value) FILTER (name = 'accepted'), 0)::BIGINT AS accepted,
    coalesce(sum(value) FILTER (name = 'duplicate'), 0)::BIGINT AS duplicate,
    coalesce(sum(value) FILTER (name LIKE 'refused: %'), 0)::BIGINT AS refused,
    (SELECT coalesce(json_group_object(name[10:], value), '{}')::VARCHAR FROM _counters
        WHERE name LIKE 'refused: %') AS refused_because,
    coalesce(sum(value) FILTER (name = 'set_aside'), 0)::BIGINT AS set_aside,
    coalesce(sum(value) FILTER (name LIKE 'removed: spans%'), 0)::BIGINT AS removed_spans,
    coalesce(sum(value) FILTER (name LIKE 'removed: requests%'), 0)::BIGINT AS removed_requests,
    coalesce(sum(value) FILTER (name = 'unsampled'), 0)::BIGINT AS unsampled,
    coalesce(sum(value) FILTER (name = 'lost'), 0)::BIGINT AS lost
FROM _counters;

CREATE VIEW _first_recent_batch AS
SELECT min(batch) FROM (
    FROM (FROM _batches ORDER BY batch DESC LIMIT 10000)
    QUALIFY sum(spans) OVER (ORDER BY batch DESC) - spans < 500000
);

CREATE VIEW _recent_spans AS
FROM _stored_spans WHERE _is_work(name) AND batch >= (FROM _first_recent_batch);

CREATE VIEW _incomplete AS
WITH tops AS (
    SELECT trace_hi, trace_lo, span_id, parent_id FROM _recent_spans
    WHERE coalesce(request_id, span_id) = span_id
)
SELECT count(*) AS traces FROM (
    SELECT trace_hi, trace_lo FROM (FROM tops WHERE parent_id != 0)
    ANTI JOIN (SELECT trace_lo AS trace, span_id AS id FROM _recent_spans)
        ON trace = trace_lo AND id = parent_id
    UNION
    SELECT trace_hi, trace_lo FROM tops  -- in a cycle, every parent is there but no root
    GROUP BY ALL HAVING NOT bool_or(parent_id IN (0, span_id))
);

CREATE VIEW _sender_drops AS
SELECT coalesce(sum(total), 0)::BIGINT AS spans FROM (
    SELECT max(try_cast(resource ->> 'tailgate.dropped_spans' AS UINTEGER)) AS total
    FROM _resources WHERE contains(resource, 'tailgate.dropped_spans')
    GROUP BY service, resource ->> 'service.instance.id'
);

-- The collector's own health, in one row. Totals run from the store's creation, without imports.
CREATE VIEW health AS
SELECT
    accepted,  -- spans stored
    duplicate,  -- spans that were sent again, and stored once
    refused,  -- spans that were not stored; an export that was refused unread counts as one
    refused_because::JSON AS refused_because,  -- their number for each reason
    set_aside,  -- requests to the collector that could not be stored, and are kept as files
    (FROM _incomplete) AS incomplete,  -- traces that lack a parent span or a root, among about the latest 500,000 spans; those under way count too
    (FROM _sender_drops) AS dropped_by_senders,  -- spans that Tailgate's SDK says it could not send
    removed_spans,  -- by retention
    removed_requests,  -- by retention
    (SELECT value / 1000 FROM _counters WHERE name = 'last lag_ms') AS lag_s,  -- how long the spans of the last write had waited
    coalesce(
        (SELECT value FROM _counters WHERE name = 'last lake_bytes'),
        (SELECT max(used_blocks * block_size) FROM pragma_database_size())
    ) AS disk_used_bytes,  -- the part of the file or lake that is in use, which `max_size` limits
    (SELECT value FROM _counters WHERE name = 'last disk_free') AS disk_free_bytes,  -- at the last write
    (
        SELECT nullif(split_part(value, ' ', 1)::INT / nullif(split_part(value, ' ', 2)::INT, 0), 1)
        FROM _meta WHERE key = 'stale_batches'
    ) AS rebuilt,  -- the share done of a rebuild; NULL when none is under way
    unsampled,  -- requests that Tailgate's SDK left out because their caller had not sampled them
    lost  -- spans that were acknowledged, and then missing from a damaged journal or log
FROM _counts;

CREATE MACRO _batches_of(high, low) AS TABLE
    SELECT batch FROM _traces WHERE trace_lo = low AND trace_hi = high
        AND batch > coalesce((SELECT value::INT FROM _meta WHERE key = 'indexed_batches'), 0)
    UNION SELECT batch FROM _trace_index WHERE key = _trace_key(high, low);

-- Views that analysis fills for the query that names them.

CREATE MACRO _needs_analysis() AS
    error('Tailgate computes this view; query it with `tailgate sql` or tailgate_analysis.connect()');

CREATE MACRO _window(since, until) AS TABLE SELECT since::TIMESTAMPTZ AS a, until::TIMESTAMPTZ AS b;

-- The budgets in force: those of the file, and those declared in code that it does not replace.
CREATE VIEW budgets AS
SELECT
    NULL::VARCHAR AS action,  -- the action that it applies to
    NULL::VARCHAR AS step,  -- NULL on the action's own budget
    NULL::VARCHAR AS metric,  -- `duration`, `ttft`, `time_per_token`, `longest_gap`, `error_rate`, `escalation_rate`, `cache_hit_rate`, `score:NAME`, a count's key, or a step's `calls` or `per_call`
    NULL::DOUBLE AS percentile,  -- such as 95; 100 for `max`; NULL for a rate or a score
    NULL::DOUBLE AS target,  -- the ceiling, or a score's floor
    NULL::VARCHAR AS unit,  -- `ms`, `count`, `rate` or `score`
    NULL::VARCHAR AS source,  -- `file` or `code`
    NULL::VARCHAR AS segment  -- NULL for the whole action, else such as `enterprise` or `region=eu`
WHERE _needs_analysis();

-- Each budget's verdict over the selected window.
CREATE VIEW budget_status AS
SELECT
    * EXCLUDE (segment),
    NULL::DOUBLE AS observed,  -- the percentile, rate or mean score, in `unit`
    NULL::DOUBLE AS low,  -- the lower end of its 95% interval; NULL while unbounded
    NULL::DOUBLE AS high,  -- the upper end; NULL while unbounded
    NULL::BIGINT AS requests,  -- how many were judged; for a floor, how many were scored
    NULL::VARCHAR AS verdict,  -- `ok`, `breach`, `unclear` or `no_data`
    NULL::BIGINT AS more_requests,  -- about how many more would settle an `unclear`
    NULL::BOOLEAN AS estimate,  -- true for a prefill that only the client timed
    NULL::VARCHAR AS note,  -- what else a reader should know about this verdict
    segment,
    NULL::VARCHAR AS method  -- `exact`, `rollups` or `sample`
FROM budgets;

-- How much of each budget's allowance of bad requests is spent, for actions with an `objective`.
CREATE VIEW error_budgets AS
SELECT
    NULL::VARCHAR AS action,  -- the action that it applies to
    NULL::VARCHAR AS segment,  -- NULL for the whole action
    NULL::VARCHAR AS metric,  -- as in `budgets`
    NULL::DOUBLE AS percentile,  -- 95 allows 5% of the requests to be bad; NULL for a rate
    NULL::DOUBLE AS target,  -- the ceiling
    NULL::VARCHAR AS unit,  -- `ms`, `count` or `rate`
    NULL::TIMESTAMPTZ AS since,  -- the start of the period
    NULL::TIMESTAMPTZ AS until,  -- its end, which is that of the selected window
    NULL::BIGINT AS requests,  -- in the period, weighted for sampling; quick failures do not count towards a ceiling on time
    NULL::BIGINT AS bad,  -- those over the ceiling
    NULL::DOUBLE AS allowed,  -- how many may be bad
    NULL::DOUBLE AS spent,  -- `bad` over `allowed`; above 1 it is overspent
    NULL::DOUBLE AS remaining,  -- `allowed` less `bad`
    NULL::DOUBLE AS burn_rate,  -- `spent` for the last thirtieth of the period alone
    NULL::TIMESTAMPTZ AS runs_out_at  -- when it ran out, or will at that rate; NULL if it lasts
WHERE _needs_analysis();

-- The regressions that began or ended in the selected window.
CREATE VIEW regressions AS
SELECT
    NULL::VARCHAR AS action,  -- the action that got slower
    NULL::DOUBLE AS percentile,  -- of those that rose, the first that breaks its budget
    NULL::TIMESTAMPTZ AS started_at,  -- the onset
    NULL::VARCHAR AS release,  -- the release that it came with; NULL between releases
    NULL::DOUBLE AS change_ms,  -- how far the percentile rose
    NULL::VARCHAR AS step,  -- the root cause
    NULL::VARCHAR AS cause,  -- one of the [causes](causes.md), such as `slower`
    NULL::BOOLEAN AS breaks_budget,  -- whether the budget is breached after it
    NULL::VARCHAR AS id,  -- stays the same as more requests arrive
    NULL::VARCHAR AS metric,  -- `duration` or `ttft`
    NULL::VARCHAR AS kind,  -- `release`, `jump` or `creep`
    NULL::DOUBLE AS baseline_ms,  -- the percentile before
    NULL::DOUBLE AS candidate_ms,  -- and after
    NULL::DOUBLE AS low_ms,  -- the lower end of the change's interval
    NULL::DOUBLE AS high_ms,  -- the upper end; NULL while unbounded
    NULL::BOOLEAN AS tail_only,  -- whether lower percentiles stayed much as they were
    NULL::TIMESTAMPTZ AS recovered_at,  -- NULL while it lasts
    NULL::VARCHAR AS summary,  -- all this in one sentence
    NULL::VARCHAR AS service,  -- in which the step's time grew
    NULL::VARCHAR AS segment  -- such as `region=eu`, where it is confined there or its share grew
WHERE _needs_analysis();

-- `spans` that began at `since` or later, and before `until`.
CREATE MACRO spans_between(since, until) AS TABLE
    FROM spans WHERE started_at >= since::TIMESTAMPTZ AND started_at < until::TIMESTAMPTZ;

-- `requests` for a window.
CREATE MACRO requests_between(since, until) AS TABLE
    FROM requests WHERE started_at >= since::TIMESTAMPTZ AND started_at < until::TIMESTAMPTZ;

-- `request_steps` for a window.
CREATE MACRO request_steps_between(since, until) AS TABLE
    FROM request_steps WHERE started_at >= since::TIMESTAMPTZ AND started_at < until::TIMESTAMPTZ;

-- `budget_status` for a window. Its arguments cannot refer to columns.
CREATE MACRO budget_status_between(since, until) AS TABLE FROM budget_status;

-- `regressions` for a window. Its arguments cannot refer to columns.
CREATE MACRO regressions_between(since, until) AS TABLE FROM regressions;

-- The `spans` of one trace, found much sooner than by comparing `trace_id`.
CREATE MACRO trace(id) AS TABLE
    SELECT COLUMNS('^[^_]') FROM _whole_span_rows
    WHERE _trace_hi = _trace_half(id, 1) AND _trace_lo = _trace_half(id, 17)
        AND _batch IN (FROM _batches_of(_trace_half(id, 1), _trace_half(id, 17)));
