"""Runs probes on several cores. Each process has its own copy of the court, and so of each JSV."""

import gc
import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, Self, TypeVar

from jsvd.analysis.compare.court import Court
from jsvd.job.errors import JsvdError

T = TypeVar("T")
_MOST_PROCESSES = 8  # more would only wait for the main one, and each takes memory


class OutOfTime(Exception):
    pass


class Crew:
    """Use it in a `with` block. Entering raises PolicyError if a judge cannot start."""

    def __init__(self, court: Court, size: int | None = None, seconds: float | None = None) -> None:
        """After `seconds`, waiting for a probe raises OutOfTime."""
        self._court, self._size = court, size or min(len(os.sched_getaffinity(0)), _MOST_PROCESSES)
        self._deadline = seconds and time.monotonic() + seconds
        self._members: dict[Connection, BaseProcess] = {}
        self._busy: dict[Any, int] = {}  # the position of the probe that each is running

    def __enter__(self) -> Self:
        with self._court.in_session():
            pass
        context = multiprocessing.get_context("fork")
        gc.freeze()  # or collecting garbage would copy the memory that the processes share
        for _ in range(self._size):
            ours, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(self._court, theirs, [ours, *self._members]))
            process.start()
            theirs.close()
            self._members[ours] = process
        gc.unfreeze()
        return self

    def __exit__(self, *error: object) -> None:
        for connection, process in self._members.items():
            connection.close()
            if connection in self._busy:
                process.kill()  # its JSVs die with it: see jsvd.process.child
        for process in self._members.values():
            process.join()

    def run(self, probe: Callable[..., T], calls: Sequence[tuple[Any, ...]]) -> Iterator[T]:
        """The results, in the order of the calls. Those left unread are dropped by the next run."""
        while self._busy:
            self._collect({})
        results: dict[int, T] = {}
        waiting = list(enumerate(calls))[::-1]
        for position in range(len(calls)):
            while True:
                for connection in self._members:
                    if waiting and connection not in self._busy:
                        self._busy[connection], arguments = waiting.pop()
                        connection.send((probe, arguments))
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
                raise JsvdError("A process of the comparison ended early. Is memory short?") from None
            results[self._busy.pop(connection)] = result


def _serve(court: Court, connection: Connection, inherited: list[Connection]) -> None:
    signal.signal(signal.SIGINT, lambda *_: None)  # not SIG_IGN, which a JSV would inherit
    for other in inherited:
        other.close()
    with court.in_session():
        try:
            while True:
                probe, arguments = connection.recv()
                connection.send(probe(court, *arguments))
        except (EOFError, ConnectionError):
            pass
