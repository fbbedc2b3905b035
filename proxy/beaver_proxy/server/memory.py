"""Letting go of what only start-up needed."""

import ctypes
import mmap
import re
import sys
from pathlib import Path

_COMPILER_CODE = re.compile(rb"^(\w+)-(\w+) r-xp .*libllvmlite", re.MULTILINE)


def unmap_compiler() -> None:
    """A warm worker compiles nothing, so LLVM's code need not stay resident. It is read back if it is run."""
    if sys.platform == "linux":
        for bounds in _COMPILER_CODE.findall(Path("/proc/self/maps").read_bytes()):
            start, end = (int(bound, 16) for bound in bounds)
            ctypes.CDLL(None).madvise(
                ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED
            )
