"""What a lake holds: a journal, Parquet files, the catalog of them, and Delta logs."""

from tailgate_cluster.lake.catalog import Catalog, Snapshot, State
from tailgate_cluster.lake.entries import Entry, File, Kind
from tailgate_cluster.lake.objects import LakeError, Missing, Objects, objects_at
