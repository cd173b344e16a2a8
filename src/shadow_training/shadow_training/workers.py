"""Processes of one thread each, which use cores better than threads do, with their progress bars."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Collection
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from contextlib import ExitStack
from typing import Any, Self

from shadow_core.progress import progress_bars

GRACE_SECONDS = 60.0  # for a worker whose parent has died, to save its training
_progress: Any = None  # a worker's queue of (bar, done, total)


class Workers(ExitStack):
    """Leaving it by an exception, Ctrl-C included, ends the workers at once. So does the parent's death."""

    def __init__(self, count: int, *, keep_finished_bars: bool = True) -> None:
        super().__init__()
        self._count, self._keep = count, keep_finished_bars
        self._named: dict[str, Any] = {}

    def __enter__(self) -> Self:
        context = multiprocessing.get_context("spawn")
        self._queue = context.SimpleQueue()
        os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
        self._pool = self.enter_context(ProcessPoolExecutor(self._count, context, _start_worker, (self._queue,)))
        self.submit, self._bars = self._pool.submit, self.enter_context(progress_bars())
        self.push(self._abort)
        return self

    def show(self, bar: str, done: int, total: int) -> None:
        self._named[bar] = self._named[bar] if bar in self._named else self._bars.add_task(bar)
        self._bars.update(self._named[bar], completed=done, total=total)
        if done >= total and not self._keep:
            self._bars.remove_task(self._named.pop(bar))

    def say(self, line: str) -> None:
        self._bars.console.print(line, soft_wrap=True)

    def first_done(self, jobs: Collection[Future[Any]], poll: Callable[[], None] = lambda: None) -> set[Future[Any]]:
        while True:
            done, _ = wait(jobs, 0.25, FIRST_COMPLETED)
            poll()
            while not self._queue.empty():
                self.show(*self._queue.get())
            if done:
                return done

    def finish(self, jobs: Collection[Future[Any]], poll: Callable[[], None] = lambda: None) -> None:
        """Waits for all, and raises the first error."""
        running = set(jobs)
        while running:
            for job in self.first_done(running, poll):
                running.remove(job)
                job.result()

    def _abort(self, kind: type[BaseException] | None, *_: object) -> None:
        for worker in multiprocessing.active_children() if kind else ():
            worker.terminate()


def reporter(bar: str) -> Callable[[int, int], None]:
    """In a worker, an `on_progress` that moves the bar of that name."""
    return lambda done, total: (
        _progress.put((bar, done, total)) if done == total or done % -(-total // 100) == 0 else None
    )


def _start_worker(queue: Any) -> None:
    global _progress
    _progress = queue
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C is for the parent to report
    threading.Thread(target=_end_with, args=(multiprocessing.parent_process(),), daemon=True).start()


def _end_with(parent: Any) -> None:
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)
    threading.Event().wait(GRACE_SECONDS)
    os._exit(1)
