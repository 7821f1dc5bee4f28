"""What Tailgate's other packages use of the SDK. Applications should not import this."""

from tailgate import _config as config
from tailgate._chunks import carries_content, fields
from tailgate._clients.target import EMBEDDINGS, operation_of
from tailgate._encode import encode_request, encode_span
from tailgate._hedge.allowance import Allowance
from tailgate._llm import close_async
from tailgate._quality import parse_trace_id
from tailgate._runtime import runtime
from tailgate._span import Span
from tailgate._text import decode_text
from tailgate._tokens import TokenClock
from tailgate._usage import reported_or_nothing
