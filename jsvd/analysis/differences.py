"""Compares the old and the new decisions on one job, and finds the rules that cause the difference.

If the verdict changed, those are the rules that refuse the job now, or refused it before. If the job is
accepted both times, each edit is split into *settings*: one resource, one context entry, one variable, or
one other parameter. Settings are compared by value, so `2G` equals `2048M` and the order of a list does
not matter. For each setting that ends up different, the cause is the rules whose edit of it changed.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from jsvd.history.record import StoredDecision, StoredRuleResult
from jsvd.job.errors import BadRequest
from jsvd.job.resources import Resources
from jsvd.job.verdicts import REFUSALS, Verdict
from jsvd.policy.secrets import HIDDEN

KINDS = ("newly_rejected", "newly_deferred", "newly_accepted", "differently_edited")

# Values by setting. A setting is, for example, ("l_hard", "h_rt"), ("env", "PATH") or ("P", "").
Settings = dict[tuple[str, str], Any]
_UNTOUCHED: Any = object()


class Difference(NamedTuple):
    kind: str
    rules: tuple[str, ...]
    exempting: tuple[str, ...]  # those of them that end the policy with `accept` in only one of the two runs


class Comparer:
    """Compares decisions. It caches the splitting of short edits, since most jobs repeat them."""

    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._cached_split = functools.lru_cache(4096)(self._split_change)

    def difference(self, old: Sequence[StoredDecision], new: Sequence[StoredDecision]) -> Difference | None:
        """None if nothing differs. `old` and `new` have one decision for each JSV that the job reached."""
        was, now = old[-1].answer, new[-1].answer
        if was == now and now in REFUSALS:
            return None
        before, after = ([result for entry in one for result in entry.enforced()] for one in (old, new))
        if now in REFUSALS:
            kind = "newly_rejected" if now == "reject" else "newly_deferred"
            rules = _refusing(after, now)
        elif was in REFUSALS:
            kind, rules = "newly_accepted", _refusing(before, was)
        else:
            kind, rules = "differently_edited", self._editing(old[0], before, after)
            if not rules:
                return None
        exempting = sorted(_accepting(before) ^ _accepting(after))
        return Difference(kind, tuple(dict.fromkeys(rules + exempting)), tuple(exempting))

    def _editing(
        self, sent: StoredDecision, before: list[StoredRuleResult], after: list[StoredRuleResult]
    ) -> list[str]:
        """The rules responsible for the settings that end up different."""
        finals = [
            {change[:2]: change[3] for result in one for change in result.changes} for one in (before, after)
        ]
        if finals[0] == finals[1]:
            return []
        names = {key[1] for key, _ in finals[0].items() ^ finals[1].items()}
        first: Settings = {}
        (old, old_rules), (new, new_rules) = (self._effects(one, names, first) for one in (before, after))
        responsible: list[str] = []
        for setting, original in first.items():
            if setting[0] == "env":  # the stored change does not say whether a hidden value was the same
                original = HIDDEN if sent.env.get(setting[1], "") is None else original
            if _may_be_equal(old.get(setting, original), new.get(setting, original)):
                continue
            was, now = old_rules.get(setting, {}), new_rules.get(setting, {})
            either = was | now
            changed = [rule for rule in either if was.get(rule, _UNTOUCHED) != now.get(rule, _UNTOUCHED)]
            responsible += changed or either  # the same rules with the same values, in another order
        return responsible

    def _effects(
        self, results: list[StoredRuleResult], names: set[str], first: Settings
    ) -> tuple[Settings, dict[tuple[str, str], dict[str, Any]]]:
        """Each changed setting's last value, and its value from each rule. Adds its original to `first`."""
        last: Settings = {}
        by_rule: dict[tuple[str, str], dict[str, Any]] = {}
        for result in results:
            for change in result.changes:
                if change[1] not in names:
                    continue
                short = len(change[2] or "") + len(change[3] or "") < 1000
                for setting, before, after in (self._cached_split if short else self._split_change)(*change):
                    first.setdefault(setting, before)
                    last[setting] = by_rule.setdefault(setting, {})[result.rule] = after
        return last, by_rule

    def _split_change(
        self, is_env: bool, name: str, before: str | None, after: str | None
    ) -> list[tuple[tuple[str, str], Any, Any]]:
        if is_env:
            return [(("env", name), before, after)]
        old, new = dict(self._items(name, before)), dict(self._items(name, after))
        return [
            ((name, key), old.get(key), new.get(key)) for key in old | new if old.get(key) != new.get(key)
        ]

    def _items(self, param: str, text: str | None) -> Iterator[tuple[str, Any]]:
        if text is None:
            return
        if param.endswith(("l_hard", "l_soft")):
            for name, (_, value) in self._resources.split(text).items():
                try:
                    yield name, self._resources.read(name, value)
                except BadRequest:
                    yield name, value
        elif param == "ac":
            yield from (entry.partition("=")[::2] for entry in text.split(","))
        else:
            yield "", text


def _may_be_equal(one: Any, other: Any) -> bool:
    """A hidden value is unknown, so it may equal any other value."""
    if one is None or other is None:
        return one is other
    return bool(one == other) or any(isinstance(value, str) and HIDDEN in value for value in (one, other))


def _refusing(results: list[StoredRuleResult], verdict: Verdict) -> list[str]:
    refusing = [result for result in results if result.reasons]
    return [result.rule for result in refusing if verdict == "defer" or result.outcome != "defer"]


def _accepting(results: list[StoredRuleResult]) -> set[str]:
    return {result.rule for result in results if result.outcome == "accept"}
