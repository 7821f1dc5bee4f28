"""Writes to a store."""

from tailgate_sql.store import alerts
from tailgate_sql.store.backup import back_up
from tailgate_sql.store.facts import Facts, lists
from tailgate_sql.store.retention import Pruner
from tailgate_sql.store.writing import Store
