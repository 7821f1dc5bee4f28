"""The conventions that are understood. To support another, add its module here."""

from tailgate_collector.conventions import (
    langfuse,
    mlflow,
    openinference,
    openllmetry,
    opentelemetry,
    sglang,
    tailgate_sdk,
    tensorrt_llm,
    usage,
    vllm,
)

# Where two conventions give the same signal, the earlier one wins.
CONVENTIONS = (
    tailgate_sdk.CONVENTION,
    usage.CONVENTION,
    opentelemetry.CONVENTION,
    openinference.CONVENTION,
    openllmetry.CONVENTION,
    langfuse.CONVENTION,
    mlflow.CONVENTION,
    sglang.CONVENTION,
    vllm.CONVENTION,
    tensorrt_llm.CONVENTION,
)
