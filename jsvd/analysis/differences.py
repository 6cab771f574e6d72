"""How two accounts of one job differ, and through which rules."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from jsvd.history.record import StoredDecision, StoredRuleResult
from jsvd.job.errors import BadRequest
from jsvd.job.resources import Resources
from jsvd.job.verdicts import REFUSALS, Verdict
from jsvd.policy.secrets import HIDDEN

KINDS = ("newly_rejected", "newly_deferred", "newly_accepted", "differently_edited")

# The smallest things that rules change: ("l_hard", "h_rt"), ("env", "PATH"), ("P", ""); and their values.
Atoms = dict[tuple[str, str], Any]
_UNTOUCHED: Any = object()


class Difference(NamedTuple):
    kind: str
    rules: list[str]
    exempting: list[str]  # those of them that end the policy early, in one account only


class Comparer:
    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._remembered = functools.lru_cache(4096)(self._split_change)

    def difference(self, old: Sequence[StoredDecision], new: Sequence[StoredDecision]) -> Difference | None:
        """Each has an entry for each JSV that the job reached."""
        was, now = old[-1].answer, new[-1].answer
        if was == now and now in REFUSALS:
            return None
        before, after = ([part for entry in one for part in entry.enforced()] for one in (old, new))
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
        return Difference(kind, list(dict.fromkeys(rules + exempting)), exempting)

    def _editing(
        self, sent: StoredDecision, before: list[StoredRuleResult], after: list[StoredRuleResult]
    ) -> list[str]:
        """The rules behind each atom that ends up differently."""
        finals = [
            {change[:2]: change[3] for part in one for change in part.changes} for one in (before, after)
        ]
        if finals[0] == finals[1]:
            return []
        names = {key[1] for key, _ in finals[0].items() ^ finals[1].items()}
        first: Atoms = {}
        (old, old_rules), (new, new_rules) = (self._effects(one, names, first) for one in (before, after))
        blamed: list[str] = []
        for atom, original in first.items():
            if atom[0] == "env":  # the stored change does not say whether a hidden value was the same
                original = HIDDEN if sent.env.get(atom[1], "") is None else original
            if _alike(old.get(atom, original), new.get(atom, original)):
                continue
            was, now = old_rules.get(atom, {}), new_rules.get(atom, {})
            either = was | now
            changed = [rule for rule in either if was.get(rule, _UNTOUCHED) != now.get(rule, _UNTOUCHED)]
            blamed += changed or either  # the same rules with the same values, in another order
        return blamed

    def _effects(
        self, results: list[StoredRuleResult], names: set[str], first: Atoms
    ) -> tuple[Atoms, dict[tuple[str, str], dict[str, Any]]]:
        """Each changed atom's last value, and what each rule gave it. `first` gains its original value."""
        last: Atoms = {}
        by_rule: dict[tuple[str, str], dict[str, Any]] = {}
        for part in results:
            for change in part.changes:
                if change[1] not in names:
                    continue
                short = len(change[2] or "") + len(change[3] or "") < 1000
                for atom, before, after in (self._remembered if short else self._split_change)(*change):
                    first.setdefault(atom, before)
                    last[atom] = by_rule.setdefault(atom, {})[part.rule] = after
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


def _alike(one: Any, other: Any) -> bool:
    """A hidden value may have been any."""
    if one is None or other is None:
        return one is other
    return bool(one == other) or any(isinstance(value, str) and HIDDEN in value for value in (one, other))


def _refusing(results: list[StoredRuleResult], verdict: Verdict) -> list[str]:
    refusing = [part for part in results if part.reasons]
    return [part.rule for part in refusing if verdict == "defer" or part.outcome != "defer"]


def _accepting(results: list[StoredRuleResult]) -> set[str]:
    return {part.rule for part in results if part.outcome == "accept"}
