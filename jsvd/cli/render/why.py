"""What `jsvd why` prints: a recorded job, in words for its submitter or as JSON."""

from collections.abc import Iterator, Sequence
from typing import Any

from jsvd.cli.render.output import COLOURS, PAST_TENSE, edit_json, iso_time, local_time, say
from jsvd.history.record import StoredDecision, StoredRuleResult, verdict_of
from jsvd.job.advice import is_lasting
from jsvd.job.edits import Edit
from jsvd.job.fields import FIELDS
from jsvd.job.qsub_line import qsub_line
from jsvd.job.resources import Resources
from jsvd.job.text import show
from jsvd.job.verdicts import REFUSALS
from jsvd.policy.secrets import HIDDEN

OUTCOME_WORDS = {**PAST_TENSE, "unanswered": "unanswered"}
OUTCOME_COLOURS = {**COLOURS, "unanswered": "yellow"}
_HEADLINES = {
    "accept": "was accepted as submitted.",
    "correct": "was accepted, with changes.",
    "reject": "was rejected.",
    "defer": "was deferred; it can be submitted again later.",
    "unanswered": "was not answered in time.",
}
_UNANSWERED = (
    "The {} JSV had stopped waiting when jsvd's reply was ready, so no rule had any effect there. "
    "The shim's on_failure setting decided whether the job was taken as it was: qstat or qacct can tell."
)
_RESOURCE_LABELS = {
    "l.h_rt": "the run time limit (-l h_rt)",
    "l.h_vmem": "the memory limit (-l h_vmem)",
    "l.mem_free": "the free memory asked for (-l mem_free)",
}


def _net_edits(entries: Sequence[StoredDecision], resources: Resources) -> list[Edit]:
    net: dict[str, Edit] = {}
    for entry in entries if verdict_of(entries) == "correct" else ():
        for result, edits in entry.edits_by_rule(resources):
            for edit in edits if result.mode == "enforce" and not entry.audit else ():
                net[edit.field] = net.get(edit.field, edit)._replace(after=edit.after)
    return [edit for edit in net.values() if edit.before != edit.after or edit.after == HIDDEN]


def _reasons(entries: Sequence[StoredDecision]) -> list[str]:
    return list(dict.fromkeys(reason for result in entries[-1].enforced() for reason in result.reasons))


def summary(entries: Sequence[StoredDecision], resources: Resources) -> str:
    """One line: the reasons, or the edits; then what rules in audit mode would have done."""
    edits = [_brief(edit) for edit in _net_edits(entries, resources)]
    audited = {
        f"(audit: {result.rule} would {result.outcome})": None
        for entry in entries
        for result in entry.results
        if (entry.audit or result.mode == "audit") and result.outcome in ("correct", *REFUSALS)
    }
    return " ".join(filter(None, [*_reasons(entries), ", ".join(edits), *audited]))


def _brief(edit: Edit) -> str:
    if edit.after in (None, ()):
        return f"{edit.field} removed"
    return f"{edit.field} set" if edit.after == HIDDEN else f"{edit.field}={show(edit.after)}"


def _describe_edit(edit: Edit) -> str:
    name, _, key = edit.field.partition(".")
    field = FIELDS[name]
    what = _RESOURCE_LABELS.get(edit.field) or field.label.format(key) or name
    what += f" ({field.option})" if field.option else ""
    before, after = show(edit.before), show(edit.after)
    if isinstance(edit.after, bool) and not key:
        return f"turned {'on' if edit.after else 'off'} {what}"
    if edit.after in (None, ()):
        return f"removed {what}" if before == HIDDEN else f"removed {what}, which was {before}"
    if edit.after == HIDDEN:
        return f"{'set' if edit.before is None else 'changed'} {what}; its value is not kept"
    if edit.before in (None, ()):
        return f"set {what} to {after}"
    return f"changed {what} from {before} to {after}"


def _lines(
    result: StoredRuleResult, edits: list[Edit], audit: bool, refused: bool
) -> Iterator[tuple[str, str | None]]:
    """What one rule did, with colours. An edit had no effect in `audit` mode, or if the job was `refused`."""
    would = "would have " if audit or refused else ""
    for edit in edits:
        yield f"{would}{_describe_edit(edit)}", None
    would = "would have " * audit
    for reason in result.reasons:
        verb = {"reject": "rejected", "defer": "deferred"}.get(result.outcome, "refused")
        yield f"{would}{verb} the job: {reason}", None if audit else COLOURS[result.outcome]
    if result.outcome == "accept":
        yield f"{would}exempted the job from the rules after it", None
    if result.outcome == "error" and (result.error or not result.reasons):
        skipped = "" if result.reasons else ", and was skipped"
        yield f"failed{skipped}{f': {result.error}' if result.error else ''}", "yellow"
    for text in (*(f"notes: {note}" for note in result.notes), *result.details):
        yield text, None


def print_job(entries: Sequence[StoredDecision], resources: Resources) -> None:
    first, last, verdict = entries[0], entries[-1], verdict_of(entries)
    name = last.params.get("N", "")[:100]
    title = f'The job "{name}"' if last.job_id is None else f'Job {last.job_id} ("{name}")'
    lasting = verdict == "defer" and is_lasting(_reasons(entries))
    headline = "was refused, because a rule failed." if lasting else _HEADLINES[verdict]
    say(f"{title} {headline}", OUTCOME_COLOURS[verdict])
    say(f"Submitted by {first.params['USER']} at {local_time(first.time)}, as:")
    say(f"  {qsub_line(first.params, first.env)}")
    if not last.whole:
        say("  (The job was too large to be kept whole.)")
    for entry in entries:
        for result, edits in entry.edits_by_rule(resources):
            audit = entry.audit or result.mode == "audit"
            if lines := list(_lines(result, edits, audit, verdict in REFUSALS)):
                who = "The cluster's drain" if result.rule == "(drain)" else f"Rule {result.rule}"
                where = f", in the {entry.params['CONTEXT']} JSV" * (len(entries) > 1)
                say()
                say(f"{who}{where}{' (in audit mode, so with no effect)' * audit}:")
                for text, colour in lines:
                    say(f"  {text}", colour)
    say()
    if not last.answered:
        say(_UNANSWERED.format(last.params["CONTEXT"]))
    elif last.params["CONTEXT"] == "client" and verdict not in REFUSALS:
        say("It was checked before it reached Grid Engine, so its job id is not known here.")
    say(f"Policy revision {last.revision}.")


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
        "reasons": _reasons(entries),
        "edits": list(map(edit_json, _net_edits(entries, resources))),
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
    }
