"""All that evaluation may know besides the job, and the counters that accepted jobs add to."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

if TYPE_CHECKING:
    from jsvd.cluster.snapshot import Snapshot
    from jsvd.job.draft import Draft

T = TypeVar("T")
_RESEND_SECONDS = 60  # the engine sends a job again after 10 s of silence, and the shim at once
_REMEMBERED = 100_000


class Reading(NamedTuple):
    """A lookup's last good value, and when it was read."""

    value: Any
    at: float


class Effect(Protocol):
    """Something that a rule wants counted if the job is finally accepted."""

    def refusal(self) -> str | None:
        """Why the job must be deferred after all: other jobs may have been counted in the meantime."""

    def commit(self) -> None: ...


class Counters:
    """The state of each rule that counts. It outlives a reload; a rule in audit mode has its own."""

    def __init__(self) -> None:
        self._states: dict[tuple[str, str, object], Any] = {}
        self._counted: OrderedDict[tuple[str | None, ...], float] = OrderedDict()

    def of(self, rule: str, mode: str, factory: Callable[[], T]) -> T:
        key = (rule, mode, factory)
        if key not in self._states:
            self._states[key] = factory()
        state: T = self._states[key]
        return state

    def keep(self, rules: Container[str]) -> None:
        """Forget the rules that a new policy no longer has."""
        self._states = {key: state for key, state in self._states.items() if key[0] in rules}

    def has_counted(self, draft: Draft, now: float) -> bool:
        at = self._counted.get(_identity(draft))
        return at is not None and now - at < _RESEND_SECONDS

    def mark_counted(self, draft: Draft, now: float) -> None:
        counted = self._counted
        if "JOB_ID" in draft.sent:
            counted[_identity(draft)] = now
        while counted and (
            len(counted) > _REMEMBERED or now - next(iter(counted.values())) > _RESEND_SECONDS
        ):
            counted.popitem(last=False)


def _identity(draft: Draft) -> tuple[str | None, ...]:
    return draft.sent.get("JOB_ID"), draft.sent.get("USER")


@dataclass(slots=True)
class Facts:
    now: float
    groups: tuple[str, ...] | None = None  # None: they could not be looked up
    lookups: Mapping[str, Reading] = field(default_factory=dict)
    cluster: Snapshot | None = None  # None: there is none, or it is stale
    counters: Counters = field(default_factory=Counters)
