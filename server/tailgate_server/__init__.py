"""The server: receivers, ingest, query API, monitor and dashboard in one process."""
