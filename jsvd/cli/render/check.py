"""What `jsvd check` prints: a decision rule by rule, as text or as JSON."""

from typing import Any

import click

from jsvd.cli.render.output import COLOURS, edit_json, say
from jsvd.job.edits import Edit
from jsvd.job.text import printable
from jsvd.policy.decision import Decision, RuleResult
from jsvd.policy.policy import Policy
from jsvd.protocol.encode import refusal_text

_HEADLINES = {
    "accept": "ACCEPT: the job is taken as it is.",
    "correct": "CORRECT: the job is taken with these changes.",
    "reject": "REJECT: the submitter reads:",
    "defer": "DEFER: the submitter reads:",
}
_WORDS = {"unmatched": "does not apply", "unchanged": "no change", "unreached": "not reached"}


def _rule_results(decision: Decision, policy: Policy) -> list[tuple[RuleResult, list[Edit]]]:
    results = list(decision.edits_by_rule())
    for rule in policy.rules[len(results) :]:
        results.append((result := RuleResult(rule.name, rule.mode), []))
        result.outcome = "unreached"
    return results


def print_decision(decision: Decision, policy: Policy) -> None:
    width = min(32, max((len(rule.name) for rule in policy.rules), default=0))
    for result, edits in _rule_results(decision, policy):
        word = _WORDS.get(result.outcome, result.outcome)
        if result.mode != "enforce" and result.outcome not in (*_WORDS, "excepted"):
            word = f"{word} ({result.mode}: not carried out)"
        styled = click.style(word, fg=COLOURS.get(result.outcome), dim=result.outcome in _WORDS)
        click.echo(f"{printable(result.rule):{width}}  {styled}")
        lines = [*map(str, edits), *result.reasons, *([f"error: {result.error}"] if result.error else [])]
        notes = [f"note: {text}" for text in result.notes + result.logs]
        lines += [*result.traceback.splitlines(), *notes, *result.details]
        for line in lines:
            say(f"{'':{width}}    {line}")
    if policy.rules:
        say()
    if decision.audit:
        say("The policy is in audit mode, so the job is taken as it is. If it were enforced:")
    say(_HEADLINES[decision.verdict], COLOURS[decision.verdict])
    if decision.reasons:
        say(f"  {refusal_text(decision.verdict, decision.reasons)}")
    for edit in decision.edits():
        say(f"  {edit}")


def decision_json(decision: Decision, policy: Policy) -> dict[str, Any]:
    edits_json = list(map(edit_json, decision.edits()))
    found = {"verdict": decision.verdict, "reasons": decision.reasons, "edits": edits_json}
    rules = [
        {
            "name": result.rule,
            "mode": result.mode,
            "outcome": result.outcome,
            "edits": list(map(edit_json, edits)),
            "reasons": result.reasons,
            "notes": result.notes + result.logs,
            "details": result.details,
            "error": result.error,
        }
        for result, edits in _rule_results(decision, policy)
    ]
    if decision.audit:
        return {"verdict": "accept", "reasons": [], "edits": [], "if_enforced": found, "rules": rules}
    return {**found, "rules": rules}
