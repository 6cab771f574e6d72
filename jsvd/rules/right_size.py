"""`right-size`: tells a user whose similar jobs used far less than this one asks for. It changes nothing."""

import math

from pydantic import Field

from jsvd.accounting.meter import TIME_LIMITS
from jsvd.accounting.settings import counts_per_slot
from jsvd.expression.dependencies import Dependencies
from jsvd.job.job import Job, draft_of
from jsvd.job.past import LAST
from jsvd.job.resources import size_text
from jsvd.job.text import counted
from jsvd.job.values import UNITS, Duration, Size, number_text
from jsvd.policy.context import RuleContext
from jsvd.policy.options import Options
from jsvd.policy.policy import Action
from jsvd.policy.setup import Setup

# Advice is rounded up to a multiple of the first step, or of the second once it is larger than that.
_MEMORY_STEPS, _TIME_STEPS = (256 << 20, 1 << 30), (900, 3600)
_WITHOUT_FIGURES = "Your last such jobs needed far less {} than you ask for; qwhy says how much."


class _Options(Options):
    min_jobs: int = Field(
        default=10, ge=1, le=LAST, description="It says nothing until this many similar jobs have ended well."
    )
    threshold: float = Field(
        default=0.25,
        gt=0,
        le=1,
        description="It speaks when their greatest use is under this share of the request.",
    )
    margin: float = Field(
        default=2, ge=1, le=100, description="It advises this many times their greatest use, rounded up."
    )
    figures: bool = Field(
        default=True,
        description="With false, the note has no figures, since any user can read it in `qstat -j`. "
        "The job's owner still gets them from `qwhy`.",
    )


def build(setup: Setup) -> Action:
    options, usage = setup.options(_Options), setup.usage
    setup.declare(Dependencies(reads={"l", "slots"}, resources={usage.memory}, past=True), guards=False)

    def advise(rule: RuleContext, what: str, jobs: int, finding: str, request: str) -> None:
        last = "such job" if jobs == 1 else counted(jobs, "such job")
        text = f"Your last {last} {finding} that you ask for; consider -l {request}."
        if options.figures:
            rule.note(text)
        else:
            rule.note(_WITHOUT_FIGURES.format(what))
            rule.explain(text)

    def right_size(job: Job, rule: RuleContext) -> None:
        past = rule.past
        if not past.jobs or past.jobs < options.min_jobs:
            return
        draft, slots = draft_of(job), job.slots
        # A request that differs between a job's master task and its others has no one amount to advise.
        requests = draft.requests("l_hard")
        if past.memory and (past.measured or 0) >= options.min_jobs and usage.memory in requests:
            shares = slots if slots > 1 and counts_per_slot(usage, draft.complexes) else 1
            used, each = float(past.memory), float(job.l[usage.memory])
            if used < options.threshold * each * shares < math.inf:
                advised = _rounded_up(used * options.margin / shares, *_MEMORY_STEPS)
                if advised < each:
                    whole = Size(each * shares).readable() + (f" over {slots} slots" if shares > 1 else "")
                    request = f"{usage.memory}={size_text(advised)}"
                    finding = f"used at most {_at_most(used)} of the {whole}"
                    advise(rule, "memory", past.measured or 0, finding, request)
        limit = next((name for name in TIME_LIMITS if name in requests), None)
        if limit and past.runtime is not None:
            ran, asked = float(past.runtime), job.l[limit]
            if ran < options.threshold * float(asked) < math.inf:
                advised = _rounded_up(ran * options.margin, *_TIME_STEPS)
                if advised < float(asked):
                    finding = f"ran for at most {past.runtime} of the {asked}"
                    advise(rule, "time", past.jobs, finding, f"{limit}={Duration(advised)}")

    return right_size


def _rounded_up(amount: float, small_step: int, large_step: int) -> int:
    step = large_step if amount > large_step else small_step
    return max(1, math.ceil(amount / step)) * step


def _at_most(size: float) -> str:
    """Rounded up to a tenth of its unit, but not for the last digit's error in a stored figure."""
    unit = next((unit for unit in "TGM" if size >= UNITS[unit]), "K")
    return f"{number_text(math.ceil(size / UNITS[unit] * 9.999999) / 10)}{unit}"
