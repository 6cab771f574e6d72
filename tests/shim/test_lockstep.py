"""The lock-step handshake against what no real engine sends. tests/cell/test_handshake.py has the rest."""

import select
import subprocess

import pytest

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
