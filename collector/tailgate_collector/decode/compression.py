"""Opens compressed streams, which are decompressed only as far as they are read."""

import gzip
import sys
import zlib
from collections.abc import Callable
from io import BufferedIOBase
from typing import Any

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# Reading raises EOFError where the data is cut short, and one of ERRORS where it is damaged.
OPENERS: dict[str, Callable[[Any], BufferedIOBase]] = {"gzip": gzip.open, "zstd": zstd.open}
ERRORS = (OSError, zlib.error, zstd.ZstdError)
