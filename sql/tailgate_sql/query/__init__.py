"""Runs read-only SQL within limits, on the file or through its server."""

from tailgate_sql.query.client import Client, FileClient, OpenClient, open_client
from tailgate_sql.query.examples import EXAMPLE_QUERIES
from tailgate_sql.query.frames import as_frame, as_plain_table
from tailgate_sql.query.references import calls_of, may_read_computed_view, tables_read
from tailgate_sql.query.remote import RemoteClient
from tailgate_sql.query.sandbox import Parameters, Query, QueryError
