"""The running server: receivers, ingest, query API and dashboard in one process."""
