"""A start with a broken policy, or with a damaged store of revisions."""

import contextlib
import os
import shutil
import signal
import subprocess

import pytest

from tests.rig.common import wait_for
from tests.rig.daemon import ENV, JSVD, Client, jsvd, running_daemon, write_files
from tests.rig.revisions import answer, put, run, says, version

OWN_PATHS = '[daemon]\nsocket = "run/s"\nstate_dir = "my state"\nmetrics = "off"\n'


@pytest.mark.parametrize("broken", [{"policy.toml": "[[rule"}, {"beside.py": "import missing"}])
def test_a_broken_policy_starts_from_the_last_in_force_and_says_so(broken):
    with running_daemon(says("first")) as daemon:
        put(daemon, version("a"))
        write_files(daemon.directory, broken)
        daemon.stop(signal.SIGKILL)
        daemon.start()
        assert daemon.verify().text == "aaa"
        daemon.wait_for_log("does not load, so jsvd starts from revision")
        daemon.wait_for_log("missing" if "beside.py" in broken else "policy.toml:")
        assert "started from the last one in force" in run(daemon, "status").stdout
        findings = answer(daemon, "doctor", "-c", daemon.policy, status=1)["findings"]
        assert [one["level"] for one in findings if "last one in force" in one["text"]] == ["error"]
        assert daemon.metric("jsvd_policy_last_reload_successful") == 0
        put(daemon, version("b"))
        assert daemon.verify().text == "bbb" and not answer(daemon, "status")["fallback"]
        assert [one["how"] for one in answer(daemon, "policy", "log")][-2:] == ["fallback", "reload"]


@contextlib.contextmanager
def serving(scratch, **env):
    """A daemon that has only its policy to name its paths. Gives its answer to a job."""

    def ask():
        assert process.poll() is None
        with contextlib.suppress(OSError), Client(scratch / "run/s") as client:
            return client.control("status") and client.verify().text

    with subprocess.Popen([*JSVD, "serve", "-c", scratch / "p.toml"], env=os.environ | ENV | env) as process:
        try:
            yield wait_for(ask)
        finally:
            process.terminate()


def test_paths_that_only_the_broken_policy_names_are_found(scratch):
    policy, own = scratch / "p.toml", {"STATE_DIRECTORY": str(scratch / "own")}
    (scratch / "own").mkdir()
    policy.write_text(OWN_PATHS + says("good"))
    with serving(scratch, **own):
        pass
    policy.write_text('[deamon\nsocket = "run/s"\nstatedir = "my state\n')
    with serving(scratch) as text:
        assert text == "good"
    policy.write_text('daemon.socket = "run/s"\ndaemon.state_dir = "my state"\n[[rule')
    with serving(scratch):
        assert "fallback" in jsvd("policy", "log", "-c", policy).stdout
    policy.unlink()
    with serving(scratch, **own) as text:
        assert text == "good"


def test_with_nothing_to_start_from_it_exits_and_another_policys_revision_is_not_used():
    with running_daemon(says("first")) as daemon:
        daemon.stop()
        options = ["--state-dir", daemon.state_dir, "--socket", daemon.socket, "--metrics", "off"]
        done = jsvd("serve", "-c", daemon.directory / "other.toml", *options)
        assert done.returncode == 2 and "No such file" in done.stderr
        daemon.policy.write_text("[[rule")
        (daemon.state_dir / "revisions/000001.revision").write_text("{")
        done = jsvd("serve", "-c", daemon.policy, *options)
        assert done.returncode == 2 and "is damaged" in done.stderr and "1 mistake." in done.stderr


def cut_short(store):
    for path in store.glob("*.revision"):
        path.write_bytes(path.read_bytes()[:-9])


def overwrite(store):
    for path in store.iterdir():
        path.write_bytes(b"\xff\0" * 99)


def replace_by_a_file(store):
    shutil.rmtree(store)
    store.touch()


@pytest.mark.parametrize("damage", [cut_short, overwrite, replace_by_a_file])
def test_a_damaged_store_never_keeps_a_good_policy_from_starting(damage):
    with running_daemon(says("first")) as daemon:
        daemon.load(says("second"))
        run(daemon, "policy", "rollback")
        daemon.stop()
        damage(daemon.state_dir / "revisions")
        daemon.start()
        assert daemon.verify().text == "second"
        daemon.wait_for_log("not stored" if damage is replace_by_a_file else "the rollback in")
        assert "in force" in run(daemon, "policy", "log").stdout
        assert run(daemon, "policy", "show").stdout == says("second")
        run(daemon, "policy", "rollback", status=1)
        assert "Traceback" not in daemon.log
