"""The work that the rules may do for one job, so that a costly rule fails and holds up nobody else.

Work is counted, never timed, so a job gets the same verdict on a busy host, in a test and in a replay.
A *step* is about a tenth of a microsecond.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from jsvd.job.draft import Draft
from jsvd.job.errors import Unavailable

T = TypeVar("T")

STEPS = 400_000
"""What every job may use."""
STEPS_PER_ENTRY = 20
"""What is added for each argument, variable and item of a list, so that one pass over any job fits."""
CHARACTERS_PER_STEP = 32
ITEM_STEPS = 10
"""The cost of one item of an `each`, apart from its functions and loops."""


class OverBudget(Unavailable):
    """A rule needs more work than is left for this job."""


class Budget:
    """One job's steps. With no job, there are only the basic STEPS."""

    __slots__ = ("_draft", "_left", "_prepared", "_reserve")

    def __init__(self, draft: Draft | None = None) -> None:
        self._draft, self._left, self._reserve = draft, STEPS, STEPS // 4
        self._prepared: dict[tuple[int, object], tuple[object, Any]] = {}

    def spend(self, steps: int) -> None:
        """Call this before doing the work."""
        self._left -= steps
        if self._left < 0:
            self._run_out()

    def _run_out(self) -> None:
        if (draft := self._draft) is not None:  # only now is it worth measuring the job
            self._draft = None
            self._left += _allowance(draft)
            if self._left >= 0:
                return
        # The rules after the one that failed get a reserve. It halves each time, so the total is bounded.
        self._left, self._reserve = self._reserve, self._reserve // 2
        raise OverBudget("it takes too much work to check a job of this size")

    def prepared(self, values: Any, prepare: Callable[["Budget", Any], T]) -> T:
        """`prepare(self, values)`, such as an index of a list, worked out only once for this job."""
        key = id(values), prepare
        if key not in self._prepared:
            self._prepared[key] = values, prepare(self, values)  # holding `values` keeps its id taken
        result: T = self._prepared[key][1]
        return result


def _allowance(draft: Draft) -> int:
    entries = len(draft.sent) + len(draft.sent_env) + "".join(draft.sent.values()).count(",")
    characters = sum(map(len, draft.sent.values())) + sum(map(len, draft.sent_env.values()))
    return entries * STEPS_PER_ENTRY + 2 * characters // CHARACTERS_PER_STEP
