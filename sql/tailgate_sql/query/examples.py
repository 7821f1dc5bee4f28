"""Worked examples of SQL over the views, by the question that each answers.

The views hold load tests too, so each example leaves those out.
"""

EXAMPLE_QUERIES = {
    "Percentiles by action": """\
SELECT action,
    quantile_disc(duration_ms, 0.95) AS p95_ms,
    quantile_disc(duration_ms, 0.50) AS median_ms,
    count(*) AS requests
FROM requests
WHERE load_run IS NULL  -- real traffic
GROUP BY action
ORDER BY p95_ms DESC""",
    "Budgets that do not hold": """\
SELECT action, step, metric, percentile, target, observed, low, high, requests, verdict
FROM budget_status
WHERE verdict <> 'ok'
ORDER BY observed / target DESC""",
    "The slowest requests": """\
SELECT trace_id, action, duration_ms, ttft_ms, status, release, started_at
FROM requests
WHERE load_run IS NULL  -- real traffic
ORDER BY duration_ms DESC
LIMIT 20""",
    "Regressions and their causes": """\
SELECT action, step, change_ms, cause, release, started_at, summary
FROM regressions
ORDER BY change_ms DESC""",
    "Steps by release": """\
SELECT step, release, avg(critical_ms) AS mean_critical_ms
FROM request_steps
SEMI JOIN (FROM requests WHERE load_run IS NULL) USING (trace_id, span_id)
GROUP BY ALL
ORDER BY mean_critical_ms DESC""",
    "p95 by hour": """\
SELECT date_trunc('hour', started_at) AS hour, action,
    quantile_disc(duration_ms, 0.95) AS p95_ms
FROM requests
WHERE load_run IS NULL  -- real traffic
GROUP BY ALL
ORDER BY hour""",
    "First token by prompt length": """\
SELECT input_tokens // 250 * 250 AS prompt_tokens,
    quantile_disc(ttft_ms, 0.5) AS median_ttft_ms, count(*) AS requests
FROM requests
WHERE load_run IS NULL AND ttft_ms IS NOT NULL AND input_tokens IS NOT NULL
GROUP BY ALL
ORDER BY prompt_tokens""",
    "Commonest errors": """\
SELECT name, count(*) AS spans, service, status_message, max(started_at) AS last_seen
FROM spans
ANTI JOIN (FROM requests WHERE load_run IS NOT NULL) USING (trace_id)
WHERE status = 'error'
GROUP BY ALL
ORDER BY spans DESC""",
}
