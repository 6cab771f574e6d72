"""Demands, obstacles and caps. The package's docstring defines these terms."""

from __future__ import annotations

from typing import Literal, NamedTuple

from jsvd.cluster.model import Access, Complex, Value
from jsvd.cluster.offers import Level, Offer
from jsvd.fit.request import Scope

Kind = Literal[
    "unlisted",  # by -q
    "not_master",  # by -masterq
    "hostname",
    "ambiguous",
    "stopped",  # disabled, down or closed by a calendar; only in the view `open_now`
    "user",
    "project",
    "project_user",
    "pe_user",
    "pe_list",
    "qtype",
    "checkpoint",
    "forced",
    "missing",  # no level defines the resource
    "value",  # an offer does not satisfy the demand
    "binding",  # the host has too few cores, threads or sockets
    "quota_on_parallel",  # a fault: a parallel job may not ask for a non-consumable that its rule limits
    "quota_on_forced",  # a fault: a serial job must ask for a forced resource that its rule limits
    "unrequestable",  # a fault: a limit on such a consumable stops a parallel job; in a quota, any job
]


class Obstacle(NamedTuple):
    """A reason why some instance groups cannot take even one slot of the job."""

    kind: Kind
    instances: int
    resource: str | None = None
    offer: Offer | None = None
    master_only: bool = False
    """A per-job consumable, or a request in the master's scope, is needed only where that task runs."""
    restriction: tuple[Level, Access] | None = None
    """The access lists that refuse the user or the project, and the level that has them."""
    gap: float = 0
    """Orders the offers of one resource: a lower gap is closer to what the job asked for."""
    scope: Scope = "global"
    """The scope of the demand for `resource`."""

    @property
    def subject(self) -> str:
        """What the job would have to change. One change can remove all obstacles with the same subject."""
        subject = self.resource or self.kind
        return subject if self.scope == "global" else f"{self.scope} {subject}"


class Demand(NamedTuple):
    """What the job needs of one resource, for each slot if it is a consumable of type YES."""

    resource: Complex
    amount: Value
    explicit: bool
    """The job asked for it. Otherwise the amount is the consumable's default."""
    enough: float | None = None
    """An offer of at least this much can never limit the job, so it need not be looked at."""
    scope: Scope = "global"

    @property
    def master_only(self) -> bool:
        return self.scope == "master" or self.resource.consumable == "JOB"


class SlotCap(NamedTuple):
    """The job may have at most `slots` slots in these instance groups.

    That is in total, unless `each_host` or `each_queue` gives every host or queue a cap of its own.
    """

    slots: int
    instances: int
    each_host: bool
    each_queue: bool
    demand: Demand | None = None
    """None for a binding."""
    offer: Offer | None = None
    """None where the master's host ignores `demand`. With neither, the cap is the PE's own slots, or the
    one slot of a master queue outside `-q`.
    """


class Limits(NamedTuple):
    """What stands in a job's way."""

    obstacles: list[Obstacle]
    caps: list[SlotCap]
    doubts: list[SlotCap]
    """Caps that may or may not apply. Advice keeps within them, and no rejection rests on one."""
