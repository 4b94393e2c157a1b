"""Run block functions on all cores, and return their results in a fixed order."""

import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

A = TypeVar("A")
T = TypeVar("T")

_MOST_WORKERS = 8  # the kernels are bound by memory bandwidth well before this


class _Shared:
    """The process's pool, and its hold on BLAS's own threads, which would fight ours for the cores."""

    def __init__(self) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.pool = ThreadPoolExecutor(min(cores, _MOST_WORKERS) - 1, "slopewise") if cores > 1 else None
        self.lock = threading.Lock()
        self.controller: ThreadpoolController | None = None
        self.users = 0
        self.limit: Any = None

    @contextmanager
    def serial_blas(self) -> Iterator[None]:
        """A context in which BLAS starts no threads: waking them costs more than a small factorisation."""
        with self.lock:
            if not self.users:
                self.controller = self.controller or ThreadpoolController().select(user_api="blas")
                self.limit = self.controller.limit(limits=1)
            self.users += 1
        try:
            yield
        finally:
            with self.lock:
                self.users -= 1
                if not self.users:
                    self.limit.restore_original_limits()


_shared = _Shared()
serial_blas = _shared.serial_blas
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Shared.__init__(_shared))  # threads do not survive a fork


def part_count(cells: int, part_cells: int) -> int:
    """Into how many parts to cut some work: one, or an even number, so that two cores finish together."""
    count = math.ceil(cells / part_cells)
    return 1 if count <= 1 else count + count % 2


def in_parallel(function: Callable[[A], T], items: Sequence[A]) -> Iterator[T]:
    """The caller works too: rather than wait for a result, it takes the next item that nobody has begun."""
    if len(items) < 2 or _shared.pool is None:
        yield from map(function, items)
        return
    with serial_blas():
        waiting = {i: _shared.pool.submit(function, items[i]) for i in range(1, len(items))}
        done: dict[int, Future[T]] = {}
        ahead = 1
        try:
            yield function(items[0])
            for i in range(1, len(items)):
                while i not in done and not waiting[i].done() and ahead < len(items):
                    if ahead >= i and waiting[ahead].cancel():
                        done[ahead] = _attempt(function, items[ahead])
                    ahead += 1
                future = waiting.pop(i)
                yield done.pop(i, future).result()
        finally:
            for future in waiting.values():
                future.cancel()


def _attempt(function: Callable[[A], T], item: A) -> Future[T]:
    """An error waits for its turn, so that the first faulty row is the one reported."""
    future: Future[T] = Future()
    try:
        future.set_result(function(item))
    except Exception as error:
        future.set_exception(error)
    return future
