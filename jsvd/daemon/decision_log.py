"""What the daemon's log says of a decision."""

import logging
from collections.abc import Iterator

from jsvd.job.edits import Edit
from jsvd.policy.decision import Decision, RuleResult
from jsvd.policy.policy import Policy
from jsvd.policy.secrets import HIDDEN

_VERBS = {"reject": "rejected", "defer": "deferred"}

_log = logging.getLogger("jsvd")


def log_decision(decision: Decision, policy: Policy) -> None:
    """Log refusals, errors, notes, and what audit mode would have done. Other jobs leave no line."""
    for result in decision.results:
        if result.mode == "audit" or result.notes or result.logs or result.error:
            break
    else:
        if not decision.reasons and not (decision.audit and decision.verdict != "accept"):
            return
    for level, text in _lines(decision, policy):
        sent = decision.draft.sent
        job = f"job {sent['JOB_ID']}" if "JOB_ID" in sent else f"{sent['CONTEXT']} job"
        _log.log(level, "%s of %s: %s", job, sent["USER"], policy.secrets.hide_in(text, decision.draft))


def _lines(decision: Decision, policy: Policy) -> Iterator[tuple[int, str]]:
    # Edits are slow to work out for each rule, and are logged only for a rule in audit mode.
    audited = any(result.changes and result.mode == "audit" for result in decision.results)
    pairs = decision.edits_by_rule() if audited else ((result, list[Edit]()) for result in decision.results)
    for result, edits in pairs:
        for text in (*result.notes, *result.logs):
            yield logging.INFO, f"rule {result.rule}: {text}"
        if result.error:
            yield logging.ERROR, f"rule {result.rule} failed: {result.error}"
            yield from ((logging.ERROR, line) for line in result.traceback.splitlines())
        elif result.mode == "audit" and result.outcome != "unchanged":
            yield logging.INFO, f"audit: rule {result.rule} would {_action(result, edits, policy)}"
    if decision.reasons:
        verb = f"audit: the policy would {decision.verdict}" if decision.audit else _VERBS[decision.verdict]
        yield logging.INFO, f"{verb}: {' '.join(decision.reasons)}"
    elif decision.audit and decision.verdict == "correct":
        yield logging.INFO, f"audit: the policy would correct: {_edits(decision.edits(), policy)}"


def _action(result: RuleResult, edits: list[Edit], policy: Policy) -> str:
    detail = " ".join(result.reasons) or _edits(edits, policy) or "skipping the rules below"
    return f"{result.outcome}: {detail}"


def _edits(edits: list[Edit], policy: Policy) -> str:
    def shown(edit: Edit) -> Edit:
        if not edit.field.startswith("env.") or policy.secrets.is_visible(edit.field[4:]):
            return edit
        return Edit(edit.field, *(None if value is None else HIDDEN for value in edit[1:]))

    return "; ".join(str(shown(edit)) for edit in edits)
