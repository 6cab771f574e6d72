"""Sends jobs to the process pool, counts them, and hands their trials to the findings."""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from jsvd.analysis.compare import probes
from jsvd.analysis.compare.answers import NO_ANSWER, Trial
from jsvd.analysis.compare.axes import Axis
from jsvd.analysis.compare.findings import Findings
from jsvd.analysis.compare.jobs import AnyJob, GeneratedJob
from jsvd.analysis.process_pool import ProcessPool

Walk = tuple[GeneratedJob, Axis, Sequence[int]]
_MAY_HANG = "like a job on which a JSV hangs"
_JOBS_A_ROUND, _WALKS_A_ROUND = 400, 16
_PROBE_SECONDS, _MOST_JOBS_A_PROBE = 0.2, 20  # with a slow JSV, probes shrink, so that progress still shows
_HANGS_BEFORE_AVOIDING = 3  # with the same settings and other values


class JobLimitReached(Exception):
    """As many jobs as were asked for have been generated."""


class Dispatcher:
    """Work goes out in rounds of a fixed size. After each, the new findings are shortened."""

    def __init__(
        self, pool: ProcessPool, findings: Findings, limit: int, progress: Callable[[], None]
    ) -> None:
        self.generated = 0
        self.on_trial: Callable[[Trial], None] = lambda trial: None  # for each new generated job
        self._pool, self._findings, self._limit, self._progress = pool, findings, limit, progress
        self._started = time.monotonic()
        self._seen: set[int] = set()
        self._hanging: list[GeneratedJob] = []
        self._hangs: Counter[frozenset[str]] = Counter()

    @property
    def left(self) -> int:
        return self._limit - self.generated

    def try_jobs(self, jobs: Iterable[AnyJob], again: bool = False) -> list[Trial]:
        """Their trials. A generated job that was tried before is left out, unless it is wanted `again`."""
        trials: list[Trial] = []
        fresh = (
            job for job in jobs if again or not (isinstance(job, GeneratedJob) and hash(job) in self._seen)
        )
        while waiting := list(itertools.islice(fresh, _JOBS_A_ROUND)):
            while waiting := [job for job in waiting if not self._avoids(job)]:
                pace = self._findings.tried / (time.monotonic() - self._started)
                size = min(_MOST_JOBS_A_PROBE, 1 + int(pace * _PROBE_SECONDS))
                calls = [(waiting[at : at + size],) for at in range(0, len(waiting), size)]
                for tried in self._pool.run(probes.try_each, calls):
                    trials += self._take(filter(None, tried))
                    waiting = waiting[len(tried) :]
                    if tried[-1] and tried[-1].hung:
                        break
                self._end_round(trials[-1:])
        return trials

    def walk(self, walks: Sequence[Walk]) -> list[dict[int, Trial]]:
        """For each walk, its trials by number."""
        results: list[dict[int, Trial]] = []
        while waiting := walks[len(results) : len(results) + _WALKS_A_ROUND]:
            calls = [
                (base, axis, () if self._avoids(base.changed({axis.key: "9999"})) else numbers)
                for base, axis, numbers in waiting
            ]
            taken: list[Trial] = []
            for trials in self._pool.run(probes.walk, calls):
                results.append(trials)
                if (taken := self._take(trials.values())) and taken[-1].hung:
                    break
            self._end_round(taken[-1:])
        return results

    def _take(self, trials: Iterable[Trial]) -> list[Trial]:
        taken = list(trials)
        for trial in taken:
            if not isinstance(trial.job, GeneratedJob):
                self._findings.add(trial)
            elif self.left and hash(trial.job) not in self._seen:
                self._seen.add(hash(trial.job))
                self.generated += 1
                self._findings.add(trial)
                self.on_trial(trial)
        self._progress()
        if not self.left and taken and isinstance(taken[0].job, GeneratedJob):
            self._findings.shorten(self._pool)
            raise JobLimitReached
        return taken

    def _end_round(self, last: list[Trial]) -> None:
        for trial in last:
            if trial.hung and isinstance(trial.job, GeneratedJob):
                cause = next(cause for cause in trial.causes if cause.subject == NO_ANSWER)
                ((shortest, _),) = self._pool.run(probes.shorten, [(trial, cause)])
                assert isinstance(shortest.job, GeneratedJob)
                self._hanging.append(shortest.job)
                self._hangs[frozenset(shortest.job.settings)] += 1
                self._findings.add_shortened(shortest, cause, cause)
        self._findings.shorten(self._pool)
        self._progress()

    def _avoids(self, job: AnyJob) -> bool:
        """Each hang costs seconds, so a job that will probably hang too is not tried."""
        if not self._hanging or not isinstance(job, GeneratedJob):
            return False
        avoided = any({*known.items} <= {*job.items} for known in self._hanging) or any(
            count >= _HANGS_BEFORE_AVOIDING and keys <= job.settings.keys()
            for keys, count in self._hangs.items()
        )
        if avoided:
            self._findings.passed_over[_MAY_HANG] += 1
        return avoided
