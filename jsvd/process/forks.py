"""Spreads one computation over this machine's cores. For commands: the daemon must not fork itself."""

import gc
import itertools
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

from jsvd.job.errors import JsvdError

A = TypeVar("A")
R = TypeVar("R")

MOST_PROCESSES = 8  # one process cannot feed more, and each takes memory
_work: Callable[[Any], Any]  # in a forked process


def process_count() -> int:
    return min(len(os.sched_getaffinity(0)), MOST_PROCESSES)


def forked_map(work: Callable[[A], R], items: Iterable[A]) -> Iterator[R]:
    """Like `map`. Items and results are pickled, and `work` is inherited. Few items are read ahead."""
    items = iter(items)
    first = deque(itertools.islice(items, process_count()))
    count = len(first)
    items = itertools.chain((first.popleft() for _ in range(count)), items)
    if count < 2:
        yield from map(work, items)
        return
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _begin, (work,))
    try:
        running: deque[Future[R]] = deque()
        for item in items:
            running.append(pool.submit(_call, item))
            if len(running) > count + 1:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    except BrokenProcessPool:
        advice = "If memory is short, run it on fewer cores, with `taskset -c 0 jsvd ...`."
        raise JsvdError(f"One of the command's processes was killed. {advice}") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _begin(work: Callable[[Any], Any]) -> None:
    global _work
    _work = work
    gc.freeze()  # or each collection would walk all that was inherited, and so copy its pages
    gc.set_threshold(50_000)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent gets it too, and ends the pool
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A pool whose parent was killed would wait for work for ever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _call(item: Any) -> Any:
    return _work(item)
