"""What evaluation found: the verdict, and each rule's part in it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from jsvd.job.draft import Change, Draft
from jsvd.job.edits import Edit, as_sent, edits_of
from jsvd.job.verdicts import Mode, RuleOutcome, Verdict
from jsvd.policy.facts import Effect, Facts

_FEW = 20


class RuleResult:
    """What one rule did. The class attributes are the defaults, so that one is cheap to make."""

    outcome: RuleOutcome = "unchanged"
    rejections: tuple[str, ...] = ()
    deferrals: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # for the engine's log, or the submitter
    logs: tuple[str, ...] = ()  # for the daemon's log
    details: tuple[str, ...] = ()  # for `check` and `why`
    changes: tuple[Change, ...] = ()
    effects: tuple[Effect, ...] = ()
    accepts = False
    error: str | None = None
    traceback = ""
    has_lists = False  # see `add`

    def __init__(self, rule: str, mode: Mode) -> None:
        self.rule = rule
        self.mode = mode  # unless it is enforce, the rule's changes were undone before the next rule

    @property
    def reasons(self) -> tuple[str, ...]:
        return (*self.rejections, *self.deferrals)

    def add(
        self, kind: Literal["rejections", "deferrals", "notes", "logs", "details", "effects"], *items: Any
    ) -> None:
        """Adding to a tuple copies it. So many items, as from `each`, are kept in a list until `finish`."""
        held = getattr(self, kind)
        if type(held) is list:
            held += items
        elif len(held) < _FEW:
            setattr(self, kind, held + items)
        else:
            setattr(self, kind, [*held, *items])
            self.has_lists = True

    def reasons_to_notes(self) -> None:
        """In warn mode, turn the reasons into notes. The outcome still says what enforcing would do."""
        if self.mode == "warn" and (reasons := self.reasons):
            self.add("notes", *reasons)
            self.rejections = self.deferrals = self.effects = ()

    def finish(self) -> None:
        vars(self).update({kind: tuple(held) for kind, held in vars(self).items() if type(held) is list})
        self.has_lists = False


@dataclass(slots=True)
class Decision:
    """The verdict on one job, with its reasons or changes, and the result of each rule.

    If the whole policy is in audit mode, `verdict` is what would have happened, and `answer` is what is sent.
    """

    draft: Draft
    results: list[RuleResult]
    verdict: Verdict
    reasons: list[str]
    params: dict[str, str | None]  # what to send for `correct`
    env: dict[str, str | None]
    audit: bool = False
    counted: tuple[Effect, ...] = ()  # what `commit` added to the counters

    @classmethod
    def of(cls, draft: Draft, results: list[RuleResult], audit: bool = False) -> Decision:
        refusing = []
        for result in results:
            if result.has_lists:
                result.finish()
            if (result.rejections or result.deferrals) and result.mode == "enforce":
                refusing.append(result)
        if refusing:
            verdict: Verdict = "reject" if any(result.rejections for result in refusing) else "defer"
            reasons = list(dict.fromkeys(reason for result in refusing for reason in result.reasons))
            return cls(draft, results, verdict, reasons, {}, {}, audit)
        params, env = draft.changed()
        return cls(draft, results, "correct" if params or env else "accept", [], params, env, audit)

    @classmethod
    def refusal(cls, draft: Draft, name: str, verdict: Verdict, reason: str) -> Decision:
        """The decision on a job that no rule saw."""
        result = RuleResult(name, "enforce")
        result.outcome = verdict
        result.rejections, result.deferrals = ((reason,), ()) if verdict == "reject" else ((), (reason,))
        return cls.of(draft, [result])

    @property
    def answer(self) -> Verdict:
        """The verdict that the engine gets."""
        return "accept" if self.audit else self.verdict

    @property
    def notes(self) -> list[str]:
        if self.audit:
            return []
        return [note for one in self.results if one.notes and one.mode != "audit" for note in one.notes]

    def edits(self) -> list[Edit]:
        """The difference between the job as submitted and as accepted."""
        return edits_of(as_sent(self.draft), _net(self.draft.change_log)) if self.verdict == "correct" else []

    def edits_by_rule(self) -> Iterator[tuple[RuleResult, list[Edit]]]:
        draft = as_sent(self.draft)
        for result in self.results:
            length = len(draft.change_log)
            yield result, edits_of(draft, _net(result.changes)) if result.changes else []
            if result.mode != "enforce":
                draft.roll_back(length)

    def commit(self, facts: Facts) -> Decision:
        """Add an accepted job to the counters of its rules, unless it was already counted.

        Other jobs may have been counted while this one waited for a worker. So each limit is checked again,
        and the decision that is returned may be a deferral.
        """
        counting = [result for result in self.results if result.effects]
        if not counting or self.reasons or facts.counters.has_counted(self.draft, facts.steady):
            return self
        for result in counting:
            if refusals := tuple(filter(None, (effect.refusal() for effect in result.effects))):
                result.outcome, result.deferrals, result.effects = "defer", (*result.deferrals, *refusals), ()
                result.reasons_to_notes()
        if any(result.deferrals and result.mode == "enforce" for result in counting):
            return Decision.of(self.draft, self.results, self.audit)
        self.counted = tuple(effect for result in counting if not result.reasons for effect in result.effects)
        for effect in self.counted:
            effect.commit()
        facts.counters.mark_counted(self.draft, facts.steady)
        return self

    def retract(self, facts: Facts) -> None:
        """Take the job out of the counters again."""
        for effect in self.counted:
            effect.retract()
        facts.counters.unmark(self.draft)
        self.counted = ()


def _net(changes: Iterable[Change]) -> Iterable[Change]:
    """The last change to each name. Describing a change to a table takes a pass over the whole table."""
    return {change[:2]: change for change in changes}.values()
