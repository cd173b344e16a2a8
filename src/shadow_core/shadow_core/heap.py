"""glibc's allocator, and its part in speed and in flat memory. Each call acts on the whole process: see mallopt(3)."""

import ctypes
from functools import cache

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_libc = ctypes.CDLL(None)


def keep_freed_memory() -> None:
    """Has glibc reuse large blocks. By default it maps each anew, and every page of every activation faults."""
    _libc.mallopt(_M_MMAP_MAX, 0)
    _libc.mallopt(_M_TRIM_THRESHOLD, -1)


@cache
def keep_some_freed_memory() -> None:
    """The same within a bound: glibc keeps twice the largest block that has been freed."""
    bytes(16 * 2**20)


def share_one_heap() -> None:
    """For all threads. glibc would give each new one another, and keep megabytes in every one."""
    _libc.mallopt(_M_ARENA_MAX, 1)


def give_back_freed_memory() -> None:
    _libc.malloc_trim(0)
