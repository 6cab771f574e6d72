"""The processes that share a command's work."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from multiprocessing.connection import Connection

import pytest

from jsvd.analysis.process_pool import ProcessPool
from jsvd.cli.errors import report_error
from jsvd.job.errors import JsvdError
from jsvd.process.forks import Forks, OutOfTime, forked_map
from tests.rig.common import alive, descendants, wait_for


@pytest.fixture(autouse=True)
def _three_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 1, 2})


def test_results_come_in_order_from_other_processes_and_few_items_are_read_ahead():
    items = iter(range(100))
    results = forked_map(lambda item: (item, os.getpid()), items)
    first = [next(results) for _ in range(10)]
    results.close()
    assert [item for item, _ in first] == list(range(10))
    assert next(items) < 20
    assert not any(pid == os.getpid() or alive(pid) for _, pid in first)


def test_a_process_that_is_killed_is_an_error_that_names_the_fix():
    with pytest.raises(JsvdError, match="fewer cores"):
        list(forked_map(lambda item: os.kill(os.getpid(), signal.SIGKILL), range(5)))


def test_a_process_that_is_killed_while_it_sends_a_result_is_not_waited_for():
    def send_half(connection, result):
        os.write(connection.fileno(), (1000).to_bytes(4) + bytes(500))
        os.kill(os.getpid(), signal.SIGKILL)

    def work(item):
        Connection.send = send_half  # only in the forked process

    with pytest.raises(JsvdError, match="was killed") as caught:
        list(forked_map(work, range(5)))
    assert report_error(caught.value) == 1


def test_a_process_that_runs_out_of_memory_is_an_error_that_names_the_fix():
    with pytest.raises(JsvdError, match=r"ran out of memory.*fewer cores"):
        list(forked_map(lambda item: bytes(1 << 60), range(5)))


def test_another_error_comes_in_its_turn_and_says_where_it_was_raised():
    results = forked_map(lambda item: 6 // item, [3, 2, 1, 0, 1, 1, 1])
    assert [next(results) for _ in range(3)] == [2, 3, 6]
    with pytest.raises(ZeroDivisionError) as caught:
        next(results)
    assert "6 // item" in caught.value.__notes__[0]


def test_no_process_outlives_a_command_that_is_killed():
    program = """
import os, time
from jsvd.process.forks import forked_map
os.sched_getaffinity = lambda pid: {0, 1, 2}
for _ in forked_map(time.sleep, [0, 0, 0, 600]):
    print(flush=True)
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as command:
        command.stdout.readline()
        forks = descendants(command.pid)
        command.kill()
    assert len(forks) == 3
    wait_for(lambda: not any(map(alive, forks)), "the forked processes to end")


def own_pid(state):
    return os.getpid()


def test_a_pool_says_so_when_a_process_was_killed_between_two_calls():
    with (
        pytest.raises(JsvdError, match="was killed") as caught,
        ProcessPool(contextlib.nullcontext, 1) as pool,
    ):
        (pid,) = pool.run(own_pid, [()])
        os.kill(pid, signal.SIGKILL)
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        list(pool.run(own_pid, [()]))
    assert report_error(caught.value) == 2


def after(state, seconds):
    time.sleep(seconds)
    return seconds


def test_a_run_drops_the_unread_results_of_the_last_and_idle_processes_clean_up(tmp_path):
    @contextlib.contextmanager
    def start():
        yield
        (tmp_path / "left").touch()

    with Forks(start, 1) as forks:
        assert next(forks.run(after, [(0,), (0.01,), (0.02,)])) == 0
        assert list(forks.run(after, [(0.03,), (0,)])) == [0.03, 0]
    assert (tmp_path / "left").exists()


def test_processes_end_although_later_ones_are_still_running():
    with contextlib.ExitStack() as later:
        with Forks(contextlib.nullcontext, 1) as forks:
            later.enter_context(Forks(contextlib.nullcontext, 1))
            (pid,) = forks.run(own_pid, [()])
        assert not alive(pid)


def test_a_call_that_outlasts_the_time_limit_is_not_waited_for():
    with Forks(contextlib.nullcontext, 1, 0.05) as forks, pytest.raises(OutOfTime):
        list(forks.run(after, [(600,)] * 2))
