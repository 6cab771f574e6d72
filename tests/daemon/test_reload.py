"""Putting a new policy in force."""

import asyncio
import contextlib
import gc
import json
import os
import pwd
import signal
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from jsvd.daemon import control, running_policy
from jsvd.daemon.service import Service
from jsvd.daemon.untrusted import CONNECTIONS_EACH
from jsvd.policy.load import load_policy
from tests.rig.common import alive, descendants, wait_for
from tests.rig.daemon import jsvd, running_daemon, write_files

NOBODY = pwd.getpwnam("nobody").pw_uid
HEAD = "[history]\nenabled = false\n[daemon]\nworkers = 1\n"
PYTHON = HEAD + '[[rule]]\nuse = "site.py:f"\ntimeout = "2s"\n'
# `wait` creates the file NAME.reached, and then blocks until the file NAME exists.
BARRIER = """
import os, time
def wait(barrier):
    open(barrier + ".reached", "w").close()
    while not os.path.exists(barrier):
        time.sleep(0.005)
"""


def rejecting(text, head=HEAD):
    return f'{head}[[rule]]\nreject = "{text}"\n'


def replace(path, text):
    (draft := path.with_suffix(".new")).write_text(text)
    draft.replace(path)


def site(daemon, text, before=""):
    code = f"def f(job, rule):\n    job.name == 'held' and wait('job')\n    rule.reject('{text}')\n"
    (daemon.directory / "site.py").write_text(f"{BARRIER}{before}\n{code}")


@pytest.fixture
def daemon():
    with running_daemon(rejecting("old")) as started:
        yield started


def test_reload_puts_the_new_policy_in_force_on_open_connections_too(daemon):
    with daemon.connect() as client:
        assert client.verify().text == "old"
        daemon.policy.write_text(rejecting("new"))
        done = daemon.command("reload")
        assert client.verify().text == "new"
    revision = daemon.status()["revision"]
    assert (done.returncode, done.stdout) == (0, f"Reloaded: revision {revision} is in force.\n")
    assert daemon.metric("jsvd_policy_info", revision=revision) == daemon.metric("jsvd_policy_info") == 1


def test_sighup_reloads_and_a_flood_of_them_ends_on_the_last_file(daemon):
    for number in range(30):
        replace(daemon.policy, rejecting(f"v{number}"))
        daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: daemon.verify().text == "v29")
    replace(daemon.policy, "[[rule")
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for_log("not valid TOML")
    assert daemon.verify().text == "v29"


def test_each_kind_of_broken_policy_is_printed_and_leaves_the_old_in_force(daemon):
    cases = [
        ("[[rule", "", "not valid TOML"),
        ('[[rule]]\nwhen = "slotz"\nset.nmae = "x"', "", "Did you mean name?"),
        (PYTHON, "import missing_module", "missing_module"),
        (PYTHON, "def f(:", "SyntaxError"),
        (PYTHON, "g = 1", "site.py"),
        (PYTHON, "import os; os._exit(7)", "did not load"),
        (HEAD + '[[rule]]\nuse = "jsv"\nwith.command = ["/bin/false"]', "", "did not answer START"),
        (None, "", "No such file"),
    ]
    old = daemon.status()["revision"]
    for policy, code, words in cases:
        (daemon.directory / "site.py").write_text(code)
        daemon.policy.unlink() if policy is None else daemon.policy.write_text(policy)
        done = daemon.command("reload")
        assert done.returncode == 2 and words in done.stderr and f"{old} stays in force" in done.stderr
        assert daemon.verify().text == "old" and descendants(daemon.process.pid) == []
    done = daemon.command("reload", "--json")
    assert done.returncode == 2 and json.loads(done.stdout)["reloaded"] is False
    assert daemon.metric("jsvd_policy_last_reload_successful") == 0
    daemon.load(rejecting("new"))
    assert daemon.metric("jsvd_policy_last_reload_successful") == 1


def test_reload_finds_the_socket_in_a_policy_that_is_not_valid_toml(daemon):
    daemon.policy.write_bytes(b'\xef\xbb\xbf[daemon]\r\nsocket = "jsvd.sock" # caf\xe9\r\n[[rule')
    done = jsvd("reload", env={"JSVD_POLICY": str(daemon.policy)})
    assert done.returncode == 2 and "stays in force" in done.stderr


def test_the_old_policy_answers_until_the_new_workers_have_loaded(daemon):
    site(daemon, "new", before="wait('import')")
    with ThreadPoolExecutor() as pool:
        loading = pool.submit(daemon.load, PYTHON)
        wait_for((daemon.directory / "import.reached").exists)
        assert daemon.verify().text == "old"
        (daemon.directory / "import").touch()
        loading.result()
    assert daemon.verify().text == "new"


def test_a_job_in_flight_finishes_on_the_old_policy_whose_workers_then_end(daemon):
    site(daemon, "first")
    daemon.load(PYTHON + '[[rule]]\nreject = "second"')
    (worker,) = descendants(daemon.process.pid)
    with daemon.connect() as client:
        client.send(N="held")
        wait_for((daemon.directory / "job.reached").exists)
        daemon.load(rejecting("new"))
        assert daemon.verify().text == "new" and alive(worker)
        (daemon.directory / "job").touch()
        text = client.reply().text
    assert "first" in text and "second" in text
    wait_for(lambda: not alive(worker), "the old worker to end")


def test_reloads_at_once_leave_one_set_of_workers_and_no_open_file(daemon):
    site(daemon, "new")
    daemon.load(PYTHON)
    files = len(os.listdir(f"/proc/{daemon.process.pid}/fd"))

    def reload(_):
        with daemon.connect() as client:
            return client.control("reload")[1]["reloaded"]

    with ThreadPoolExecutor(5) as pool:
        assert all(pool.map(reload, range(5)))
    wait_for(lambda: len(descendants(daemon.process.pid)) == 1, "one worker")
    wait_for(lambda: len(os.listdir(f"/proc/{daemon.process.pid}/fd")) <= files, "files to close")


@pytest.mark.parametrize("by_signal", [False, True])
def test_a_stop_does_not_wait_for_a_reload(daemon, by_signal):
    site(daemon, "new", before="wait('never')")
    daemon.policy.write_text(PYTHON)
    with daemon.connect() as client, ThreadPoolExecutor() as pool:
        if by_signal:
            daemon.process.send_signal(signal.SIGHUP)
        else:
            reply = pool.submit(client.control, "reload")
        wait_for((daemon.directory / "never.reached").exists)
        (worker,) = descendants(daemon.process.pid)
        assert daemon.stop() == 0
        assert by_signal or "is stopping" in reply.result()[1]
    assert not alive(worker) and "Traceback" not in daemon.log


def test_an_unchanged_lookup_keeps_its_value_and_a_failing_one_is_a_warning(daemon):
    words = daemon.directory / "words.txt"
    words.write_text("kept\n")
    policy = rejecting("{lookup.words}") + '[lookup.words]\nfile = "words.txt"\n'
    daemon.load(policy)
    words.unlink()
    done = daemon.command("reload")
    assert done.returncode == 0 and "warning: lookup words failed" in done.stderr
    assert daemon.verify().text == "kept"
    daemon.load(policy.replace("words.txt", "other.txt"))
    assert daemon.verify().state == "REJECT_WAIT"


def test_what_a_reload_cannot_do_is_a_warning(daemon):
    daemon.policy.write_text('[daemon]\nmetrics = "off"\ntrusted_users = ["sgeadmn"]')
    assert daemon.command("reload").stderr.splitlines() == [
        "warning: the new metrics takes effect only at a restart",
        "warning: the trusted user sgeadmn does not exist",
        "warning: the new policy has no rules, so every job is accepted",
    ]


@pytest.mark.system
def test_only_a_trusted_user_may_reload_and_trust_follows_the_policy(daemon):
    with daemon.connect(NOBODY) as client:
        daemon.policy.write_text(rejecting("new"))
        assert client.control("reload") == (
            False,
            "Only root, the daemon's user and trusted_users may reload jsvd.",
        )
        assert daemon.verify().text == "old"
        daemon.load('[daemon]\ntrusted_users = ["nobody"]')
        daemon.policy.write_text(rejecting("new"))
        assert client.control("reload")[1]["reloaded"]
        assert client.control("reload")[0] is False


@pytest.fixture
async def service(scratch):
    (scratch / "policy.toml").write_text('[history]\nenabled = false\n[daemon]\ntrusted_users = ["nobody"]')
    started = Service(running_policy.RunningPolicy(load_policy(scratch / "policy.toml", {})), scratch)
    await started.running.start()
    return started


async def test_a_reload_during_an_outage_of_the_directory_keeps_qmaster_trusted(service, monkeypatch):
    monkeypatch.setattr(running_policy.pwd, "getpwnam", {}.__getitem__)
    assert (await control.Control(service).reload())["reloaded"]
    assert NOBODY in service.running.trusted


async def test_a_reload_that_hangs_is_given_up_and_holds_up_no_other(service, monkeypatch):
    path, controller = service.running.policy.path, control.Control(service)
    path.rename(kept := path.with_name("kept"))
    os.mkfifo(path)
    with monkeypatch.context() as patch:
        patch.setattr(control, "_LOAD_SECONDS", 0.1)
        assert "did not load in 0.1 s" in (await controller.reload())["mistakes"][0]
    os.close(os.open(path, os.O_RDWR))
    kept.rename(path)
    assert (await controller.reload())["reloaded"]


@pytest.fixture
def no_collector():
    """Python's own next full collection may be dozens of reloads away."""
    gc.disable()
    yield
    gc.enable()
    gc.unfreeze()


@pytest.mark.parametrize("loads", [True, False])
@pytest.mark.usefixtures("no_collector")
async def test_a_policy_out_of_force_is_freed_with_its_lookups(service, scratch, monkeypatch, loads):
    policies, controller = [], control.Control(service)

    def load(*args):
        policies.append(weakref.ref(policy := load_policy(*args)))
        return policy

    monkeypatch.setattr(running_policy, "load_policy", load)
    site = "def f(job, rule): pass" if loads else ""
    lookup = '[lookup.word]\nfile = "word.json"'
    write_files(scratch, {"policy.toml": PYTHON + lookup, "site.py": site, "word.json": '"word"'})
    assert (await controller.reload())["reloaded"] == loads
    if loads:
        await asyncio.sleep(0.7)  # until it is frozen, as the first policy is
        (scratch / "policy.toml").write_text(HEAD)
        assert (await controller.reload())["reloaded"]
    async with asyncio.timeout(10):
        while policies[0]() is not None:
            await asyncio.sleep(0.05)


@pytest.mark.system
def test_an_open_connection_loses_its_limits_when_its_user_becomes_trusted():
    with running_daemon("") as daemon, contextlib.ExitStack() as stack:
        first = stack.enter_context(daemon.connect(NOBODY))
        assert first.verify().state == "REJECT"  # it is root's job
        daemon.load('[daemon]\ntrusted_users = ["nobody"]')
        assert first.verify().state == "ACCEPT"
        daemon.load("")
        for _ in range(CONNECTIONS_EACH):  # with one more, the oldest that has limits would be closed
            assert stack.enter_context(daemon.connect(NOBODY)).control("status")
        assert first.control("status")
