"""Keeps what the trials showed, in memory that does not grow with their number."""

from collections import Counter
from dataclasses import dataclass

from jsvd.analysis.compare import probes
from jsvd.analysis.compare.answers import OLD_AND_NEW, Cause, Trial
from jsvd.analysis.process_pool import ProcessPool

_CAUSE_LIMIT = 200  # of each kind
_ATTEMPTS = 3  # at a difference; shortening one job can end at a longer line than another would


@dataclass
class Example:
    """The shortest job known for a cause."""

    trial: Trial
    cause: Cause  # not the original one, if the JSV turned out to be inconsistent
    attempts: int = 0


class Findings:
    def __init__(self) -> None:
        self.kinds: tuple[str, ...] = ("difference", "wording", "fault")  # those that are kept
        self.tried = self.compared = 0
        self.examples: dict[Cause, Example] = {}
        self.jobs: Counter[tuple[Cause, ...]] = Counter()  # by all the causes that a job has
        self.applied: dict[str, set[str]] = {which: set() for which in OLD_AND_NEW}
        self.passed_over: Counter[str] = Counter()  # jobs, by the reason
        self._causes_of_kind: Counter[str] = Counter()
        self._to_shorten: dict[Cause, Trial] = {}

    def add(self, trial: Trial) -> None:
        self.tried += 1
        self.compared += not trial.old.failed
        for which, answer in zip(OLD_AND_NEW, (trial.old, trial.new), strict=True):
            self.applied[which].update(rule for rule, _ in answer.outcomes)
        if causes := tuple(
            self._add_example(cause, trial) for cause in trial.causes if cause.kind in self.kinds
        ):
            self.jobs[causes] += 1

    def _add_example(self, cause: Cause, trial: Trial) -> Cause:
        if cause not in self.examples and self._causes_of_kind[cause.kind] >= _CAUSE_LIMIT:
            cause = Cause(cause.kind, "other causes")
        if cause not in self.examples:
            self._causes_of_kind[cause.kind] += 1
            self.examples[cause] = Example(trial, cause)
        example, waiting = self.examples[cause], self._to_shorten.get(cause)
        is_shorter = trial.job.size < example.trial.job.size
        if is_shorter and not example.attempts:
            example.trial = trial
        could_improve = example.cause != cause or example.trial.job.options > 1
        attempts = _ATTEMPTS if cause.kind == "difference" and could_improve else 1
        wanted = example.attempts < attempts or (is_shorter and example.cause == cause)
        if wanted and (not waiting or trial.job.size < waiting.job.size):
            self._to_shorten[cause] = trial
        return cause

    def shorten(self, pool: ProcessPool) -> None:
        """Shorten the jobs that may give a cause a shorter example."""
        calls = [(trial, cause) for cause, trial in self._to_shorten.items()]
        for (_, original), (trial, cause) in zip(calls, pool.run(probes.shorten, calls), strict=True):
            self.add_shortened(trial, original, cause)

    def add_shortened(self, trial: Trial, original: Cause, cause: Cause) -> None:
        """A repeatable difference is preferred to one that comes from an inconsistent JSV."""
        self._to_shorten.pop(original, None)
        example = self.examples.setdefault(original, Example(trial, cause))
        known = example.cause != original, example.trial.job.size
        if not example.attempts or (cause != original, trial.job.size) < known:
            example.trial, example.cause = trial, cause
        example.attempts += 1

    def groups(self, kind: str) -> list[tuple[Trial, list[Cause], int]]:
        """Each shortest job, the causes that ended at it, and how many jobs have one. The shortest first."""
        by_job: dict[object, list[Cause]] = {}
        for original, example in self.examples.items():
            if example.cause.kind == kind:
                job = example.trial.job
                by_job.setdefault(
                    example.cause if kind == "fault" else (job.line, job.circumstances), []
                ).append(original)
        groups = []
        for causes in by_job.values():
            examples = [self.examples[cause] for cause in causes]
            shortest = min((example.trial for example in examples), key=lambda trial: trial.job.size)
            count = sum(count for own, count in self.jobs.items() if any(one in own for one in causes))
            groups.append((shortest, list(dict.fromkeys(example.cause for example in examples)), count))
        return sorted(groups, key=lambda group: (group[0].job.size[:2], -group[2]))

    def differing(self) -> int:
        """How many jobs differ, leaving out those that an inconsistent JSV explains."""
        real = {original for original, example in self.examples.items() if example.cause.kind == "difference"}
        return sum(count for causes, count in self.jobs.items() if not real.isdisjoint(causes))
