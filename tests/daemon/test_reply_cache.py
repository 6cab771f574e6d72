"""A cached reply is what evaluating the job would have given."""

import contextlib
import random
import re
import time
from datetime import datetime
from types import SimpleNamespace

import pytest

from jsvd.daemon import recorder, service, user_cache
from jsvd.daemon.drain import Drain
from jsvd.daemon.receipt import Receipt
from jsvd.daemon.running_policy import RunningPolicy
from jsvd.job.fields import FIELDS
from jsvd.job.job import Job
from jsvd.job.resources import STOCK
from jsvd.lookups.users import SystemUser
from jsvd.policy.facts import LookupReading
from jsvd.policy.reuse import PER_JOB_FIELDS
from jsvd.protocol.decode import decode
from jsvd.protocol.frames import FrameReader
from tests.rig.common import ROOT, wait_for
from tests.rig.daemon import job_bytes, running_daemon
from tests.rig.offline_cluster import changed, offline_snapshot
from tests.rig.policy import policy_of

START = datetime.fromisoformat("2027-03-02 17:59:58.1").timestamp()
UNTRUSTED_UID = 4242
HOURS = '[lookup.hours]\nfile = "hours.json"\nmax_age = 100\n'
FILES = {"hours.json": "1", "projects.csv": "group,project\nchem,chem\n"}


class Rig:
    """The daemon's service in this process, on a clock and facts that the test sets."""

    def __init__(self, text, state_dir, monkeypatch):
        self.now, self.groups, self.evaluations, self.recorded = START, ("chem",), 0, []
        self.clock_step = 0
        self.running = RunningPolicy(policy_of(f"history.enabled = false\n{text}", FILES))
        self.running.watcher = SimpleNamespace(snapshot=None, read_at=START)
        self.service = service.Service(self.running, state_dir)
        evaluate = service.evaluate

        def counted(*args):
            self.evaluations += 1
            return evaluate(*args)

        def record(_, decision, facts, *rest):
            draft = decision.draft
            results = [vars(result) for result in decision.results]
            self.recorded.append(
                (draft.sent, draft.params, draft.env, draft.groups, results, decision.edits())
            )

        clock = SimpleNamespace(time=lambda: self.now, perf_counter=time.perf_counter)
        monkeypatch.setattr(service, "time", clock)
        monkeypatch.setattr(service, "steady_time", lambda: self.now - self.clock_step)
        monkeypatch.setattr(service, "evaluate", counted)
        monkeypatch.setattr(recorder.History, "record", record)
        monkeypatch.setattr(user_cache.UserCache, "cached", lambda *_: self._entry())

    def _entry(self):
        return user_cache.CachedUser(SystemUser("alice", self.groups), 0, 0)

    def show(self, snapshot):
        self.running.watcher.snapshot = snapshot
        self.running._cluster_age = float("inf")

    def answer(self, payload, uid=0):
        reader = FrameReader()
        receipt = Receipt(None)
        reader.feed(self.service.verify(payload, uid, 3000, receipt))
        receipt.settle(True)
        return b"".join(reader.next()[1:]).decode(errors="replace")

    def ask(self, uid=0, **params):
        return self.answer(job_bytes(**{"USER": "alice", "GROUP": "chem"} | params), uid)

    def recorder(self):
        counts = self.service.recorder.counts
        recorded, self.recorded = self.recorded, []
        return (
            recorded,
            counts.submissions,
            counts.outcomes,
            counts.by["queue"].counts,
            counts.slots["server"].counts,
        )


@pytest.fixture
def rig_for(tmp_path, monkeypatch):
    def make(text):
        monkeypatch.undo()
        return Rig(text, tmp_path, monkeypatch)

    return make


async def test_a_burst_is_evaluated_once_a_second(rig_for):
    rig = rig_for('[[rule]]\nset.account = "{user}"')
    for number in range(30):
        rig.now = START + number / 10
        per_job = dict.fromkeys(("N", "CMDNAME", "CMDARG0", "cwd", "i", "o", "e"), f"x{number}")
        assert rig.ask(JOB_ID=number, CMDARGS=1, **per_job) == "PARAM A alice\nRESULT STATE CORRECT\n"
    assert rig.evaluations == 4


@pytest.mark.parametrize(
    "staging",
    [
        "[[exception]]\nrules = '*'\nreason = 'Thesis.'\ngroups = 'bio'\nuntil = 2027-03-02",
        "mode = 'warn'\nenforce_when = \"'bio' not in groups or now >= '2027-03-03 00:00'\"",
    ],
)
async def test_a_reply_ends_with_the_group_or_the_day_that_spared_the_job(rig_for, staging):
    rig = rig_for(f'[[rule]]\nreject = "No."\n{staging}')
    midnight = datetime(2027, 3, 3).timestamp()
    for before, groups, refused in [
        (0.4, "bio", False),
        (0.3, "x", True),
        (0.2, "bio", False),
        (0, "bio", True),
    ]:
        rig.now, rig.groups = midnight - before, (groups,)
        assert ("REJECT" in rig.ask()) == refused


USES = {
    "a condition": "when = \"{field} == {first}\"\nreject = 'no'",
    "a message": 'reject = "{{{field}}}"',
    "a value": 'set.env.X = "{{text({field})}}"',
    "a key": 'set.env."X{{text({field})}}" = "1"',
    "a key that is unset": 'unset = ["env.{{text({field})}}"]',
    "a let": 'let.x = "[{field}]"\n[[rule]]\nlet.y = "let.x"\n[[rule]]\nnote = "{{let.y}}"',
    "each": 'each = "[{field}]"\nnote = "{{item}}"',
    "a built-in's condition": 'when = "{field} == {first}"\nuse = "bind"',
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("field", PER_JOB_FIELDS)
async def test_jobs_differ_in_a_field_that_the_policy_reads(rig_for, field, use):
    param = PER_JOB_FIELDS[field].replace("[0-9]+", "0")
    first = {"job_id": "1", "args": "['1']"}.get(field, "'1'")
    rig = rig_for(f"[[rule]]\n{USES[use].format(field=field, first=first)}")
    one, two, again = (rig.ask(CMDARGS=1, env={"1": "a", "2": "b"}, **{param: value}) for value in "121")
    assert one == again != two
    assert rig.evaluations == 2


@pytest.mark.parametrize(
    ("rule", "param", "values"),
    [
        ('set.name = "a"', "N", "ab"),
        ('set.args = ["a"]', "CMDARG0", "ab"),
        ('set.cwd = "a"', "cwd", "ab"),
        ('set.params.o = "a"', "o", "ab"),
        ("when = \"params.e == 'a'\"\nreject = 'no'", "e", "ab"),
        ("when = \"'a' in values(params)\"\nreject = 'no'", "i", "ab"),
        ('default.l.h_rt = "1:00:00"', "l_hard", ["h_rt=5", "h_vmem=1G"]),
    ],
)
async def test_jobs_differ_in_what_the_policy_writes_or_reads_raw(rig_for, rule, param, values):
    rig = rig_for(f"[[rule]]\n{rule}")
    one, two = (rig.ask(CMDARGS=1, **{"CMDARG0": "x", param: value}) for value in values)
    assert one != two


def test_no_other_field_depends_on_a_parameter_that_is_left_out():
    """A new field that reads one needs `per_job=` in its declaration."""

    class Watched(dict):
        def _seen(name):
            return lambda self, key, *rest: touched.add(key) or getattr(dict, name)(self, key, *rest)

        get, __getitem__, __contains__ = _seen("get"), _seen("__getitem__"), _seen("__contains__")

    for field in FIELDS.keys() - {"params"}:
        touched = set()
        draft = decode(job_bytes(CMDARGS=1, CMDARG0="a", pe_name="smp", pe_min=2, pe_max=2), STOCK)
        draft.params, draft.sent, draft.groups = Watched(draft.params), Watched(draft.sent), ()
        if hasattr(value := getattr(Job(draft), field), "items"):
            dict(value)
        for value in (None, 1, "x", ["x"]):
            with contextlib.suppress(ValueError):
                setattr(Job(draft), field, value)
        owners = {name for name, form in PER_JOB_FIELDS.items() for key in touched if re.fullmatch(form, key)}
        assert owners == {field} & PER_JOB_FIELDS.keys()


async def test_a_parameter_sent_twice_is_ambiguous_even_after_an_identical_job(rig_for):
    rig = rig_for('[[rule]]\nnote = "x"')
    assert "ACCEPT" in rig.answer(job_bytes() + b"\0PARAM cwd other")
    assert "gives N twice" in rig.answer(job_bytes() + b"\0PARAM N other")


@pytest.mark.parametrize("value", ["now", "next_time('Mon-Sun')"])
async def test_a_policy_that_reads_the_exact_time_caches_nothing(rig_for, value):
    rig = rig_for(f"[[rule]]\nwhen = \"{value} > time('2027-03-02 17:59:58.5')\"\nreject = 'late'")
    assert "ACCEPT" in rig.ask()
    rig.now += 0.6
    assert "late" in rig.ask()


async def test_a_window_opens_on_time_and_also_when_the_clock_is_set_back(rig_for):
    rig = rig_for("[[rule]]\nwhen = \"during('18:00-19:00')\"\nreject = 'closed'")
    for rig.now, state in ((START + 1.8, "ACCEPT"), (START + 1.95, "closed"), (START + 1.85, "ACCEPT")):
        assert state in rig.ask()


async def test_a_new_value_of_a_lookup_and_its_going_stale_count_at_once(rig_for):
    rig = rig_for(f'{HOURS}[[rule]]\nnote = "has {{lookup.hours}}"')
    assert "has not loaded" in rig.ask()
    for value in (1, 2):
        rig.running.readings["hours"] = LookupReading(value, START - 99.7)
        assert f"has {value}" in rig.ask()
    rig.now += 0.4
    assert "has had no answer" in rig.ask()


@pytest.mark.parametrize("step", [-3600, 40 * 86400])
async def test_a_step_of_the_clock_ages_neither_a_lookup_nor_the_snapshot(rig_for, step):
    rig = rig_for(f'{HOURS}[[rule]]\nnote = "has {{lookup.hours}}"\n[[rule]]\nuse = "can-run"')
    rig.running.readings["hours"] = LookupReading(1, START)
    rig.show(offline_snapshot())
    rig.running._cluster_age = 50
    assert "has 1" in rig.ask(q_hard="short.q", l_hard="h_rt=60")
    rig.now, rig.clock_step = START + step, step
    assert "has 1" in rig.ask(q_hard="short.q", l_hard="h_rt=60")
    assert "REJECT " in rig.ask(q_hard="short.q", l_hard="h_rt=9999999")
    rig.now += 51
    assert "REJECT " not in rig.ask(q_hard="short.q", l_hard="h_rt=9999999")
    rig.now += 50
    assert "has had no answer" in rig.ask()


async def test_new_groups_a_new_snapshot_and_a_drain_count_at_once(rig_for):
    rig = rig_for("[[rule]]\nwhen = \"'banned' in groups\"\nreject = 'banned'\n[[rule]]\nuse = 'can-run'")
    job = {"q_hard": "short.q", "l_hard": "h_rt=60"}
    rig.show(offline_snapshot())
    assert "ACCEPT" in rig.ask(**job)
    rig.groups = ("chem", "banned")
    assert "banned" in rig.ask(**job)
    rig.groups = ("chem",)
    assert "ACCEPT" in rig.ask(**job)
    rig.service.drain = Drain(START, "Closed")
    assert "Closed" in rig.ask(**job)
    rig.service.drain = None
    assert "ACCEPT" in rig.ask(**job)
    rig.show(offline_snapshot(changed("queue", "short.q", h_rt="0:0:30")))
    assert "REJECT" in rig.ask(**job)


async def test_every_job_of_a_burst_counts_toward_a_rate_limit(rig_for):
    rig = rig_for('[[rule]]\nuse = "rate-limit"\nwith = { limit = 3, window = "1h" }')
    assert ["ACCEPT" in rig.ask(JOB_ID=number) for number in range(5)] == [True] * 3 + [False] * 2


async def test_an_untrusted_peer_never_gets_a_trusted_peers_cached_reply(rig_for):
    rig = rig_for('[[rule]]\nset.account = "{side}"')
    assert "A server" in rig.ask()
    assert "A client" in rig.ask(uid=UNTRUSTED_UID)
    assert "A server" in rig.ask()
    assert "ACCEPT" not in rig.ask(USER="bob") and "not as bob" in rig.ask(uid=UNTRUSTED_UID, USER="bob")


async def test_only_so_many_replies_are_cached_and_none_for_a_large_job(rig_for):
    rig = rig_for('[[rule]]\nnote = "x"')
    for _ in range(2):
        rig.ask(env={"LARGE": "x" * 40_000})
    assert rig.evaluations == 2
    for _ in range(2):
        for number in range(200):
            rig.ask(P=f"project{number}")
    assert rig.evaluations == 2 + 200 + (200 - 128)


def _burst(seed):
    choose = random.Random(seed).choice
    kinds = [
        {"l_hard": choose(["h_rt=60", "h_rt=900000,h_vmem=1M", "h_vmem=200G", "h_rt=x"])}
        | choose([{}, {"P": "chem"}, {"P": "other"}, {"t_min": 1, "t_max": 500}, {"env": {"QRSH_PORT": "1"}}])
        | choose([{}, *({"pe_name": pe, "pe_min": n, "pe_max": n} for pe in ("smp", "mpi") for n in (1, 96))])
        for _ in range(12)
    ]
    for number in range(250):
        names = {
            name: choose(["a", "b", "x\nPARAM A y", "\udcff"]) for name in ("N", "CMDNAME", "CMDARG0", "o")
        }
        yield choose(kinds) | names | {"JOB_ID": number, "CMDARGS": 1}


@pytest.mark.parametrize("mode", ["enforce", "audit"])
@pytest.mark.parametrize("file", ["bench/twenty_rules.toml", "examples/university/policy.toml"])
async def test_replies_and_records_are_the_same_as_with_no_cache(rig_for, file, mode):
    text = f'mode = "{mode}"\n{(ROOT / file).read_text()}\n[[rule]]\nuse = "can-run"\nmode = "audit"'
    snapshot, outcomes = offline_snapshot(), []
    for cached in (True, False):
        rig = rig_for(text)
        rig.show(snapshot)
        if "projects" in rig.running.policy.lookups:
            rig.running.readings["projects"] = LookupReading({"chem": "chem"}, START)
        if not cached:
            rig.running.reply_cache.find = lambda key: None
        replies = []
        for job in _burst(file):
            rig.now += 0.01
            replies.append(rig.ask(**job))
        outcomes.append((replies, rig.recorder()))
        assert rig.evaluations < 100 if cached else rig.evaluations == 250
    assert outcomes[0] == outcomes[1] and len(outcomes[0][1][0]) == 250


def test_each_job_of_a_burst_is_its_own_in_the_log_the_history_and_a_python_rule():
    policy = '[[rule]]\nnote = "seen"\n[[rule]]\nwhen = "project"\nuse = "site.py:name"'
    site = "def name(job, rule):\n    job.account = job.name\n"
    with running_daemon(policy, {"site.py": site}) as daemon, daemon.connect() as client:
        for number in range(1, 21):
            assert client.verify(JOB_ID=number, N=f"plain{number}").state == "ACCEPT"
        for number in range(21, 41):
            assert f"PARAM A own{number}" in client.verify(JOB_ID=number, N=f"own{number}", P="x").lines
        daemon.wait_for_log("job 40 of root: rule rule-1: seen")
        assert all(f"job {number} of root" in daemon.log for number in range(1, 41))
        wait_for(lambda: "plain17" in daemon.command("why", "17").stdout)
        assert daemon.metric("jsvd_submissions_total") == 40
