"""A decision, as text for a person and as JSON."""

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


def _rule_steps(decision: Decision, policy: Policy) -> list[tuple[RuleResult, list[Edit]]]:
    steps = list(decision.edits_by_rule())
    for rule in policy.rules[len(steps) :]:
        steps.append((step := RuleResult(rule.name, rule.mode), []))
        step.outcome = "unreached"
    return steps


def print_decision(decision: Decision, policy: Policy) -> None:
    width = min(32, max((len(rule.name) for rule in policy.rules), default=0))
    for step, edits in _rule_steps(decision, policy):
        word = _WORDS.get(step.outcome, step.outcome)
        if step.mode == "audit" and step.outcome not in _WORDS:
            word = f"{word} (audit: not carried out)"
        styled = click.style(word, fg=COLOURS.get(step.outcome), dim=step.outcome in _WORDS)
        click.echo(f"{printable(step.rule):{width}}  {styled}")
        lines = [*map(str, edits), *step.reasons, *([f"error: {step.error}"] if step.error else [])]
        lines += [
            *step.traceback.splitlines(),
            *(f"note: {text}" for text in step.notes + step.logs),
            *step.details,
        ]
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
    found = {
        "verdict": decision.verdict,
        "reasons": decision.reasons,
        "edits": list(map(edit_json, decision.edits())),
    }
    rules = [
        {
            "name": step.rule,
            "mode": step.mode,
            "outcome": step.outcome,
            "edits": list(map(edit_json, edits)),
            "reasons": step.reasons,
            "notes": step.notes + step.logs,
            "details": step.details,
            "error": step.error,
        }
        for step, edits in _rule_steps(decision, policy)
    ]
    answer = (
        {"verdict": "accept", "reasons": [], "edits": [], "if_enforced": found} if decision.audit else found
    )
    return {**answer, "rules": rules}
