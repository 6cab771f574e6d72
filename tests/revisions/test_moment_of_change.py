"""What is stored about the moment at which one policy replaces another."""

import asyncio
import os
import pwd
import signal
import threading

import pytest

from jsvd.daemon.control import Control
from jsvd.daemon.first_policy import FirstPolicy
from jsvd.daemon.receipt import Receipt
from jsvd.daemon.running_policy import RunningPolicy
from jsvd.daemon.service import Service
from jsvd.policy.errors import PolicyError
from jsvd.policy.load import load_policy
from jsvd.revisions import entry, find
from jsvd.revisions.store import RevisionStore
from jsvd.rules import BUILTINS
from tests.rig.common import ROOT
from tests.rig.daemon import job_bytes, running_daemon
from tests.rig.revisions import answer, run, says

# Once the file `crash` exists, the daemon dies when it would add an entry: just after the change.
CRASH = """
import os, signal
from jsvd.revisions.store import RevisionStore
add = RevisionStore.add
def add_or_die(store, *arguments):
    if (crash := store.directory / "crash").exists():
        crash.unlink()
        os.kill(os.getpid(), signal.SIGKILL)
    add(store, *arguments)
RevisionStore.add = add_or_die
"""


def test_a_kill_just_after_the_change_loses_neither_a_rollback_nor_its_end(tmp_path):
    def crash_in(*command):
        (daemon.state_dir / "revisions/crash").touch()
        run(daemon, *command, status=1)
        assert daemon.process.wait(30) == -signal.SIGKILL

    (tmp_path / "sitecustomize.py").write_text(CRASH)
    with running_daemon(says("first"), env={"PYTHONPATH": f"{tmp_path}:{ROOT}"}) as daemon:
        daemon.load(says("second"))
        crash_in("policy", "rollback")
        daemon.start()
        assert daemon.verify().text == "first"
        daemon.policy.write_text(says("third"))
        crash_in("reload")
        daemon.policy.write_text("[[rule")
        daemon.start()
        assert daemon.verify().text == "third" and not answer(daemon, "status")["rolled_back"]
        hows = [one["how"] for one in answer(daemon, "policy", "log")]
        assert hows == ["start", "reload", "rollback", "reload", "fallback"]


def in_daemon(directory, text, steps):
    """Run `steps(service, control)` on the parts of a daemon, in this process."""

    async def main():
        first = FirstPolicy(path, load_policy(path, BUILTINS), directory)
        service = Service(RunningPolicy(first.policy), directory)
        control = Control(service)
        await first.start(service)
        await control.started(first)
        await control.revisions.settle(30)
        try:
            await steps(service, control)
        finally:
            await asyncio.gather(control.revisions.close(), service.recorder.close())

    (path := directory / "policy.toml").write_text(text)
    asyncio.run(main())


def test_a_job_that_waits_through_a_reload_has_a_time_of_its_own_policy(tmp_path):
    async def steps(service, control):
        judged, old = [], service.running.policy
        service.recorder.record = lambda _, decision, facts, policy, *rest: judged.append((facts.now, policy))
        job = job_bytes(USER=pwd.getpwuid(os.geteuid()).pw_name)
        waiting = service.verify(job, os.geteuid(), 30_000, Receipt(None))  # for its user's groups
        old.path.write_text(says("new"))
        await control.reload()
        await control.revisions.settle(30)
        assert b"old" in await waiting
        ((time, policy),), log = judged, RevisionStore(tmp_path).log()
        assert len(log) == 2 and log[find.in_force_at(log, time)].revision == policy.revision == old.revision

    in_daemon(tmp_path, says("old") + "when = \"'no-such' not in groups\"\n", steps)


def test_a_store_that_hangs_holds_up_neither_a_job_nor_a_reload(tmp_path, monkeypatch):
    hanging, over = threading.Event(), threading.Event()

    async def steps(service, control):
        def verify():
            return service.verify(job_bytes(), os.geteuid(), 3000, Receipt(None))

        service.recorder.record = lambda *_: None
        monkeypatch.setattr(RevisionStore, "_next_number", lambda _: (hanging.set(), over.wait(60), 9)[-1])
        service.running.policy.path.write_text(says("new"))
        reloading = asyncio.create_task(control.reload())
        assert await asyncio.to_thread(hanging.wait, 30) and b"REJECT" in verify()
        assert "slow to write" in (await reloading)["warnings"][0] and b"new" in verify()

    try:
        in_daemon(tmp_path, says("old"), steps)
    finally:
        over.set()


def test_a_revision_too_large_to_store_does_not_leave_the_one_before_in_force(tmp_path, monkeypatch):
    async def steps(service, control):
        monkeypatch.setattr(entry, "FILES_LIMIT", 1000)
        service.running.policy.path.write_text(says("large") + "#" * 1000)
        revision = (await control.reload())["revision"]
        assert "over the limit" in await control.revisions.settle(30)
        assert RevisionStore(tmp_path).log()[2].revision == revision

    in_daemon(tmp_path, says("old"), steps)
    with pytest.raises(PolicyError):
        FirstPolicy(tmp_path / "policy.toml", PolicyError([]), tmp_path)
