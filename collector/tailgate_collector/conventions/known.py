"""The conventions that are understood. To support another, add its module here."""

from tailgate_collector.conventions import opentelemetry, tailgate_sdk

# Where two conventions give the same signal, the earlier one wins.
CONVENTIONS = (tailgate_sdk.CONVENTION, opentelemetry.CONVENTION)
