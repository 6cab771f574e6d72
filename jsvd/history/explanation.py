"""A recorded job in words for its submitter: what `jsvd why` prints, and what `qwhy` is answered."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jsvd.history.record import StoredDecision, StoredRuleResult, verdict_of
from jsvd.job.advice import is_lasting
from jsvd.job.dialect import Dialect
from jsvd.job.edits import Edit
from jsvd.job.fields import FIELDS
from jsvd.job.qsub_line import qsub_line
from jsvd.job.reserved import ANNOTATION, client_claim, without
from jsvd.job.resources import Resources
from jsvd.job.text import local_time, show
from jsvd.job.verdicts import REFUSALS
from jsvd.policy.secrets import HIDDEN

_HEADLINES = {
    "accept": "accepted as submitted.",
    "correct": "accepted, with changes.",
    "reject": "rejected.",
    "defer": "deferred; it can be submitted again later.",
    "unanswered": "not answered in time.",
}
_MODES = {"audit": " (in audit mode, so with no effect)", "warn": " (only a warning for now)"}
_CLAIM = "A client JSV on the submit host claims that it did this first, which jsvd cannot confirm:"
_UNANSWERED = (
    "The {} JSV had stopped waiting when jsvd's reply was ready, so no rule had any effect there. "
    "The shim's on_failure setting decided whether the job was taken as it was: qstat or qacct can tell."
)
_RESOURCE_LABELS = {
    "l.h_rt": "the run time limit (-l h_rt)",
    "l.h_vmem": "the memory limit (-l h_vmem)",
    "l.mem_free": "the free memory asked for (-l mem_free)",
}


class Line(NamedTuple):
    """The text may hold a job's control characters."""

    text: str = ""
    outcome: str | None = None  # what the line reports, for a terminal to colour it by


def net_edits(entries: Sequence[StoredDecision], resources: Resources) -> list[Edit]:
    net: dict[str, Edit] = {}
    for entry in entries if verdict_of(entries) == "correct" else ():
        for result, edits in entry.edits_by_rule(resources):
            for edit in edits if result.mode == "enforce" and not entry.audit else ():
                net[edit.field] = net.get(edit.field, edit)._replace(after=edit.after)
    return [edit for edit in net.values() if edit.before != edit.after or edit.after == HIDDEN]


def reasons_of(entries: Sequence[StoredDecision]) -> list[str]:
    return list(dict.fromkeys(reason for result in entries[-1].enforced() for reason in result.reasons))


def _describe_edit(edit: Edit, dialect: Dialect) -> str:
    name, _, key = edit.field.partition(".")
    field = FIELDS[name]
    what = _RESOURCE_LABELS.get(edit.field) or field.label.format(key) or name
    if field.option and not (name == "binding" and dialect.binding_options):  # then qsub has no -binding
        what += f" ({field.option})"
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


def _rule_lines(result: StoredRuleResult, edits: list[str], audit: bool, refused: bool) -> Iterator[Line]:
    """What one rule did. An edit had no effect in `audit` mode, or if the job was `refused`."""
    would = "would have " if audit or refused else ""
    for edit in edits:
        yield Line(f"  {would}{edit}")
    would = "would have " * audit
    for reason in result.reasons:
        verb = {"reject": "rejected", "defer": "deferred"}.get(result.outcome, "refused")
        yield Line(f"  {would}{verb} the job: {reason}", None if audit else result.outcome)
    if result.outcome == "accept":
        yield Line(f"  {would}exempted the job from the rules after it")
    if result.outcome == "error" and (result.error or not result.reasons):
        skipped = "" if result.reasons else ", and was skipped"
        yield Line(f"  failed{skipped}{f': {result.error}' if result.error else ''}", "failed")
    for text in (*(f"notes: {note}" for note in result.notes), *result.details):
        yield Line(f"  {text}")


def _headline(entries: Sequence[StoredDecision], trial: bool) -> Line:
    last, verdict = entries[-1], verdict_of(entries)
    name = last.params.get("N", "")[:100]
    title = f'The job "{name}"' if trial or last.job_id is None else f'Job {last.job_id} ("{name}")'
    words = _HEADLINES[verdict]
    if verdict == "defer" and is_lasting(reasons_of(entries)):
        words = "refused, because a rule failed."
    elif verdict == "accept" and client_claim(entries[0].params):
        words = "accepted as the client JSV passed it on."
    return Line(f"{title} {'would be' if trial else 'was'} {words}", verdict)


def explain(entries: Sequence[StoredDecision], resources: Resources, trial: bool = False) -> Iterator[Line]:
    """`trial` is for a job that was only checked, and not submitted."""
    first, last, verdict = entries[0], entries[-1], verdict_of(entries)
    claim = client_claim(first.params)
    yield _headline(entries, trial)
    if trial:
        yield Line(f"It was not submitted. The {last.params['CONTEXT']} JSV checked it as:")
    else:
        yield Line(f"Submitted by {first.params['USER']} at {local_time(first.time)}, as:")
    yield Line(f"  {qsub_line(without(first.params, ANNOTATION) if claim else first.params, first.env)}")
    if not last.whole:
        yield Line("  (The job was too large to be kept whole.)")
    if claim:
        yield from (Line(), Line(_CLAIM), *(Line(f"  {part}") for part in claim[:1000].split(" | ")))
    for entry in entries:
        for result, edits in entry.edits_by_rule(resources):
            mode = "audit" if entry.audit else result.mode
            described = [_describe_edit(edit, entry.dialect) for edit in edits]
            if lines := list(_rule_lines(result, described, mode != "enforce", verdict in REFUSALS)):
                who = "The cluster's drain" if result.rule == "(drain)" else f"Rule {result.rule}"
                where = f", in the {entry.params['CONTEXT']} JSV" * (len(entries) > 1)
                yield Line()
                yield Line(f"{who}{where}{_MODES.get(mode, '')}:")
                yield from lines
    yield Line()
    if not last.answered:
        yield Line(_UNANSWERED.format(last.params["CONTEXT"]))
    elif last.params["CONTEXT"] == "client" and verdict not in REFUSALS:
        yield Line("It was checked before it reached Grid Engine, so its job id is not known here.")
    yield Line(f"Policy revision {last.revision}.")


def was_queued(entries: Sequence[StoredDecision]) -> bool:
    """Whether the job has a present state to show."""
    return entries[-1].job_id is not None and verdict_of(entries) in ("accept", "correct")


def state_lines(sentences: Sequence[str], read_at: float) -> list[Line]:
    return [Line(), Line(f"Its state at {local_time(read_at)}:"), *(Line(f"  {one}") for one in sentences)]
