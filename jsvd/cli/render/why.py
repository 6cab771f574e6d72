"""What `jsvd why` and `jsvd log` print of a recorded job: its explanation, a summary, or JSON."""

from collections.abc import Iterable, Sequence
from typing import Any

from jsvd.cli.render.output import COLOURS, PAST_TENSE, edit_json, iso_time, say
from jsvd.history.explanation import Line, net_edits, reasons_of
from jsvd.history.record import StoredDecision, verdict_of
from jsvd.job.edits import Edit
from jsvd.job.qsub_line import qsub_line
from jsvd.job.reserved import client_claim
from jsvd.job.resources import Resources
from jsvd.job.text import show
from jsvd.job.verdicts import REFUSALS
from jsvd.policy.secrets import HIDDEN

OUTCOME_WORDS = {**PAST_TENSE, "unanswered": "unanswered"}
OUTCOME_COLOURS = {**COLOURS, "unanswered": "yellow"}
_LINE_COLOURS = {**OUTCOME_COLOURS, "failed": "yellow"}


def print_lines(lines: Iterable[Line]) -> None:
    for text, outcome in lines:
        say(text, outcome and _LINE_COLOURS[outcome])


def summary(entries: Sequence[StoredDecision], resources: Resources) -> str:
    """One line: the reasons, or the edits; then what rules in audit mode would have done."""
    edits = [_brief(edit) for edit in net_edits(entries, resources)]
    audited = {
        f"({'audit' if entry.audit else result.mode}: {result.rule} would {result.outcome})": None
        for entry in entries
        for result in entry.results
        if (entry.audit or result.mode != "enforce") and result.outcome in ("correct", *REFUSALS)
    }
    return " ".join(filter(None, [*reasons_of(entries), ", ".join(edits), *audited]))


def _brief(edit: Edit) -> str:
    if edit.after in (None, ()):
        return f"{edit.field} removed"
    return f"{edit.field} set" if edit.after == HIDDEN else f"{edit.field}={show(edit.after)}"


def job_json(entries: Sequence[StoredDecision], resources: Resources) -> dict[str, Any]:
    first, last = entries[0], entries[-1]
    return {
        "time": iso_time(first.time),
        "job_id": last.job_id,
        "user": last.params["USER"],
        "name": last.params.get("N"),
        "sides": [entry.params["CONTEXT"] for entry in entries],
        "revision": last.revision,
        "verdict": verdict_of(entries),
        "reasons": reasons_of(entries),
        "edits": list(map(edit_json, net_edits(entries, resources))),
        "rules": [
            {
                "name": result.rule,
                "side": entry.params["CONTEXT"],
                "mode": "audit" if entry.audit else result.mode,
                "outcome": result.outcome,
                "edits": list(map(edit_json, edits)),
                **{key: getattr(result, key) for key in ("reasons", "notes", "details", "error")},
            }
            for entry in entries
            for result, edits in entry.edits_by_rule(resources)
        ],
        "qsub": qsub_line(first.params, first.env),
        "params": first.params,
        "env": first.env,
        "groups": first.groups,
        "whole": last.whole,
        "client_claim": client_claim(first.params),
    }
