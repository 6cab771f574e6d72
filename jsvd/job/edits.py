"""Describes raw changes in the terms of the policy language, such as `l.h_rt = 1:00:00`."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from jsvd.job.draft import READERS, Change, Draft
from jsvd.job.errors import BadRequest
from jsvd.job.fields import FIELDS
from jsvd.job.job import Job, slave_queues
from jsvd.job.text import printable, show

_TABLES = {field.params[0]: name for name, field in FIELDS.items() if field.kind == "table" and field.params}


class Edit(NamedTuple):
    """A change to one field, such as `slots`, or to one item of a table, such as `l.h_rt`."""

    field: str
    before: Any
    after: Any

    def __str__(self) -> str:
        before, after = printable(show(self.before)), printable(show(self.after))
        if self.before in (None, ()):
            return f"{self.field} = {after}"
        if self.after in (None, ()):
            return f"{self.field} removed (was {before})"
        return f"{self.field} = {after} (was {before})"


def read_path(job: Job, path: str) -> Any:
    """The value of `slots` or of `l.h_rt`. An edit of the master's queues is reported once, as its own."""
    if path == "queues":
        return slave_queues(job)
    field, dot, key = path.partition(".")
    try:
        return getattr(job, field).get(key) if dot else getattr(job, field)
    except BadRequest:
        return "(unreadable)"


def edits_of(draft: Draft, changes: Iterable[Change]) -> list[Edit]:
    """Apply `changes` to `draft`, and say what they did together."""
    before, after = Job(draft.as_if_submitted()), Job(draft)
    paths: dict[str, None] = {}  # a table stands for all its items until the end
    for is_env, name, _, value in changes:
        draft.put(is_env, name, value)
        if is_env:
            paths[f"env.{name}"] = None
        elif table := _TABLES.get(name.removeprefix("master_").removeprefix("slave_")):
            paths[table] = None
            if name not in _TABLES:
                paths[f"params.{name}"] = None
        else:
            paths |= dict.fromkeys(READERS.get(name) or READERS.get(name[:6]) or [f"params.{name}"])
    paths.pop("binding_cores", None)  # it only restates `binding`
    items = (item for path in paths for item in _items(path, before, after))
    edits = (Edit(path, read_path(before, path), read_path(after, path)) for path in items)
    return [edit for edit in edits if edit.before != edit.after]


def _items(path: str, *jobs: Job) -> Iterable[str]:
    if path not in _TABLES.values():
        return (path,)
    return dict.fromkeys(f"{path}.{key}" for job in jobs for key in getattr(job, path))


def as_sent(draft: Draft) -> Draft:
    """A new draft of the job as it was submitted."""
    return Draft(draft.sent, draft.sent_env, draft.resources, draft.dialect, draft.groups)
