"""Runs compiled kernels on torch's number of threads, and records them for replay."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any

import numba
import torch

from shadow_core.jit import compiled, jit

Tape = list[tuple[Callable[..., Any], tuple[Any, ...]]]
WORTH_THREADS = 100_000  # numbers; less work is done before a second thread has woken
# Torch's pool is OpenMP's. With another one here, each pool's idle threads would spin on the other's cores.
numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]


class _State(threading.local):
    tape: Tape | None = None
    threads = 0


_state = _State()


def use_threads() -> int:
    threads = torch.get_num_threads()
    if threads > 1 and threads != _state.threads:
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
        torch.set_num_threads(threads)  # numba resets OpenMP's count when it starts
        _state.threads = threads
    return threads


def run(function: Callable[..., Any], *args: Any) -> None:
    """Calls a function that writes into some of its arguments."""
    function(*args)
    if _state.tape is not None:
        _state.tape.append((function, args))


@contextmanager
def recording() -> Iterator[Tape]:
    """Collects the calls of `run`. The tape keeps their arrays, so playing it computes the same again in place."""
    tape: Tape = []
    _state.tape = tape
    try:
        yield tape
    finally:
        _state.tape = None


class Kernel:
    """A function whose outer loop is a `prange`. Its serial form compiles far sooner, and starts no thread."""

    def __init__(self, function: Any) -> None:
        twin = FunctionType(function.__code__, function.__globals__)
        twin.__qualname__ += "_parallel"  # numba's cache tells functions apart by name, not by options
        self._serial, self._parallel = compiled(function), jit(parallel=True, error_model="numpy")(twin)

    def __call__(self, work: int, *args: Any) -> None:
        run(self._parallel if work > WORTH_THREADS and use_threads() > 1 else self._serial, *args)
