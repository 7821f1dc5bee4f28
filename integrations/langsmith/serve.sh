export LANGSMITH_TRACING=true
export LANGSMITH_TRACING_MODE=otel

exec sh ../langgraph/serve.sh
