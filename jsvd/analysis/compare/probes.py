"""The pieces of work that the crew runs. Each takes the court first, and depends on nothing that ran before.

A probe ends at a job on which a JSV hangs, so that the search can keep away from more such jobs.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence

from jsvd.analysis.compare.answers import JUDGES, Cause, Trial
from jsvd.analysis.compare.axes import Axis
from jsvd.analysis.compare.court import Court
from jsvd.analysis.compare.jobs import AnyJob, Generated

UNSTEADY = "it does not always give this job the same answer"
_BISECTION_LIMIT = 120  # jobs in one walk; a rule on multiples of 32 has a threshold at each
_SHORTENING_LIMIT = 300
_REPEATS = 12


def hear_each(court: Court, jobs: Sequence[AnyJob]) -> list[Trial | None]:
    trials = []
    for job in jobs:
        trials.append(trial := court.hear(job))
        if trial and trial.hung:
            break
    return trials


def walk(court: Court, base: Generated, axis: Axis, numbers: Sequence[int]) -> dict[int, Trial]:
    """Try the sorted numbers on the base, and bisect between each two that behave differently."""
    settings = base.settings
    factors = {int(settings.get(key) or 1) for key in ("slots", "most")} if "." in axis.key else set()
    marks = sorted({mark // factor for mark in axis.marks for factor in factors} | {*axis.marks})
    trials: dict[int, Trial] = {}

    def goes_on(number: int) -> bool:
        if trial := court.hear(base.changed({axis.key: axis.text(number)})):
            trials[number] = trial
        return not (trial and trial.hung)

    if not all(map(goes_on, numbers)):
        return trials
    spans, limit = list(itertools.pairwise(trials))[::-1], len(trials) + _BISECTION_LIMIT
    while spans and len(trials) < limit:
        low, high = spans.pop()
        if high - low > 1 and behave_differently(trials[low], trials[high]):
            if not goes_on(middle := axis.between(low, high, marks)):
                break
            spans += [(middle, high), (low, middle)] if middle in trials else []
    return trials


def behave_differently(one: Trial, other: Trial) -> bool:
    return one.behaviour != other.behaviour or bool(differences(one)) != bool(differences(other))


def differences(trial: Trial) -> list[Cause]:
    return [cause for cause in trial.causes if cause.kind == "difference"]


def shorten(court: Court, trial: Trial, cause: Cause) -> tuple[Trial, Cause]:
    """The shortest job found that still has the cause. If a JSV is unsteady on it, that is the cause."""

    def with_cause(job: AnyJob) -> Trial | None:
        heard = court.hear(job)
        return heard if heard and (cause in heard.causes or _refused_alike(trial, heard, cause)) else None

    def unsteady(job: AnyJob) -> Trial | None:
        heard = court.hear(job)
        return heard if heard and unsteady_judge(court, heard) else None

    if cause.kind != "difference":
        return _cut_down(trial, with_cause), cause
    shortest = _cut_down(trial, with_cause)
    if judge := unsteady_judge(court, shortest):
        return _cut_down(shortest, unsteady), Cause("fault", UNSTEADY, **{judge: judge})
    return shortest, cause


def _refused_alike(one: Trial, other: Trial, cause: Cause) -> bool:
    """A word of the job can be in a JSV's fixed text by chance. Masked, it looks like another cause."""
    same = (one.old.verdict, one.old.message) == (other.old.verdict, other.old.message)
    return (
        cause.kind == "difference" and same and one.old.refused and not (one.new.refused or other.new.refused)
    )


def unsteady_judge(court: Court, trial: Trial, repeats: int = _REPEATS) -> str | None:
    """The judge that gives the job another answer when asked again. Only a site's own code can."""
    has_code = any(judge.policy.dependencies.site_code for judge in court.judges)
    for _ in range(repeats if has_code and not trial.hung else 0):
        if again := court.hear(trial.job):
            for name, judge in zip(JUDGES, court.judges, strict=True):
                same = getattr(trial, name).agrees_with(getattr(again, name))
                if judge.policy.dependencies.site_code and not same:
                    return name
    return None


def _cut_down(trial: Trial, test: Callable[[AnyJob], Trial | None]) -> Trial:
    tries = iter(range(_SHORTENING_LIMIT))
    while True:
        jobs: Iterator[AnyJob] = trial.job.shorter()
        candidates = (job for job, _ in zip(jobs, tries, strict=False))
        if not (shorter := next(filter(None, map(test, candidates)), None)):
            return trial
        trial = shorter
