"""Starting and stopping without systemd, and the daemon's side of systemd's protocols."""

import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from tests.rig.common import alive, descendants, free_port, wait_for
from tests.rig.daemon import ENV, JSVD, Client, jsvd, running_daemon

SLOW = '[daemon]\nworkers = 1\n[[rule]]\nuse = "site.py:f"\ntimeout = "2s"\n'
SITE = """
import os, time
def f(job, rule):
    open("reached", "w").close()
    while not os.path.exists("proceed"):
        time.sleep(0.005)
    rule.reject("Checked.")
"""


@pytest.fixture
def serve(scratch):
    """The arguments of a daemon in `scratch`; later options override these."""
    (scratch / "policy.toml").write_text('[daemon]\nsocket = "run/s"\nstate_dir = "state"\nmetrics = "off"\n')
    return ["serve", "-c", str(scratch / "policy.toml")]


@pytest.fixture
def spawn():
    started = []

    def start(argv, env=None, **options):
        started.append(subprocess.Popen(argv, env=os.environ | ENV | (env or {}), **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def test_a_second_daemon_on_a_live_socket_is_refused(serve):
    with running_daemon("") as daemon:
        done = jsvd(*serve, "--socket", daemon.socket)
        assert done.returncode == 1 and "Another jsvd is already running" in done.stderr
        assert daemon.verify().state == "ACCEPT"


def test_a_killed_daemon_leaves_no_process_and_its_stale_socket_is_replaced():
    with running_daemon(SLOW, {"site.py": SITE, "proceed": ""}) as daemon:
        children = descendants(daemon.process.pid)
        daemon.stop(signal.SIGKILL)
        wait_for(lambda: not any(map(alive, children)), "its children to end")
        assert children and daemon.socket.is_socket()
        daemon.start()
        assert daemon.verify().text == "Checked."


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_finishes_the_job_in_flight_and_leaves_nothing(how):
    with (
        running_daemon(SLOW, {"site.py": SITE}) as daemon,
        daemon.connect() as busy,
        daemon.connect() as idle,
    ):
        children = descendants(daemon.process.pid)
        busy.send()
        wait_for((daemon.directory / "reached").exists)
        daemon.process.send_signal(how)
        assert idle.receive() is None
        daemon.process.send_signal(signal.SIGHUP)
        daemon.process.send_signal(how)
        (daemon.directory / "proceed").touch()
        assert busy.reply().text == "Checked."
        assert daemon.process.wait(30) == 0
        assert not daemon.socket.exists() and "Traceback" not in daemon.log
        wait_for(lambda: not any(map(alive, children)), "its children to end")


def test_paths_start_at_the_policy_and_the_socket_is_open_whatever_the_umask(scratch, serve, spawn):
    spawn([*JSVD, *serve], umask=0o077)
    wait_for(lambda: jsvd("status", env={"JSVD_POLICY": serve[2]}).returncode == 0)
    modes = {name: (scratch / name).stat().st_mode & 0o777 for name in ("run", "run/s", "state")}
    assert modes == {"run": 0o755, "run/s": 0o666, "state": 0o700}


def test_a_sighup_while_the_policy_loads_is_a_reload_and_no_child_has_it_blocked(scratch, serve, spawn):
    policy, pipe = Path(serve[2]), scratch / "pipe"
    text = policy.read_text() + 'workers = 1\n[[rule]]\nuse = "site.py:f"\n'
    (scratch / "site.py").write_text(SITE)
    os.mkfifo(pipe)
    policy.unlink()
    policy.symlink_to(pipe)
    with open(scratch / "log", "w") as log:
        process = spawn([*JSVD, *serve], stderr=log)
    with pipe.open("w") as writer:
        process.send_signal(signal.SIGHUP)
        policy.unlink()
        policy.write_text(text)
        writer.write(text)
    wait_for(lambda: "is in force" in (scratch / "log").read_text())
    newest = max(descendants(process.pid))
    assert "SigBlk:\t0000000000000000" in Path(f"/proc/{newest}/status").read_text()


@pytest.mark.parametrize(
    ("option", "value", "status", "words"),
    [
        ("--socket", "{}/policy.toml", 1, "is not a socket"),
        ("--socket", "{}/" + "x" * 120, 1, "too long"),
        ("--socket", "{}/policy.toml/s", 1, "Cannot listen"),
        ("--state-dir", "{}/policy.toml", 1, "Cannot make"),
        ("--metrics", "9842", 2, "HOST:PORT"),
        ("--metrics", "a..b:9842", 1, "Cannot serve metrics"),
        ("-c", "{}/missing.toml", 2, "No such file"),
    ],
)
def test_a_start_that_cannot_work_says_why(scratch, serve, option, value, status, words):
    done = jsvd(*serve, option, value.format(scratch))
    assert done.returncode == status and words in done.stderr and "Traceback" not in done.stderr
    assert (scratch / "policy.toml").is_file() and not (scratch / "run/s").exists()


def test_a_taken_metrics_port_stops_the_start(serve):
    with socket.create_server(("127.0.0.1", port := free_port())):
        done = jsvd(*serve, "--metrics", f"127.0.0.1:{port}")
    assert done.returncode == 1 and "Address already in use. Choose another" in done.stderr


def test_workers_that_do_not_load_stop_the_start(scratch, serve):
    (scratch / "site.py").write_text("import missing_module")
    with open(serve[2], "a") as policy:
        policy.write('[[rule]]\nuse = "site.py:f"')
    done = jsvd(*serve)
    assert done.returncode == 2 and "missing_module" in done.stderr and not (scratch / "run/s").exists()


def activated(address):
    return ["systemd-socket-activate", "-l", str(address), *(f"-E{name}" for name in ENV)]


@pytest.mark.system
def test_an_inherited_socket_is_used_and_kept_and_an_abstract_notify_socket_is_notified(
    scratch, serve, spawn
):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0{scratch}")
        manager.settimeout(30)
        variables = [f"-ENOTIFY_SOCKET=@{scratch}", "-EWATCHDOG_USEC=100000"]
        process = spawn([*activated(scratch / "s"), *variables, *JSVD, *serve])
        wait_for((scratch / "s").exists)
        with Client(scratch / "s") as client:
            assert client.verify().state == "ACCEPT"
        assert [manager.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
        process.terminate()
        wait_for(lambda: manager.recv(99) == b"STOPPING=1")
        assert process.wait(30) == 0
    assert (scratch / "s").is_socket() and not (scratch / "run").exists()


@pytest.mark.system
def test_an_inherited_tcp_socket_is_refused(serve, spawn):
    port = free_port()
    process = spawn([*activated(f"127.0.0.1:{port}"), *JSVD, *serve], stderr=subprocess.PIPE, text=True)
    assert "Listening" in process.stderr.readline()
    socket.create_connection(("127.0.0.1", port)).close()
    assert "Only a Unix socket" in process.communicate(timeout=30)[1] and process.returncode == 1
