"""Attribute names that the SDK writes and the collector reads.

Times under `tailgate.` are milliseconds; a moment is counted from the start of its span.
"""

# What a span is
ACTION = "tailgate.action"  # the action's name
STEP = "tailgate.step"  # the step's name
MODEL_CALL = "tailgate.llm"  # true on a span made by `llm` or `wrap`
CANCELLED = "tailgate.cancelled"
RACE_LOSER = "tailgate.race_loser"
COLD_START = "faas.coldstart"
ERROR_TYPE = "error.type"  # the class of the exception that ended the span
CACHE_HIT = "cache.hit"
SESSION = "session.id"
TEST_CASE = "test.case.name"  # pairs the requests of two runs
TOOL_DIGEST = "tailgate.tool.digest"  # equal for equal arguments, within one process
QUEUE_DEPTH = "tailgate.queue.depth"

# Quality, on a request's span or any span inside it
SCORE_PREFIX = "tailgate.score."
LARGEST_SCORE = 1e15
ESCALATED = "tailgate.escalated"  # true once a cascade has passed the request to a larger model
# The name of a span that is no work, and only brings scores to the requests of its trace
LATE_SCORE_SPAN = "tailgate.late_score"

# Budgets declared in code, as space-separated `key=milliseconds`:
# "p95=1200 p99.9=3000 max=5000 ttft:p95=400 time_per_token:p95=25".
# A step's bare budget is "budget=20".
BUDGET = "tailgate.budget"

# On an action
STREAMING = "tailgate.streaming"  # true when the action streams its answer
FIRST_TOKEN_MS = "tailgate.first_token_ms"  # marked by the application
FIRST_OUTPUT_MS = "tailgate.first_output_ms"  # the first item or body chunk with text
FIRST_OUTPUT_IS_BYTE = "tailgate.first_output_is_byte"  # true if its format is unknown
PAUSED = "tailgate.paused"  # true on a wait for a person
UNFINISHED = "tailgate.unfinished"  # true on a copy that was sent while the request still ran

# On an action that ran on an event loop
LOOP_LAG_MS = "tailgate.loop.lag_ms"  # how long the loop was blocked meanwhile, by anyone
LOOP_BLOCKING_ACTION = "tailgate.loop.blocking_action"  # what held it longest; empty if no action
LOOP_BLOCKING_STEP = "tailgate.loop.blocking_step"  # likewise

# On an action made by the middleware
HTTP_METHOD = "http.request.method"
HTTP_ROUTE = "http.route"
HTTP_STATUS = "http.response.status_code"

# On a step or action that ran past its budget, with profiling on. All cover the time past it.
PROFILE_STACKS = "tailgate.profile.stacks"  # lines of "outer;inner;leaf milliseconds"
PROFILE_SAMPLED_MS = "tailgate.profile.sampled_ms"
PROFILE_CPU_MS = "tailgate.profile.cpu_ms"
PROFILE_WAIT_MS = "tailgate.profile.wait_ms"  # the sampled time that was not its own CPU time
PROFILE_GC_MS = "tailgate.profile.gc_ms"
PROFILE_LOOP_BLOCKED_MS = "tailgate.profile.loop_blocked_ms"

# On a hedged call, whose children are its attempts
HEDGE_DELAY_MS = "tailgate.hedge.delay_ms"
HEDGE_MAX_EXTRA = "tailgate.hedge.max_extra"
HEDGE_COPY = "tailgate.hedge.copy"  # "sent", "capped" or "no_thread"; absent if none was due
HEDGE_WINNER = "tailgate.hedge.winner"  # 1 or 2; absent if no attempt answered
HEDGE_ANSWER_MS = "tailgate.hedge.answer_ms"  # the winner's result or first token
HEDGE_STREAM = "tailgate.hedge.stream"
HEDGE_ATTEMPT = "tailgate.hedge.attempt"  # on an attempt: 1 or 2

# On a model call, as its client saw it
CALL_SENT_MS = "tailgate.llm.sent_ms"  # when the last attempt went out; absent means 0
CALL_FIRST_REASONING_MS = "tailgate.llm.first_reasoning_ms"
CALL_FIRST_TOKEN_MS = "tailgate.llm.first_token_ms"  # the first visible token
CALL_FIRST_TOKEN_IS_BYTE = "tailgate.llm.first_token_is_byte"  # true if its format is unknown
CALL_LAST_TOKEN_MS = "tailgate.llm.last_token_ms"
CALL_TIME_PER_TOKEN_MS = "tailgate.llm.time_per_token_ms"
CALL_LONGEST_GAP_MS = "tailgate.llm.longest_gap_ms"

# On a model call: lengths of the phases that the server reported in its response
ENGINE_LOAD_MS = "tailgate.engine.load_ms"
ENGINE_QUEUE_MS = "tailgate.engine.queue_ms"
ENGINE_PREFILL_MS = "tailgate.engine.prefill_ms"
ENGINE_DECODE_MS = "tailgate.engine.decode_ms"

# On a request that `tailgate load` sent. All but the lag describe its whole run.
LOAD_RUN = "tailgate.load.run"
LOAD_SWEEP = "tailgate.load.sweep"
LOAD_TARGET = "tailgate.load.target"
LOAD_ARRIVALS = "tailgate.load.arrivals"
LOAD_RATE = "tailgate.load.rate"
LOAD_SECONDS = "tailgate.load.seconds"
LOAD_ENDING = "tailgate.load.ending"
LOAD_DISTORTION = "tailgate.load.distortion"
LOAD_CLOCK = "tailgate.load.clock"
LOAD_LAG_P99_MS = "tailgate.load.lag_p99_ms"
LOAD_LAG_MS = "tailgate.load.lag_ms"  # how long after its scheduled time it was sent
LOAD_STATE_KEY = "tailgate-load"  # names the run in `tracestate`
MATRIX_KEYS = "tailgate.matrix.keys"  # the attributes that a matrix varied, between commas

# OpenTelemetry's GenAI conventions
OPERATION = "gen_ai.operation.name"
TOOL_NAME = "gen_ai.tool.name"
PROVIDER = "gen_ai.provider.name"
REQUEST_MODEL = "gen_ai.request.model"
REQUEST_STREAM = "gen_ai.request.stream"
RESPONSE_MODEL = "gen_ai.response.model"
TIME_TO_FIRST_CHUNK = "gen_ai.response.time_to_first_chunk"  # seconds
INPUT_TOKENS = "gen_ai.usage.input_tokens"
CACHED_TOKENS = "gen_ai.usage.cache_read.input_tokens"
OUTPUT_TOKENS = "gen_ai.usage.output_tokens"
REASONING_TOKENS = "gen_ai.usage.reasoning.output_tokens"

# On the resource
SERVICE = "service.name"
RELEASE = "service.version"
INSTANCE = "service.instance.id"
ENVIRONMENT = "deployment.environment.name"
REGION = "cloud.region"
SIMULATED = "tailgate.simulated"
UNSAMPLED = "tailgate.unsampled"  # true if no sampler saw its spans, whatever policy is stated
DROPPED_SPANS = "tailgate.dropped_spans"  # this instance's running total; absent means 0


# Where a model call's span has its usage, by OpenTelemetry's names and then by others'.
TOKEN_COUNTS = ("input_tokens", "cached_tokens", "output_tokens", "reasoning_tokens")
USAGE_KEYS = {
    "input_tokens": (INPUT_TOKENS, "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    "cached_tokens": (
        CACHED_TOKENS,
        "llm.token_count.prompt_details.cache_read",
        "gen_ai.usage.cache_read_input_tokens",
    ),
    "output_tokens": (
        OUTPUT_TOKENS,
        "gen_ai.usage.completion_tokens",
        "llm.token_count.completion",
    ),
    "reasoning_tokens": (
        REASONING_TOKENS,
        "llm.token_count.completion_details.reasoning",
        "gen_ai.usage.reasoning_tokens",
        "gen_ai.usage.details.reasoning_tokens",
        "llm.usage.reasoning_tokens",
    ),
    "model": (
        REQUEST_MODEL,
        RESPONSE_MODEL,
        "llm.model_name",
        "langfuse.observation.model.name",
        "mlflow.llm.model",
    ),
    "operation": (OPERATION, "openinference.span.kind"),
}


# HTTP headers
COLLECTOR_HEADER = "tailgate-collector"  # on a reply of Tailgate's own collector
UNSAMPLED_HEADER = "tailgate-unsampled"  # on an export: requests that callers did not sample
