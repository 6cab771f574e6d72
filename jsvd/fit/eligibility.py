"""Finds a job's obstacles and budgets. The package's docstring defines these terms."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

from jsvd.cluster.model import Access, Complex, ParallelEnvironment, Value
from jsvd.cluster.offers import Level, Offer, comparable
from jsvd.cluster.quotas import IndexedRule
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
    "value",  # an offer does not satisfy the demand
    "quota_on_parallel",  # SoGE: a parallel job may not ask for a non-consumable that its rule limits
    "quota_on_forced",  # SoGE: a serial job must ask for a forced resource that its rule limits
]


class Obstacle(NamedTuple):
    """A reason why some instance groups cannot take even one slot of the job."""

    kind: Kind
    instances: int
    resource: str | None = None
    offer: Offer | None = None
    master_only: bool = False
    """A per-job consumable is needed only where the master task runs."""
    restriction: tuple[Level, Access] | None = None
    """The access lists that refuse the user or the project, and the level that has them."""
    gap: float = 0
    """Orders the offers of one resource: a lower gap is closer to what the job asked for."""

    @property
    def subject(self) -> str:
        """What the job would have to change. One change can remove all obstacles with the same subject."""
        return self.resource or self.kind


class Demand(NamedTuple):
    """What the job needs of one resource, for each slot if it is a consumable of type YES."""

    resource: Complex
    amount: Value
    explicit: bool
    """The job asked for it. Otherwise the amount is the consumable's default."""
    enough: float | None = None
    """An offer of at least this much can never limit the job, so it need not be looked at."""


class Budget(NamedTuple):
    """The job may have at most `slots` slots in these instance groups.

    That is in total, unless `each_host` or `each_queue` gives every host or queue a budget of its own.
    """

    slots: int
    instances: int
    each_host: bool
    each_queue: bool
    demand: Demand | None = None
    offer: Offer | None = None
    """None for the PE's own slots, and for the one slot of a master queue outside `-q`."""


def _group_at_qmaster(cluster: Snapshot, group: str) -> str:
    """A client JSV is sent the group `domain users`, but Son of Grid Engine's qmaster reads only `domain`."""
    word = group.partition(" ")[0]
    usersets = cluster.usersets.values()
    if not cluster.dialect.group_ends_at_space and any({word, group} & s.groups for s in usersets):
        raise CannotJudge(f"the space in the name of the group {group}")
    return word


class Eligibility:
    """Compares one request with the cluster.

    The constructor finds the obstacles and budgets that do not depend on the PE. `under` adds those that do,
    which include the quotas.
    """

    def __init__(self, cluster: Snapshot, request: Request) -> None:
        if " " in request.group:
            request = request._replace(group=_group_at_qmaster(cluster, request.group))
        self.cluster = cluster
        self.request = request
        self.project = cluster.project_of(request.user, request.project)
        self.obstacles: list[Obstacle] = []
        self.budgets: list[Budget] = []
        self.uncertain = 0
        """Instance groups that pass only because something is unknown, such as a load value."""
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
            demand, fault = self.demands.get(name), self._quota_fault(name)
            if not (demand or fault):
                continue
            enough = None if fault or not demand else demand.enough
            for offer, rule in offers:
                if enough is not None and offer.value >= enough:  # type: ignore[operator]
                    break
                if rule & matching and (instances := offer.instances & quotas.first(matching, rule)):
                    if fault:
                        obstacles.append(Obstacle(fault, instances, name, offer))
                    elif demand:
                        self._compare(demand, offer, instances, obstacles, budgets)
        return obstacles, budgets

    def rules(
        self, pe: ParallelEnvironment | None, among: int, of: int = -1
    ) -> Iterator[tuple[IndexedRule, int]]:
        """The quota rules that apply to the job somewhere `among` these instance groups.

        Each comes with all the instance groups where it applies. `of` limits the search to a set of rules.
        """
        return self.cluster.index.quotas.binding(self._matching(pe), among, of)

    def _matching(self, pe: ParallelEnvironment | None) -> int:
        user, group = self.request.user, self.request.group
        return self.cluster.index.quotas.matching(user, group, self.project, pe.name if pe else None)

    def _demand(self, resource: Complex, amount: Value, explicit: bool) -> Demand:
        if resource.relop != "<=" or isinstance(amount, str):
            return Demand(resource, amount, explicit)
        if resource.consumable != "YES" or not self.request.pe:
            return Demand(resource, amount, explicit, amount)
        most_slots = self.request.slots + self.cluster.index.widest_step
        return Demand(resource, amount, explicit, amount * most_slots)

    def _demands(self) -> dict[str, Demand]:
        index, complexes = self.cluster.index, self.cluster.complexes
        demands = {name: self._demand(complexes[name], each, False) for name, each in index.defaults.items()}
        for name, text in self.request.resources:
            if (resource := index.resources.get(name)) is None:
                raise CannotJudge(f"the resource {name}, which the snapshot does not hold")
            requestable = resource.requestable != "NO" and resource.name != "slots"
            if not requestable or index.relations[resource.name] is None:
                raise CannotJudge(f"a request for {resource.name}")
            try:
                amount = comparable(resource, resource.read(text))
            except ValueError:
                amount = None
            if amount is None or not text or (isinstance(amount, float) and amount < 0):
                raise CannotJudge(f"the value {text!r} of {resource.name}")
            if resource.type == "TIME" and isinstance(amount, float) and math.isfinite(amount):
                amount //= 1  # qmaster drops the fraction, which only a client JSV sees
            demands[resource.name] = self._demand(resource, amount, True)
        return demands

    def _block(self, kind: Kind, where: int, name: str | None = None, master_only: bool = False) -> None:
        if where:
            self.obstacles.append(Obstacle(kind, where, name, master_only=master_only))

    def _check_lists(self) -> None:
        selection, index = self.selection, self.cluster.index
        self._block("unlisted", index.everywhere & ~selection.listed)
        self._block("hostname", selection.listed & ~selection.selected, "hostname")
        self._block("not_master", selection.selected & ~selection.masters, master_only=True)
        for attribute, instances in index.ambiguous.items():
            self._block("ambiguous", instances, attribute)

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
            closed = [entry for entry in index.restrictions if not entry[1].admits_user(*who)]
            index.closed.remember(who, closed)
        for level, access, instances in closed:
            self.obstacles.append(Obstacle("user", instances, restriction=(level, access)))
        for level, access, instances in index.restrictions:
            if not access.admits_project(self.project):
                self.obstacles.append(Obstacle("project", instances, restriction=(level, access)))

    def _check_kind_of_job(self) -> None:
        index, request = self.cluster.index, self.request
        everywhere = index.everywhere
        if request.checkpoint:
            if request.checkpoint not in index.of_checkpoint:
                raise CannotJudge(f"the checkpointing environment {request.checkpoint}, which no queue lists")
            self._block("checkpoint", everywhere & ~index.of_checkpoint[request.checkpoint])
        now, batch = index.of_type.get("INTERACTIVE", 0), index.of_type.get("BATCH", 0)
        waiting = everywhere if request.pe or request.checkpoint else batch
        if request.immediate is None:  # a JSV cannot see -now, so allow for both values
            self._block("qtype", everywhere & ~(now | waiting))
            self.uncertain |= everywhere & ~(now if request.interactive else waiting if request.pe else batch)
        else:
            self._block("qtype", everywhere & ~(now if request.immediate else waiting))

    def _check_resources(self) -> None:
        index = self.cluster.index
        for name, instances in index.forced.items():
            if name != "slots" and not (name in self.demands and self.demands[name].explicit):
                self._block("forced", instances, name)
        for name, demand in self.demands.items():
            if name == "hostname":
                continue
            if demand.explicit and (lacking := index.everywhere & ~index.offered.get(name, 0)):
                self.uncertain |= lacking & index.maybe_offered.get(name, 0)
                per_job = demand.resource.consumable == "JOB"
                self._block("missing", lacking & ~index.maybe_offered.get(name, 0), name, per_job)
            for offer in index.offers.get(name, ()):
                if demand.enough is not None and offer.value >= demand.enough:  # type: ignore[operator]
                    break
                self._compare(demand, offer, offer.instances, self.obstacles, self.budgets)

    def _compare(
        self, demand: Demand, offer: Offer, instances: int, obstacles: list[Obstacle], budgets: list[Budget]
    ) -> None:
        """Add an obstacle if the offer is too small for one slot, or a budget if it limits their number."""
        resource, amount, explicit, _ = demand
        if not (explicit or offer.capacity):
            return
        holds = self.cluster.index.relations[resource.name]
        if holds and not holds(amount, offer.value):
            gap = 0.0
            if isinstance(offer.value, float):
                gap = -offer.value if resource.relop[0] == "<" else abs(offer.value - float(amount))
            per_job = resource.consumable == "JOB"
            obstacles.append(Obstacle("value", instances, resource.name, offer, per_job, None, gap))
        elif self.request.pe and offer.capacity and resource.consumable == "YES" and resource.relop == "<=":
            room = float(offer.value) / float(amount) if amount else math.inf
            if math.isfinite(room):
                budgets.append(Budget(int(room), instances, offer.each_host, offer.each_queue, demand, offer))

    def _quota_fault(self, name: str) -> Kind | None:
        """The scheduler fault, if any, by which a quota on this resource stops the job whatever its value."""
        resource = self.cluster.complexes[name]
        if resource.consumable != "NO" or not self.cluster.dialect.has_quota_faults:
            return None
        if not self.request.pe:
            return "quota_on_forced" if resource.forced and name not in self.demands else None
        return "quota_on_parallel" if name in self.demands else None
