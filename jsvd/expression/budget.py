"""The work that one rule may do for one job, so that a costly rule fails and holds up nobody else.

Work is counted, never timed, so a job gets the same verdict on a busy host, in a test and in a replay.
A *step* is about a tenth of a microsecond. A rule has enough steps to go through the job, and through the
site's tables that it reads, but not through one of them for each entry of another.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, TypeVar

from jsvd.expression.dependencies import Dependencies
from jsvd.expression.rows import Row
from jsvd.job.draft import Draft
from jsvd.job.errors import Unavailable

T = TypeVar("T")

STEPS = 400_000
"""What every rule may use."""
_STEPS_PER_ENTRY = 20
"""What is added for each argument, variable and item of a list in the job."""
_STEPS_PER_ROW = 200
"""What is added for each row, key and item of the site's tables. Reading a date from a cell takes 100."""
CHARACTERS_PER_STEP = 32
ITEM_STEPS = 10
"""The cost of one item of an `each`, apart from its functions and loops."""


class OverBudget(Unavailable):
    """A rule needs more work than it is allowed for this job."""


class Budget:
    """Serves one job's rules in turn. `tables` gives the site's data that a rule can reach.

    Until the first `renew` there are only the basic STEPS.
    """

    __slots__ = ("_draft", "_extras", "_left", "_prepared", "_sources", "_tables")

    def __init__(
        self, draft: Draft | None = None, tables: Callable[[Dependencies], Iterable[Any]] = lambda _: ()
    ) -> None:
        self._draft, self._tables, self._left = draft, tables, STEPS
        self._sources: Dependencies | None = None
        self._extras: Iterator[int] = iter(())
        self._prepared: dict[tuple[int, object], tuple[object, Any]] = {}

    def renew(self, sources: Dependencies) -> None:
        """Start on the next rule. What the others have spent makes no difference to it."""
        self._left, self._sources = STEPS, sources

    def spend(self, steps: int) -> None:
        """Call this before doing the work."""
        self._left -= steps
        if self._left < 0:
            self._run_out()

    def _run_out(self) -> None:
        if self._sources and self._draft:  # only now is it worth measuring anything
            self._extras, self._sources = _extras(self._draft, self._tables(self._sources)), None
        for steps in self._extras:
            self._left += steps
            if self._left >= 0:
                return
        self._left = STEPS // 100  # a let that ran out is an error only if it is read, so its rule goes on
        raise OverBudget("it takes too much work to check a job of this size")

    def prepared(self, values: Any, prepare: Callable[["Budget", Any], T]) -> T:
        """`prepare(self, values)`, such as an index of a list, worked out only once for this job."""
        key = id(values), prepare
        if key not in self._prepared:
            self._prepared[key] = values, prepare(self, values)  # holding `values` keeps its id taken
        result: T = self._prepared[key][1]
        return result


def _extras(draft: Draft, tables: Iterable[Any]) -> Iterator[int]:
    """What a rule gets beyond STEPS, in parts, so that a large table is measured only as far as need be."""
    entries = len(draft.sent) + len(draft.sent_env) + "".join(draft.sent.values()).count(",")
    characters = sum(map(len, draft.sent.values())) + sum(map(len, draft.sent_env.values()))
    yield entries * _STEPS_PER_ENTRY + 2 * characters // CHARACTERS_PER_STEP
    waiting = [table for table in tables if isinstance(table, Collection)]
    for table in waiting:  # it grows as inner tables are found
        if not isinstance(table, Row):  # a row's cells are paid for with the row
            yield len(table) * _STEPS_PER_ROW
        if isinstance(table, (dict, tuple)):
            members = table.values() if isinstance(table, dict) else table
            waiting += [member for member in members if isinstance(member, (dict, tuple))]
