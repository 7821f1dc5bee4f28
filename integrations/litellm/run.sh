export LITELLM_OTEL_V2=true

exec sh ../instrument.sh python app.py
