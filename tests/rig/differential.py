"""Compares the fit solver with the real scheduler, on seeded random clusters and jobs.

python -m tests.rig.differential [CLUSTERS [JOBS-EACH [FIRST-SEED]]]
"""

import functools
import random
import shlex
import sys
from collections import Counter
from dataclasses import dataclass, field

from jsvd.fit.explanation import rejection
from jsvd.fit.quota_starvation import narrowed, starving_quota
from jsvd.fit.remedy import remedies
from jsvd.fit.request import CannotJudge, Request
from jsvd.fit.solver import Fit
from jsvd.fit.views import open_now
from tests.rig.engine import ENGINE
from tests.rig.random_cluster import RandomCluster, qsub_args, record
from tests.rig.simulated import drain, jobs, simulated_cell, snapshot_of


@dataclass
class Comparison:
    counts: Counter = field(default_factory=Counter)
    false_rejections: list = field(default_factory=list)
    missed: list = field(default_factory=list)
    only_in_a_crowd: list = field(default_factory=list)
    """Rejected jobs that never start alone, but that started in breach of the configuration beside others."""
    failed_remedies: list = field(default_factory=list)

    @property
    def caught_share(self):
        return self.counts["caught"] / (self.counts["caught"] + len(self.missed))

    @property
    def started_share(self):
        return 1 - len(self.failed_remedies) / self.counts["remedies"]


def _fit(snapshot, request):
    """The solver is not told a job's -par. A job without one is judged as under `assume_no_par`."""
    try:
        return Fit(
            snapshot, request._replace(allocation_rule=None, may_have_par=bool(request.allocation_rule))
        )
    except CannotJudge:
        return None


def _submit(cell, name, request):
    cell.run("qsub", "-N", name, *qsub_args(request), "-b", "y", "sleep", "3600", user=request.user)


def observe(cell, snapshot, requests):
    """For each request: True if it ever started, False if it did not, None if qmaster refused it.

    What does not start is tried again on the empty cluster after a job on each host in turn, since the
    order in which the scheduler visits hosts matters and changes only when something starts.
    """
    for number, request in enumerate(requests):
        _submit(cell, f"j{number}", request)
    taken = jobs(cell)
    started = drain(cell)
    for filler in _fillers(snapshot, requests):
        _submit(cell, "filler", filler)
        started |= drain(cell)
    cell.clear()
    return [f"j{number}" in started if f"j{number}" in taken else None for number in range(len(requests))]


def runs_alone(cell, snapshot, requests, number):
    """Whether one of the requests starts with no other job on the cluster, in some order of the hosts."""
    for filler in [None, *_fillers(snapshot, requests)]:
        if filler:
            _submit(cell, "filler", filler)
            drain(cell)
            cell.clear()
        _submit(cell, "alone", requests[number])
        started = drain(cell)
        cell.clear()
        if started:
            return True
    return False


def _open_all(cell, snapshot):
    cell.run("qmod", "-e", "*")
    for name in snapshot.queues:
        text = cell.must("qconf", "-sq", name, env={"SGE_SINGLE_LINE": "1"})
        (cell.root / "queue").write_text(record(text, calendar="NONE"))
        cell.run("qconf", "-Mq", cell.root / "queue")


def _fillers(snapshot, requests):
    """A serial job for each host that can take one."""
    for host in snapshot.hosts:
        pinned = (Request(r.user, r.group, r.project, r.resources, (f"*@{host}",)) for r in requests)
        if filler := next((r for r in pinned if (fit := _fit(snapshot, r)) and fit.certain()), None):
            yield filler


def _job(cluster, snapshot):
    """Most random jobs fail for several reasons, so two in three are changed to just fit or just fail."""
    request = cluster.job()
    if cluster.chance(0.33) or not (fit := _fit(snapshot, request)):
        return request
    if not fit.possible() and (advice := remedies(fit)):
        changed = advice[0].request._replace(allocation_rule=request.allocation_rule)
        request = changed._replace(queues=request.queues) if cluster.chance(0.5) else changed
    if request.pe is None:
        return cluster.nudged(request)
    sizes = (request._replace(slots=slots, max_slots=slots) for slots in range(1, 130))
    largest = max(
        (r.slots for r in sizes if (fit := _fit(snapshot, r)) and fit.possible()), default=request.slots
    )
    slots = largest + cluster.pick(0, 0, 1, 1, 2)
    return request._replace(slots=slots, max_slots=cluster.pick(slots, slots, 9999999))


def _line(seed, request):
    return f"seed {seed}: {request.user}: qsub {shlex.join(qsub_args(request))}"


def compare(seed, count, result):
    cluster = RandomCluster(random.Random(seed), ENGINE.name, oddities=True)
    with simulated_cell(cluster.objects) as cell:
        snapshot = snapshot_of(cell)
        requests = [_job(cluster, snapshot) for _ in range(count)]
        fits = [_fit(snapshot, request) for request in requests]
        given = [(fit, r) for fit in fits if fit and not fit.possible() for r in remedies(fit)]
        advice = [(fit, remedy.request) for fit, remedy in given if not remedy.waits]
        narrow = {
            n: narrowed(fit) for n, fit in enumerate(fits) if fit and fit.possible() and starving_quota(fit)
        }
        narrow = {n: r._replace(allocation_rule=requests[n].allocation_rule) for n, r in narrow.items() if r}
        seen = observe(cell, snapshot, [*requests, *narrow.values(), *(request for _, request in advice)])
        later = [remedy.request for _, remedy in given if remedy.waits]
        if (now := open_now(snapshot)) is not snapshot:
            # Advice had to start as things were. A rejection is for good, so it must hold with all open.
            _open_all(cell, snapshot)
            again = [n for n in range(count) if seen[n] is False]
            extra = [n for n in narrow if not seen[count + list(narrow).index(n)]]
            opened = observe(cell, snapshot, [*(requests[n] for n in again), *map(narrow.get, extra), *later])
            for number, runs in zip(
                [*again, *(count + list(narrow).index(n) for n in extra)], opened, strict=False
            ):
                seen[number] = runs
            waited = [n for n in again if seen[n] and fits[n] and not Fit(now, fits[n].request).possible()]
            result.counts["ran only once opened as foreseen"] += len(waited)
            advice += [(fit, remedy.request) for fit, remedy in given if remedy.waits]
            seen += opened[len(again) + len(extra) :]
        # Beside other jobs, the scheduler now and then starts one on instances that it has not checked.
        suspects = [n for n, fit in enumerate(fits) if seen[n] and fit and not fit.possible()]
        for number in suspects:
            if not (runs := runs_alone(cell, snapshot, requests, number)):
                result.only_in_a_crowd.append(_line(seed, requests[number]))
            seen[number] = runs
    runs_narrowed = dict(zip(narrow, seen[count:], strict=False))
    line = functools.partial(_line, seed)
    for number, (request, fit, runs) in enumerate(zip(requests, fits, seen, strict=False)):
        rejected = fit is not None and not fit.possible()
        message = rejection(fit) if rejected else None
        result.counts["refused by qmaster" if runs is None else "ran" if runs else "never ran"] += 1
        if runs and rejected:
            result.false_rejections.append(f"{line(request)}: {message}")
        elif runs is False and rejected:
            result.counts["caught"] += 1
        elif runs is False and runs_narrowed.get(number):
            result.counts["ran with narrow_queues only"] += 1
        elif runs is False and request.allocation_rule:
            result.counts["never ran, with a -par that a JSV cannot see"] += 1
        elif runs is False:
            result.missed.append(line(request))
        elif runs and runs_narrowed.get(number, True) is not True:
            result.false_rejections.append(
                f"{line(request)}: stopped by narrowing to {narrow[number].queues}"
            )
    for (fit, request), runs in zip(advice, seen[count + len(narrow) :], strict=True):
        result.counts["remedies"] += 1
        if not runs:
            result.failed_remedies.append(
                f"{line(request)}{' (refused)' * (runs is None)}, after: {rejection(fit)}"
            )


def main(clusters=10, count=150, first_seed=1):
    result = Comparison()
    for seed in range(first_seed, first_seed + clusters):
        compare(seed, count, result)
    for title in ("false_rejections", "only_in_a_crowd", "missed", "failed_remedies"):
        print(
            f"{title.replace('_', ' ')}: {len(getattr(result, title))}", *getattr(result, title), sep="\n  "
        )
    print(*(f"{name}: {number}" for name, number in sorted(result.counts.items())), sep="\n")
    print(f"caught {result.caught_share:.1%} of the jobs that never ran")
    print(f"{result.started_share:.1%} of the remedies started")
    # Open Cluster Scheduler hides more from a JSV, so there the goal is for the advice.
    met = result.caught_share >= 0.97 if ENGINE.family == "soge" else result.started_share >= 0.98
    print("goal: no false rejection, and 97% caught (SoGE) or 98% started (OCS)")
    return int(bool(result.false_rejections) or not met)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
