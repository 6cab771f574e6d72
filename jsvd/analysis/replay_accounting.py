"""Replays the jobs of accounting files, with the very result of evaluating one after the other, only faster.

Theory of operation

Most jobs repeat an earlier request. A job's *key* holds all that the rules can tell of it, as `Reuse` says,
and jobs with one key share a *result*. This process goes through all the jobs in order, and adds each one's
result to the report. It evaluates a job itself whenever there is no result that holds for it.

On several cores, a second pass runs a few thousand jobs *ahead*, and has forked processes evaluate each key
that is new. That is not done for a policy that counts jobs or runs the site's code, since those rules must
see the jobs in order.

Which past jobs a rule reads depends on the edits before it, so it cannot all be in the key. The pass ahead
has its own copy of the past, and gives a forked process that of the job as it was submitted. A result says
what was read, and holds only for a job at whose time all of that is true.
"""

import re
import time
from collections import deque
from collections.abc import Generator, Hashable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any, NamedTuple

from jsvd.accounting.jobs import REQUEST, AccountingJobs, EndedJob
from jsvd.accounting.past import Kind, Summary
from jsvd.accounting.settings import meter_for
from jsvd.analysis.costs import Costs, Limit, LimitFinder
from jsvd.analysis.engine import engine_of
from jsvd.analysis.offline import OfflineEvaluator
from jsvd.analysis.replay import Replay, holds_a_secret
from jsvd.analysis.replay_past import MovingPast, Summaries
from jsvd.analysis.replay_report import Decisions, Finding
from jsvd.history.record import StoredDecision, pack
from jsvd.job.cache import BoundedCache
from jsvd.policy.reuse import Reuse
from jsvd.policy.secrets import HIDDEN
from jsvd.process.forks import forked_map

KEYS_KEPT = 50_000
_COMMAND_LINES_KEPT = 5000  # in each process
BATCH_JOBS, BATCH_EVALUATIONS = 4000, 250  # a batch of the pass ahead ends at either
_LONGEST_KEY = 500  # characters of a job's own text, beyond which a key is a digest


_OwnPast = tuple[Kind, Summary | None] | None  # None if no rule reads `past`


class _Result(NamedTuple):
    finding: Finding
    limits: tuple[Limit, ...]
    past: Summaries  # all that was read
    reusable: bool


@dataclass(slots=True)
class _Shared:
    """The place for one key's result."""

    result: _Result | None = None


class AccountingReplay:
    """Call `run` once, after `jobs` has read the files."""

    def __init__(self, replay: Replay, jobs: AccountingJobs) -> None:
        self._replay, self._jobs, policy = replay, jobs, replay.policy
        self._evaluator, self._reuse = OfflineEvaluator(policy), Reuse(policy)
        self._limits = LimitFinder(policy, engine_of(policy, replay.cluster)[1], replay.cluster)
        ignored = self._reuse.ignored
        self._by_name = not {"name", "command"} <= ignored.keys()  # a command is not recorded: it is the name
        self._by_id = "job_id" not in ignored
        self._is_ignored = re.compile("|".join(ignored.values())).fullmatch
        self._shared = BoundedCache[Hashable, _Shared](KEYS_KEPT)
        self._by_params = BoundedCache[bytes, _Result](_COMMAND_LINES_KEPT)
        self._past = self._new_past()

    def _new_past(self) -> MovingPast | None:
        policy, cluster = self._replay.policy, self._replay.cluster
        if not (policy.usage and policy.dependencies.past):
            return None
        meter = meter_for(policy.usage, policy.resources, cluster.complexes if cluster else None)
        return MovingPast(meter, float(policy.usage.window), self._jobs.runs_by_end())

    def run(self, jobs: Iterable[EndedJob]) -> dict[str, Any]:
        """The report. Raises PolicyError if a worker cannot start."""
        replay, past = self._replay, self._past
        findings, costs = replay.findings, Costs(replay.samples)
        pairs = self._ahead(jobs) if replay.policy.dependencies.repeatable else self._in_turn(jobs)
        decided: tuple[Decisions, Decisions] | None = None

        def decisions() -> tuple[Decisions, Decisions]:
            # Evaluating again is harmless: a job to which a rule applied that keeps anything is `decided`.
            return decided or self._evaluate(job, self._jobs.decisions(job))[1]

        with self._evaluator, closing(pairs):
            for job, shared in pairs:
                result, decided = shared.result, None
                if past:
                    past.move_to(job.submitted)
                if result is None or (past and not past.agrees(result.past)):
                    result, decided = self._result_of(job)
                shared.result = result if result.reusable else None
                findings.add(job.submitted, job.owner, job.job_id, result.finding, decisions)
                costs.add(job, result.finding.difference, result.limits)
        return replay.report() | {"cost": costs.data()}

    def _in_turn(self, jobs: Iterable[EndedJob]) -> Generator[tuple[EndedJob, _Shared], None, None]:
        for job in jobs:
            key = self._key(job, self._past.own(job) if self._past else None)
            yield job, self._shared.get(key) or self._shared.remember(key, _Shared())

    def _ahead(self, jobs: Iterable[EndedJob]) -> Generator[tuple[EndedJob, _Shared], None, None]:
        past = self._new_past()
        waiting: deque[tuple[list[tuple[EndedJob, _Shared]], list[tuple[Hashable, _Shared]]]] = deque()
        unshared = BoundedCache[Hashable, bool](KEYS_KEPT)  # the keys whose results were not reusable
        findings = BoundedCache[Finding, Finding]()  # most results have one of a few

        def batches() -> Iterator[list[tuple[EndedJob, _OwnPast]]]:
            pairs, new, work = [], [], []
            for job in jobs:
                own = past.own(job) if past else None
                shared = self._shared.get(key := self._key(job, own))
                if shared is None or (unshared and key in unshared):
                    shared = self._shared.remember(key, _Shared())
                    new.append((key, shared))
                    work.append((job, own))
                pairs.append((job, shared))
                if len(pairs) == BATCH_JOBS or len(work) == BATCH_EVALUATIONS:
                    waiting.append((pairs, new))
                    yield work
                    pairs, new, work = [], [], []
            waiting.append((pairs, new))
            yield work

        def evaluate(work: list[tuple[EndedJob, _OwnPast]]) -> list[_Result]:
            return [self._result_of(job, dict([own]) if own else None)[0] for job, own in work]

        for results in forked_map(evaluate, batches()):
            pairs, new = waiting.popleft()
            for (key, shared), result in zip(new, results, strict=True):
                finding = findings.get(result.finding) or findings.remember(result.finding, result.finding)
                shared.result = result._replace(finding=finding)
                if not result.reusable:
                    unshared.remember(key, True)
            yield from pairs

    def _key(self, job: EndedJob, own: _OwnPast) -> Hashable:
        name = job.name if self._by_name or HIDDEN in job.name else ""
        year = job.command_line and time.localtime(job.submitted).tm_year  # which -a and -dl may leave out
        key = job[REQUEST], name, self._by_id and job.job_id, year, own, self._phase(job.submitted)
        return key if len(job.category) + len(job.command_line) + len(name) < _LONGEST_KEY else _digest(key)

    def _phase(self, now: float) -> Hashable:
        return now if now > self._replay.lookups_expire else self._reuse.phase(now)

    def _result_of(
        self, job: EndedJob, given: Summaries | None = None
    ) -> tuple[_Result, tuple[Decisions, Decisions] | None]:
        """Also the decisions, if it was evaluated.

        Command lines often differ only in what no rule reads, which shows only once they are parsed.
        """
        old = self._jobs.decisions(job)
        if not job.command_line or self._past:
            return self._evaluate(job, old, given)
        key = self._key_of_params(old[0], job.slots)
        if result := self._by_params.get(key):
            return result, None
        result, decided = self._evaluate(job, old)
        if result.reusable:
            self._by_params.remember(key, result)
        return result, decided

    def _key_of_params(self, sent: StoredDecision, slots: int) -> bytes:
        params = [(name, None if self._is_ignored(name) else value) for name, value in sent.params.items()]
        return _digest((params, sent.env, sent.engine, slots, holds_a_secret(sent), self._phase(sent.time)))

    def _evaluate(
        self, job: EndedJob, old: Decisions, given: Summaries | None = None
    ) -> tuple[_Result, tuple[Decisions, Decisions]]:
        read: dict[Kind, Summary | None] = {}
        finder = self._past.finder(read, given) if self._past else None
        new, finding = self._replay.judge(self._evaluator, old, finder)
        reusable = self._reuse.steady_rules.issuperset([result.rule for result in new[0].results])
        return _Result(finding, tuple(self._limits.lowered(new[0], job.slots)), read, reusable), (old, new)


def _digest(key: object) -> bytes:
    return blake2b(pack(key), digest_size=20).digest()
