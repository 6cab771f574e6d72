"""What the daemon's log says of a decision."""

import logging
from collections.abc import Iterator

from jsvd.job.edits import Edit
from jsvd.policy.decision import Decision, RuleResult
from jsvd.policy.policy import Policy
from jsvd.policy.secrets import HIDDEN

_DONE = {"reject": "rejected", "defer": "deferred"}

_log = logging.getLogger("jsvd")


def log_decision(decision: Decision, policy: Policy) -> None:
    """Refusals, errors, notes, and what audit mode held back. An ordinary accepted job leaves no line."""
    for step in decision.results:
        if step.mode == "audit" or step.notes or step.logs or step.error:
            break
    else:
        if not decision.reasons and not (decision.audit and decision.verdict != "accept"):
            return
    for level, text in _lines(decision, policy):
        sent = decision.draft.sent
        job = f"job {sent['JOB_ID']}" if "JOB_ID" in sent else f"{sent['CONTEXT']} job"
        _log.log(level, "%s of %s: %s", job, sent["USER"], policy.secrets.hide_in(text, decision.draft))


def _lines(decision: Decision, policy: Policy) -> Iterator[tuple[int, str]]:
    audited = any(step.changes and step.mode == "audit" for step in decision.results)
    steps = decision.edits_by_rule() if audited else ((step, list[Edit]()) for step in decision.results)
    for step, edits in steps:
        for text in (*step.notes, *step.logs):
            yield logging.INFO, f"rule {step.rule}: {text}"
        if step.error:
            yield logging.ERROR, f"rule {step.rule} failed: {step.error}"
            yield from ((logging.ERROR, line) for line in step.traceback.splitlines())
        elif step.mode == "audit" and step.outcome != "unchanged":
            yield logging.INFO, f"audit: rule {step.rule} would {_deed(step, edits, policy)}"
    if decision.reasons:
        verb = f"audit: the policy would {decision.verdict}" if decision.audit else _DONE[decision.verdict]
        yield logging.INFO, f"{verb}: {' '.join(decision.reasons)}"
    elif decision.audit and decision.verdict == "correct":
        yield logging.INFO, f"audit: the policy would correct: {_edits(decision.edits(), policy)}"


def _deed(step: RuleResult, edits: list[Edit], policy: Policy) -> str:
    return f"{step.outcome}: {' '.join(step.reasons) or _edits(edits, policy) or 'skipping the rules below'}"


def _edits(edits: list[Edit], policy: Policy) -> str:
    def shown(edit: Edit) -> Edit:
        secret = edit.field.startswith("env.") and not policy.secrets.is_visible(edit.field[4:])
        return (
            Edit(edit.field, *(None if value is None else HIDDEN for value in edit[1:])) if secret else edit
        )

    return "; ".join(str(shown(edit)) for edit in edits)
