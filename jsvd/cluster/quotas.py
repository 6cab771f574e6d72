"""The enabled quota sets, arranged to find the rules that bind a job."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from jsvd.cluster.bits import bits, remembered, union
from jsvd.cluster.configuration import Configuration
from jsvd.cluster.filters import Filter
from jsvd.cluster.grouping import INSTALLED_MEMORY
from jsvd.cluster.model import Complex, Host, QuotaRule, Value
from jsvd.cluster.offers import Offer, plain
from jsvd.cluster.patterns import Unreadable, glob, is_glob

_OPERAND = r"(\$[A-Za-z_][\w.]*|(?:0|[1-9][0-9]*)(?:\.[0-9]+)?)"
_TERM = re.compile(rf"([-+]?){_OPERAND}(?:(\*){_OPERAND})?")


class Limits(NamedTuple):
    """One rule: the places that its queue and host filters match, and what it allows there."""

    label: str
    quota_set: str
    rule: QuotaRule
    places: int
    offers: dict[str, list[Offer]]


class _Column:
    """One filter (users, projects or pes) of all rules. Sets of rules are bits."""

    def __init__(self, texts: Sequence[str | None]) -> None:
        self._open = 0
        self._plain: dict[str, list[int]] = {}
        self.special: dict[str, list[int]] = {}
        for position, text in enumerate(texts):
            wanted, unwanted = Filter.read(text)
            self._open |= 0 if wanted else 1 << position
            for side, items in enumerate((wanted, unwanted)):
                for item in items:
                    table = self.special if is_glob(item) or item.startswith("@") else self._plain
                    table.setdefault(item, [0, 0])[side] |= 1 << position
        self.for_none = self._open
        """The rules that match a job without one: `!*` and `!name` do, `*` does not."""

    def rules(self, name: str, holds: Callable[[str], object] | None = None) -> int:
        wanted, unwanted = self._plain.get(name, (0, 0))
        for item, (wants, refuses) in self.special.items():
            if holds(item) if holds and item.startswith("@") else glob(item)(name):
                wanted |= wants
                unwanted |= refuses
        return (self._open | wanted) & ~unwanted


class Quotas:
    def __init__(self, cluster: Configuration, of_queue: dict[str, int], of_kind: list[int]) -> None:
        self._limits: list[Limits] = []
        self.unread: list[str] = []
        """Sets with a pattern that cannot be read. They bind nobody here."""
        in_queues: dict[str | None, int] = {}
        on_hosts: dict[tuple[int, ...], int] = {}
        for quota in cluster.quotas.values():
            if not quota.enabled:
                continue
            if not all(map(_readable, quota.rules)):
                self.unread.append(quota.name)
                continue
            for rule in quota.rules:
                queues = remembered(in_queues, rule.queues, lambda text: _queue_places(text, of_queue))
                hosts = remembered(on_hosts, rule.kinds or (), lambda kinds: union(of_kind[k] for k in kinds))
                limits = Limits(f"{quota.name}/{rule.name}", quota.name, rule, queues & hosts, {})
                _add_offers(limits, cluster, of_kind)
                self._limits.append(limits)
        rules = [limits.rule for limits in self._limits]
        self._users = _Column([rule.users for rule in rules])
        self._projects = _Column([rule.projects for rule in rules])
        self._pes = _Column([rule.pes for rule in rules])
        self._usersets = {
            item: [cluster.usersets[name] for name in filter(glob(item[1:]), cluster.usersets)]
            for item in self._users.special
            if item.startswith("@")
        }
        self._of_user: dict[tuple[str, str], int] = {}
        self._of_project: dict[str, int] = {}
        self._of_pe: dict[str, int] = {}
        self._binding: dict[int, list[tuple[Limits, int]]] = {}

    def binding(self, user: str, group: str, project: str | None, pe: str | None) -> list[tuple[Limits, int]]:
        """The rules that bind such a job, each with the places where it is the first of its set to match."""
        rules = remembered(self._of_user, (user, group), self._user_rules)
        for name, column, memory in (
            (project, self._projects, self._of_project),
            (pe, self._pes, self._of_pe),
        ):
            rules &= remembered(memory, name, column.rules) if name else column.for_none
        return remembered(self._binding, rules, self._first_matches)

    def _user_rules(self, identity: tuple[str, str]) -> int:
        user, group = identity
        return self._users.rules(user, lambda item: any(s.holds(user, group) for s in self._usersets[item]))

    def _first_matches(self, rules: int) -> list[tuple[Limits, int]]:
        found = []
        taken: dict[str, int] = {}
        for position in bits(rules):
            limits = self._limits[position]
            earlier = taken.get(limits.quota_set, 0)
            if places := limits.places & ~earlier:
                taken[limits.quota_set] = earlier | places
                found.append((limits, places))
        return found


def _readable(rule: QuotaRule) -> bool:
    try:
        for text in (rule.users, rule.projects, rule.pes, rule.queues):
            if text and is_glob(text):
                Filter.read(text).select(lambda item: bool(glob(item)("")), 0)
    except Unreadable:
        return False
    return rule.kinds is not None


def _queue_places(text: str | None, of_queue: dict[str, int]) -> int:
    def item(pattern: str) -> int:
        return union(of_queue[name] for name in filter(glob(pattern), of_queue))

    return Filter.read(text).select(item, union(of_queue.values()))


def _add_offers(limits: Limits, cluster: Configuration, of_kind: list[int]) -> None:
    rule = limits.rule
    *_, each_queue, each_host = rule.braces()
    for name, text in rule.limits.items():
        if (resource := cluster.complexes.get(name)) is None:
            continue
        values: dict[Value | None, int] = {}
        if "$" in text:
            terms = _terms(text)
            for kind in rule.kinds or ():
                value = _dynamic(terms, cluster.kinds[kind].example, cluster) if resource.numeric else None
                values[value] = values.get(value, 0) | (of_kind[kind] & limits.places)
        else:
            values[_fixed(resource, text)] = limits.places
        capacity = resource.consumable != "NO"
        limits.offers[name] = [
            Offer("quota", value, places, capacity, each_host, each_queue, limits.label)
            for value, places in values.items()
            if value is not None
        ]


def _fixed(resource: Complex, text: str) -> Value | None:
    try:
        return plain(resource, resource.read(text))
    except ValueError:
        return None


def _terms(formula: str) -> list[tuple[str, ...]]:
    """`$num_proc*2-1` as (sign, operand, operator, operand)s; nothing for a formula of any other shape."""
    terms: list[tuple[str, ...]] = _TERM.findall(formula)
    whole = "".join(map("".join, terms)) == formula and all(sign for sign, *_ in terms[1:])
    return terms if whole and not terms[0][0] else []


def _dynamic(terms: list[tuple[str, ...]], host: Host, cluster: Configuration) -> float | None:
    """A dynamic limit on one kind of host; None where it may be larger than can be told."""

    def operand(text: str, lowers: bool) -> float | None:
        if not text.startswith("$"):
            return float(text)
        name = text[1:]
        resource, value = cluster.complexes.get(name), host.resources.get(name, host.load.get(name))
        if resource is None or not isinstance(value, float) or name in cluster.global_host.resources:
            return None
        if resource.relop not in ("==", "<="):
            return None
        # Such a value is only an upper bound of what the scheduler will read.
        inexact = resource.consumable != "NO" or name in (*INSTALLED_MEMORY, *host.reports)
        twice = resource.relop == "<=" and name in host.resources and name in host.load
        return None if lowers and (inexact or twice) else float(value)

    total = 0.0
    for sign, first, times, second in terms:
        left, right = operand(first, sign == "-"), operand(second, sign == "-") if times else 1.0
        if left is None or right is None:
            return None
        total += -left * right if sign == "-" else left * right
    return total if terms else None
