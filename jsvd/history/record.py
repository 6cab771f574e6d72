"""One decision as it is stored: raw, since it is written for every job and read for few.

A job's record is a msgpack array of entries: one for each JSV that it passed, the client's first.
A change to these arrays needs a new FORMAT.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgpack

from jsvd.job.dialect import (
    OCS,
    UNKNOWN_ENGINE,
    Dialect,
)
from jsvd.job.draft import Change, Draft
from jsvd.job.edits import Edit, edits_of
from jsvd.job.resources import Resources
from jsvd.job.verdicts import Mode, RuleOutcome, Verdict
from jsvd.policy.secrets import HIDDEN

FORMAT = 1
SIZE_LIMIT = 256 << 10  # of an entry that is kept whole
TOO_LONG = "(too long to keep)"
_TEXT_LIMIT, _PARAM_LIMIT, _VARIABLE_LIMIT, _STEP_ITEM_LIMIT = 1000, 300, 1000, 20

RawChange = tuple[bool, str, str | None, str | None]  # as jsvd.job.draft.Change


def pack(value: object) -> bytes:
    packed: bytes = msgpack.packb(value, unicode_errors="surrogatepass")
    return packed


def quick_pack() -> Callable[[object], bytes]:
    """A `pack` for one thread. It reuses a buffer, and allows for stray bytes only on meeting one."""
    packer = msgpack.Packer()

    def quick(value: object) -> bytes:
        nonlocal packer
        try:
            packed: bytes = packer.pack(value)
        except UnicodeEncodeError:
            packed = pack(value)
        if len(packed) > SIZE_LIMIT:
            packer = msgpack.Packer()  # its buffer never shrinks
        return packed

    return quick


def unpack(data: bytes) -> Any:
    return msgpack.unpackb(data, use_list=False, unicode_errors="surrogatepass")


class StoredRuleResult(NamedTuple):
    """What one rule did."""

    rule: str
    mode: Mode
    outcome: RuleOutcome
    changes: Sequence[RawChange]
    reasons: Sequence[str]
    notes: Sequence[str]
    details: Sequence[str]
    error: str | None


_new_part: Callable[[Sequence[Any]], StoredRuleResult] = functools.partial(
    tuple.__new__, StoredRuleResult
)  # quicker than _make


def raw_results(steps: Iterable[Any]) -> list[tuple[Any, ...]]:
    """A decision's steps in the order of StoredRuleResult's fields."""
    return [
        (s.rule, s.mode, s.outcome, s.changes, s.rejections + s.deferrals, s.notes, s.details, s.error)
        for s in steps
    ]


class StoredDecision(NamedTuple):
    time: float
    revision: str
    verdict: Verdict  # with `audit`, what it would have been
    audit: bool
    params: dict[str, str]  # as submitted
    env: dict[str, str | None]  # None: the value is not kept
    groups: tuple[str, ...] | None  # None: the policy did not ask for them
    ocs: bool
    whole: bool
    results: Sequence[StoredRuleResult]

    @classmethod
    def of(cls, raw: Sequence[Any]) -> "StoredDecision":
        return cls._make((*raw[:-1], list(map(_new_part, raw[-1]))))

    @property
    def dialect(self) -> Dialect:
        return OCS if self.ocs else UNKNOWN_ENGINE

    @property
    def answer(self) -> Verdict:
        return "accept" if self.audit else self.verdict

    @property
    def job_id(self) -> int | None:
        text = self.params.get("JOB_ID", "")
        return int(text) if text.isascii() and text.isdigit() and len(text) < 19 else None

    def enforced(self) -> list[StoredRuleResult]:
        return [] if self.audit else [part for part in self.results if part.mode == "enforce"]

    def variables(self) -> dict[str, str]:
        return {name: HIDDEN if value is None else value for name, value in self.env.items()}

    def draft(self, resources: Resources) -> Draft:
        return Draft(self.params, self.variables(), resources, self.dialect, self.groups)

    def edited(self, table: Mapping[str, str], is_env: bool = False) -> dict[str, str]:
        """The parameters, or the variables, as the engine took them."""
        result = dict(table)
        for part in self.enforced() if self.answer == "correct" else ():
            for of_env, name, _, after in part.changes:
                if of_env != is_env:
                    continue
                if after is None:
                    result.pop(name, None)
                else:
                    result[name] = after
        return result

    def edits_by_rule(self, resources: Resources) -> Iterator[tuple[StoredRuleResult, list[Edit]]]:
        draft = self.draft(resources)
        for part in self.results:
            length = len(draft.change_log)
            edits = edits_of(draft, map(Change._make, part.changes)) if part.changes else []
            # One hidden value in place of another looks like no change.
            unseen = (name for is_env, name, before, after in part.changes if is_env and before == after)
            yield part, edits + [Edit(f"env.{name}", HIDDEN, HIDDEN) for name in unseen]
            if part.mode == "audit":
                draft.roll_back(length)


def read_record(record: bytes) -> list[StoredDecision]:
    return list(map(StoredDecision.of, unpack(record)))


def verdict_of(entries: Sequence[StoredDecision]) -> Verdict:
    """What became of a job, over all the JSVs that it passed."""
    last = entries[-1].answer
    return "correct" if last == "accept" and entries[0].answer == "correct" else last


def shortened(entry: StoredDecision) -> StoredDecision:
    """What is kept of a huge job. A long text goes whole: half of a secret would not be recognised."""
    blind = len(entry.env) > _VARIABLE_LIMIT  # any text may hold the value of a variable that is left out

    def kept(text: Any) -> Any:
        return TOO_LONG if text is not None and (blind or len(text) > _TEXT_LIMIT) else text

    def few(texts: Sequence[str]) -> list[str]:
        return list(map(kept, texts[:_STEP_ITEM_LIMIT]))

    options = (item for item in entry.params.items() if item[0][:6] != "CMDARG" and len(item[0]) <= 64)
    params = {
        name: value if len(value) <= _TEXT_LIMIT else TOO_LONG
        for name, value in itertools.islice(options, 0 if blind else _PARAM_LIMIT)
    }
    identity = ("USER", "GROUP", "CONTEXT", "JOB_ID")
    params |= {name: entry.params[name][:_TEXT_LIMIT] for name in identity if name in entry.params}
    env = {
        name[:200]: None if blind else value and value[:_TEXT_LIMIT]
        for name, value in itertools.islice(entry.env.items(), _VARIABLE_LIMIT)
    }
    results = [
        part._replace(
            changes=[
                (is_env, name[:200], kept(before), kept(after))
                for is_env, name, before, after in part.changes[:_STEP_ITEM_LIMIT]
            ],
            reasons=few(part.reasons),
            notes=few(part.notes),
            details=few(part.details),
            error=kept(part.error),
        )
        for part in entry.results
    ]
    return entry._replace(params=params, env=env, whole=False, results=results)
