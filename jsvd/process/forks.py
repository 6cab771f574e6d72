"""Spreads one computation over this machine's cores. For commands: the daemon must not fork itself.

Each process has a connection of its own, whose end shows that it died. ProcessPoolExecutor's processes share
one, and it waits for ever for the rest of a result whose sender was killed.
"""

import contextlib
import gc
import itertools
import multiprocessing
import operator
import os
import signal
import socket
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from queue import SimpleQueue
from typing import Any, Self, TypeVar

from jsvd.job.errors import JsvdError

A = TypeVar("A")
R = TypeVar("R")
Start = Callable[[], AbstractContextManager[object]]

_MOST_PROCESSES = 8  # one process cannot feed more, and each takes memory


class ProcessLost(JsvdError):
    def __init__(self, what: str = "was killed") -> None:
        advice = "If memory is short, run it on fewer cores, with `taskset -c 0 jsvd ...`."
        super().__init__(f"One of the command's processes {what}. {advice}")


class OutOfTime(Exception):
    """The time limit of the processes has passed."""


def process_count() -> int:
    return min(len(os.sched_getaffinity(0)), _MOST_PROCESSES)


def forked_map(work: Callable[[A], R], items: Iterable[A]) -> Iterator[R]:
    """Like `map`. Items and results are pickled, and `work` is inherited. Few items are read ahead."""
    items = iter(items)
    first = deque(itertools.islice(items, process_count()))
    count = len(first)
    items = itertools.chain((first.popleft() for _ in range(count)), items)
    if count < 2:
        yield from map(work, items)
        return
    with Forks(lambda: contextlib.nullcontext(work), count) as forks:
        yield from forks.run(operator.call, zip(items), count + 1)


class Forks:
    """Processes that each keep their own copy of some state. Enter it before any thread starts."""

    def __init__(self, start: Start, size: int | None = None, seconds: float | None = None) -> None:
        """Each process runs inside `with start() as state`. After `seconds`, a wait raises OutOfTime."""
        self._start, self._size = start, size or process_count()
        self._deadline = seconds and time.monotonic() + seconds
        self._processes: dict[Connection, BaseProcess] = {}
        self._idle: SimpleQueue[Connection] = SimpleQueue()
        self._busy: set[Connection] = set()
        self._is_closing = False
        # They keep the processes busy while the caller works on a result, and start with the first call.
        self._threads = ThreadPoolExecutor(self._size)
        self._running: deque[Future[Any]] = deque()

    def __enter__(self) -> Self:
        try:
            for _ in range(self._size):
                self._fork()
        except OSError as error:
            self.__exit__()
            raise ProcessLost(f"could not start: {error.strerror}") from None
        return self

    def __exit__(self, *error: object) -> None:
        """An idle process leaves its `with` block in good order."""
        self._is_closing = True
        for connection in self._busy.copy():
            self._processes[connection].kill()  # its children die with it: see jsvd.process.child
        self._threads.shutdown(cancel_futures=True)
        for connection in self._processes:
            # Closing is not enough, since each process that was forked later holds this end too.
            with connection, socket.fromfd(connection.fileno(), socket.AF_UNIX, socket.SOCK_STREAM) as ours:
                ours.shutdown(socket.SHUT_RDWR)
        for process in self._processes.values():
            process.join()

    def run(
        self, function: Callable[..., R], calls: Iterable[tuple[Any, ...]], ahead: int | None = None
    ) -> Iterator[R]:
        """Yields `function(state, *call)` for each call, in order. The next run drops unread results.

        With `ahead`, no more than that many calls are taken beyond the one whose result is next.
        """
        for dropped in self._running:
            dropped.cancel()
        running = self._running = deque()
        try:
            for call in calls:
                running.append(self._threads.submit(self._call, function, call))
                if ahead and len(running) > ahead:
                    yield self._result(running.popleft())
            while running:
                yield self._result(running.popleft())
        except MemoryError:
            raise ProcessLost("ran out of memory") from None

    def _result(self, future: Future[R]) -> R:
        left = self._deadline and self._deadline - time.monotonic()
        if not wait([future], left).done:
            raise OutOfTime
        return future.result()

    def _fork(self) -> None:
        context = multiprocessing.get_context("fork")
        ours, theirs = context.Pipe()
        with contextlib.ExitStack() as on_failure, theirs:
            on_failure.enter_context(ours)
            process = context.Process(target=_serve, args=(self._start, theirs), daemon=True)
            process.start()
            on_failure.pop_all()
        self._processes[ours] = process
        self._idle.put(ours)

    def _call(self, function: Callable[..., Any], call: tuple[Any, ...]) -> Any:
        connection = self._idle.get()
        self._busy.add(connection)
        try:
            if (
                self._is_closing
            ):  # checked after the line above, so either `__exit__` sees that or we see this
                return None
            connection.send((function, call))
            result, error = connection.recv()
        except (EOFError, OSError):
            raise ProcessLost from None
        finally:
            self._busy.remove(connection)
            self._idle.put(connection)
        if error:
            raise error
        return result


def _serve(start: Start, connection: Connection) -> None:
    gc.freeze()  # or each collection would walk all that was inherited, and so copy its pages
    gc.set_threshold(50_000)
    # The parent gets it too, and ends this process. Our own children would inherit SIG_IGN.
    signal.signal(signal.SIGINT, lambda *_: None)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    # These come in passing a message, and the parent reports them.
    with start() as state, contextlib.suppress(EOFError, OSError, MemoryError):
        while True:
            connection.send(_outcome(state, *connection.recv()))


def _outcome(
    state: object, function: Callable[..., Any], call: tuple[Any, ...]
) -> tuple[Any, Exception | None]:
    try:
        return function(state, *call), None
    except Exception as error:
        error.add_note(traceback.format_exc())
        return None, error


def _end_with_parent() -> None:
    """A process whose parent was killed would wait for work for ever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
