"""The conventions that are understood. To support another, add its module here."""

from tailgate_collector.conventions import (
    asgi,
    langfuse,
    langsmith,
    litellm,
    mlflow,
    openinference,
    openllmetry,
    opentelemetry,
    sglang,
    spring_ai,
    statuses,
    tailgate_sdk,
    tensorrt_llm,
    usage,
    vercel_ai,
    vllm,
)

# Where two conventions give the same signal, the earlier one wins.
CONVENTIONS = (
    tailgate_sdk.CONVENTION,
    usage.CONVENTION,
    langsmith.CONVENTION,
    statuses.EXCEPTIONS,
    statuses.CONVENTION,
    asgi.CONVENTION,
    asgi.BY_NAME,
    spring_ai.CONVENTION,
    vercel_ai.CONVENTION,
    opentelemetry.CONVENTION,
    litellm.CONVENTION,
    litellm.BODIES,
    openinference.CONVENTION,
    openllmetry.CONVENTION,
    langfuse.CONVENTION,
    mlflow.CONVENTION,
    sglang.CONVENTION,
    vllm.CONVENTION,
    vllm.START_UP,
    tensorrt_llm.CONVENTION,
)
