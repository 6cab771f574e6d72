"""Compares a queued job with its record in the history: what qalter changed, and what the policy had."""

import contextlib
import shlex
from collections.abc import Collection, Sequence

from jsvd.history.record import StoredDecision
from jsvd.job.draft import READERS, Change, Draft
from jsvd.job.edits import Edit, edits_of
from jsvd.job.fields import FIELDS
from jsvd.job.reserved import ANNOTATION
from jsvd.job.resources import Resources
from jsvd.policy.secrets import HIDDEN
from jsvd.queued.queued_job import SHOWN_FIELDS, QueuedJob

SAME_JOB_SECONDS = 60
"""Job ids are used again, so a record must also be this close to the job's submission time."""

_TABLES = {"l_hard": "l", "master_l_hard": "l", "slave_l_hard": "l", "l_soft": "soft", "ac": "ac"}
_RESTORABLE = ("l_hard", "q_hard", "P", "A", "N", "p", "js")  # by one option of qalter


def server_entry(job: QueuedJob, records: Sequence[Sequence[StoredDecision]]) -> StoredDecision | None:
    """The server JSV's decision on this job, from the records that have its id."""
    for entry in (record[-1] for record in reversed(records)):
        is_same = entry.params.get("USER") == job.user and abs(entry.time - job.submitted) < SAME_JOB_SECONDS
        if is_same and entry.whole and entry.answer in ("accept", "correct"):
            return entry
    return None


def alterations(entry: StoredDecision, params: dict[str, str], resources: Resources) -> list[Edit]:
    """How a job with these parameters differs, in meaning, from the job that the policy accepted."""
    accepted = entry.edited(entry.params)
    changes = [
        Change(False, name, accepted.get(name), params.get(name))
        for name in accepted | params
        if accepted.get(name) != params.get(name) and HIDDEN not in accepted.get(name, "")
    ]
    edits = edits_of(Draft(accepted, {}, resources, entry.dialect), changes) if changes else []
    return [edit for edit in edits if edit.field.partition(".")[0] in SHOWN_FIELDS and not _respelled(edit)]


def _respelled(edit: Edit) -> bool:
    """Whether only the engine made the difference."""
    before, after = edit.before, edit.after
    if edit.field in ("stdin", "stdout", "stderr", "shell_path"):  # it may send a list with no commas
        return _bare(before) == _bare(after)
    if edit.field == "mail_when" or isinstance(before, tuple):
        return edit.field != "args" and sorted(before or ()) == sorted(after or ())
    return edit.field == f"ac.{ANNOTATION}"


def _bare(paths: str | None) -> str:
    return (paths or "").replace(",", "").replace(":", "")


def without_own_edits(
    entry: StoredDecision, draft: Draft, altered: Collection[str], kept_rules: Collection[str]
) -> dict[str, str]:
    """The job as its user would have had to submit it: as it was sent, plus what was `altered` since.

    The edits of `kept_rules` stay, since a scan does not run those rules again.
    """
    params = dict(draft.sent)
    undone = entry.enforced() if entry.answer == "correct" else []
    for result in reversed([result for result in undone if result.rule not in kept_rules]):
        for is_env, name, before, after in reversed(result.changes):
            if is_env or HIDDEN in (before or ""):
                continue
            if name in _TABLES:
                before = _undo_items(name, (before, after, params.get(name)), draft, altered)
            elif any(field in altered for field in READERS.get(name) or READERS.get(name[:6], ())):
                continue
            if before:
                params[name] = before
            else:
                params.pop(name, None)
    return params


def _undo_items(param: str, texts: Sequence[str | None], draft: Draft, altered: Collection[str]) -> str:
    """`texts` is a list of resources, or the context: before a rule, after it, and now."""
    before, after, now = (Draft({param: text or ""}, {}, draft.resources).requests(param) for text in texts)
    for key in before | after:
        if before.get(key) != after.get(key) and f"{_TABLES[param]}.{key}" not in altered:
            now = {name: item for name, item in now.items() if name != key}
            with contextlib.suppress(KeyError):
                now[key] = before[key]
    return ",".join(text for text, _ in now.values())


def restoring_options(entry: StoredDecision, edits: Sequence[Edit]) -> str | None:
    """The options of qalter that undo these alterations, if there are such."""
    accepted = entry.edited(entry.params)
    options: dict[str, list[str]] = {}
    if "master_l_hard" in accepted or "slave_l_hard" in accepted:
        return None
    for field in (FIELDS[edit.field.partition(".")[0]] for edit in edits):
        param = field.params[0] if field.params else ""
        if param == "pe_name" and param in accepted:
            slots = dict.fromkeys((accepted["pe_min"], accepted["pe_max"]))
            options["-pe"] = [accepted[param], "-".join(slots)]
        elif param in _RESTORABLE and param in accepted:
            options[field.option or "-l"] = [accepted[param]]
        else:
            return None
    return shlex.join(word for option, values in options.items() for word in (option, *values)) or None
