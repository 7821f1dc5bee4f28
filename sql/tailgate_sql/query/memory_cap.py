"""A limit on this process's memory that the kernel enforces. Only Linux has one."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path


def capped_for(result_bytes: int) -> AbstractContextManager[None]:
    """DuckDB does not count all that an expression takes. Who raises its limit takes that risk."""
    return nullcontext() if "TAILGATE_MEMORY_LIMIT" in os.environ else capped(2 * result_bytes)


@contextmanager
def capped(more_bytes: int) -> Iterator[None]:
    """Meanwhile, an allocation fails if it would take more than that beyond what is held now."""
    if sys.platform != "linux":
        yield
        return
    import resource

    before = soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    (held_kb,) = re.findall(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())
    cap = int(held_kb) * 1024 + more_bytes
    resource.setrlimit(resource.RLIMIT_DATA, (min(cap, soft) if soft >= 0 else cap, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)
