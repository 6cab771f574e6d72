"""What evaluation found: the verdict, and each rule's part in it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from jsvd.job.draft import Change, Draft
from jsvd.job.edits import Edit, as_sent, edits_of
from jsvd.job.verdicts import Mode, RuleOutcome, Verdict
from jsvd.policy.facts import Effect, Facts


class RuleResult:
    """What one rule did. The class attributes are the defaults, so that a step is cheap to make."""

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

    def __init__(self, rule: str, mode: Mode) -> None:
        self.rule = rule
        self.mode = mode  # the rule's own: an audit step's changes were undone before the next rule

    @property
    def reasons(self) -> tuple[str, ...]:
        return self.rejections + self.deferrals


@dataclass(slots=True)
class Decision:
    """With `audit` (the whole policy in audit mode), this is what would have happened: see `answer`."""

    draft: Draft
    results: list[RuleResult]
    verdict: Verdict
    reasons: list[str]
    params: dict[str, str | None]  # what to send for `correct`
    env: dict[str, str | None]
    audit: bool = False

    @classmethod
    def of(cls, draft: Draft, results: list[RuleResult], audit: bool = False) -> Decision:
        refusing = [
            step for step in results if (step.rejections or step.deferrals) and step.mode == "enforce"
        ]
        if refusing:
            verdict: Verdict = "reject" if any(step.rejections for step in refusing) else "defer"
            reasons = list(dict.fromkeys(reason for step in refusing for reason in step.reasons))
            return cls(draft, results, verdict, reasons, {}, {}, audit)
        params, env = draft.changed()
        return cls(draft, results, "correct" if params or env else "accept", [], params, env, audit)

    @classmethod
    def refusal(cls, draft: Draft, name: str, verdict: Verdict, reason: str) -> Decision:
        """The decision on a job that no rule saw."""
        step = RuleResult(name, "enforce")
        step.outcome = verdict
        step.rejections, step.deferrals = ((reason,), ()) if verdict == "reject" else ((), (reason,))
        return cls.of(draft, [step])

    @property
    def answer(self) -> Verdict:
        """The verdict that the engine gets."""
        return "accept" if self.audit else self.verdict

    @property
    def notes(self) -> list[str]:
        if self.audit:
            return []
        return [note for step in self.results if step.notes and step.mode == "enforce" for note in step.notes]

    def edits(self) -> list[Edit]:
        """The difference between the job as submitted and as accepted."""
        return edits_of(as_sent(self.draft), self.draft.change_log) if self.verdict == "correct" else []

    def edits_by_rule(self) -> Iterator[tuple[RuleResult, list[Edit]]]:
        draft = as_sent(self.draft)
        for step in self.results:
            length = len(draft.change_log)
            yield step, edits_of(draft, step.changes) if step.changes else []
            if step.mode == "audit":
                draft.roll_back(length)

    def commit(self, facts: Facts) -> Decision:
        """Count an accepted job, once, checking each limit again. The result may be a deferral after all."""
        counting = [step for step in self.results if step.effects]
        if not counting or self.reasons or facts.counters.has_counted(self.draft, facts.now):
            return self
        for step in counting:
            if refusals := tuple(filter(None, (effect.refusal() for effect in step.effects))):
                step.outcome, step.deferrals, step.effects = "defer", step.deferrals + refusals, ()
        if any(step.deferrals and step.mode == "enforce" for step in counting):
            return Decision.of(self.draft, self.results, self.audit)
        for step in counting:
            for effect in step.effects if not step.reasons else ():
                effect.commit()
        facts.counters.mark_counted(self.draft, facts.now)
        return self
