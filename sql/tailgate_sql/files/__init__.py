"""The store's file, and the files beside it."""

from tailgate_sql.files.journal import journal_folder, journal_segments
from tailgate_sql.files.locations import (
    SERVING_SUFFIX,
    LakeUrl,
    Location,
    as_option,
    location,
    store_path,
)
from tailgate_sql.files.opening import (
    SAFE_SETTINGS,
    memory_limit,
    open_or_find,
    prepare_to_read,
)
from tailgate_sql.files.presence import Presence
