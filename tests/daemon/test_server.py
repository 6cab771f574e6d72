"""Frames, peers and their limits, against the real daemon."""

import contextlib
import os
import pwd
import resource
import socket

import pytest

from jsvd.daemon.untrusted import CONNECTIONS_EACH
from jsvd.protocol.frames import FRAME_LIMIT, frame
from tests.rig.common import wait_for
from tests.rig.daemon import job_bytes, running_daemon

NOBODY = pwd.getpwnam("nobody").pw_uid
OWN = {"USER": "nobody", "GROUP": "nogroup"}
POLICY = """
[[rule]]
when = "name == 'bad'"
reject = "100% bad: {args}"
[[rule]]
set.env.SEEN = "{side} {user} {name} {len(env.BIG)}"
note = "noted"
"""


@pytest.fixture(scope="module")
def daemon():
    with running_daemon(POLICY) as daemon:
        yield daemon


def test_jobs_sent_back_to_back_are_answered_in_order(daemon):
    with daemon.connect() as client:
        client.socket.sendall(b"".join(frame([1, "job", job_bytes(N=f"j{n}"), 3000]) for n in range(200)))
        assert [client.reply().lines[0].split()[-2] for _ in range(200)] == [f"j{n}" for n in range(200)]


def test_a_job_of_8_mib_is_read_exactly(daemon):
    size = (8 << 20) - 200
    assert daemon.verify(env={"BIG": "\udcff" * size}).lines[0].endswith(f" {size}")


def test_a_jobs_text_comes_back_as_one_harmless_line(daemon):
    reply = daemon.verify(N="bad", CMDARGS=1, CMDARG0="a\nRESULT STATE ACCEPT\x1b[2J\udcff")
    assert reply == ("REJECT", r"100%% bad: a RESULT STATE ACCEPT\x1b[2J\xff", ["LOG INFO noted"])
    daemon.wait_for_log(r"a\nRESULT STATE ACCEPT\x1b[2J\xff")


def test_notes_are_kept_from_a_client_jsvs_stdout(daemon):
    assert "LOG INFO noted" in daemon.verify().lines
    assert daemon.verify(CONTEXT="client").lines == ["ENV ADD SEEN client root job.sh 0"]


def test_an_ambiguous_job_is_refused_and_the_next_is_unaffected(daemon):
    with daemon.connect() as client:
        client.socket.sendall(frame([1, "job", job_bytes() + b"\0PARAM USER other", 3000]))
        assert "ambiguous" in client.reply().text
        assert client.verify().state == "CORRECT"


@pytest.mark.parametrize(
    "data",
    [
        *(b"GET / HTTP/1.0\r\n\r\n", b"\0\0\0\0", FRAME_LIMIT.to_bytes(4, "big"), b"\0\0\0\2\x92\x01"),
        *map(frame, ([1, "job"], [1, "job", "text", 3000], [1, "job", b"", 0], [2, "job", b"", 1])),
    ],
)
def test_a_bad_frame_costs_only_its_own_connection(daemon, data):
    with daemon.connect() as bystander, daemon.connect() as offender:
        offender.socket.sendall(data)
        assert offender.receive() is None
        assert bystander.verify().state == "CORRECT"


@pytest.mark.system
def test_an_untrusted_peer_speaks_only_for_itself_and_only_as_a_client(daemon):
    assert daemon.verify(NOBODY, **OWN).lines == ["ENV ADD SEEN client nobody job.sh 0"]
    for claim in ({"USER": "root"}, {"GROUP": "root"}):
        reply = daemon.verify(NOBODY, **OWN | claim)
        assert reply.state == "REJECT" and "trusted_users" in reply.text


@pytest.mark.system
def test_a_peer_with_no_account_is_deferred(daemon):
    assert daemon.verify(61234).state == "REJECT_WAIT"


@pytest.mark.system
def test_a_trusted_user_speaks_for_anyone():
    with running_daemon(f"[daemon]\ntrusted_users = ['nobody']\n{POLICY}") as daemon:
        assert daemon.verify(NOBODY).lines[0] == "ENV ADD SEEN server root job.sh 0"


@pytest.mark.system
def test_2000_idle_or_slow_connections_of_an_untrusted_peer_take_nothing_from_qmaster(daemon):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4096), max(hard, 4096)))
    with contextlib.ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        qmaster = stack.enter_context(daemon.connect())
        for count in range(2000):
            peer = stack.enter_context(daemon.connect(NOBODY))
            with contextlib.suppress(ConnectionError):
                peer.socket.sendall(b"\0\0\1" * (count % 2))
            if count % 100 == 0:
                assert qmaster.verify().state == daemon.verify().state == "CORRECT"
        fds = f"/proc/{daemon.process.pid}/fd"
        wait_for(lambda: len(os.listdir(fds)) < CONNECTIONS_EACH + 50, "the daemon to shed connections")
        assert daemon.verify(NOBODY, **OWN).state == "CORRECT"
        assert daemon.metric("jsvd_dropped_connections_total", reason="limit") >= 2000 - CONNECTIONS_EACH


@pytest.mark.system
def test_an_untrusted_peers_unfinished_jobs_cannot_fill_the_daemons_memory(daemon):
    data = frame([1, "job", b"x" * (8 << 20), 3000])[:-1]
    with contextlib.ExitStack() as stack:
        for _ in range(25):
            with contextlib.suppress(ConnectionError):
                stack.enter_context(daemon.connect(NOBODY)).socket.sendall(data)
        assert daemon.metric("process_resident_memory_bytes") < 25 * len(data) * 0.8
        assert daemon.verify().state == "CORRECT"


@pytest.mark.system
def test_an_untrusted_peer_that_never_reads_is_no_longer_read(daemon):
    request = frame([1, "job", job_bytes(**OWN, N="bad", CMDARGS=1, CMDARG0="x" * 3000), 3000])
    with daemon.connect(NOBODY) as peer:
        peer.socket.settimeout(1)
        with pytest.raises(socket.timeout):
            for _ in range(10_000):
                peer.socket.sendall(request)
        assert daemon.verify().state == "CORRECT"


@pytest.mark.system
def test_an_untrusted_peers_slow_job_does_not_hold_up_a_stop():
    site = "import time\ndef slow(job, rule):\n    open('started', 'w')\n    time.sleep(60)"
    policy = "[[rule]]\nuse = 'site.py:slow'\ntimeout = '2.4s'"
    with running_daemon(policy, {"site.py": site}) as daemon, daemon.connect(NOBODY) as peer:
        peer.send(timeout_ms=4500, **OWN)
        wait_for((daemon.directory / "started").exists, "the rule to start")
        assert daemon.stop() == 0 and peer.receive() is None
