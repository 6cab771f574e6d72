"""What keeps a job out of each place, whatever its slots; and the budgets that bound their number."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

from jsvd.cluster.model import Access, Complex, ParallelEnvironment, Value
from jsvd.cluster.offers import Level, Offer, plain
from jsvd.cluster.quotas import Limits
from jsvd.cluster.snapshot import Snapshot
from jsvd.fit.request import CannotJudge, Request
from jsvd.fit.selection import Selection

Kind = Literal[
    "unlisted",  # by -q
    "not_master",  # by -masterq
    "hostname",
    "ambiguous",
    "user",
    "project",
    "project_user",
    "pe_user",
    "pe_list",
    "qtype",
    "checkpoint",
    "forced",
    "missing",  # no level defines the resource
    "value",
    "quota_on_parallel",  # SoGE: a parallel job may not ask for a non-consumable that its rule limits
    "quota_on_forced",  # SoGE: a serial job must ask for a forced resource that its rule limits
]


class Obstacle(NamedTuple):
    kind: Kind
    places: int
    resource: str | None = None
    offer: Offer | None = None
    master_only: bool = False
    """A per-job consumable is needed only where the master task runs."""
    gate: tuple[Level, Access] | None = None
    gap: float = 0
    """Among offers of one resource, less is nearer to what was asked."""

    @property
    def subject(self) -> str:
        """Obstacles with one subject go with one change to the job."""
        return self.resource or self.kind


class Demand(NamedTuple):
    resource: Complex
    amount: Value
    explicit: bool
    ample: float | None = None
    """An offer of this much or more is no obstacle, and holds all the slots that the job can need."""


class Budget(NamedTuple):
    """At most `slots` in these places: on each host, in each queue, both or in all."""

    slots: int
    places: int
    each_host: bool
    each_queue: bool
    demand: Demand | None = None
    offer: Offer | None = None
    """None for the PE's own slots, and for the one slot of a master queue outside `-q`."""


def _group_at_qmaster(cluster: Snapshot, group: str) -> str:
    """A client JSV is told `domain users`, but Son of Grid Engine's qmaster reads only `domain`."""
    word = group.partition(" ")[0]
    if not cluster.dialect.group_ends_at_space and any(
        {word, group} & s.groups for s in cluster.usersets.values()
    ):
        raise CannotJudge(f"the space in the name of the group {group}")
    return word


class Eligibility:
    """The part that is the same for every PE that the job could get."""

    def __init__(self, cluster: Snapshot, request: Request) -> None:
        if " " in request.group:
            request = request._replace(group=_group_at_qmaster(cluster, request.group))
        self.cluster = cluster
        self.request = request
        self.project = cluster.project_of(request.user, request.project)
        self.obstacles: list[Obstacle] = []
        self.budgets: list[Budget] = []
        self.doubtful = 0
        """Places that pass only because something about them is not known."""
        self.demands = self._demands()
        hostname = self.demands.get("hostname")
        self.selection = Selection(cluster, request, str(hostname.amount) if hostname else None)
        self._check_lists()
        self._check_access()
        self._check_kind_of_job()
        self._check_resources()

    def under(self, pe: ParallelEnvironment | None) -> tuple[list[Obstacle], list[Budget]]:
        """All obstacles and budgets for the job with one PE, or with none."""
        index, request = self.cluster.index, self.request
        obstacles, budgets = self.obstacles.copy(), self.budgets.copy()
        if pe:
            if not pe.access.admits_user(request.user, request.group):
                obstacles.append(Obstacle("pe_user", index.everywhere))
            if lacking := index.everywhere & ~index.of_pe.get(pe.name, 0):
                obstacles.append(Obstacle("pe_list", lacking))
            budgets.append(Budget(pe.slots, index.everywhere, False, False))
        quotas, matching = index.quotas, self._matching(pe)
        for name, offers in quotas.offers.items():
            demand, quirk = self.demands.get(name), self._quirk(name)
            if not (demand or quirk):
                continue
            ample = None if quirk or not demand else demand.ample
            for offer, rule in offers:
                if ample is not None and offer.value >= ample:  # type: ignore[operator]
                    break
                if rule & matching and (places := offer.places & quotas.first(matching, rule)):
                    if quirk:
                        obstacles.append(Obstacle(quirk, places, name, offer))
                    elif demand:
                        self._compare(demand, offer, places, obstacles, budgets)
        return obstacles, budgets

    def rules(self, pe: ParallelEnvironment | None, among: int, of: int = -1) -> Iterator[tuple[Limits, int]]:
        """The quota rules, all or `of` some, that bind the job in some of these places."""
        return self.cluster.index.quotas.binding(self._matching(pe), among, of)

    def _matching(self, pe: ParallelEnvironment | None) -> int:
        user, group = self.request.user, self.request.group
        return self.cluster.index.quotas.matching(user, group, self.project, pe.name if pe else None)

    def _demand(self, resource: Complex, amount: Value, explicit: bool) -> Demand:
        if resource.relop != "<=" or isinstance(amount, str):
            return Demand(resource, amount, explicit)
        if resource.consumable != "YES" or not self.request.pe:
            return Demand(resource, amount, explicit, amount)
        return Demand(
            resource, amount, explicit, amount * (self.request.slots + self.cluster.index.widest_step)
        )

    def _demands(self) -> dict[str, Demand]:
        index, complexes = self.cluster.index, self.cluster.complexes
        demands = {
            name: self._demand(complexes[name], amount, False) for name, amount in index.defaults.items()
        }
        for name, text in self.request.resources:
            if (resource := index.resources.get(name)) is None:
                raise CannotJudge(f"the resource {name}, which the snapshot does not hold")
            if (
                index.relations[resource.name] is None
                or resource.requestable == "NO"
                or resource.name == "slots"
            ):
                raise CannotJudge(f"a request for {resource.name}")
            try:
                amount = plain(resource, resource.read(text))
            except ValueError:
                amount = None
            if amount is None or not text or (isinstance(amount, float) and amount < 0):
                raise CannotJudge(f"the value {text!r} of {resource.name}")
            if resource.type == "TIME" and isinstance(amount, float) and math.isfinite(amount):
                amount //= 1  # qmaster drops the fraction, which only a client JSV sees
            demands[resource.name] = self._demand(resource, amount, True)
        return demands

    def _block(self, kind: Kind, places: int, resource: str | None = None, master_only: bool = False) -> None:
        if places:
            self.obstacles.append(Obstacle(kind, places, resource, master_only=master_only))

    def _check_lists(self) -> None:
        selection, index = self.selection, self.cluster.index
        self._block("unlisted", index.everywhere & ~selection.listed)
        self._block("hostname", selection.listed & ~selection.selected, "hostname")
        self._block("not_master", selection.selected & ~selection.masters, master_only=True)
        for attribute, places in index.ambiguous.items():
            self._block("ambiguous", places, attribute)

    def _check_access(self) -> None:
        cluster, index = self.cluster, self.cluster.index
        user, group = self.request.user, self.request.group
        if cluster.settings.secondary_groups and any(s.groups for s in cluster.usersets.values()):
            raise CannotJudge("access lists that count secondary groups")
        if self.project is not None:
            if self.project not in cluster.projects:
                raise CannotJudge(f"the project {self.project}, which the snapshot does not hold")
            if not cluster.projects[self.project].access.admits_user(user, group):
                self._block("project_user", index.everywhere)
        if (closed := index.closed.get(who := (user, group))) is None:
            closed = index.closed.remember(
                who, [gate for gate in index.gates if not gate[1].admits_user(*who)]
            )
        for level, access, places in closed:
            self.obstacles.append(Obstacle("user", places, gate=(level, access)))
        for level, access, places in index.gates:
            if not access.admits_project(self.project):
                self.obstacles.append(Obstacle("project", places, gate=(level, access)))

    def _check_kind_of_job(self) -> None:
        index, request = self.cluster.index, self.request
        everywhere = index.everywhere
        if request.checkpoint:
            if request.checkpoint not in index.of_checkpoint:
                raise CannotJudge(f"the checkpointing environment {request.checkpoint}, which no queue lists")
            self._block("checkpoint", everywhere & ~index.of_checkpoint[request.checkpoint])
        now, batch = index.of_type.get("INTERACTIVE", 0), index.of_type.get("BATCH", 0)
        waiting = everywhere if request.pe or request.checkpoint else batch
        if request.immediate is None:
            self._block("qtype", everywhere & ~(now | waiting))
            self.doubtful |= everywhere & ~(now if request.interactive else waiting if request.pe else batch)
        else:
            self._block("qtype", everywhere & ~(now if request.immediate else waiting))

    def _check_resources(self) -> None:
        index = self.cluster.index
        for name, places in index.forced.items():
            if name != "slots" and not (name in self.demands and self.demands[name].explicit):
                self._block("forced", places, name)
        for name, demand in self.demands.items():
            if name == "hostname":
                continue
            if demand.explicit and (lacking := index.everywhere & ~index.offered.get(name, 0)):
                self.doubtful |= lacking & index.perhaps.get(name, 0)
                per_job = demand.resource.consumable == "JOB"
                self._block("missing", lacking & ~index.perhaps.get(name, 0), name, per_job)
            for offer in index.offers.get(name, ()):
                if demand.ample is not None and offer.value >= demand.ample:  # type: ignore[operator]
                    break
                self._compare(demand, offer, offer.places, self.obstacles, self.budgets)

    def _compare(
        self, demand: Demand, offer: Offer, places: int, obstacles: list[Obstacle], budgets: list[Budget]
    ) -> None:
        resource, amount, explicit, _ = demand
        if not (explicit or offer.capacity):
            return
        holds = self.cluster.index.relations[resource.name]
        if holds and not holds(amount, offer.value):
            gap = 0.0
            if isinstance(offer.value, float):
                gap = -offer.value if resource.relop[0] == "<" else abs(offer.value - float(amount))
            per_job = resource.consumable == "JOB"
            obstacles.append(Obstacle("value", places, resource.name, offer, per_job, None, gap))
        elif self.request.pe and offer.capacity and resource.consumable == "YES" and resource.relop == "<=":
            slots = float(offer.value) / float(amount) if amount else math.inf
            if math.isfinite(slots):
                budgets.append(Budget(int(slots), places, offer.each_host, offer.each_queue, demand, offer))

    def _quirk(self, name: str) -> Kind | None:
        """How a quota on this resource stops the job, whatever its value."""
        resource = self.cluster.complexes[name]
        if resource.consumable != "NO" or not self.cluster.dialect.has_quota_faults:
            return None
        if not self.request.pe:
            return "quota_on_forced" if resource.forced and name not in self.demands else None
        return "quota_on_parallel" if name in self.demands else None
