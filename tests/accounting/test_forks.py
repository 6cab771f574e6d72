"""The processes that share a command's work."""

import os
import signal
import subprocess
import sys

import pytest

from jsvd.job.errors import JsvdError
from jsvd.process.forks import forked_map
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
