"""Finds a job's obstacles and caps. The package's docstring defines these terms."""

from __future__ import annotations

import math
from collections.abc import Iterator

from jsvd.cluster.bits import union
from jsvd.cluster.model import Complex, ParallelEnvironment, Value
from jsvd.cluster.offers import Offer, comparable
from jsvd.cluster.quotas import IndexedRule
from jsvd.cluster.snapshot import Snapshot
from jsvd.fit.binding import check_binding
from jsvd.fit.limits import Demand, Kind, Limits, Obstacle, SlotCap
from jsvd.fit.request import CannotJudge, Request, Scope
from jsvd.fit.selection import Selection, selection_of
from jsvd.fit.slave_tasks import add_slave_limits

_CONSUMABLES = ("NO", "YES", "JOB", "HOST")


def _group_at_qmaster(cluster: Snapshot, group: str) -> str:
    """A client JSV is sent the group `domain users`, but Son of Grid Engine's qmaster reads only `domain`."""
    word = group.partition(" ")[0]
    usersets = cluster.usersets.values()
    if not cluster.dialect.group_ends_at_space and any({word, group} & s.groups for s in usersets):
        raise CannotJudge(f"the space in the name of the group {group}")
    return word


class Eligibility:
    """Compares one request with the cluster.

    The constructor finds the obstacles and caps that do not depend on the PE. `under` adds those that do,
    which include the quotas.
    """

    def __init__(self, cluster: Snapshot, request: Request) -> None:
        if " " in request.group:
            request = request._replace(group=_group_at_qmaster(cluster, request.group))
        self.cluster = cluster
        self.request = request
        self.project = cluster.project_of(request.user, request.project)
        self._limits = Limits([], [], [])
        self.uncertain = 0
        """Instance groups that pass only because something is unknown, such as a load value."""
        self.demands = self._demands()
        """By resource: what all tasks need."""
        self.scoped = self._scoped_demands() if request.master_resources or request.slave_resources else {}
        """By scope and resource: what only the master task needs, or only the others."""
        hostname = self.demands.get("hostname")
        self.selection = selection_of(cluster, request, str(hostname.amount) if hostname else None)
        self._check_lists()
        self._check_access()
        self._check_kind_of_job()
        self._check_resources()

    def under(self, pe: ParallelEnvironment | None) -> Limits:
        """All limits for the job with one PE, or with none."""
        index, request = self.cluster.index, self.request
        obstacles, caps, doubts = self._limits
        limits = Limits(obstacles.copy(), caps.copy(), doubts.copy())
        matching = self._matching(pe) if index.quotas.offers else 0
        if pe:
            if not pe.access.admits_user(request.user, request.group):
                limits.obstacles.append(Obstacle("pe_user", index.everywhere))
            if lacking := index.everywhere & ~index.of_pe.get(pe.name, 0):
                limits.obstacles.append(Obstacle("pe_list", lacking))
            limits.caps.append(SlotCap(pe.slots, index.everywhere, False, False))
            for demand in self.scoped.values():
                self._check_scoped(demand, pe, matching, limits)
        if self.cluster.binding.enabled:
            self.uncertain |= check_binding(self.cluster, request, pe, limits)
        quotas = index.quotas
        for name, offers in quotas.offers.items():
            shared, fault = self.demands.get(name), self._quota_fault(name)
            if not (shared or fault):
                continue
            enough = None if fault or not shared else shared.enough
            applying = []
            for offer, rule in offers:
                if enough is not None and offer.value >= enough:  # type: ignore[operator]
                    break
                if rule & matching and (instances := offer.instances & quotas.first(matching, rule)):
                    applying.append((offer, instances))
            if fault:
                limits.obstacles.extend(Obstacle(fault, where, name, offer) for offer, where in applying)
            elif shared and applying:
                self._compare(shared, applying, limits)
        return limits

    def demand(self, name: str, scope: Scope = "global") -> Demand | None:
        return self.demands.get(name) if scope == "global" else self.scoped.get((scope, name))

    def may_count_twice(self, demand: Demand) -> bool:
        """A fault: once one request of the master task is met, the scheduler counts all of them as in use."""
        consumed = demand.resource.consumable != "NO" and demand.resource.relop == "<="
        return consumed and demand.scope == "master" and len(self.request.master_resources) > 1

    def rules(
        self, pe: ParallelEnvironment | None, among: int, of: int = -1
    ) -> Iterator[tuple[IndexedRule, int]]:
        """The quota rules that apply to the job somewhere `among` these instance groups.

        Each comes with all the instance groups where it applies. `of` limits the search to a set of rules.
        """
        return self.cluster.index.quotas.applicable(self._matching(pe), among, of)

    def skipped_after(self, rule: str) -> int:
        """The instance groups that the scheduler may pass over once this quota rule has refused the job."""
        return self.cluster.index.quotas.skipped_after(rule, self._matching(None))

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
            resource, amount = self._read(name, text)
            demands[resource.name] = self._demand(resource, amount, True)
        return demands

    def _scoped_demands(self) -> dict[tuple[Scope, str], Demand]:
        scoped: dict[tuple[Scope, str], Demand] = {}
        scope: Scope
        for scope in ("master", "slave"):
            for name, text in self.request.resources_in(scope):
                resource, amount = self._read(name, text)
                # A request in any scope replaces the default for all tasks.
                if (shared := self.demands.pop(resource.name, None)) and shared.explicit:
                    raise CannotJudge(f"a request for {resource.name} both for all tasks and for some")
                scoped[scope, resource.name] = Demand(resource, amount, True, None, scope)
        return scoped

    def _read(self, name: str, text: str) -> tuple[Complex, Value]:
        cluster, index = self.cluster, self.cluster.index
        if (resource := index.resources.get(name)) is None:
            raise CannotJudge(f"the resource {name}, which the snapshot does not hold")
        requestable = resource.requestable != "NO" and resource.name != "slots"
        if (
            not requestable
            or index.relations[resource.name] is None
            or resource.consumable not in _CONSUMABLES
        ):
            raise CannotJudge(f"a request for {resource.name}")
        if cluster.dialect.family is None and (
            resource.name in cluster.other_queue_keys or not index.offered.get(resource.name)
        ):
            raise CannotJudge(f"a request for {resource.name}, which this engine may offer in its own way")
        try:
            amount = comparable(resource, resource.read(text))
        except ValueError:
            amount = None
        if amount is None or not text or (isinstance(amount, float) and (amount < 0 or "(" in text)):
            raise CannotJudge(f"the value {text!r} of {resource.name}")
        if resource.type == "TIME" and isinstance(amount, float) and math.isfinite(amount):
            amount //= 1  # qmaster drops the fraction, which only a client JSV sees
        return resource, amount

    def _block(self, kind: Kind, where: int, name: str | None = None, master_only: bool = False) -> None:
        if where:
            self._limits.obstacles.append(Obstacle(kind, where, name, master_only=master_only))

    def _check_lists(self) -> None:
        selection, index = self.selection, self.cluster.index
        self._block("unlisted", index.everywhere & ~selection.listed)
        self._block("hostname", selection.listed & ~selection.selected, "hostname")
        self._block("not_master", selection.selected & ~selection.masters, master_only=True)
        if self.request.slave_queues:
            # With no list for the master, every queue on its host can take the other tasks as well.
            named = Selection(self.cluster, Request("", "", queues=self.request.slave_queues), None).queues
            self.uncertain |= index.everywhere & ~named.get(self.cluster.host_table.everything, 0)
        for attribute, instances in index.ambiguous.items():
            self._block("ambiguous", instances, attribute)
        if index.stopped:
            self._block("stopped", selection.stopped())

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
            self._limits.obstacles.append(Obstacle("user", instances, restriction=(level, access)))
        for level, access, instances in index.restrictions:
            if not access.admits_project(self.project):
                self._limits.obstacles.append(Obstacle("project", instances, restriction=(level, access)))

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
            if name != "slots" and not self._asks_for(name):
                self._block("forced", instances, name)
        for name, instances in index.maybe_forced.items():
            if not self._asks_for(name):
                self.uncertain |= instances
        for name, demand in self.demands.items():
            if name != "hostname":
                self._check_offers(demand, self._limits)
        for name in index.unrequestable if self.request.pe else ():
            for offer in index.offers.get(name, ()):
                if offer.capacity and self.cluster.dialect.has_quota_faults:
                    self._limits.obstacles.append(Obstacle("unrequestable", offer.instances, name, offer))

    def _asks_for(self, name: str) -> bool:
        asked = self.demands.get(name) or self.demand(name, "master") or self.demand(name, "slave")
        return bool(asked and asked.explicit)

    def _check_offers(self, demand: Demand, limits: Limits) -> None:
        index, name = self.cluster.index, demand.resource.name
        if demand.explicit and (lacking := index.everywhere & ~index.offered.get(name, 0)):
            seen = index.seen_free.get(name, {}).items()
            had_enough = union(where for free, where in seen if float(demand.amount) <= free)
            self.uncertain |= lacking & index.maybe_offered.get(name, 0) & ~had_enough
            if lacking := lacking & ~index.maybe_offered.get(name, 0):
                missing = Obstacle("missing", lacking, name, None, demand.master_only, scope=demand.scope)
                limits.obstacles.append(missing)
        enough, limiting = demand.enough, []
        for offer in index.offers.get(name, ()):
            if enough is not None and offer.value >= enough:  # type: ignore[operator]
                break
            limiting.append((offer, offer.instances))
        if limiting:
            self._compare(demand, limiting, limits)

    def _check_scoped(self, demand: Demand, pe: ParallelEnvironment, matching: int, limits: Limits) -> None:
        """Add the limits of a request for only the master task, or only the others."""
        index, name = self.cluster.index, demand.resource.name
        if name == "hostname":
            self.uncertain = index.everywhere
            return
        found = Limits([], [], [])
        self._check_offers(demand, found)
        offers = [(offer, offer.instances) for offer in index.offers.get(name, ())]
        for offer, rule in index.quotas.offers.get(name, ()):
            # A quota on what is not consumable is compared only with a request for all tasks.
            applies = offer.capacity and rule & matching
            if applies and (instances := offer.instances & index.quotas.first(matching, rule)):
                self._compare(demand, [(offer, instances)], found)
                offers.append((offer, instances))
        if demand.scope == "slave":
            add_slave_limits(self.cluster, pe, demand, self.demand(name, "master"), found, limits)
            return
        limits.obstacles.extend(found.obstacles)
        if self.may_count_twice(demand):
            twice = 2 * float(demand.amount)
            self.uncertain |= union(where for o, where in offers if o.capacity and float(o.value) < twice)

    def _compare(self, demand: Demand, offers: list[tuple[Offer, int]], limits: Limits) -> None:
        """Add an obstacle for an offer that is too small for one slot, or a cap if it limits their number.

        Each offer comes with the instance groups where it applies.
        """
        resource, amount, explicit, _, scope = demand
        name, master_only = resource.name, demand.master_only
        holds = self.cluster.index.relations[name]
        per_slot = self.request.pe and resource.consumable == "YES" and resource.relop == "<="
        for offer, instances in offers:
            _, value, _, capacity, each_host, each_queue, _ = offer
            if not (explicit or capacity):
                continue
            if holds and not holds(amount, value):
                gap = 0.0
                if isinstance(value, float):
                    gap = -value if resource.relop[0] == "<" else abs(value - float(amount))
                obstacle = Obstacle("value", instances, name, offer, master_only, None, gap, scope)
                limits.obstacles.append(obstacle)
            elif per_slot and capacity and amount and math.isfinite(room := float(value) / float(amount)):
                limits.caps.append(SlotCap(int(room), instances, each_host, each_queue, demand, offer))

    def _quota_fault(self, name: str) -> Kind | None:
        """The scheduler fault, if any, by which a quota on this resource stops the job whatever its value."""
        resource = self.cluster.complexes[name]
        if not self.cluster.dialect.has_quota_faults:
            return None
        if resource.consumable != "NO":
            return "unrequestable" if name in self.cluster.index.unrequestable else None
        if not self.request.pe:
            return "quota_on_forced" if resource.forced and name not in self.demands else None
        return "quota_on_parallel" if name in self.demands else None
