"""The time that `pack` and `vaults` add to a job's evaluation, over a policy whose one rule does nothing."""

import random
import statistics
import time
from datetime import datetime
from itertools import islice

from bench import report
from jsvd.analysis.offline import OfflineEvaluator
from jsvd.policy.facts import Counters, Facts
from tests.rig.policy import TUESDAY, draft_of, policy_of
from tests.rig.routing import in_use, plain_snapshot

JOBS = 3000
NOW = datetime.fromisoformat(TUESDAY).timestamp()
EMPTY = '[[rule]]\nwhen = "priority > 0"\nreject = "No."\n'
HOURS = (1, 1, 2, 4, 4, 8, 12, 24, 48, 96)
QUEUES = {f"q{n}": {"h_rt": f"{hours}:00:00", "slots": 100_000} for n, hours in enumerate(HOURS)}
PACK = f"""
[[rule]]
use = "pack"
[rule.with]
prime = "Mon-Fri 08:00-18:00"
holidays = ["2027-03-26", "2027-03-29", "2027-12-24 to 2027-12-31"]
dedicated = ["2027-04-10 08:00-20:00"]
exempt = "project == 'urgent'"
early_nonprime = "30m"
max_jobs_per_user = 100
queues = [{", ".join(f'{{ name = "q{n}", prime_runtime = "{2 + 4 * n}h" }}' for n in range(10))}]
"""
VAULTS = """
[[rule]]
use = "vaults"
[rule.with]
prefix = "/star/data"
resource = "dv{vault}io"
strip_letters = true
strip_zeros = true
strip_decimal = true
"""


def _added(text, cluster, lines):
    """Median microseconds of CPU a job. The two policies take turns; jobs are committed as in the daemon."""
    judges = [OfflineEvaluator(policy_of(text)), OfflineEvaluator(policy_of(EMPTY))]
    counters, times = Counters(), ([], [])
    for number, line in enumerate(lines):
        for judge, taken in zip(judges, times, strict=True):
            draft = draft_of(line, user=f"user{number // 15}")
            draft.sent["JOB_ID"] = draft.params["JOB_ID"] = str(number + 1)
            facts = Facts(NOW + number / 100, cluster=cluster, counters=counters)
            start = time.thread_time()
            decision = judge.decide(draft, facts).commit(facts)
            taken.append(time.thread_time() - start)
            assert decision.verdict == ("correct" if judge is judges[0] else "accept"), decision.reasons
    return (statistics.median(times[0]) - statistics.median(times[1])) * 1e6


def _jobs(longest):
    """No two are alike."""
    chance = random.Random(1)
    for _ in range(JOBS):
        pe = f"-pe {chance.choice(('smp', 'mpi'))} {chance.randint(2, 16)}" * (chance.random() < 1 / 3)
        yield f"{pe} -l h_rt={chance.randint(60, longest * 3600)},h_vmem={chance.randint(100, 8000)}M job.sh"


def _reading(files, jobs):
    for job in range(jobs):
        yield ["job.sh", *(f"/star/data0{n % 3 + 1}/reco/run{job}/st_{n}.root" for n in range(files))]


def run() -> None:
    complexes = [f"dv{n}io dv{n}io INT <= YES JOB 0 0" for n in range(1, 10)]
    snapshot = plain_snapshot(QUEUES, complexes=complexes)
    idle = in_use(snapshot, NOW)
    busy = in_use(snapshot, NOW, {name: {"free": 0} for name in list(QUEUES)[:-1]})
    report.section(f"pack: 10 queues, {JOBS:,} jobs of 200 users, a third of them parallel")
    bursts = (line for line in islice(_jobs(24), JOBS // 15) for _ in range(15))
    for title, cluster, jobs in (
        ("pack, each user repeats one request", idle, bursts),
        ("pack, no two jobs alike", idle, _jobs(24)),
        ("pack, no two alike, the first nine queues full", busy, _jobs(1)),
    ):
        report.figure(title, _added(PACK, cluster, jobs), "µs", at_most=100)
    report.section("vaults: files on 3 vaults")
    report.figure("vaults, 10 files", _added(VAULTS, idle, _reading(10, JOBS)), "µs", at_most=100)
    pairs = [[_added(VAULTS, idle, _reading(files, 3)) for files in (1000, 10_000)] for _ in range(11)]
    report.figure("vaults, 10,000 files", statistics.median(many for _, many in pairs) / 1000, "ms")
    ratio = statistics.median(many / few for few, many in pairs)  # of neighbours in time, which share noise
    report.figure("vaults, 10,000 files against 1,000", ratio, "times", at_most=15)
