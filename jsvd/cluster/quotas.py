"""The enabled quota sets, arranged to find the rules that apply to a job.

A rule has five filters. Users, projects and PEs depend on the job, and give its *matching* rules. Queues and
hosts give the instance groups of a rule. In each instance group, the first matching rule of each set applies.
A set of rules is held as the bits of an integer, in the order of the rules.
"""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from jsvd.cluster.bits import bits, union
from jsvd.cluster.configuration import Configuration
from jsvd.cluster.grouping import INSTALLED_MEMORY
from jsvd.cluster.model import Complex, Host, QuotaRule, Userset, Value
from jsvd.cluster.offers import Offer, comparable
from jsvd.cluster.patterns import BadPattern, Filter, glob, is_glob
from jsvd.job.cache import BoundedCache

_OPERAND = r"(\$[A-Za-z_][\w.]*|(?:0|[1-9][0-9]*)(?:\.[0-9]+)?)"
_TERM = re.compile(rf"([-+]?){_OPERAND}(?:(\*){_OPERAND})?")


class IndexedRule(NamedTuple):
    """One rule, with the instance groups that its queue and host filters match, and its limits there."""

    label: str
    rule: QuotaRule
    instances: int
    offers: dict[str, list[Offer]]


class _FilterIndex:
    """Finds the rules whose users, projects or pes filter matches a name."""

    def __init__(self, texts: Sequence[str | None], usersets: Mapping[str, Userset]) -> None:
        self.for_none = 0
        """The rules that match a job with no project or no PE: `!*` and `!name` do, and `*` does not."""
        items: dict[str, list[int]] = defaultdict(lambda: [0, 0])
        for position, text in enumerate(texts):
            wanted, unwanted = Filter.read(text)
            self.for_none |= 0 if wanted else 1 << position
            for side, names in enumerate((wanted, unwanted)):
                for item in names:
                    items[item][side] |= 1 << position
        patterns = (item for item in items if is_glob(item) and not item.startswith("@"))
        self._globs = [(glob(item), items[item][0], items[item][1]) for item in patterns]
        self._entries: dict[str, tuple[int, int]] = {}
        """For a name or an `@group`: the rules that want it, and those that refuse it."""
        for item, (wants, refuses) in items.items():
            entries = [] if is_glob(item) else [item]
            if item.startswith("@"):
                names = tuple(filter(glob(item[1:]), usersets)) if is_glob(item) else (item[1:],)
                entries = [entry for name in names if name in usersets for entry in usersets[name].entries]
            for entry in entries:
                before = self._entries.get(entry, (0, 0))
                self._entries[entry] = before[0] | wants, before[1] | refuses

    def rules(self, name: str | None, group: str | None = None) -> int:
        if name is None:
            return self.for_none
        wanted, unwanted = self._entries.get(name, (0, 0))
        if group is not None:
            wants, refuses = self._entries.get(f"@{group}", (0, 0))
            wanted, unwanted = wanted | wants, unwanted | refuses
        for test, wants, refuses in self._globs:
            if test(name):
                wanted, unwanted = wanted | wants, unwanted | refuses
        return (self.for_none | wanted) & ~unwanted


class Quotas:
    """The rules of all enabled sets, in order. A set with an unreadable filter is ignored."""

    def __init__(self, cluster: Configuration, of_queue: dict[str, int], of_kind: list[int]) -> None:
        self._limits: list[IndexedRule] = []
        self._earlier: list[int] = []
        """For each rule, the rules before it in its set."""
        self.closes: dict[str, int] = {}
        """By rule: the instance groups that the scheduler stops checking once the rule has refused a job. See
        `jsvd.fit.quota_leak`.
        """
        self.of_set: dict[str, int] = {}
        """The rules of each set."""
        self.shut: dict[str, int] = {}
        """By set: the instance groups in which it leaves no slot to any job of any user."""
        self.lifted = 0
        """Rules that match no job. See `jsvd.fit.views`."""
        enabled = [quota for quota in cluster.quotas.values() if quota.enabled]
        self.ignored = [quota.name for quota in enabled if not all(map(_readable, quota.rules))]
        in_queues = functools.cache(lambda text: _queue_instances(text, of_queue))
        on_hosts = functools.cache(lambda kinds: union(of_kind[k] for k in kinds))
        for quota in enabled:
            first, earlier_queues = len(self._limits), 0
            for rule in () if quota.name in self.ignored else quota.rules:
                queues = in_queues(rule.queues)
                hosts = on_hosts(rule.kinds or ())
                limits = IndexedRule(f"{quota.name}/{rule.name}", rule, queues & hosts, {})
                _add_offers(limits, cluster, of_kind)
                self.closes[limits.label] = _closed_whole(rule, queues, earlier_queues)
                earlier_queues |= queues
                self._earlier.append((1 << len(self._limits)) - (1 << first))
                self._limits.append(limits)
            self.of_set[quota.name] = (1 << len(self._limits)) - (1 << first)
            self.shut[quota.name] = _shut_to_all(self._limits[first:])
        self.offers: dict[str, list[tuple[Offer, int]]] = {}
        """By resource and smallest first, each with its rule's bit."""
        for position, limits in enumerate(self._limits):
            for name, offers in limits.offers.items():
                self.offers.setdefault(name, []).extend((offer, 1 << position) for offer in offers)
        for pairs in self.offers.values():
            pairs.sort(key=lambda pair: pair[0].value)
        self.labelled = {limits.label: 1 << position for position, limits in enumerate(self._limits)}
        rules = [limits.rule for limits in self._limits]
        self._users = _FilterIndex([rule.users for rule in rules], cluster.usersets)
        self._projects = _FilterIndex([rule.projects for rule in rules], {})
        self._pes = _FilterIndex([rule.pes for rule in rules], {})
        self._first = BoundedCache[int, int]()
        self._matching = BoundedCache[tuple[str | None, ...], int]()
        by_pe = union(1 << position for position, rule in enumerate(rules) if rule.pes)
        self.after_pe_rule = {
            label for label, rule in self.labelled.items() if by_pe & self._earlier[rule.bit_length() - 1]
        }
        """The labels of the rules that follow one with a `pes` filter in their set."""

    def matching(self, user: str, group: str, project: str | None, pe: str | None) -> int:
        """The rules whose user, project and PE filters such a job passes."""
        if (rules := self._matching.get(key := (user, group, project, pe))) is None:
            rules = self._users.rules(user, group) & self._projects.rules(project) & self._pes.rules(pe)
            self._matching.remember(key, rules)
        return rules & ~self.lifted if self.lifted else rules

    def skipped_after(self, label: str, serial: int) -> int:
        """The instance groups that the scheduler may pass over once this rule has refused a parallel job.

        It looks for earlier rules that make exceptions as if the job had no PE. `serial` are the rules that
        it then finds to match.
        """
        rule = self.labelled[label]
        limits = self._limits[rule.bit_length() - 1]
        *_, each_queue, each_host = limits.rule.braces()
        all_queues, all_hosts = _covers_all(limits.rule.queues), _covers_all(limits.rule.hosts)
        if all_queues != all_hosts:
            return self.first(serial, rule)
        return limits.instances if all_queues and not (each_queue or each_host or rule & serial) else 0

    def first(self, matching: int, rule: int) -> int:
        """The instance groups where `rule` is the first of the `matching` rules in its set."""
        rules = matching & self._earlier[rule.bit_length() - 1] | rule
        found = self._first.get(rules)
        return self._first.remember(rules, self._first_match(rules)) if found is None else found

    def applicable(self, matching: int, among: int, of: int) -> Iterator[tuple[IndexedRule, int]]:
        """Those `of` the matching rules that apply `among` these instance groups, and where each applies."""
        for position in bits(matching & of):
            limits = self._limits[position]
            if limits.instances & among and (instances := self.first(matching, 1 << position)) & among:
                yield limits, instances

    def _first_match(self, rules: int) -> int:
        *earlier, last = (self._limits[position].instances for position in bits(rules))
        return last & ~union(earlier)


def _readable(rule: QuotaRule) -> bool:
    try:
        for text in (rule.users, rule.projects, rule.pes, rule.queues):
            if text and is_glob(text):
                for item in chain(*Filter.read(text)):
                    glob(item)
    except BadPattern:
        return False
    return rule.kinds is not None


def _covers_all(text: str | None) -> bool:
    wanted, unwanted = Filter.read(text)
    return text is None or ("*" in wanted and not unwanted)


def _shut_to_all(rules: list[IndexedRule]) -> int:
    shut = spared = 0
    for _, rule, instances, offers in rules:
        none = union(offer.instances for offer in offers.get("slots", ()) if float(offer.value) < 1)
        if _covers_all(rule.users) and rule.projects is None and rule.pes is None:
            shut |= none & ~spared
        spared |= instances & ~none
    return shut


def _closed_whole(rule: QuotaRule, queues: int, earlier_queues: int) -> int:
    """The instance groups that the scheduler stops checking once this rule has refused a job.

    A rule for all queues leaves out the queues of every earlier rule, even of one that does not match the
    job.
    """

    *_, each_queue, each_host = rule.braces()
    if each_host or not _covers_all(rule.hosts):
        return 0
    if not _covers_all(rule.queues):
        return queues
    return 0 if each_queue else queues & ~earlier_queues


def _queue_instances(text: str | None, of_queue: dict[str, int]) -> int:
    def item(pattern: str) -> int:
        return union(of_queue[name] for name in filter(glob(pattern), of_queue))

    return Filter.read(text).select(item, union(of_queue.values()))


def _add_offers(limits: IndexedRule, cluster: Configuration, of_kind: list[int]) -> None:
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
                values[value] = values.get(value, 0) | (of_kind[kind] & limits.instances)
        else:
            values[_fixed(resource, text)] = limits.instances
        capacity = resource.consumable != "NO"
        limits.offers[name] = [
            Offer("quota", value, instances, capacity, each_host, each_queue, limits.label)
            for value, instances in values.items()
            if value is not None
        ]


def _fixed(resource: Complex, text: str) -> Value | None:
    try:
        return comparable(resource, resource.read(text))
    except ValueError:
        return None


def _terms(formula: str) -> list[tuple[str, ...]]:
    """Split `$num_proc*2-1` into (sign, operand, operator, operand) terms; none for any other form."""
    terms: list[tuple[str, ...]] = _TERM.findall(formula)
    whole = "".join(map("".join, terms)) == formula and all(sign for sign, *_ in terms[1:])
    return terms if whole and not terms[0][0] else []


def _dynamic(terms: list[tuple[str, ...]], host: Host, cluster: Configuration) -> float | None:
    """A dynamic limit on one kind of host; None if the real limit might be larger than the computed one."""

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
