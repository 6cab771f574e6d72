"""The history on a real file system that is full."""

import contextlib
import os
import subprocess

import pytest

from tests.history.tools import ask, state
from tests.rig.common import wait_for
from tests.rig.daemon import running_daemon

pytestmark = pytest.mark.system


@pytest.fixture
def daemon():
    with running_daemon("") as started:
        started.stop()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=12m", "tmpfs", started.state_dir], check=True)
        try:
            started.start()
            yield started
        finally:
            started.stop()
            subprocess.run(["umount", "--lazy", started.state_dir], check=True)


def submit(daemon, numbers):
    with daemon.connect() as client:
        for number in numbers:
            client.verify(JOB_ID=number, CMDARGS=1, CMDARG0=os.urandom(10_000).hex())


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("filled_by", ["the history", "another program"])
def test_a_lower_max_size_shrinks_a_history_that_filled_its_disk(daemon, filled_by, restart):
    for first in range(0, 700 if filled_by == "the history" else 300, 100):
        submit(daemon, range(first, first + 100))
        ask(daemon, "span")
    if filled_by == "another program":
        with contextlib.suppress(OSError), open(daemon.state_dir / "other", "wb", 0) as file:
            while True:
                file.write(bytes(4096))
        submit(daemon, range(300, 700))
    wait_for(lambda: state(daemon)["error"], "the disk to be full")
    lower = 'history.max_size = "1M"'
    if restart:
        daemon.stop()
        daemon.policy.write_text(lower)
        daemon.start()
    else:
        daemon.load(lower)
    wait_for(lambda: not state(daemon)["error"] and 0 < state(daemon)["size"] <= 1 << 20, "it to shrink")
    submit(daemon, [1000])
    wait_for(lambda: ask(daemon, "why", job_id=1000)["jobs"], "a new job to be stored")
    assert len(ask(daemon, "log")["jobs"]) > 10
    daemon.stop()
    assert (daemon.state_dir / "history.db").stat().st_size <= 1 << 20
