"""TensorRT-LLM, which like early vLLM reports moments, and leaves the phases to be worked out."""

import polars as pl

from tailgate_collector.conventions.signals import Convention, plausible, seconds_as_ms
from tailgate_collector.conventions.vllm import FIRST_TOKEN, LAST_TOKEN, QUEUE

_prefill = plausible(seconds_as_ms(FIRST_TOKEN) - seconds_as_ms(QUEUE))

CONVENTION: Convention = {
    "prefill_ms": _prefill,
    "decode_ms": pl.when(_prefill.is_not_null()).then(
        plausible(seconds_as_ms(LAST_TOKEN) - seconds_as_ms(FIRST_TOKEN))
    ),
}
