"""Spreads one computation over this machine's cores. For commands: the daemon must not fork itself.

Each process has a connection of its own, whose end shows that it died. ProcessPoolExecutor's processes share
one, and it waits for ever for the rest of a result whose sender was killed.
"""

import contextlib
import gc
import itertools
import multiprocessing
import os
import signal
import threading
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from queue import SimpleQueue
from typing import Any, TypeVar

from jsvd.job.errors import JsvdError

A = TypeVar("A")
R = TypeVar("R")

_MOST_PROCESSES = 8  # one process cannot feed more, and each takes memory


class ProcessLost(JsvdError):
    def __init__(self, what: str = "was killed") -> None:
        advice = "If memory is short, run it on fewer cores, with `taskset -c 0 jsvd ...`."
        super().__init__(f"One of the command's processes {what}. {advice}")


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
    processes: dict[Connection, BaseProcess] = {}
    idle: SimpleQueue[Connection] = SimpleQueue()
    threads = ThreadPoolExecutor(count)  # they keep the processes busy while the caller works on a result
    try:
        for _ in range(count):
            connection, process = _fork(work)
            processes[connection] = process
            idle.put(connection)
        running: deque[Future[R]] = deque()
        for item in items:
            running.append(threads.submit(_call, idle, item))
            if len(running) > count + 1:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    except MemoryError:
        raise ProcessLost("ran out of memory") from None
    finally:
        for process in processes.values():
            process.kill()
        threads.shutdown(cancel_futures=True)
        for connection, process in processes.items():
            connection.close()
            process.join()


def _fork(work: Callable[[Any], Any]) -> tuple[Connection, BaseProcess]:
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(work, theirs), daemon=True)
    try:
        with theirs:
            process.start()
    except OSError as error:
        ours.close()
        raise ProcessLost(f"could not start: {error.strerror}") from None
    return ours, process


def _call(idle: SimpleQueue[Connection], item: object) -> Any:
    connection = idle.get()
    try:
        connection.send(item)
        result, error = connection.recv()
    except (EOFError, OSError):
        raise ProcessLost from None
    finally:
        idle.put(connection)
    if error:
        raise error
    return result


def _serve(work: Callable[[Any], Any], connection: Connection) -> None:
    gc.freeze()  # or each collection would walk all that was inherited, and so copy its pages
    gc.set_threshold(50_000)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent gets it too, and ends this process
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with contextlib.suppress(EOFError, OSError, MemoryError):  # in passing a message; the parent reports it
        while True:
            connection.send(_outcome(work, connection.recv()))


def _outcome(work: Callable[[Any], Any], item: object) -> tuple[Any, Exception | None]:
    try:
        return work(item), None
    except Exception as error:
        error.add_note(traceback.format_exc())
        return None, error


def _end_with_parent() -> None:
    """A process whose parent was killed would wait for work for ever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
