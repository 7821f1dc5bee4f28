"""A limit on this process's memory that the kernel enforces. Only Linux has one."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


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
