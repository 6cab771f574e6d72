"""What each policy did with a job, and how the two answers differ by meaning."""

import contextlib
import functools
import re
from collections.abc import Collection, Iterator
from typing import Any, Literal, NamedTuple

from jsvd.analysis.compare.jobs import AnyJob, Circumstances
from jsvd.job.edits import Edit
from jsvd.job.resources import Resources
from jsvd.job.text import show
from jsvd.job.values import engine_number
from jsvd.job.verdicts import REFUSALS, Verdict

OLD_AND_NEW = ("old", "new")
REFUSAL = "(refusal)"
NO_ANSWER = "it gave no answer in time"
_NUMBER = re.compile(r"(just \w+ )?-?([0-9]([0-9.:,]*[0-9])?[kmgtKMGT]?( bytes?)?|INFINITY)")
_SENTENCE_END = re.compile(r"(?<=[.!;])\s+")
_NAME_FIELDS = ("queues", "project", "pe")  # a digit in these is part of a name

Trait = tuple[str, str, str]
"""The policy; a rule, a field or REFUSAL; and what was done with it."""


class Answer(NamedTuple):
    verdict: Verdict
    message: str  # what the submitter reads
    edits: tuple[Edit, ...]
    meaning: dict[str, Any]  # by field, the value that an edit gave it, in a form that compares by meaning
    outcomes: tuple[tuple[str, str], ...]  # of each rule that applied
    refusers: tuple[str, ...]  # the rules that refuse the job; for a JSV, its masked sentences
    faults: tuple[str, ...]  # of a JSV
    failed: bool  # a JSV gave no verdict that could be used

    @property
    def refused(self) -> bool:
        return self.verdict in REFUSALS

    def agrees_with(self, other: "Answer") -> bool:
        if self.refused or other.refused:
            return self.verdict == other.verdict
        return self.meaning == other.meaning


class Cause(NamedTuple):
    """`subject` is a field, the two verdicts, or a fault. `old` and `new` are the rules responsible."""

    kind: Literal["difference", "wording", "fault"]
    subject: str
    old: str = ""
    new: str = ""


class Trial(NamedTuple):
    job: AnyJob
    circumstances: Circumstances  # with nothing left open
    old: Answer
    new: Answer
    causes: tuple[Cause, ...]
    behaviour: frozenset[Trait]

    @property
    def hung(self) -> bool:
        return any(cause.subject == NO_ANSWER for cause in self.causes)

    @property
    def refusals(self) -> int:
        return self.old.refused + self.new.refused


def meaning_of(edits: Collection[Edit], resources: Resources) -> dict[str, Any]:
    values = ((field, *(_plain(field, one, resources) for one in both)) for field, *both in edits)
    return {field: after for field, before, after in values if before != after}


def _plain(field: str, value: Any, resources: Resources) -> Any:
    """Amounts compare as numbers, even of a resource that nobody declared, and lists in any order."""
    table, _, name = field.partition(".")
    if table in ("l", "soft") and isinstance(value, str) and resources.types.get(name) != "string":
        with contextlib.suppress(ValueError):
            return engine_number(value)
    if isinstance(value, float):
        return float(value)
    if value is not None and (field == "mail_when" or (isinstance(value, tuple) and field != "args")):
        return sorted(set(value))
    return value


def masked(text: str, own: Collection[str], numbers: bool = True) -> str:
    """Without the job's `own` words and any numbers, so that a mere echo does not look like a new branch."""
    return _masked(text, tuple(word for word in own if word in text), numbers)


@functools.lru_cache(2048)
def _masked(text: str, own: tuple[str, ...], numbers: bool) -> str:
    for word in sorted(own, key=len, reverse=True):
        text = re.sub(rf"(?<!\w){re.escape(word)}(?!\w)", "_", text)
    return _NUMBER.sub("#", text) if numbers else text


def fault_subject(fault: str, own: Collection[str]) -> str:
    """Only what follows a colon or a quote can come from the job. The words before it are ours."""
    ours, *theirs = re.split("(?=[:'\"])", fault.partition("\n")[0], maxsplit=1)
    return masked(ours, ()) + masked("".join(theirs), own)


def sentences(message: str, own: Collection[str]) -> list[str]:
    return [masked(sentence, own) for sentence in _SENTENCE_END.split(message)]


def traits(which: str, answer: Answer, own: Collection[str]) -> Iterator[Trait]:
    if answer.refused:
        for text in (*answer.refusers, *sentences(answer.message, own)):
            yield which, REFUSAL, f"{answer.verdict} {text}"
        return
    for rule, outcome in answer.outcomes:
        yield which, f"rule {rule}", outcome
    for field, before, after in answer.edits:
        if field in answer.meaning:
            is_name = field in _NAME_FIELDS
            replaces = "" if is_name or before is None else "now "
            yield which, field, replaces + masked(show(after), () if is_name else own, not is_name)


def differing_fields(old: Answer, new: Answer) -> list[str]:
    fields = old.meaning | new.meaning
    return [field for field in fields if old.meaning.get(field, ...) != new.meaning.get(field, ...)]


def verdict_causes(old: Answer, new: Answer) -> list[Cause]:
    """For two answers of which at least one is a refusal."""
    if old.verdict == new.verdict:
        same = old.message.split() == new.message.split()
        return [] if same else [Cause("wording", "wording", "", new.refusers[0])]
    if new.refused:
        subject = f"verdict {old.verdict if old.refused else 'accept'} {new.verdict}"
        return [Cause("difference", subject, "", refuser) for refuser in new.refusers]
    return [Cause("difference", f"verdict {old.verdict} accept", refuser, "") for refuser in old.refusers]
