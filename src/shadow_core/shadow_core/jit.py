"""How kernels are compiled: once, to numba's cache."""

from collections.abc import Callable
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys


class _QuickCache(FunctionCache):
    """numba sets up its whole compiler, SciPy's BLAS included, before it looks in the cache: 0.7 s of each start.

    Compiled code needs only the allocator. On a miss, the compiler sets itself up.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        return self._load_overload(signature, context)


def jit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """As `numba.njit(cache=True, nogil=True, **options)`."""

    def decorate(function: Callable[..., Any]) -> Any:
        kernel = njit(nogil=True, **options)(function)
        kernel._cache = _QuickCache(function)
        return kernel

    return decorate


# Serial, since numba's thread pool does not survive a fork.
compiled = jit(error_model="numpy")
inlined = jit(error_model="numpy", inline="always")
