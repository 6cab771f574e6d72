"""The plain handshake, without an engine."""

import json
import socket
import subprocess

import pytest

from tests.rig.common import ROOT
from tests.rig.shim import install_shim
from tests.shim.pipes import JOB, text

ACCEPTED = [b"RESULT STATE ACCEPT"]
LIMIT = 8 << 20


def with_argument(value):
    return [*JOB[:3], b"PARAM CMDARG0 " + value, *JOB[3:]]


@pytest.mark.parametrize("engine", ["soge-8.1.9", "ocs-9.2"])
def test_recorded_jobs_arrive_exactly_unless_they_hold_line_breaks(start, daemon, engine):
    pipes = start()
    for record in (ROOT / f"tests/data/transcripts/{engine}.jsonl").read_text().splitlines():
        job = [m.encode(errors="surrogateescape")[:-1] for m in json.loads(record)["messages"][:-1]]
        if any(b"\n" in message for message in job):
            assert b"line break" in pipes.verify(job)[0]
        else:
            assert pipes.verify(job) == ACCEPTED
            assert daemon.jobs[-1] == job


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (b"a\nb", b"Argument 1 of this job contains a line break"),
        (b"a\n", b"Argument 1 of this job contains a line break"),
        (b"a\nQUIT", b"line break"),
        (b"a\nPARAM USER bob", b"value for 'USER' came twice"),
        (b"a\nPARAM N", b"value for 'N' came twice"),
        (b"a\nBEGIN", b"line break"),
        (b"a\nBEGIN\nSTART\nPARAM VERSION 1.0\nBEGIN\nQUIT", b"line break"),
        (b"a\nPARAM %n\x1b\nb", b"value for '?n?' contains"),
        (b"a\0b", b"NUL"),
    ],
)
def test_an_ambiguous_job_is_refused_and_the_next_is_not(start, daemon, value, reason):
    pipes = start(on_failure="accept")
    [result] = pipes.verify(with_argument(value))
    assert result.startswith(b"RESULT STATE REJECT ") and reason in result
    assert pipes.verify() == ACCEPTED
    assert daemon.jobs == [JOB]


def test_a_false_begin_is_found_out_while_the_daemon_decides(start, daemon):
    pipes = start()

    def send_the_rest(job):
        pipes.send(text([*JOB[3:], b"BEGIN"]))
        return answer(job)

    answer, daemon.script = daemon.script, send_the_rest
    pipes.begin(text([*JOB[:3], b"PARAM CMDARG0 a\nBEGIN"]))
    assert b"line break" in pipes.answer()[0]


def test_the_rest_of_a_job_that_was_answered_too_early_gets_no_second_answer(start, daemon):
    pipes = start()
    assert pipes.verify(JOB[:3]) == ACCEPTED
    pipes.send(text([b"PARAM CMDARG1 a", b"QUIT", b"START", *JOB, b"BEGIN"]))
    assert pipes.verify() == ACCEPTED
    assert daemon.jobs == [JOB[:3], JOB]


def test_the_limit_is_exactly_8_mib(start, daemon):
    pipes = start(on_failure="accept", timeout_ms=20_000)
    room = LIMIT - len(b"\0".join(with_argument(b"")))
    for size in [room + 1, 3 * LIMIT]:
        [result] = pipes.verify(with_argument(b"x" * size))
        assert result.startswith(b"RESULT STATE REJECT ") and b"8 MiB" in result
    assert pipes.verify(with_argument(b"x" * room)) == ACCEPTED
    assert daemon.jobs == [with_argument(b"x" * room)]


def test_a_recording_can_be_piped_in_whole(scratch, daemon):
    shim = install_shim(scratch, socket=daemon.path, handshake="plain")
    recording = text([b"START", *JOB, b"BEGIN"] * 2 + [b"QUIT"])
    done = subprocess.run([shim], input=recording, capture_output=True, timeout=30)
    assert (done.stdout, done.stderr) == (text([b"SEND ENV", b"STARTED", *ACCEPTED] * 2), b"")


@pytest.mark.parametrize("kind", ["file", "socket"])
def test_input_that_is_no_pipe_gets_the_plain_handshake(scratch, daemon, kind):
    shim = install_shim(scratch, socket=daemon.path, handshake="lockstep")
    recording = text([b"START", *JOB, b"BEGIN", b"QUIT"])
    (scratch / "input").write_bytes(recording)
    ours, theirs = socket.socketpair()
    with ours, theirs, (scratch / "input").open() as file:
        ours.sendall(recording)
        done = subprocess.run(
            [shim], stdin=file if kind == "file" else theirs, capture_output=True, timeout=30
        )
    assert (done.stdout, done.stderr) == (text([b"SEND ENV", b"STARTED", *ACCEPTED]), b"")
