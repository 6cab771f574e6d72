"""Runs functions on several cores, in forked processes that each keep their own copy of some state."""

import gc
import multiprocessing
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, Self, TypeVar

from jsvd.job.errors import JsvdError
from jsvd.process.forks import process_count

T = TypeVar("T")
Start = Callable[[], AbstractContextManager[object]]
_ENDED_EARLY = "A child process ended early. Is memory short?"


class OutOfTime(Exception):
    """The pool's time limit has passed."""


class ProcessPool:
    """Use it in a `with` block, entered before any thread starts, since it forks.

    Unlike `multiprocessing.Pool`, it notices a process that dies, and its processes may have children.
    """

    def __init__(self, start: Start, size: int | None = None, seconds: float | None = None) -> None:
        """Each process runs inside `with start() as state`. After `seconds`, a wait raises OutOfTime."""
        self._start, self._size = start, size or process_count()
        self._deadline = seconds and time.monotonic() + seconds
        self._processes: dict[Connection, BaseProcess] = {}
        self._busy: dict[Any, int] = {}  # the position of the call that each is running

    def __enter__(self) -> Self:
        with self._start():  # once here, so that the caller gets its errors
            pass
        context = multiprocessing.get_context("fork")
        gc.freeze()  # or collecting garbage would copy the memory that the processes share
        for _ in range(self._size):
            ours, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(self._start, theirs, [ours, *self._processes]))
            process.start()
            theirs.close()
            self._processes[ours] = process
        gc.unfreeze()
        return self

    def __exit__(self, *error: object) -> None:
        for connection, process in self._processes.items():
            connection.close()
            if connection in self._busy:
                process.kill()  # its children die with it: see jsvd.process.child
        for process in self._processes.values():
            process.join()

    def run(self, function: Callable[..., T], calls: Sequence[tuple[Any, ...]]) -> Iterator[T]:
        """Yields `function(state, *call)` for each call, in order. The next run drops unread results."""
        while self._busy:
            self._collect({})
        results: dict[int, T] = {}
        waiting = list(enumerate(calls))[::-1]
        for position in range(len(calls)):
            while True:
                for connection in self._processes:
                    if waiting and connection not in self._busy:
                        self._busy[connection], arguments = waiting.pop()
                        try:
                            connection.send((function, arguments))
                        except ConnectionError:
                            raise JsvdError(_ENDED_EARLY) from None
                if position in results:
                    break
                self._collect(results)
            yield results.pop(position)

    def _collect(self, results: dict[int, Any]) -> None:
        ready: list[Any] = wait(self._busy, self._deadline and max(0, self._deadline - time.monotonic()))
        if not ready:
            raise OutOfTime
        for connection in ready:
            try:
                result = connection.recv()
            except (EOFError, OSError):
                raise JsvdError(_ENDED_EARLY) from None
            results[self._busy.pop(connection)] = result


def _serve(start: Start, connection: Connection, inherited: list[Connection]) -> None:
    signal.signal(signal.SIGINT, lambda *_: None)  # not SIG_IGN, which its children would inherit
    for other in inherited:
        other.close()
    with start() as state:
        try:
            while True:
                function, arguments = connection.recv()
                connection.send(function(state, *arguments))
        except (EOFError, ConnectionError):
            pass
