"""The objects of a cluster's configuration, as policies read them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from jsvd.cluster.hosts import HostTable
from jsvd.job.params import OPEN_RANGE
from jsvd.job.values import UNITS, Duration, Size, engine_number, number_text

Value = float | str
"""A resource's value: a Size, a Duration, a plain number (1 and 0 for true and false), or text."""

LIMITS = tuple(
    f"{hardness}_{name}"
    for name in ("rt", "cpu", "fsize", "data", "stack", "core", "rss", "vmem")
    for hardness in "sh"
)
_NUMBERS = {"INT": float, "DOUBLE": float, "BOOL": float, "RSMAP": float, "MEMORY": Size, "TIME": Duration}


@dataclass(frozen=True, slots=True)
class Complex:
    """One line of `qconf -sc`, in its words: `type` MEMORY, `relop` <=, `consumable` JOB."""

    name: str
    shortcut: str
    type: str
    relop: str
    requestable: str
    consumable: str
    default: str
    urgency: str
    _refused_units: str = field(default="", repr=False, compare=False)
    """The units of size that the engine does not take."""

    @property
    def numeric(self) -> bool:
        return self.type in _NUMBERS

    @property
    def forced(self) -> bool:
        return self.requestable == "FORCED"

    def read(self, text: str) -> Value:
        """Parse a value of this resource. Raises ValueError if it should be a number and is not."""
        if self.type not in _NUMBERS:
            return text
        number: float = _NUMBERS[self.type](engine_number(text.partition("(")[0]))
        return number

    def show(self, value: Value) -> str:
        """A value as a user would type it."""
        if isinstance(value, str):
            return value
        if self.type == "BOOL" and value in (0, 1):
            return "true" if value else "false"
        if self.type == "MEMORY" and 0 < value < math.inf:
            exact = [f"{int(value) // size}{unit}" for unit, size in UNITS.items() if not value % size]
            texts = [str(Size(value)), *exact, number_text(value)]
            return min((text for text in texts if text[-1] not in self._refused_units), key=len)
        if self.type == "TIME":
            return str(Duration(value))
        return number_text(value)


@dataclass(frozen=True, slots=True)
class Userset:
    """An access list or department. `groups` are the Unix groups among its `entries`."""

    name: str
    type: str
    entries: tuple[str, ...]
    users: frozenset[str]
    groups: frozenset[str]

    def holds(self, user: str, group: str) -> bool:
        """Only the primary group counts."""
        return user in self.users or group in self.groups


@dataclass(frozen=True, slots=True)
class Access:
    """Who may use a queue, host, PE or project. A deny list wins, and an empty allow list admits all."""

    user_lists: tuple[str, ...]
    xuser_lists: tuple[str, ...]
    projects: tuple[str, ...]
    xprojects: tuple[str, ...]
    _usersets: Mapping[str, Userset] = field(compare=False, repr=False)

    def barred_by(self, user: str, group: str) -> str | None:
        """The deny list that holds the user."""
        return next((name for name in self.xuser_lists if self._usersets[name].holds(user, group)), None)

    def admits_user(self, user: str, group: str) -> bool:
        if self.xuser_lists and self.barred_by(user, group):
            return False
        return not self.user_lists or any(self._usersets[name].holds(user, group) for name in self.user_lists)

    def admits_project(self, project: str | None) -> bool:
        return project not in self.xprojects and (not self.projects or project in self.projects)

    def admits(self, user: str, group: str, project: str | None) -> bool:
        return self.admits_project(project) and self.admits_user(user, group)


@dataclass(frozen=True, slots=True)
class Project:
    """`qconf -sprj`."""

    name: str
    acl: tuple[str, ...]
    xacl: tuple[str, ...]
    access: Access


@dataclass(frozen=True)
class ParallelEnvironment:
    """`qconf -sp`. `attributes` holds every key as text, and a key with no field is read from there."""

    name: str
    slots: int
    user_lists: tuple[str, ...]
    xuser_lists: tuple[str, ...]
    start_proc_args: str | None
    stop_proc_args: str | None
    allocation_rule: str
    control_slaves: bool
    job_is_first_task: bool
    urgency_slots: str
    qsort_args: str | None
    accounting_summary: bool
    attributes: Mapping[str, str]
    access: Access

    def __getattr__(self, name: str) -> str:
        try:
            return str(vars(self)["attributes"][name])
        except KeyError:
            raise AttributeError(f"a parallel environment has no attribute {name!r}") from None

    @property
    def single_host(self) -> bool:
        return self.allocation_rule == "$pe_slots"

    @property
    def slots_per_host(self) -> int | None:
        """The allocation rule, where it is a number."""
        return int(self.allocation_rule) or None if self.allocation_rule.isdecimal() else None

    def urgency(self, low: int, high: float) -> int:
        """The slots that the urgency policy counts for a waiting job that asks for `low` to `high`."""
        if low == high or self.urgency_slots == "min":
            return low
        if self.urgency_slots.isdecimal():
            return int(self.urgency_slots)
        top = self.slots if high >= OPEN_RANGE else int(high)
        return top if self.urgency_slots == "max" else (low + top) // 2


@dataclass(frozen=True, slots=True)
class Host:
    """An execution host, or `global`. `resources` are its complex_values, `load` its static load values."""

    name: str
    resources: Mapping[str, Value]
    load: Mapping[str, Value]
    reports: tuple[str, ...]
    """The names of its changing load values."""
    access: Access
    unread: bool
    """qconf could not show it, because its name no longer resolves."""
    most_free: Mapping[str, Value] = field(default_factory=dict)
    """`mem_free` and the like, where the installed memory bounds them: the most seen on such a host."""


@dataclass(frozen=True, slots=True)
class HostKind:
    """Hosts that the scheduler cannot tell apart but by name. `example` is the first."""

    example: Host
    mask: int
    count: int


class Hosts(Mapping[str, Host]):
    """The execution hosts by name. Each is made from its kind when it is asked for."""

    def __init__(self, table: HostTable, kinds: tuple[HostKind, ...]) -> None:
        self._table = table
        self._kinds = kinds

    def __getitem__(self, name: str) -> Host:
        position = self._table.position(name) if isinstance(name, str) else None
        if position is None:
            raise KeyError(name)
        like = next(kind.example for kind in self._kinds if kind.mask.bit_length() > position)
        return replace(like, name=self._table.names[position])

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._table.names))

    def __len__(self) -> int:
        return len(self._table.names)


@dataclass(frozen=True)
class HostGroup:
    """`members` as they are configured; `hosts` with nested groups resolved."""

    name: str
    members: tuple[str, ...]
    mask: int = field(repr=False)
    _table: HostTable = field(repr=False, compare=False)

    @cached_property
    def hosts(self) -> tuple[str, ...]:
        return self._table.names_in(self.mask)


@dataclass(frozen=True, slots=True)
class Instances:
    """The instances of a cluster queue that have the same settings, with overrides resolved."""

    kinds: tuple[int, ...]
    """Positions in `Snapshot.kinds`."""
    slots: int
    qtype: tuple[str, ...]
    pes: tuple[str, ...]
    checkpoints: tuple[str, ...]
    built_in: Mapping[str, Value]
    """What every queue offers: its limits, `qname`, `tmpdir` and the like."""
    resources: Mapping[str, Value]
    access: Access
    ambiguous: str | None
    """The attribute that two host groups both set, which makes the instances unusable."""


@dataclass(frozen=True)
class Queue:
    """A cluster queue. Where its instances differ, `slots` and `limits` are the largest."""

    name: str
    seq_no: int
    instances: tuple[Instances, ...]
    _kinds: tuple[HostKind, ...] = field(repr=False, compare=False)
    _global: Host = field(repr=False, compare=False)
    _table: HostTable = field(repr=False, compare=False)

    def __getattr__(self, name: str) -> float:
        if name not in LIMITS:
            raise AttributeError(f"a queue has no attribute {name!r}")
        return self.limits[name]

    @cached_property
    def hosts(self) -> tuple[str, ...]:
        return self._table.names_in(sum(self._kinds[k].mask for same in self.instances for k in same.kinds))

    @cached_property
    def slots(self) -> int:
        """On one host."""
        return max((same.slots for same in self.instances), default=0)

    @cached_property
    def total_slots(self) -> int:
        return sum(same.slots * self._kinds[k].count for same in self.instances for k in same.kinds)

    @cached_property
    def pes(self) -> tuple[str, ...]:
        return tuple(sorted({pe for same in self.instances for pe in same.pes}))

    @cached_property
    def limits(self) -> Mapping[str, float]:
        """`h_rt`, `h_vmem` and the rest, each a Duration or a Size, and infinite where there is none."""
        return {
            name: (Duration if name.endswith(("rt", "cpu")) else Size)(
                max((float(same.built_in.get(name, math.inf)) for same in self.instances), default=math.inf)
            )
            for name in LIMITS
        }

    def admits(self, user: str, group: str, project: str | None) -> bool:
        """Whether the access and project lists of some instance, and of its host, let the user in."""
        return self._global.access.admits(user, group, project) and any(
            same.access.admits(user, group, project)
            and any(self._kinds[k].example.access.admits(user, group, project) for k in same.kinds)
            for same in self.instances
        )


@dataclass(frozen=True, slots=True)
class Calendar:
    """`qconf -scal`, as text. None is `NONE`."""

    name: str
    year: str | None
    week: str | None


@dataclass(frozen=True, slots=True)
class QuotaRule:
    """One `limit` line. The filters and the limits are text, as qconf prints them; None is no filter."""

    name: str
    """An unnamed rule has its position, counted from 1."""
    users: str | None
    projects: str | None
    pes: str | None
    queues: str | None
    hosts: str | None
    limits: Mapping[str, str]
    kinds: tuple[int, ...] | None
    """The positions in `Snapshot.kinds` that `hosts` matches; None where a filter cannot be read."""

    def braces(self) -> list[bool]:
        """For each filter, from `users` to `hosts`: whether every member has an allowance of its own."""
        filters = (self.users, self.projects, self.pes, self.queues, self.hosts)
        return [text is not None and text.startswith("{") for text in filters]


@dataclass(frozen=True, slots=True)
class QuotaSet:
    """One resource quota set of `qconf -srqs`."""

    name: str
    description: str
    enabled: bool
    rules: tuple[QuotaRule, ...]
