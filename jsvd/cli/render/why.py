"""A recorded job, in words for its submitter and as JSON."""

from collections.abc import Iterator, Sequence
from typing import Any

from jsvd.cli.render.output import COLOURS, edit_json, iso_time, local_time, say
from jsvd.history.record import StoredDecision, StoredRuleResult, verdict_of
from jsvd.job.edits import Edit
from jsvd.job.fields import FIELDS
from jsvd.job.qsub_line import qsub_line
from jsvd.job.resources import Resources
from jsvd.job.text import show
from jsvd.job.verdicts import REFUSALS
from jsvd.policy.secrets import HIDDEN

_HEADLINES = {
    "accept": "was accepted as submitted.",
    "correct": "was accepted, with changes.",
    "reject": "was rejected.",
    "defer": "was turned away for the time being; it can be submitted again later.",
}
_RESOURCE_LABELS = {
    "l.h_rt": "the run time limit (-l h_rt)",
    "l.h_vmem": "the memory limit (-l h_vmem)",
    "l.mem_free": "the free memory asked for (-l mem_free)",
}


def _net_edits(entries: Sequence[StoredDecision], resources: Resources) -> list[Edit]:
    net: dict[str, Edit] = {}
    for entry in entries if verdict_of(entries) == "correct" else ():
        for part, edits in entry.edits_by_rule(resources):
            for edit in edits if part.mode == "enforce" and not entry.audit else ():
                net[edit.field] = net.get(edit.field, edit)._replace(after=edit.after)
    return [edit for edit in net.values() if edit.before != edit.after or edit.after == HIDDEN]


def _reasons(entries: Sequence[StoredDecision]) -> list[str]:
    return list(dict.fromkeys(reason for part in entries[-1].enforced() for reason in part.reasons))


def summary(entries: Sequence[StoredDecision], resources: Resources) -> str:
    """One line: the reasons, or the edits; then what audit mode held back."""
    edits = [_brief(edit) for edit in _net_edits(entries, resources)]
    audited = {
        f"(audit: {part.rule} would {part.outcome})": None
        for entry in entries
        for part in entry.results
        if (entry.audit or part.mode == "audit") and part.outcome in ("correct", *REFUSALS)
    }
    return " ".join(filter(None, [*_reasons(entries), ", ".join(edits), *audited]))


def _brief(edit: Edit) -> str:
    if edit.after in (None, ()):
        return f"{edit.field} removed"
    return f"{edit.field} set" if edit.after == HIDDEN else f"{edit.field}={show(edit.after)}"


def _deed(edit: Edit) -> str:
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
    return (
        f"set {what} to {after}" if edit.before in (None, ()) else f"changed {what} from {before} to {after}"
    )


def _lines(
    part: StoredRuleResult, edits: list[Edit], trial: bool, refused: bool
) -> Iterator[tuple[str, str | None]]:
    """`trial` is for a rule in audit mode; the edits of a `refused` job came to nothing as well."""
    would = "would have " if trial or refused else ""
    for edit in edits:
        yield f"{would}{_deed(edit)}", None
    would = "would have " * trial
    for reason in part.reasons:
        verb = {"reject": "rejected", "defer": "deferred"}.get(part.outcome, "refused")
        yield f"{would}{verb} the job: {reason}", None if trial else COLOURS[part.outcome]
    if part.outcome == "accept":
        yield f"{would}exempted the job from the rules after it", None
    if part.outcome == "error" and (part.error or not part.reasons):
        skipped = "" if part.reasons else ", and was skipped"
        yield f"failed{skipped}{f': {part.error}' if part.error else ''}", "yellow"
    for text in (*(f"notes: {note}" for note in part.notes), *part.details):
        yield text, None


def print_job(entries: Sequence[StoredDecision], resources: Resources) -> None:
    first, last, verdict = entries[0], entries[-1], verdict_of(entries)
    name = last.params.get("N", "")[:100]
    title = f'The job "{name}"' if last.job_id is None else f'Job {last.job_id} ("{name}")'
    say(f"{title} {_HEADLINES[verdict]}", COLOURS[verdict])
    say(f"Submitted by {first.params['USER']} at {local_time(first.time)}, as:")
    say(f"  {qsub_line(first.params, first.env)}")
    if not last.whole:
        say("  (The job was too large to be kept whole.)")
    for entry in entries:
        for part, edits in entry.edits_by_rule(resources):
            trial = entry.audit or part.mode == "audit"
            if lines := list(_lines(part, edits, trial, verdict in REFUSALS)):
                who = "The cluster's drain" if part.rule == "(drain)" else f"Rule {part.rule}"
                where = f", in the {entry.params['CONTEXT']} JSV" * (len(entries) > 1)
                say()
                say(f"{who}{where}{' (on trial, with no effect)' * trial}:")
                for text, colour in lines:
                    say(f"  {text}", colour)
    say()
    if last.params["CONTEXT"] == "client" and verdict not in REFUSALS:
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
                "name": part.rule,
                "side": entry.params["CONTEXT"],
                "mode": "audit" if entry.audit else part.mode,
                "outcome": part.outcome,
                "edits": list(map(edit_json, edits)),
                **{key: getattr(part, key) for key in ("reasons", "notes", "details", "error")},
            }
            for entry in entries
            for part, edits in entry.edits_by_rule(resources)
        ],
        "qsub": qsub_line(first.params, first.env),
        "params": first.params,
        "env": first.env,
        "groups": first.groups,
        "whole": last.whole,
    }
