import contextlib
import gc
import itertools
import pwd
import tracemalloc
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jsvd.analysis.offline import OfflineEvaluator
from jsvd.policy.facts import Counters, Facts
from jsvd.rules import rate_limit
from tests.rig.common import wait_for
from tests.rig.daemon import running_daemon
from tests.rig.policy import TUESDAY, draft_of, mistakes_of, policy_of

START = datetime.fromisoformat(TUESDAY).timestamp()
IDS = itertools.count(1)


def rule(options='limit = 2, window = "1h"', more="", name="rate"):
    return f'[[rule]]\nname = "{name}"\nuse = "rate-limit"\nwith = {{ {options} }}\n{more}\n'


class Site:
    """Evaluates and commits as the daemon does, with a clock of its own."""

    def __init__(self, text):
        self.policy, self.counters = policy_of(text), Counters()

    def submit(self, second=0, line="job.sh", job_id=None, **who):
        draft = draft_of(line, **who)
        draft.sent["JOB_ID"] = str(job_id or next(IDS))
        facts = Facts(START + second, counters=self.counters)
        return OfflineEvaluator(self.policy).decide(draft, facts).commit(facts)

    def verdicts(self, *seconds, **job):
        return [self.submit(second, **job).verdict for second in seconds]


def test_the_window_slides():
    site = Site(rule())
    assert site.verdicts(0, 600, 3599.9, 3600, 4199, 4200) == [
        *("accept", "accept", "defer", "accept", "defer", "accept")
    ]


def test_a_deferral_names_the_limit_and_when_to_come_back():
    site = Site(rule())
    site.verdicts(0, 600)
    assert site.submit(900).reasons == [
        "The limit for alice is 2 jobs in 1 hour: 2 counted so far. Try again in 45 minutes, at 11:00:00."
    ]


def test_a_job_that_is_retracted_frees_its_place_and_no_other():
    site = Site(rule('limit = 3, window = "1h"'))
    decisions = [site.submit(second) for second in (0, 10, 20)]
    decisions[1].retract(Facts(START + 30, counters=site.counters))
    assert site.verdicts(30, 40, 3600, 3610, 3620) == ["accept", "defer", "accept", "defer", "accept"]


def test_the_time_to_come_back_is_on_the_clock_as_it_is_set_now():
    site = Site(rule())
    site.verdicts(0, 600)
    facts = Facts(START + 900 - 7200, counters=site.counters, clock_step=-7200)
    decision = OfflineEvaluator(site.policy).decide(draft_of(), facts)
    assert decision.reasons[0].endswith("Try again in 45 minutes, at 09:00:00.")


def test_a_long_wait_is_given_with_its_date():
    site = Site(rule('limit = 1, window = "7d"'))
    site.submit()
    assert site.submit(5).reasons[0].endswith("Try again in 7 days, at 2027-03-09 10:00:00.")


@pytest.mark.parametrize(
    ("per", "first", "same", "different"),
    [
        ("user", {}, {"group": "bio"}, {"user": "bob"}),
        ("group", {}, {"user": "bob"}, {"group": "bio"}),
        ("project", {}, {"user": "bob"}, {"line": "-P None job.sh"}),
        ("[user, name]", {}, {"group": "bio"}, {"line": "-N other job.sh"}),
        ("name", *({"line": f"-N {'x' * 200}{end} job.sh"} for end in "aab")),
    ],
)
def test_each_value_of_per_has_its_own_count(per, first, same, different):
    site = Site(rule(f'per = "{per}", limit = 1, window = 60'))
    assert [site.submit(**job).verdict for job in (first, same, different)] == ["accept", "defer", "accept"]


def test_an_array_is_one_job_unless_tasks_are_counted():
    assert Site(rule()).verdicts(0, 1, 2, line="-t 1-500 job.sh") == ["accept", "accept", "defer"]
    site = Site(rule('limit = 10, window = "1h", count = "tasks"'))
    assert site.verdicts(0, 60, line="-t 1-8:2 job.sh") == ["accept", "accept"]
    assert "Try again in 58 minutes" in site.submit(120, "-t 1-6 job.sh").reasons[0]
    assert "and this job has 7. Try again in 59 minutes" in site.submit(120, "-t 1-7 job.sh").reasons[0]
    assert site.submit(120, "-t 1-2 job.sh").verdict == "accept"


def test_an_array_that_no_wait_would_help_is_rejected():
    site = Site(rule('limit = 10, window = "90m", count = "tasks"'))
    decision = site.submit(0, "-t 1-11 job.sh")
    assert decision.verdict == "reject"
    assert "10 tasks in 90 minutes, and this job alone has 11" in decision.reasons[0]
    assert site.submit(0, "-t 1-10 job.sh").verdict == "accept"


def test_a_job_that_one_limit_defers_is_not_counted_by_another():
    site = Site(rule('limit = 3, window = "1h"') + rule("limit = 1, window = 10", name="burst"))
    assert site.verdicts(0, 1, 2, 10, 20, 30) == ["accept", "defer", "defer", "accept", "accept", "defer"]


def test_a_job_number_stands_for_a_resend_only_for_a_minute():
    site = Site(rule('limit = 1, window = "1h"'))
    assert site.verdicts(0, 59, 60, job_id=7) == ["accept", "accept", "defer"]


@given(
    st.sampled_from([1, 5, 59, 200]),
    st.lists(st.tuples(st.sampled_from([0, 1, 7, 40, 500]), st.integers(1, 150)), max_size=8),
)
def test_no_window_holds_more_than_the_limit_and_no_job_waits_over_a_slice_too_long(limit, bursts):
    log, accepted, now, window = rate_limit._Log(), [], 0, 600
    for gap in (gap for gap, jobs in bursts for _ in range(jobs)):
        now += gap
        slack = 0 if limit <= rate_limit.SLICES else window / rate_limit.SLICES
        least, most = (sum(at > now - window - extra for at in accepted) for extra in (0, slack))
        assert least <= log.since(now - window) <= most
        if log.since(now - window) < limit:
            log.add(now, 1, window)
            accepted.append(now)
        else:
            expiring = log.last_to_leave(limit - 1)
            assert log.since(expiring) < limit <= log.since(expiring - 0.5)


def test_a_job_that_was_overtaken_is_not_counted_for_too_short_a_time():
    site = Site(rule("limit = 2, window = 60"))
    assert site.verdicts(10, 0, 65, 70) == ["accept", "accept", "defer", "accept"]


def test_memory_for_one_key_does_not_grow_with_its_jobs():
    log, longest = rate_limit._Log(), 0
    for number in range(50_000):
        log.add(number * 0.2, 1, 3600)
        longest = max(longest, len(log.times))
    assert longest <= 2 * rate_limit.SLICES + 1
    assert 18_000 <= log.since(9999.8 - 3600) <= 18_300


def test_memory_does_not_grow_with_the_number_or_length_of_keys(monkeypatch):
    monkeypatch.setattr(rate_limit, "MAX_KEYS", 100)
    site = Site(rule('per = "name", limit = 1, window = "1d"'))
    tracemalloc.start()
    for number in range(600):
        site.submit(number * 10, f"-N {'n' * 400}{number} job.sh")
    gc.collect()  # garbage and Python's free lists are not what the rule keeps
    kept = tracemalloc.take_snapshot().statistics("filename")
    tracemalloc.stop()
    assert sum(s.size for s in kept if "/jsvd/" in s.traceback[0].filename) < 100 * 700
    assert site.submit(6000, f"-N {'n' * 400}599 job.sh").verdict == "defer"


def test_a_key_is_forgotten_once_its_window_is_empty():
    logs = rate_limit._Logs()
    for key, second in (("a", 0), ("b", 10), ("a", 20), ("c", 75)):
        logs.add(key, second, 1, 60)
    assert list(logs) == ["a", "c"]


@pytest.mark.parametrize(
    ("options", "key", "words"),
    [
        ('window = "1h"', "limit", "needed"),
        ("limit = 5", "window", "needed"),
        ('limit = 0, window = "1h"', "limit", "1"),
        ('limit = "5", window = "1h"', "limit", "without quotes"),
        ("limit = 5, window = 0", "window", "more than 0"),
        ('limit = 5, window = "hourly"', "window", "not a duration"),
        ('limit = 5, window = "infinity"', "window", "at most 366d"),
        ('limit = 5, window = "1h", count = "task"', "count", "Did you mean tasks?"),
        ('limit = 5, window = "1h", per = "usr"', "per", "Did you mean user?"),
        ('limit = 5, window = "1h", pre = "user"', "pre", "unknown key"),
    ],
)
def test_a_bad_option_is_a_mistake_at_load(options, key, words):
    (mistake,) = mistakes_of(rule(options))
    assert f"with.{key}" in str(mistake) and words in str(mistake)


# Through the real daemon.

SITE = """
import pathlib, time

def gate(job, rule):
    directory = pathlib.Path(rule.options["directory"])
    (directory / f"waiting-{job.job_id}").touch()
    while not (directory / "open").exists():
        time.sleep(0.005)
"""
LATER = '[[rule]]\nname = "later"\nwhen = "name == \'{0}\'"\n{0} = "No."\n'


@pytest.fixture(scope="module")
def running():
    with running_daemon("", {"site.py": SITE}) as daemon:
        yield daemon


@pytest.fixture
def daemon(running):
    running.load("")
    return running


def states(daemon, count, **job):
    return [daemon.verify(**{"JOB_ID": next(IDS)} | job).state for _ in range(count)]


TWO_OF_THREE = ["ACCEPT", "ACCEPT", "REJECT_WAIT"]


@pytest.mark.parametrize(("verdict", "state"), [("reject", "REJECT"), ("defer", "REJECT_WAIT")])
def test_a_job_that_a_later_rule_refuses_is_not_counted(daemon, verdict, state):
    daemon.load(rule() + LATER.format(verdict))
    assert states(daemon, 3, N=verdict) == [state] * 3
    assert states(daemon, 3) == TWO_OF_THREE


def test_a_client_jsv_counts_nothing_but_tells_of_a_limit_reached(daemon):
    daemon.load(rule())
    assert states(daemon, 3, CONTEXT="client") == ["ACCEPT"] * 3
    assert states(daemon, 3) == TWO_OF_THREE
    assert states(daemon, 1, CONTEXT="client") == ["REJECT_WAIT"]


def test_a_resent_job_counts_once_and_passes_even_at_the_limit(daemon):
    daemon.load(rule())
    assert states(daemon, 3, JOB_ID=next(IDS)) == ["ACCEPT"] * 3
    assert states(daemon, 3, JOB_ID=next(IDS)) == ["ACCEPT"] * 3
    assert states(daemon, 1) == ["REJECT_WAIT"]


@pytest.mark.parametrize("other", [{"N": "other"}, {"env": {"RUN": "2"}}])
def test_another_job_under_a_counted_number_is_no_resend(daemon, other):
    daemon.load(rule('limit = 1, window = "1h"'))
    job_id = next(IDS)
    assert states(daemon, 1, JOB_ID=job_id) + states(daemon, 1, JOB_ID=job_id, **other) == TWO_OF_THREE[1:]


def test_counts_survive_a_reload_that_changes_the_limit_and_go_with_their_rule(daemon):
    daemon.load(rule())
    assert states(daemon, 3) == TWO_OF_THREE
    daemon.load(LATER.format("reject") + rule('limit = 4, window = "2h"'))
    assert states(daemon, 3) == TWO_OF_THREE
    daemon.load("")
    daemon.load(rule())
    assert states(daemon, 3) == TWO_OF_THREE


@pytest.mark.parametrize("audited", [rule(more='mode = "audit"'), 'mode = "audit"\n' + rule()])
def test_audit_mode_counts_apart(daemon, audited):
    def deferrals():
        return daemon.metric("jsvd_rule_outcomes_total", rule="rate", outcome="defer") or 0

    daemon.load(audited)
    before = deferrals()
    assert states(daemon, 5) == ["ACCEPT"] * 5
    assert deferrals() == before + 3
    daemon.load(rule())
    assert states(daemon, 3) == TWO_OF_THREE


def test_the_limit_holds_for_jobs_that_wait_on_workers_together(daemon, scratch):
    gate = f'[[rule]]\nuse = "site.py:gate"\ntimeout = "2.4s"\nwith.directory = "{scratch}"\n'
    daemon.load(rule() + gate)
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(daemon.connect()) for _ in range(4)]
        for client in clients:
            client.send(JOB_ID=next(IDS))
        wait_for(lambda: len(list(scratch.glob("waiting-*"))) == 4, "all four to pass the limit's first look")
        (scratch / "open").touch()
        replies = sorted(client.reply() for client in clients)
    assert [reply.state for reply in replies] == ["ACCEPT", "ACCEPT", "REJECT_WAIT", "REJECT_WAIT"]
    assert all("2 jobs in 1 hour: 2 counted" in reply.text for reply in replies[2:])


@pytest.mark.parametrize("per", ["user", "'everyone'"])
@pytest.mark.system
def test_an_unprivileged_peer_uses_up_no_limit(daemon, per):
    daemon.load(rule(f'per = "{per}", limit = 2, window = "1h"'))
    uid = pwd.getpwnam("nobody").pw_uid
    assert states(daemon, 3, uid=uid) == ["REJECT"] * 3
    assert states(daemon, 3, uid=uid, USER="nobody", GROUP="nogroup") == ["ACCEPT"] * 3
    assert states(daemon, 3) == TWO_OF_THREE
