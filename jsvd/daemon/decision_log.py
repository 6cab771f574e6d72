"""What the daemon's log says of a decision."""

import itertools
import logging
from collections import Counter
from collections.abc import Iterable, Iterator

from jsvd.daemon.log_handler import LINE_LIMIT
from jsvd.job.edits import Edit
from jsvd.job.text import counted
from jsvd.policy.decision import Decision, RuleResult
from jsvd.policy.policy import Policy
from jsvd.policy.secrets import HIDDEN

_MAX_LINES = 200
_TEXT_LIMIT = 2 * LINE_LIMIT
_UNANSWERED = "not answered in time: the shim had stopped waiting, so its on_failure applied"
_VERBS = {"reject": "rejected", "defer": "deferred"}

_log = logging.getLogger("jsvd")


def log_decision(decision: Decision, policy: Policy) -> None:
    """Log refusals, errors, notes, and what audit or warn mode would have done. Other jobs leave no line."""
    for result in decision.results:
        if result.mode != "enforce" or result.notes or result.logs or result.error:
            break
    else:
        if not decision.reasons and not (decision.audit and decision.verdict != "accept"):
            return
    _write(_lines(decision, policy), decision, policy)


def log_unanswered(decision: Decision, policy: Policy) -> None:
    """What the rules decided had no effect. But a rule that failed may be why the reply was late."""
    errors = (line for result in decision.results for line in _errors(result))
    _write(itertools.chain(errors, [(logging.WARNING, _UNANSWERED)]), decision, policy)


def _write(lines: Iterable[tuple[int, str]], decision: Decision, policy: Policy) -> None:
    """Log at most _MAX_LINES of each level, so that notes cannot crowd out errors; and the last line."""
    sent, hide = decision.draft.sent, policy.secrets.hider(decision.draft, with_edits=True)
    job = f"job {sent['JOB_ID'][:20]}" if "JOB_ID" in sent else f"{sent['CONTEXT']} job"
    kept: list[tuple[int, str]] = []
    counts, left_out, line = Counter[int](), 0, None
    for line in lines:
        counts[line[0]] += 1
        if counts[line[0]] <= _MAX_LINES:
            kept.append(line)
        else:
            left_out += 1
    if line and line is not kept[-1]:
        kept.append(line)
        left_out -= 1
    if left_out:
        kept.insert(-1, (logging.INFO, f"{counted(left_out, 'more line', commas=True)} left out"))
    for level, text in kept:
        _log.log(level, "%s of %s: %s", job, sent["USER"][:200], hide.in_start(text, LINE_LIMIT))


def _errors(result: RuleResult) -> Iterator[tuple[int, str]]:
    if result.error:
        yield logging.ERROR, f"rule {result.rule} failed: {result.error}"
        yield from ((logging.ERROR, line) for line in result.traceback.splitlines())


def _joined(texts: Iterable[str], separator: str = " ") -> str:
    """Only as much as can be logged, and enough more that a secret which is cut here is never shown."""
    taken, room = [], _TEXT_LIMIT
    for text in texts:
        taken.append(text[:room])
        if (room := room - len(text) - len(separator)) <= 0:
            break
    return separator.join(taken)


def _lines(decision: Decision, policy: Policy) -> Iterator[tuple[int, str]]:
    # Edits are slow to work out for each rule, and are logged only for a rule that is not enforced.
    audited = any(result.changes and result.mode != "enforce" for result in decision.results)
    pairs = decision.edits_by_rule() if audited else ((result, list[Edit]()) for result in decision.results)
    for result, edits in pairs:
        for text in (*result.notes, *result.logs):
            yield logging.INFO, f"rule {result.rule}: {text[:_TEXT_LIMIT]}"
        if result.error:
            yield from _errors(result)
        elif result.mode == "audit" and result.outcome not in ("unchanged", "excepted"):
            yield logging.INFO, f"audit: rule {result.rule} would {_action(result, edits, policy)}"
        elif result.mode == "warn" and result.outcome in ("correct", "accept"):  # a refusal became a note
            yield logging.INFO, f"warn: rule {result.rule} would {_action(result, edits, policy)}"
    if decision.reasons:
        verb = f"audit: the policy would {decision.verdict}" if decision.audit else _VERBS[decision.verdict]
        yield logging.INFO, f"{verb}: {_joined(decision.reasons)}"
    elif decision.audit and decision.verdict == "correct":
        yield logging.INFO, f"audit: the policy would correct: {_edits(decision.edits(), policy)}"


def _action(result: RuleResult, edits: list[Edit], policy: Policy) -> str:
    detail = _joined(result.reasons) or _edits(edits, policy) or "skipping the rules below"
    return f"{result.outcome}: {detail}"


def _edits(edits: list[Edit], policy: Policy) -> str:
    def shown(edit: Edit) -> Edit:
        if not edit.field.startswith("env.") or policy.secrets.is_visible(edit.field[4:]):
            return edit
        return Edit(edit.field, *(None if value is None else HIDDEN for value in edit[1:]))

    return _joined((str(shown(edit)) for edit in edits), "; ")
