"""Stores spans. `Writer` does so at once; `Ingest` journals and queues them first, for a server."""

from tailgate_collector.pipeline.dropping import without_attributes
from tailgate_collector.pipeline.ingest import Ingest
from tailgate_collector.pipeline.writer import Writer, WriteResult
