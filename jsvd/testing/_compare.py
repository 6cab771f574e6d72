"""How an outcome differs from what its case expects, in lines for a person."""

from collections.abc import Iterator
from datetime import date, datetime
from typing import Any

from jsvd.expression.meaning import as_time
from jsvd.job.edits import read_path
from jsvd.job.text import show
from jsvd.testing._site import Outcome
from jsvd.testing._table import Case


def differences(case: Case, outcome: Outcome) -> list[str]:
    found = list(_verdict(case, outcome))
    if not found and (case.edits or case.removed):
        found += _edits(case, outcome)
    for text in case.notes:
        if not any(text in note for note in outcome.notes):
            found.append(f"notes: expected {text!r} in: {' | '.join(outcome.notes) or '(none)'}")
    for name, expected in case.rules.items():
        if (got := outcome.rules.get(name, "unreached")) != expected:
            found.append(f"rule {name}: expected {expected}, got {got}")
    # A rule that crashes also defers, so a case that expects a deferral could pass for the wrong cause.
    outages = [f"the {name} lookup" for name, state in case.lookup.items() if state.age or not state.loaded]
    for name, error in outcome.errors.items():
        if case.rules.get(name) != "error" and not error.startswith(tuple(outages)):
            found.append(f"rule {name} failed: {error}")
    if not found and case.second_pass and outcome.verdict == "correct":
        found += _second_pass(outcome.again())
    return found


def _verdict(case: Case, outcome: Outcome) -> Iterator[str]:
    if outcome.verdict != case.verdict:
        yield f"verdict: expected {case.verdict}, got {outcome.verdict}"
        yield from _rule_actions(outcome)
    elif missing := [text for text in case.reasons if text not in outcome.message]:
        yield f"reasons: expected {', '.join(map(repr, missing))} in: {outcome.message}"


def _rule_actions(outcome: Outcome) -> Iterator[str]:
    for result, edits in outcome._decision.edits_by_rule():
        actions = result.reasons if outcome.reasons else edits
        yield from (f"  rule {result.rule}: {action}" for action in actions if result.mode == "enforce")


def _edits(case: Case, outcome: Outcome) -> Iterator[str]:
    shortcuts = outcome.job._draft.resources.shortcuts
    expected = {}
    for path, value in (case.edits | dict.fromkeys(case.removed)).items():
        field, _, key = path.partition(".")
        expected[f"{field}.{shortcuts.get(key, key)}" if field in ("l", "soft") else path] = value
    by_rule = outcome._decision.edits_by_rule()
    authors = {edit.field: one.rule for one, edits in by_rule if one.mode == "enforce" for edit in edits}
    for path in expected | outcome.edits:
        got = read_path(outcome.job, path)
        actual = f"{show(got)} ({f'rule {authors[path]}' if path in outcome.edits else 'unchanged'})"
        if path not in expected:
            if not case.other_edits:
                yield f"{path}: expected no change, got {actual}"
        elif expected[path] is None:
            if path not in outcome.edits or got not in (None, (), False):
                yield f"{path}: expected its removal, got {actual}"
        elif not _same(got, expected[path]):
            yield f"{path}: expected {show(expected[path])}, got {actual}"


def _same(got: Any, expected: Any) -> bool:
    """Amounts compare as numbers, and lists of names in any order."""
    if isinstance(got, tuple):
        names = expected if isinstance(expected, list) else str(expected).replace(", ", ",").split(",")
        return sorted(got) == sorted(map(show, names))
    if isinstance(got, datetime) and isinstance(expected, str | date):
        try:
            return got == as_time(expected)
        except ValueError:
            return False
    return got is not None and (got in (expected, show(expected)) or show(got) == show(expected))


def _second_pass(again: Outcome) -> Iterator[str]:
    if again.verdict != "accept":
        yield f"second pass: the corrected job, submitted again, gets {again.verdict}"
        yield from _rule_actions(again)
        yield "  (A job can pass a client and a server JSV. To allow this, set second_pass = false.)"
