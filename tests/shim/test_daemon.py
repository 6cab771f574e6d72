"""The shim's side of the socket: frames, deadlines, restarts and `on_failure`."""

import contextlib
import socket
import time

import pytest

from tests.rig.common import wait_for
from tests.shim.pipes import CLIENT_JOB, JOB, text
from tests.shim.stand_in import ACCEPT, CORRECT, StandIn, frame, reject, reply

ACCEPTED = [ACCEPT.strip()]
# Longer than the shim is left to run: a test with this deadline fails if the shim waits for it.
NEVER = 60_000

either = pytest.mark.parametrize("on_failure", ["defer", "accept"])


def assert_fell_back(lines, on_failure, cause):
    log, result = lines
    assert log.startswith(b"LOG ERROR jsvshim: jsvd at /") and cause in log
    if on_failure == "accept":
        assert b"accepted unverified" in log and [result] == ACCEPTED
    else:
        assert result.startswith(b"RESULT STATE REJECT_WAIT ") and cause in result and b"Try again" in result


def raw(body):
    return len(body).to_bytes(4, "big") + body


def test_jobs_go_as_versioned_requests_over_one_connection(start, daemon):
    pipes = start(timeout_ms=20_000)
    assert pipes.verify() == pipes.verify() == ACCEPTED
    assert daemon.requests == [[1, "job", b"\0".join(JOB), 20_000]] * 2
    assert len(daemon.connections) == 1


@pytest.mark.parametrize("count", [1, 30, 30_000], ids=["bin8", "bin16", "bin32"])
def test_lines_of_any_number_are_passed_on(start, daemon, count):
    lines = [b"ENV DEL VARIABLE_%d" % number for number in range(count)]
    daemon.script = lambda job: reply(text(lines))
    assert start().verify() == [*lines, CORRECT.strip()]


def test_every_kind_of_safe_line_is_passed_on(start, daemon):
    lines = [b"PARAM A \xff%", b"PARAM P", b"PARAM R n", b"PARAM binding_exp_n 10", b"ENV MOD A b c"]
    lines += [b"LOG WARNING careful", b"PARAM ac ".ljust(8999, b"x")]
    daemon.script = lambda job: reply(text(lines))
    assert start().verify() == [*lines, CORRECT.strip()]


@pytest.mark.parametrize("extra", [1, 20])
def test_a_later_daemon_may_add_elements(start, daemon, extra):
    daemon.script = lambda job: frame([1, b"", ACCEPT, *[{"new": [1.5]}] * extra])
    assert start().verify() == ACCEPTED


def test_a_reply_may_come_byte_by_byte(start, daemon):
    def dribble(job):
        for byte in reply():
            daemon.connections[0].sendall(bytes([byte]))
            time.sleep(0.001)
        return b""

    daemon.script = dribble
    assert start().verify() == ACCEPTED


def test_a_rejection_drops_its_edits_and_keeps_its_log(start, daemon):
    daemon.script = lambda job: reply(b"PARAM A x\nLOG INFO why\n", b"RESULT STATE REJECT no\n")
    assert start().verify() == [b"LOG INFO why", b"RESULT STATE REJECT no"]


HARMFUL_LINES = [
    *[b"", b" ", b" PARAM A x", b"PARAM A \0", b"PARAM ac ".ljust(9000, b"x"), b"ERROR x", b"STARTED"],
    *[b"SEND ENV", b"RESULT STATE ACCEPT", b"PARAM", b"LOG", b"LOG  ", b"LOG NOISE x", b"ENV", b"ENV ADD"],
    *[b"ENV ADD X", b"ENV ADD X  ", b"ENV DEL", b"ENV DEL X y", b"PARAM N", b"PARAM R", b"PARAM j yes"],
    *[b"PARAM binding_exp_n 0", b"PARAM  binding_exp_n  00 ", b"PARAM binding_exp_n 0x0", b"PARAM USER bob"],
    *[b"PARAM binding_exp_n", b"ENV DEL __JSV_TEST_RESULT", b"PARAM __JSV_TEST_RESULT"],
]
BAD_RESULTS = [b"", ACCEPT.strip(), ACCEPT * 2, b"RESULT STATE MAYBE\n", b"RESULT\n", b"LOG INFO x\n"]
NONSENSE = [
    *[
        b"HTTP/1.1 400 Bad Request\r\n\r\n",
        raw(b""),
        raw(b"\xc1"),
        raw(reply()[4:-1]),
        raw(reply()[4:] + b"x"),
    ],
    *[frame({}), frame([1, b""]), frame([2, b"", ACCEPT]), frame([1, "", ACCEPT.decode()]), reply() * 2],
    *[reply(b"PARAM A x"), reject(b"x" * 9000)],
    *[frame([1, b"", result]) for result in BAD_RESULTS],
    *[reply(b"PARAM A x\n" + line + b"\n") for line in HARMFUL_LINES],
]


@either
def test_nothing_of_a_garbled_reply_reaches_the_engine(start, daemon, on_failure):
    pipes = start(on_failure=on_failure, timeout_ms=NEVER)
    for nonsense in NONSENSE:
        daemon.script = lambda job, nonsense=nonsense: nonsense
        assert_fell_back(pipes.verify(), on_failure, b" sent ")
    daemon.script = lambda job: reject(b"sound")
    assert pipes.verify() == [b"RESULT STATE REJECT sound"]


def test_a_frame_sent_between_jobs_is_not_the_next_job_s_reply(start, daemon):
    pipes = start()
    assert pipes.verify() == ACCEPTED
    daemon.connections[0].sendall(reject(b"stray"))
    assert pipes.verify() == ACCEPTED


@either
def test_a_daemon_that_is_down_is_not_waited_for(start, scratch, on_failure):
    pipes = start(on_failure=on_failure, timeout_ms=NEVER)
    assert_fell_back(pipes.verify(), on_failure, b"No such file")
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(scratch / "jsvd.sock"))
    assert_fell_back(pipes.verify(), on_failure, b"Connection refused")


@either
def test_a_client_jsv_logs_nothing_and_no_percent_sign_goes_out(start, scratch, on_failure):
    [result] = start(on_failure=on_failure, socket=scratch / "100%s").verify(CLIENT_JOB)
    assert [result] == ACCEPTED if on_failure == "accept" else b"/100?s cannot be reached" in result


@either
@pytest.mark.parametrize("part", [b"", reply()[:2], reply()[:-1]])
def test_a_hung_daemon_is_given_up_on(start, daemon, on_failure, part):
    daemon.script = lambda job: part
    assert_fell_back(start(on_failure=on_failure, timeout_ms=100).verify(), on_failure, b"within 100 ms")


@either
def test_the_deadline_covers_sending_and_a_full_backlog(start, scratch, on_failure):
    pipes = start(on_failure=on_failure, timeout_ms=100)
    with socket.socket(socket.AF_UNIX) as deaf:
        deaf.bind(str(scratch / "jsvd.sock"))
        deaf.listen(0)
        large = [*JOB, b"ENV ADD B " + b"x" * 4_000_000]
        assert_fell_back(pipes.verify(large), on_failure, b"within 100 ms")
        assert_fell_back(pipes.verify(), on_failure, b"accepts no new connections")


def test_a_full_backlog_is_waited_out(start, scratch):
    pipes = start(timeout_ms=NEVER)
    with socket.socket(socket.AF_UNIX) as busy, socket.socket(socket.AF_UNIX) as other:
        busy.bind(str(scratch / "jsvd.sock"))
        busy.listen(0)
        busy.settimeout(30)
        other.connect(str(scratch / "jsvd.sock"))
        pipes.begin(text([*JOB, b"BEGIN"]))
        time.sleep(0.2)
        with busy.accept()[0], busy.accept()[0] as connection:
            connection.recv(4096)
            connection.sendall(reply())
            assert pipes.answer() == ACCEPTED


def test_an_idle_connection_may_be_closed(start, daemon):
    pipes = start()
    for _ in range(3):
        assert pipes.verify() == ACCEPTED
        daemon.connections[-1].shutdown(socket.SHUT_RDWR)
    assert len(daemon.requests) == 3


def test_a_job_is_sent_once_more_and_no_more(start, daemon):
    pipes = start(timeout_ms=NEVER)
    daemon.script = lambda job: None if len(daemon.requests) == 1 else reply()
    assert pipes.verify() == ACCEPTED
    assert daemon.jobs == [JOB, JOB]
    daemon.script = lambda job: None
    assert_fell_back(pipes.verify(), "defer", b"closed the connection")
    assert len(daemon.requests) == 4


def test_a_restart_loses_no_job(start, daemon):
    pipes = start(timeout_ms=NEVER)
    assert pipes.verify() == ACCEPTED
    daemon.stop()
    pipes.begin(text([*JOB, b"BEGIN"]))
    time.sleep(0.2)
    with contextlib.ExitStack() as stack:
        stack.callback(StandIn(daemon.path, lambda job: reject(b"new")).start().stop)
        assert pipes.answer() == [b"RESULT STATE REJECT new"]


def test_only_one_job_waits_for_a_daemon_that_has_stopped(start, daemon, scratch):
    pipes = start(timeout_ms=1000)
    wait_for(lambda: pipes.verify() == ACCEPTED)
    daemon.stop()
    assert_fell_back(pipes.verify(), "defer", b"No such file")
    (scratch / "jsvshim.conf").write_text(
        f"socket = {daemon.path}\nhandshake = plain\ntimeout_ms = {NEVER}\n"
    )
    time.sleep(1.1)  # the shim reads its settings again after a second
    assert_fell_back(pipes.verify(), "defer", b"No such file")
