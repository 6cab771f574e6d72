"""Who gets a worker and when, in the real daemon."""

import asyncio
import contextlib
import grp
import pwd
import select
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from jsvd.policy.evaluate import evaluate
from jsvd.policy.facts import Facts
from jsvd.policy.load import load_policy
from jsvd.rules import BUILTINS
from jsvd.workers import pool
from jsvd.workers.pools import WorkerPools
from tests.rig.common import alive, wait_for
from tests.rig.daemon import write_files
from tests.rig.policy import draft_of
from tests.workers.unruly import POLICY, SITE, pool_of, wait_for_pool, worker_of

PATIENT = POLICY + "timeout = 2.4\n"
UNTRUSTED = [pwd.getpwnam(name) for name in ("daemon", "bin", "sys", "nobody")]


def job_of(user):
    return {"USER": user.pw_name, "GROUP": grp.getgrgid(user.pw_gid).gr_name} if user else {}


@pytest.fixture
def send(daemon):
    """Send a job without waiting for its reply."""
    with contextlib.ExitStack() as stack:

        def send(name, user=None, **more):
            client = stack.enter_context(daemon.connect(user and user.pw_uid))
            client.send(N=name, **job_of(user), **more)
            return client

        yield send


def answered(clients):
    return select.select([client.socket for client in clients], [], [], 0)[0]


@pytest.mark.parametrize("count", [1, 3, 4])
def test_hung_jobs_hold_up_no_other_even_when_they_fill_the_pool(daemon, send, count):
    daemon.load(PATIENT)
    hung = [send("sleeps") for _ in range(count)]
    wait_for(lambda: pool_of(daemon)["busy"] == count)
    for _ in range(20):
        worker_of(daemon.verify())
    assert not answered(hung)
    assert {client.reply().state for client in hung} == {"REJECT_WAIT"}


def test_every_job_is_answered_when_all_hang_and_the_pool_at_most_doubles(daemon, send):
    daemon.load(f"daemon.workers = 2\n{PATIENT}")
    hung = [send("sleeps") for _ in range(10)]
    replies = [client.reply() for client in hung]
    assert {reply.state for reply in replies} == {"REJECT_WAIT"}
    assert sum("no worker came free" in reply.text for reply in replies) >= 4
    wait_for(lambda: daemon.verify().state == "CORRECT")
    state = pool_of(daemon)
    assert state["idle"] + state["busy"] <= 4


async def test_extra_workers_go_when_jobs_no_longer_wait(scratch, monkeypatch):
    write_files(scratch, {"policy.toml": PATIENT, "site.py": SITE})
    policy, loop = load_policy(scratch / "policy.toml", BUILTINS), asyncio.get_running_loop()
    workers = WorkerPools(policy, 1)
    await workers.start()
    try:
        pids = set()
        async with asyncio.timeout(60):
            while len(pids) < 2:  # keep jobs waiting, however long the extra worker takes to start
                calls = [next(evaluate(policy, draft_of("-N naps job.sh"), Facts(0))) for _ in range(12)]
                await asyncio.gather(*(workers.perform(call, loop.time() + 30) for call in calls))
                pids |= {call.draft.params["ac"] for call in calls}
        assert len(pids) == 2
        # Only now: a short time would also dismiss an extra worker that is still starting.
        monkeypatch.setattr(pool, "_SHRINK_AFTER", 0.5)
        async with asyncio.timeout(30):
            while len(workers.pools["python"].idle) > 1:
                await asyncio.sleep(0.02)
    finally:
        await workers.close()


def test_a_job_short_of_time_is_deferred_without_costing_a_worker(daemon):
    worker = worker_of(daemon.verify())
    assert "the time for checking it ran out" in daemon.verify(N="naps", timeout_ms=100).text
    wait_for_pool(daemon, idle=4, restarts=0)
    assert worker_of(daemon.verify()) == worker


def test_a_rule_that_hangs_past_its_jobs_time_still_has_its_line_logged(daemon):
    assert daemon.verify(N="sleeps", timeout_ms=300).state == "REJECT_WAIT"
    daemon.wait_for_log("failed after its job's time had run out: it gave no answer in 1 s, at ")


@pytest.mark.system
def test_one_untrusted_user_holds_one_worker(daemon, send):
    daemon.load(PATIENT)
    hung = [send("sleeps", UNTRUSTED[0]) for _ in range(6)]
    wait_for_pool(daemon, busy=1)
    worker_of(send("plain", UNTRUSTED[1]).reply())
    assert pool_of(daemon).items() >= {"busy": 1, "idle": 3}.items() and not answered(hung)


@pytest.mark.system
def test_untrusted_users_together_leave_qmaster_half(daemon, send):
    daemon.load(PATIENT)
    hung = [send("sleeps", user) for user in UNTRUSTED * 3]
    while not answered(hung):
        assert pool_of(daemon)["idle"] >= 2
        worker_of(daemon.verify())


@pytest.mark.system
def test_untrusted_users_who_crash_workers_leave_qmaster_half(daemon, send):
    crashing = [send("vanishes", user) for user in UNTRUSTED * 3]
    while len(answered(crashing)) < len(crashing):
        assert pool_of(daemon)["idle"] >= 2
        worker_of(daemon.verify())
    assert pool_of(daemon)["restarts"] >= 2


@pytest.mark.system
def test_a_lone_worker_is_qmasters_and_an_untrusted_user_gets_another(daemon, send):
    daemon.load(f"daemon.workers = 1\n{PATIENT}")
    worker_of(send("plain", UNTRUSTED[0]).reply())
    assert pool_of(daemon)["idle"] == 2


def test_a_worker_that_grows_is_recycled_and_no_job_notices(daemon):
    daemon.load(f'daemon = {{ workers = 1, worker_memory = "20M" }}\n{POLICY}')
    first = worker_of(daemon.verify(N="grows"))
    wait_for(lambda: worker_of(daemon.verify()) != first)
    wait_for(lambda: not alive(first))
    assert daemon.metric("jsvd_worker_restarts_total", reason="memory") == 1


def test_what_a_job_printed_stays_hidden_when_its_worker_has_gone_on_to_the_next(daemon, send):
    jsv = "while read -r a b c d; do case $a in ENV) token=$d;; BEGIN) echo RESULT STATE ACCEPT;;\n"
    jsv += "START) echo SEND ENV; echo STARTED; echo $token >&2;; esac; done"
    write_files(daemon.directory, {"old.sh": jsv, "site.py": "def judge(job, rule): print(job.env['TOKEN'])"})
    for policy in (PATIENT, '[[rule]]\nuse = "jsv"\nwith.command = "old.sh"'):
        daemon.load(f"daemon.workers = 1\n{policy}")
        (daemon.directory / "log").write_text("")
        daemon.process.send_signal(signal.SIGSTOP)  # so that they queue
        clients = [send("job", env={"TOKEN": f"hunter{index:03}"}) for index in range(60)]
        daemon.process.send_signal(signal.SIGCONT)
        assert {client.reply().state for client in clients} == {"ACCEPT"}
        wait_for(lambda: daemon.log.count("printed: ") == 60)
        assert "hunter" not in daemon.log


def test_each_job_gets_its_own_reply_amid_crashes_and_reloads(daemon):
    site = SITE + "def judge(job, rule): vanishes(job) if job.name == '13' else rule.reject(job.env['ME'])"
    write_files(daemon.directory, {"site.py": site})
    daemon.load(PATIENT)

    def submit(who):
        with daemon.connect() as client:
            for index in range(200):
                reply = client.verify(N=index, env={"ME": f"{who}.{index}"})
                assert reply.text == f"{who}.{index}" if index != 13 else reply.state == "REJECT_WAIT"

    with ThreadPoolExecutor() as threads:
        results = threads.map(submit, range(4))
        daemon.load(PATIENT)
        list(results)
