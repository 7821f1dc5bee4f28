"""What Tailgate's other packages use of the SDK. Applications should not import this."""

from tailgate._clients.target import EMBEDDINGS, operation_of
from tailgate._core import outcomes
from tailgate._core.quality import parse_trace_id
from tailgate._core.span import Span
from tailgate._export import config
from tailgate._export.encode import encode_request, encode_span
from tailgate._frames.flags import fields
from tailgate._frames.output import Output
from tailgate._hedge.allowance import Allowance
from tailgate._llm.call import close_async
from tailgate._llm.tokens import TokenClock
from tailgate._llm.usage import reported_or_nothing
from tailgate._runtime import runtime
from tailgate._settings.text import decode_text
from tailgate._settings.toml import MAX_TOML_BYTES, parse_toml, percentile_of
