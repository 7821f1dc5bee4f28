"""Reads service, release and the like out of resource attributes."""

from hashlib import blake2b

import orjson
import polars as pl

from tailgate import attributes as names

_DIMENSIONS = {
    "service": (names.SERVICE,),
    "release": (names.RELEASE, "langfuse.release"),
    "environment": (names.ENVIRONMENT, "deployment.environment", "langfuse.environment"),
    "region": (names.REGION,),
}
_FLAGS = {"simulated": names.SIMULATED, "unsampled": names.UNSAMPLED}
_SCHEMA = pl.Schema(
    {"resource": pl.String, "resource_id": pl.UInt64}
    | dict.fromkeys(_FLAGS, pl.Boolean)
    | dict.fromkeys(_DIMENSIONS, pl.String)
)


def describe_resources(resources: pl.Series) -> pl.DataFrame:
    """A row for each distinct resource."""
    rows = [_describe(resource) for resource in resources.unique()]
    described = pl.DataFrame(rows, _SCHEMA, orient="row")
    return described.with_columns(pl.col("service").fill_null("unknown_service"))


def _describe(resource: str) -> list[object]:
    values = orjson.loads(resource)
    lasting = resource.encode()
    if values.pop(names.DROPPED_SPANS, None) is not None:  # a running count, in the same process
        lasting = orjson.dumps(values)
    identity = int.from_bytes(blake2b(lasting, digest_size=8).digest())
    dimensions = (
        next((str(values[key]) for key in keys if values.get(key) not in (None, "")), None)
        for keys in _DIMENSIONS.values()
    )
    flags = (values.get(key) in (True, "true") for key in _FLAGS.values())
    return [resource, identity, *flags, *dimensions]
