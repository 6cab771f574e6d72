"""The work that the process pool runs. Each probe takes the PolicyPair, and depends on no earlier probe.

A probe ends at a job on which a JSV hangs, so that the search can keep away from more such jobs.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence

from jsvd.analysis.compare.answers import OLD_AND_NEW, Cause, Trial
from jsvd.analysis.compare.axes import Axis
from jsvd.analysis.compare.jobs import AnyJob, GeneratedJob
from jsvd.analysis.compare.pair import PolicyPair

_INCONSISTENT = "it does not always give this job the same answer"
_BISECTION_LIMIT = 120  # jobs in one walk; a rule on multiples of 32 has a threshold at each
_SHORTENING_LIMIT = 300
_REPEATS = 12


def try_each(pair: PolicyPair, jobs: Sequence[AnyJob]) -> list[Trial | None]:
    trials = []
    for job in jobs:
        trials.append(trial := pair.try_job(job))
        if trial and trial.hung:
            break
    return trials


def walk(pair: PolicyPair, base: GeneratedJob, axis: Axis, numbers: Sequence[int]) -> dict[int, Trial]:
    """Try the sorted numbers on the base, and bisect between each two that behave differently."""
    settings = base.settings
    factors = {int(settings.get(key) or 1) for key in ("slots", "most")} if "." in axis.key else set()
    candidates = sorted(
        {candidate // factor for candidate in axis.candidates for factor in factors} | {*axis.candidates}
    )
    trials: dict[int, Trial] = {}

    def try_number(number: int) -> bool:
        """False if a JSV hung on it."""
        if trial := pair.try_job(base.changed({axis.key: axis.text(number)})):
            trials[number] = trial
        return not (trial and trial.hung)

    if not all(map(try_number, numbers)):
        return trials
    spans, limit = list(itertools.pairwise(trials))[::-1], len(trials) + _BISECTION_LIMIT
    while spans and len(trials) < limit:
        low, high = spans.pop()
        if high - low > 1 and behave_differently(trials[low], trials[high]):
            if not try_number(middle := axis.between(low, high, candidates)):
                break
            spans += [(middle, high), (low, middle)] if middle in trials else []
    return trials


def behave_differently(one: Trial, other: Trial) -> bool:
    return one.behaviour != other.behaviour or bool(_differences(one)) != bool(_differences(other))


def _differences(trial: Trial) -> list[Cause]:
    return [cause for cause in trial.causes if cause.kind == "difference"]


def shorten(pair: PolicyPair, trial: Trial, cause: Cause) -> tuple[Trial, Cause]:
    """The shortest job found that still has the cause. If a JSV is inconsistent on it, that is the cause."""

    def with_cause(job: AnyJob) -> Trial | None:
        tried = pair.try_job(job)
        return tried if tried and (cause in tried.causes or _refused_alike(trial, tried, cause)) else None

    def inconsistent(job: AnyJob) -> Trial | None:
        tried = pair.try_job(job)
        return tried if tried and which_is_inconsistent(pair, tried) else None

    if cause.kind != "difference":
        return _minimize(trial, with_cause), cause
    shortest = _minimize(trial, with_cause)
    if which := which_is_inconsistent(pair, shortest):
        return _minimize(shortest, inconsistent), Cause("fault", _INCONSISTENT, **{which: which})
    return shortest, cause


def _refused_alike(one: Trial, other: Trial, cause: Cause) -> bool:
    """A word of the job can be in a JSV's fixed text by chance. Masked, it looks like another cause."""
    same = (one.old.verdict, one.old.message) == (other.old.verdict, other.old.message)
    return (
        cause.kind == "difference" and same and one.old.refused and not (one.new.refused or other.new.refused)
    )


def which_is_inconsistent(pair: PolicyPair, trial: Trial, repeats: int = _REPEATS) -> str | None:
    """The policy that gives the job another answer when asked again. Only a site's own code can."""
    has_code = any(compared.policy.dependencies.site_code for compared in pair.both)
    for _ in range(repeats if has_code and not trial.hung else 0):
        if again := pair.try_job(trial.job):
            for name, compared in zip(OLD_AND_NEW, pair.both, strict=True):
                same = getattr(trial, name).agrees_with(getattr(again, name))
                if compared.policy.dependencies.site_code and not same:
                    return name
    return None


def _minimize(trial: Trial, test: Callable[[AnyJob], Trial | None]) -> Trial:
    tries = iter(range(_SHORTENING_LIMIT))
    while True:
        jobs: Iterator[AnyJob] = trial.job.shorter()
        candidates = (job for job, _ in zip(jobs, tries, strict=False))
        if not (shorter := next(filter(None, map(test, candidates)), None)):
            return trial
        trial = shorter
