"""Which jobs are similar, and how rules read what they used."""

import pytest

from jsvd.accounting import past as module
from jsvd.accounting.meter import Meter
from jsvd.accounting.parse import read_line
from jsvd.accounting.past import Outcomes, PastJobs
from jsvd.job.past import Past
from tests.rig.past import NOW, G, line
from tests.rig.policy import decide, draft_of, edits, mistakes_of, policy_of

WINDOW = 30 * 86400
JOB = "-N align7 -l h_rt=1:00:00,h_vmem=16G job.sh"


def learned(*lines):
    jobs = PastJobs(Meter(), WINDOW)
    for text in lines:
        jobs.learn(read_line(text))
    return jobs


def past_of(jobs, job=JOB, now=NOW, **who):
    return jobs.finder(now)(draft_of(job, **who))


def test_each_figure_is_the_greatest_of_the_jobs_that_ended_well():
    jobs = learned(
        line(memory=2 * G, runtime=100, cpu=50),
        line(memory=G, runtime=300, cpu=450),
        line(memory=0, runtime=0),
        line(memory=9 * G, runtime=900, status=137),
    )
    assert past_of(jobs) == Past(jobs=3, memory=2 * G, runtime=300, cores=1.5, measured=2)


def test_no_reading_is_absent_and_not_zero():
    assert past_of(learned(line(memory=0, runtime=0))) == Past(1, None, 0, None, 0)
    assert past_of(learned()) == Past(0, None, None, None, 0)


def test_only_the_last_forty_count():
    jobs = learned(line(memory=8 * G), *[line()] * 39)
    assert (past_of(jobs).jobs, past_of(jobs).memory) == (40, 8 * G)
    jobs.learn(read_line(line()))
    assert (past_of(jobs).jobs, past_of(jobs).memory) == (40, G)


@pytest.mark.parametrize(
    ("category", "job", "similar"),
    [
        ("-l h_rt=3600,h_vmem=17179869184", "-N a1lign23 -l h_vmem=16384M,h_rt=1:0:0", True),
        ("-l h_vmem=1288490188", "-N align -l h_vmem=1.2G", True),
        ("-l mem_free=2G,rerun=TRUE", "-N align -l mf=2G,rerun", True),
        ("-u alice -q a.q -l h_rt=60 -soft -l arch=x", "-N align -l h_rt=60 -P other", True),
        ("-pe smp 4-8", "-N align -pe smp 4-8", True),
        ("-pe smp 4-9999999", "-N align -pe smp 4-", True),
        ("NONE", "-N align", True),
        ("NONE", "-N align_", False),
        ("-pe smp 4", "-N align -pe smp 8", False),
        ("-pe smp 4-8", "-N align -pe smp 4", False),
        ("-l h_vmem=16G", "-N align -l h_vmem=8G", False),
        ("-l h_vmem=16G", "-N align -l h_vmem=16G,gpu=1", False),
    ],
)
def test_what_makes_jobs_similar(category, job, similar):
    jobs = learned(line(category=category))
    assert past_of(jobs, f"{job} job.sh").jobs == similar
    assert past_of(jobs, f"{job} job.sh", user="bob").jobs == 0


def test_a_job_leaves_with_the_window_in_whatever_order_it_was_recorded():
    jobs = learned(line(end=NOW - 10), line(end=NOW - 500, memory=4 * G), line(name="old", end=NOW - 900))
    later = NOW + WINDOW - 100
    assert past_of(jobs).memory == 4 * G and past_of(jobs, now=later).memory == G
    jobs.changed = set()
    jobs.expire(later)
    assert (len(jobs), len(jobs.changed), past_of(jobs).jobs) == (1, 2, 1)


def test_past_a_limit_the_kinds_that_ran_longest_ago_go(monkeypatch):
    monkeypatch.setattr(module, "MAX_KINDS", 3)
    jobs = learned(*[line(name=name) for name in "abcd"])
    assert [past_of(jobs, JOB.replace("align", name)).jobs for name in "abcd"] == [0, 1, 1, 1]


def test_one_user_cannot_push_out_the_outcomes_of_another(monkeypatch):
    monkeypatch.setattr(module, "_KINDS_WITH_OUTCOMES", 50)
    outcomes, accepted = Outcomes(), b"a" * 16
    outcomes.add("bob", b"b" * 16, accepted)
    for number in range(5000):
        outcomes.add("alice", number.to_bytes(16), accepted)
    assert outcomes.of("bob", b"b" * 16) == [accepted] and len(list(outcomes)) <= 50


NOTE = '[[rule]]\nnote = "{past.jobs} {past.memory} {past.runtime} {past.cores}"\n'


def test_a_rule_reads_the_past_of_the_job_as_the_rules_above_left_it():
    policy = f"[usage]\n{NOTE}[[rule]]\ndefault.l.h_vmem = '16G'\n{NOTE}"
    decision = decide(policy, "-N align -l h_rt=3600 job.sh", past=learned(line()).finder(NOW))
    assert decision.notes[0].startswith("0 ") and decision.notes[1] == "1 1G 0:01:00 0.5"


def test_jobs_from_before_a_new_default_still_count():
    policy = f"[usage]\n[[rule]]\ndefault.l.h_stack = '8M'\n{NOTE}"
    assert decide(policy, JOB, past=learned(line()).finder(NOW)).notes == ["1 1G 0:01:00 0.5"]


def test_without_usage_no_comparison_holds_and_nothing_is_set():
    policy = """[usage]
    [[rule]]
    when = "past.jobs < 3 or past.memory > '1G' or past.runtime < '1h' or past.cores < 1"
    reject = "no"
    [[rule]]
    set.l.h_vmem = "{past.memory * 2}"
    [[rule]]
    when = "past is None"
    note = "absent"
    """
    decision = decide(policy, JOB)
    assert (decision.verdict, decision.notes) == ("accept", ["absent"])
    decision = decide(policy.replace('reject = "no"', 'note = "few"'), JOB, past=learned(line()).finder(NOW))
    assert (edits(decision), decision.notes) == ({"l.h_vmem": "2G"}, ["few"])


def test_a_python_rule_reads_it():
    code = "def f(job, rule):\n    rule.note(f'{bool(rule.past)} {rule.past.jobs} {rule.past.memory}')\n"
    policy = policy_of('[usage]\n[[rule]]\nuse = "r.py:f"', {"r.py": code})
    assert policy.dependencies.past
    assert decide(policy, JOB, past=learned(line()).finder(NOW)).notes == ["True 1 1G"]
    assert decide(policy, JOB).notes == ["False None None"]


def test_mistakes_are_found_at_load():
    rule = "[usage]\n[[rule]]\nwhen = \"{}\"\nnote = 'x'"
    assert "Did you mean memory?" in str(mistakes_of(rule.format("past.memroy > 1"))[0])
    assert "a size is compared with a duration" in str(mistakes_of(rule.format("past.memory > l.h_rt"))[0])
    assert "h_rt is not a memory resource" in str(mistakes_of('[usage]\nmemory = "h_rt"')[0])
    assert "add a [usage] table" in str(policy_of(NOTE).warnings[0])
