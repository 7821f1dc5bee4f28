"""SQL that reads a model call's usage from its span's attributes."""

from tailgate import attributes as names
from tailgate_sql.text import json_pointer

_KEYS = [key for keys in names.USAGE_KEYS.values() for key in keys]


def _first(signal: str) -> str:
    places = (_KEYS.index(key) + 1 for key in names.USAGE_KEYS[signal])
    return f"coalesce({', '.join(f'usage[{place}]' for place in places)})"


# Parsing is slow, so it is done once, and only where a key may be.
USAGE_TEXTS = f"""
    CASE WHEN regexp_matches(attributes, '"(gen_ai|llm|mlflow.llm|langfuse.observation.model)[.]')
        THEN json_extract_string(attributes, [{", ".join(map(json_pointer, _KEYS))}])
    END AS usage
"""
USAGE = ", ".join(
    [
        *(f"try_cast({_first(count)} AS DOUBLE) AS {count}" for count in names.TOKEN_COUNTS),
        f"trim({_first('model')}, '\"') AS model",
        f"lower({_first('operation')}) AS operation",
    ]
)
