"""Each rule's edits to a job, in a few words, quickly enough to do for every job.

Describing edits takes as long as evaluating the policy. But jobs that differ still get the same few edits. So
a job is first reduced to the parts that its edits touch, and the description of that is cached.
"""

import functools

from jsvd.job.dialect import Dialect
from jsvd.job.draft import READERS, Change, Draft
from jsvd.job.edits import Edit, edits_of
from jsvd.job.reserved import ANNOTATION
from jsvd.job.resources import Resources
from jsvd.policy.decision import Decision

_LISTS = ("l_hard", "l_soft")
_ALWAYS = ("CONTEXT", "bamount")  # how other parameters are read depends on these
_CACHED_LENGTH = 4000

_Changes = dict[tuple[bool, str], str | None]  # by whether it is a variable, and its name
_Rules = tuple[tuple[str, tuple[tuple[tuple[bool, str], str | None], ...]], ...]


def summarise(decision: Decision) -> tuple[str, ...]:
    """One text for each rule whose edits were enforced. It holds no variable's value."""
    draft = decision.draft
    rules: list[tuple[str, _Changes]] = []
    names: set[str] = set()
    length = 0
    for result in decision.results:
        if result.changes and result.mode == "enforce":
            changes: _Changes = {}
            for is_env, name, _, after in result.changes:
                changes[is_env, name] = after and "" if is_env else after
                length += len(name) + len(after or "")
                if not is_env:
                    names.add(name)
            rules.append((result.rule, changes))
    related = _related(frozenset(names))
    params = {name: value for name, value in draft.sent.items() if name in related or name[:6] in related}
    for name in names.intersection(_LISTS):
        _drop_untouched(name, params, [changes for _, changes in rules if (False, name) in changes])
    describe = _cached if length + sum(map(len, params.values())) < _CACHED_LENGTH else _describe
    reduced = tuple([(rule, tuple(changes.items())) for rule, changes in rules])
    return describe(tuple(params.items()), reduced, draft.resources, draft.dialect)


@functools.lru_cache(512)
def _related(changed: frozenset[str]) -> frozenset[str]:
    """The parameters that belong to the same field as a changed one. `READERS` says how names match."""
    fields = {field for name in changed for field in READERS.get(name) or READERS.get(name[:6], ())}
    return changed.union(_ALWAYS, (name for name, read in READERS.items() if not fields.isdisjoint(read)))


def _drop_untouched(name: str, params: dict[str, str], versions: list[_Changes]) -> None:
    """Take out of a resource list the requests that are the same in all its versions."""
    lists = [(text or "").split(",") for text in (params.get(name), *(one[False, name] for one in versions))]
    if "(" in params.get(name, ""):  # Univa has commas between parentheses
        return
    same = set(lists[0]).intersection(*lists[1:])
    params[name], *texts = [",".join([item for item in items if item not in same]) for items in lists]
    for changes, text in zip(versions, texts, strict=True):
        changes[False, name] = text


def _describe(
    params: tuple[tuple[str, str], ...], rules: _Rules, resources: Resources, dialect: Dialect
) -> tuple[str, ...]:
    draft, texts = Draft(dict(params), {}, resources, dialect), []
    for rule, changes in rules:
        own = [Change(False, name, None, after) for (is_env, name), after in changes if not is_env]
        edits: list[Edit | str] = [one for one in edits_of(draft, own) if one.field != f"ac.{ANNOTATION}"]
        edits += [
            f"env.{name} {'removed' if new is None else 'set'}" for (is_env, name), new in changes if is_env
        ]
        if edits:
            texts.append(f"{rule}: {'; '.join(map(str, edits))}")
    return tuple(texts)


_cached = functools.lru_cache(512)(_describe)
