"""One decision as it is stored: raw, since it is written for every job and read for few.

A job's record is a msgpack array of entries: one for each JSV that it passed, the client's first.
A change to these arrays needs a new FORMAT. Entries of format 1 are read as they are: they have no `steady`,
and their `engine` is a bool.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import msgpack

from jsvd.job.dialect import OCS, UNKNOWN_ENGINE, Dialect, dialect_named
from jsvd.job.draft import Change, Draft
from jsvd.job.edits import Edit, edits_of
from jsvd.job.resources import Resources
from jsvd.job.verdicts import Mode, RuleOutcome, Verdict
from jsvd.policy.secrets import HIDDEN

if TYPE_CHECKING:  # the writer starts faster, and stays smaller, without them
    from jsvd.policy.decision import Decision
    from jsvd.policy.facts import Facts
    from jsvd.policy.policy import Policy

FORMAT = 2
SIZE_LIMIT = 256 << 10  # of an entry that is kept whole
TOO_LONG = "(too long to keep)"
_TEXT_LIMIT, _PARAM_LIMIT, _VARIABLE_LIMIT, _ITEM_LIMIT = 1000, 300, 1000, 20

Outcome = Literal[Verdict, "unanswered"]
"""What became of a job. `unanswered`: the shim did not get the reply, and its own `on_failure` applied."""

RawChange = tuple[bool, str, str | None, str | None]  # as jsvd.job.draft.Change


def pack(value: object) -> bytes:
    packed: bytes = msgpack.packb(value, unicode_errors="surrogatepass")
    return packed


def quick_pack() -> Callable[[object], bytes]:
    """Make a faster `pack`, for use by one thread.

    It reuses one buffer, and takes the slower path only for text that is not valid UTF-8.
    """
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


# Faster than StoredRuleResult._make.
_new_result: Callable[[Sequence[Any]], StoredRuleResult] = functools.partial(tuple.__new__, StoredRuleResult)


def raw_results(results: Iterable[Any]) -> list[tuple[Any, ...]]:
    """A decision's RuleResults as plain tuples, in the order of StoredRuleResult's fields."""
    return [(r.rule, r.mode, r.outcome, r.changes, r.reasons, r.notes, r.details, r.error) for r in results]


def raw_entry(
    decision: "Decision", facts: "Facts", policy: "Policy", delivered: bool = True
) -> tuple[Any, ...]:
    """StoredDecision's fields in order, as a plain tuple, which is faster to build and to pack.

    Of a job whose reply was not `delivered`, only the job is kept: no rule had any effect on it.
    """
    draft, results = decision.draft, decision.results if delivered else []
    outcome = (decision.verdict, decision.audit) if delivered else ("unanswered", False)
    head = (facts.now, policy.revision, *outcome, draft.sent, draft.sent_env, facts.groups)
    return (*head, draft.dialect.name, True, raw_results(results), facts.steady)


class StoredDecision(NamedTuple):
    """An entry: one JSV's decision on one job. The order of the fields is part of the stored format."""

    time: float
    revision: str
    verdict: Outcome  # with `audit`, what it would have been
    audit: bool
    params: dict[str, str]  # as submitted
    env: dict[str, str | None]  # None: the value is not kept
    groups: tuple[str, ...] | None  # None: the policy did not ask for them
    engine: str | bool  # the dialect's name; or only whether it was Open Cluster Scheduler's
    whole: bool  # False if the job was too large, and was shortened
    results: Sequence[StoredRuleResult]
    steady: float | None = None  # `time` on the steady clock of the daemon that made the entry

    @classmethod
    def of(cls, raw: Sequence[Any]) -> "StoredDecision":
        return cls._make((*raw[:9], list(map(_new_result, raw[9])), raw[10] if len(raw) > 10 else None))

    @property
    def dialect(self) -> Dialect:
        if isinstance(self.engine, str):
            return dialect_named(self.engine)
        return OCS if self.engine else UNKNOWN_ENGINE

    @property
    def answered(self) -> bool:
        return self.verdict != "unanswered"

    @property
    def answer(self) -> Outcome:
        """The verdict that was sent to the engine."""
        return "accept" if self.audit else self.verdict

    @property
    def job_id(self) -> int | None:
        text = self.params.get("JOB_ID", "")
        return int(text) if text.isascii() and text.isdigit() and len(text) < 19 else None

    def enforced(self) -> list[StoredRuleResult]:
        return [] if self.audit else [result for result in self.results if result.mode == "enforce"]

    def variables(self) -> dict[str, str]:
        return {name: HIDDEN if value is None else value for name, value in self.env.items()}

    def draft(self, resources: Resources) -> Draft:
        return Draft(self.params, self.variables(), resources, self.dialect, self.groups)

    def edited(self, table: Mapping[str, str], is_env: bool = False) -> dict[str, str]:
        """The parameters, or the variables, as the engine took them."""
        edited = dict(table)
        for result in self.enforced() if self.answer == "correct" else ():
            for of_env, name, _, after in result.changes:
                if of_env != is_env:
                    continue
                if after is None:
                    edited.pop(name, None)
                else:
                    edited[name] = after
        return edited

    def edits_by_rule(self, resources: Resources) -> Iterator[tuple[StoredRuleResult, list[Edit]]]:
        draft = self.draft(resources)
        for result in self.results:
            length = len(draft.change_log)
            edits = edits_of(draft, map(Change._make, result.changes)) if result.changes else []
            # One hidden value in place of another looks like no change.
            unseen = (name for is_env, name, before, after in result.changes if is_env and before == after)
            yield result, edits + [Edit(f"env.{name}", HIDDEN, HIDDEN) for name in unseen]
            if result.mode != "enforce":
                draft.roll_back(length)


def read_record(record: bytes) -> list[StoredDecision]:
    return list(map(StoredDecision.of, unpack(record)))


def verdict_of(entries: Sequence[StoredDecision]) -> Outcome:
    """What became of a job, over all the JSVs that it passed."""
    last = entries[-1].answer
    return "correct" if last == "accept" and entries[0].answer == "correct" else last


def shortened(entry: StoredDecision) -> StoredDecision:
    """Cut a huge entry down to size.

    A long text is dropped and not truncated, because redaction would not recognise half of a secret.
    """
    # If variables are left out, their values cannot be searched for later, so no text is safe to keep.
    drop_all = len(entry.env) > _VARIABLE_LIMIT

    def kept(text: Any) -> Any:
        return TOO_LONG if text is not None and (drop_all or len(text) > _TEXT_LIMIT) else text

    def few(texts: Sequence[str]) -> list[str]:
        return list(map(kept, texts[:_ITEM_LIMIT]))

    options = (item for item in entry.params.items() if item[0][:6] != "CMDARG" and len(item[0]) <= 64)
    params = {
        name: value if len(value) <= _TEXT_LIMIT else TOO_LONG
        for name, value in itertools.islice(options, 0 if drop_all else _PARAM_LIMIT)
    }
    identity = ("USER", "GROUP", "CONTEXT", "JOB_ID")
    params |= {name: entry.params[name][:_TEXT_LIMIT] for name in identity if name in entry.params}
    env = {
        name[:200]: None if drop_all else value and value[:_TEXT_LIMIT]
        for name, value in itertools.islice(entry.env.items(), _VARIABLE_LIMIT)
    }
    results = [
        result._replace(
            changes=[
                (is_env, name[:200], kept(before), kept(after))
                for is_env, name, before, after in result.changes[:_ITEM_LIMIT]
            ],
            reasons=few(result.reasons),
            notes=few(result.notes),
            details=few(result.details),
            error=kept(result.error),
        )
        for result in entry.results
    ]
    return entry._replace(params=params, env=env, whole=False, results=results)
