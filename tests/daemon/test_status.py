"""`jsvd status`"""

import pwd
import re
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.rig.common import wait_for
from tests.rig.daemon import jsvd, running_daemon

POLICY = """
mode = "audit"
[daemon]
workers = 2
[cluster]
[lookup.good]
file = "good.txt"
[lookup.bad]
command = ["sh", "-c", "echo password hunter2 >&2; exit 3"]
format = "lines"
[[rule]]
use = "site.py:f"
"""
FILES = {
    "good.txt": "a\n",
    "site.py": "import os\ndef f(job, rule):\n    job.name == 'die' and os._exit(1)\n",
}


@pytest.fixture
def daemon():
    with running_daemon(POLICY, FILES) as started:
        wait_for(lambda: started.status()["cluster"]["error"] and started.status()["lookups"]["bad"]["error"])
        yield started


@pytest.mark.system
def test_status_shows_each_part_and_the_metrics_agree(daemon):
    daemon.verify(N="die")
    wait_for(lambda: daemon.metric("jsvd_workers", pool="python", state="idle") == 2)
    wait_for(lambda: daemon.metric("jsvd_history_written_total") == 1)
    daemon.command("drain", "on", "--message", "Closed", "--except-group", "bin")
    daemon.policy.write_text("[[rule")
    daemon.command("reload")
    expected = [
        rf"daemon   pid {daemon.process.pid}, up since 20.*, 1 job verified",
        rf"policy   {daemon.policy}, revision [0-9a-f]{{12}}, loaded 20.*",
        r"rules    1, in audit mode",
        r"reload   the last one failed.*",
        r"drain    on since 20.*, except for bin: Closed\. Please try again later\.",
        r"workers  python: 2 idle, 0 busy, 1 replaced",
        r"lookup   good: \d+ s old",
        r"lookup   bad: never loaded; the last try failed: .*exit status 3: password hunter2",
        r"cluster  never loaded; the last try failed: .*no Grid Engine cell.*",
        r"history  [\d.]+ MiB; 1 written, 0 dropped",
    ]
    for pattern, line in zip(expected, daemon.command("status").stdout.splitlines(), strict=True):
        assert re.fullmatch(pattern, line)
    assert daemon.metric("jsvd_worker_restarts_total", reason="exit") == 1
    assert [daemon.metric("jsvd_lookup_usable", lookup=name) for name in ("good", "bad")] == [1, 0]
    assert daemon.metric("jsvd_lookup_age_seconds", lookup="bad") is None
    assert daemon.metric("jsvd_lookup_failures_total", lookup="bad") >= 1
    assert daemon.metric("jsvd_cluster_snapshot_usable") == 0


@pytest.mark.system
def test_an_unprivileged_user_is_told_that_something_fails_but_not_why(daemon):
    with daemon.connect(pwd.getpwnam("nobody").pw_uid) as client:
        succeeded, status = client.control("status")
        assert "restart it after an upgrade" in client.control("future")[1]
    assert succeeded and not status["trusted"] and "hunter2" not in str(status)
    assert status["lookups"]["bad"]["error"] == status["cluster"]["error"] == "(ask your administrator)"


def test_a_history_that_is_off_or_failing_is_shown():
    with running_daemon("[history]\nenabled = false") as daemon:
        assert "history  off\n" in daemon.command("status").stdout
        daemon.stop()
        daemon.policy.write_text("")
        (daemon.state_dir / "history.db").mkdir()
        daemon.start()
        daemon.verify()
        wait_for(lambda: re.search("history .*failing: .", daemon.command("status").stdout))


@pytest.mark.parametrize("command", [("status",), ("reload",), ("drain", "on")])
def test_without_a_daemon_a_command_names_the_socket_and_the_fix(scratch, command):
    done = jsvd(*command, "--socket", scratch / "s")
    assert done.returncode == 1 and f"{scratch}/s: No such file or directory. Start it" in done.stderr


@pytest.mark.parametrize("answer", [b"", b"\0\0\0\2hi", b"\0\0\0\3\x92\x01\xc3"])
def test_a_socket_that_is_not_jsvd_gives_a_message(scratch, answer):
    with (
        socket.create_server(str(scratch / "s"), family=socket.AF_UNIX) as other,
        ThreadPoolExecutor() as pool,
    ):
        asking = pool.submit(jsvd, "status", "--socket", scratch / "s")
        with other.accept()[0] as peer:
            peer.recv(999)
            peer.sendall(answer)
        done = asking.result()
    assert done.returncode == 1 and done.stderr.startswith("Cannot reach jsvd")
