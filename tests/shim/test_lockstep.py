"""The lock-step handshake against what no real engine sends. tests/cell/test_handshake.py has the rest."""

import fcntl
import os
import select
import signal
import subprocess
from pathlib import Path

import pytest

from tests.rig.common import wait_for
from tests.rig.shim import install_shim
from tests.shim.pipes import JOB, Pipes
from tests.shim.stand_in import reply

OPENING = [b"SEND ENV", b"STARTED", b"STARTED"]
COPY = [*JOB, b"BEGIN"]
OTHER_COPY = [message.replace(b"ann", b"bob") for message in COPY]


@pytest.mark.parametrize(
    ("messages", "why"),
    [
        ([b"HELLO"], b"other than START"),
        ([b"START", b"PARAM VERSION 2.0"], b"set handshake = plain"),
        ([b"START", *JOB, b"NEWS x"], b"set handshake = plain"),
        ([b"START", *COPY, b"START"], b"set handshake = plain"),
        ([b"START", *COPY, *OTHER_COPY, *COPY], b"two copies of one job differed"),
        ([b"START", *COPY, *COPY, b"START", *COPY], b"refused an edit"),
    ],
)
def test_anything_unexpected_brings_a_restart_and_no_verdict(scratch, daemon, messages, why):
    daemon.script = lambda job: reply(b"PARAM A x\n")
    shim, pipe = install_shim(scratch, socket=daemon.path), subprocess.PIPE
    with subprocess.Popen([shim], stdin=pipe, stdout=pipe, stderr=pipe) as process:
        pipes = Pipes(process)
        assert pipes.read_until(b"STARTED") + pipes.read_until(b"STARTED") == OPENING
        for message in messages:
            assert select.select([], [process.stdin], [], 30)[1], "the shim stopped reading"
            pipes.send(message + b"\n")
        process.stdin.close()
        *before, log, unknown = process.stdout.read().splitlines()
        assert before in ([], [b"PARAM A x", b"STARTED"])
        assert log.startswith(b"LOG ERROR ") and why in log
        assert unknown.startswith(b"jsvshim_is_restarting")
        assert (process.stderr.read(), process.wait()) == (b"", 0)


class Engine(Pipes):
    """Writes a message at a time and waits for room before each, as Grid Engine does."""

    def has_room(self, seconds=0):
        return bool(select.select([], [self.process.stdin], [], seconds)[1])

    def write(self, messages, seconds=30):
        for message in messages:
            assert self.has_room(seconds), f"no room for {message[:30]}"
            self.send(message + b"\n")

    def up_to_the_result(self, copy):
        """From after START, to where the engine is held at the third message of the last copy."""
        assert self.read_until(b"STARTED") + self.read_until(b"STARTED") == OPENING
        self.write(copy * 2)
        assert self.read_until(b"STARTED") == [b"STARTED"]
        self.write(copy[:2])
        assert self.read_until(b"RESULT") == [b"RESULT STATE ACCEPT"]

    def stop_the_shim(self):
        (shim,) = Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text().split()
        os.kill(int(shim), signal.SIGSTOP)
        wait_for(lambda: ") T " in Path(f"/proc/{shim}/stat").read_text())
        return lambda: os.kill(int(shim), signal.SIGCONT)


@pytest.mark.parametrize("size", [1, 5000, 300_000])
def test_after_the_result_the_engine_never_waits_and_the_next_job_is_still_read_exactly(
    scratch, daemon, size
):
    """A signal would end a wait before BEGIN, and the engine would leave RESULT for the next job."""
    copy = [*JOB, b"ENV ADD LONG " + b"x" * size, b"BEGIN"]
    following = [*JOB[:-1], b"PARAM CMDARG0 a\nPARAM A b\nBEGIN", b"BEGIN"]
    shim, pipe = install_shim(scratch, socket=daemon.path), subprocess.PIPE
    with subprocess.Popen([shim], stdin=pipe, stdout=pipe) as process:
        engine = Engine(process)
        engine.write([b"START"])
        engine.up_to_the_result(copy)
        wait_for(lambda: fcntl.fcntl(process.stdin, fcntl.F_GETPIPE_SZ) > 4096, "the pipe to grow")
        resume = engine.stop_the_shim()
        try:
            engine.write([*copy[2:], b"START"], seconds=0)
        finally:
            resume()
        engine.up_to_the_result(following)
        engine.write([*following[2:], b"QUIT"])
        assert process.wait(30) == 0
    assert daemon.jobs[-2:] == [copy[:-1], following[:-1]]


@pytest.mark.system
def test_under_qmaster_it_asks_once_for_a_short_slice_and_keeps_its_niceness(scratch, daemon):
    copy, calls = [*JOB, b"BEGIN"], scratch / "calls"
    traced = ["strace", "-f", "-e", "trace=sched_setattr", "-o", calls]
    argv = ["nice", "-n", "3", *traced, install_shim(scratch, socket=daemon.path)]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        engine = Engine(process)
        for _ in range(2):
            engine.write([b"START"])
            engine.up_to_the_result(copy)
            engine.write(copy[2:])
        engine.write([b"QUIT"])
        assert process.wait(30) == 0
    (call,) = (line for line in calls.read_text().splitlines() if "sched_setattr" in line)
    assert f"sched_nice={min(os.nice(0) + 3, 19)}," in call and "sched_runtime=100000," in call
    assert call.endswith("= 0")
