"""Each tool's way of writing spans. A document belongs to the first format that matches it."""

from tailgate_collector.files.formats.aiperf import Aiperf
from tailgate_collector.files.formats.console import NodeConsole, PythonConsole
from tailgate_collector.files.formats.guidellm import Guidellm
from tailgate_collector.files.formats.jaeger import Jaeger
from tailgate_collector.files.formats.langfuse import Langfuse
from tailgate_collector.files.formats.langsmith import LangSmith
from tailgate_collector.files.formats.llmperf import Llmperf
from tailgate_collector.files.formats.otlp_json import OtlpJson
from tailgate_collector.files.formats.phoenix import Phoenix
from tailgate_collector.files.formats.tempo import Tempo
from tailgate_collector.files.formats.vllm_bench import VllmBench
from tailgate_collector.files.formats.zipkin import Zipkin

FORMATS = (
    OtlpJson,
    Jaeger,
    Tempo,
    Langfuse,
    NodeConsole,  # which would pass for Zipkin
    Zipkin,
    Llmperf,
    VllmBench,
    PythonConsole,
    Phoenix,
    LangSmith,
    Guidellm,
    Aiperf,
)
