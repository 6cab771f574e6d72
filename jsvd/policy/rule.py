"""The rule API: what a Python rule is handed beside the job."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any

from jsvd.job.errors import Unavailable
from jsvd.job.past import Past
from jsvd.job.text import suggest
from jsvd.policy.decision import RuleResult
from jsvd.policy.facts import Facts

if TYPE_CHECKING:
    from jsvd.cluster.snapshot import Snapshot


_Reader = Callable[[str], Any]


class Names(Mapping[str, Any]):
    """The type of `rule.data`, `rule.let` and `rule.lookup`: a read-only mapping that also allows `.NAME`."""

    def __init__(self, title: str, names: Mapping[str, Any], read: _Reader | None = None) -> None:
        self._title, self._names, self._read = title, names, read or names.__getitem__

    def __getitem__(self, name: str) -> Any:
        if name not in self._names:
            raise KeyError(name)
        return self._read(name)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._names:
            raise AttributeError(f"the policy has no {self._title}.{name}.{suggest(name, self)}")
        return self._read(name)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __repr__(self) -> str:
        return f"<{self._title}: {', '.join(self._names)}>"

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


class Rule:
    """Gives a Python rule its options and the policy's data, and records what it decides about the job.

    `reject`, `defer` and `accept` record a decision and return; the function goes on.
    """

    options: Mapping[str, Any] = {}
    """The rule's `with` table."""
    item: Any = None
    """The current item of `each`."""

    _result: RuleResult
    _past: Past | None = None

    def __init__(
        self, facts: Facts, data: Mapping[str, Any], max_ages: Mapping[str, float], explaining: bool = False
    ) -> None:
        self._facts, self._data, self._max_ages = facts, data, max_ages
        self._lets: dict[str, Any] = {}
        self.explaining = explaining
        """True under `jsvd check`, where there is time to build a long text for `explain`."""

    @property
    def name(self) -> str:
        return self._result.rule

    @property
    def now(self) -> datetime:
        """The local time of the submission. Tests and replay set it, so use it instead of the clock."""
        return datetime.fromtimestamp(self._facts.now).astimezone()

    @property
    def data(self) -> Names:
        return Names("data", self._data)

    @property
    def let(self) -> Names:
        return Names("let", self._lets, self._let)

    @property
    def lookup(self) -> Names:
        """Reading a lookup that was never loaded, or is too old, ends the rule with its `on_error`."""
        return Names("lookup", self._max_ages, self._lookup)

    @property
    def cluster(self) -> Snapshot | None:
        """The cluster snapshot; None if there is none, or it is stale."""
        return self._facts.cluster

    @property
    def past(self) -> Past:
        """What the user's last similar jobs used. Without fresh usage, each member is None."""
        return self._past or Past()

    def reject(self, reason: str) -> None:
        """Refuse the job. The submitter reads `reason`, with the reasons of other rules."""
        self._result.add("rejections", str(reason))

    def defer(self, reason: str) -> None:
        """Refuse the job for now."""
        self._result.add("deferrals", str(reason))

    def accept(self) -> None:
        """Skip the rules below. A reason already recorded stands."""
        self._result.accepts = True

    def note(self, text: str) -> None:
        """Log `text`, keep it for `jsvd why`, and pass it to Grid Engine as a LOG line."""
        self._result.add("notes", str(text))

    def log(self, text: str) -> None:
        """Write `text` to the daemon's log alone."""
        self._result.add("logs", str(text))

    def explain(self, *lines: str) -> None:
        """Add to the explanation of this rule's result in `jsvd check` and `jsvd why`."""
        self._result.add("details", *map(str, lines))

    def _let(self, name: str) -> Any:
        value = self._lets.get(name)
        if isinstance(value, Exception):
            raise value
        return value

    def _lookup(self, name: str) -> Any:
        reading = self._facts.lookups.get(name)
        if reading is None:
            raise Unavailable(f"the {name} lookup has not loaded")
        if (age := self._facts.steady - reading.at) > self._max_ages[name]:
            span = f"{age / 60:.0f} minutes" if age >= 120 else f"{age:.0f} seconds"
            raise Unavailable(f"the {name} lookup has had no answer for {span}")
        return reading.value
