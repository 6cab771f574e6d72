"""All that evaluation may know besides the job, and the counters that accepted jobs add to."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from jsvd.job.verdicts import Mode

if TYPE_CHECKING:
    from jsvd.cluster.snapshot import Snapshot
    from jsvd.job.draft import Draft
    from jsvd.job.past import PastFinder

T = TypeVar("T")
_RESEND_SECONDS = 60  # the engine sends a job again after 10 s of silence, and the shim at once
_REMEMBERED = 100_000


class LookupReading(NamedTuple):
    """A lookup's last good value, and when it was read, on the steady clock."""

    value: Any
    at: float


class Effect(Protocol):
    """Something that a rule wants counted if the job is finally accepted."""

    def refusal(self) -> str | None:
        """Why the job must be deferred after all: other jobs may have been counted in the meantime."""

    def commit(self) -> None: ...

    def retract(self) -> None:
        """Undo `commit`, because the shim did not get the reply. Other jobs may have been counted since."""


class Counters:
    """The state of each rule that counts. It outlives a reload; a rule in audit mode has its own."""

    def __init__(self) -> None:
        self._states: dict[tuple[str, str, object], Any] = {}
        self._counted: OrderedDict[str, tuple[float, int]] = OrderedDict()  # by JOB_ID

    def of(self, rule: str, mode: Mode, factory: Callable[[], T]) -> T:
        key = (rule, mode, factory)
        if key not in self._states:
            self._states[key] = factory()
        state: T = self._states[key]
        return state

    def keep(self, rules: Container[str]) -> None:
        """Forget the rules that a new policy no longer has."""
        self._states = {key: state for key, state in self._states.items() if key[0] in rules}

    def has_counted(self, draft: Draft, now: float) -> bool:
        seen = self._counted.get(draft.sent.get("JOB_ID", ""))
        return seen is not None and now - seen[0] < _RESEND_SECONDS and seen[1] == _fingerprint(draft)

    def mark_counted(self, draft: Draft, now: float) -> None:
        counted = self._counted
        if job_id := draft.sent.get("JOB_ID"):
            counted[job_id] = now, _fingerprint(draft)
            counted.move_to_end(job_id)
        while counted and (
            len(counted) > _REMEMBERED or now - next(iter(counted.values()))[0] > _RESEND_SECONDS
        ):
            counted.popitem(last=False)

    def unmark(self, draft: Draft) -> None:
        self._counted.pop(draft.sent.get("JOB_ID", ""), None)


def _fingerprint(draft: Draft) -> int:
    """The number alone does not identify a job: after a crash, qmaster gives out its last ones again."""
    return hash(("\0".join(draft.sent.values()), "\0".join(draft.sent_env.values())))


@dataclass(slots=True)
class Facts:
    """The inputs of an evaluation besides the job. The daemon gives real ones; a test can make them up."""

    now: float
    groups: tuple[str, ...] | None = None  # None: they could not be looked up
    lookups: Mapping[str, LookupReading] = field(default_factory=dict)
    cluster: Snapshot | None = None  # None: there is none, or it is stale
    counters: Counters = field(default_factory=Counters)
    clock_step: float = 0.0  # how far the system's clock has been set forward since the daemon started
    past: PastFinder | None = None  # None: there is no fresh usage

    @property
    def steady(self) -> float:
        """`now` on the steady clock (`jsvd.process.clock`). Measure every age and window with this."""
        return self.now - self.clock_step
