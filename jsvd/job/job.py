"""The typed job."""

from collections.abc import MutableMapping
from datetime import datetime
from typing import TYPE_CHECKING, Any

from jsvd.job import fields as f
from jsvd.job.binding import read_binding
from jsvd.job.draft import Draft
from jsvd.job.errors import BadEdit
from jsvd.job.tables import Context, Environment, Params, Requests
from jsvd.job.text import suggest
from jsvd.job.values import Duration

_RANGE = ("pe_name", "pe_min", "pe_max")
_BINDING = ("bindin", "bamount", "bunit", "btype", "binstance")


class Job:
    """A submitted job, the same from a client and a server JSV.

    A field that was not given is None, False or empty. Assign to a field to change it, and assign
    None to remove it; a change that Grid Engine cannot take raises ValueError.
    """

    __slots__ = ("__dict__", "_draft")

    user: str = f.text("USER", writable=False, unsent="")
    group: str = f.text("GROUP", writable=False, unsent="")
    groups: tuple[str, ...] = f.computed("list", f.read_groups)
    side: str = f.text("CONTEXT", writable=False, unsent="server")
    job_id: int | None = f.number("JOB_ID", writable=False)
    interactive: bool = f.computed("bool", f.read_interactive)

    command: str | None = f.computed(
        "text", lambda draft: None if draft.params.get("CMDNAME") == "NONE" else draft.params.get("CMDNAME")
    )
    args: tuple[str, ...] = f.computed("list", f.read_args, "CMDARG", write=f.write_args)
    name: str | None = f.text("N")
    project: str | None = f.text("P")
    account: str | None = f.computed("text", f.read_account, "A", write=f.write_account)
    cwd: str | None = f.text("cwd")
    binary: bool = f.flag("b")
    shell: bool = f.computed("bool", lambda draft: draft.params.get("shell") != "n")
    shell_path: str | None = f.text("S")
    stdin: str | None = f.text("i")
    stdout: str | None = f.text("o")
    stderr: str | None = f.text("e")
    merge_stderr: bool = f.flag("j")
    display: str | None = f.text("display", writable=False)

    l: MutableMapping[str, Any] = f.computed("table", lambda draft: Requests(draft, "l_hard"))
    soft: MutableMapping[str, Any] = f.computed("table", lambda draft: Requests(draft, "l_soft"))
    queues: tuple[str, ...] = f.names("q_hard")
    soft_queues: tuple[str, ...] = f.names("q_soft")
    master_queues: tuple[str, ...] = f.names("masterq")
    pe: str | None = f.computed(
        "text", lambda draft: draft.params.get("pe_name"), "pe_name", write=f.write_pe
    )
    slots: int = f.computed("number", f.read_slots, *_RANGE, write=f.write_slots)
    max_slots: float = f.computed("number", f.read_max_slots, *_RANGE, write=f.write_max_slots)
    binding: str | None = f.computed(
        "text", lambda draft: read_binding(draft.params), *_BINDING, write=f.write_binding
    )

    tasks: int = f.computed("number", f.read_tasks, "t_min", "t_max", "t_step")
    first_task: int = f.number("t_min", writable=False, unsent=1)
    last_task: int = f.number("t_max", writable=False, unsent=1)
    task_step: int = f.number("t_step", writable=False, unsent=1)
    task_limit: int | None = f.number("tc")

    priority: int = f.number("p", unsent=0)
    job_share: int = f.number("js", unsent=0)
    reserve: bool = f.flag("R")
    advance_reservation: int | None = f.number("ar")
    hold: bool = f.flag("h", yes="u")
    hold_jobs: tuple[str, ...] = f.names("hold_jid")
    hold_arrays: tuple[str, ...] = f.names("hold_jid_ad")
    start_after: datetime | None = f.moment("a")
    deadline: datetime | None = f.moment("dl")
    rerun: bool = f.flag("r")
    notify: bool = f.flag("notify")
    checkpoint: str | None = f.text("ckpt")
    checkpoint_when: str | None = f.text("c_occasion", writable=False)
    checkpoint_interval: Duration | None = f.interval("c_interval")
    mail_when: str | None = f.text("m")
    mail_to: tuple[str, ...] = f.names("M")
    validation: str | None = f.text("w")

    ac: MutableMapping[str, str] = f.computed("table", Context)
    env: MutableMapping[str, str] = f.computed("table", Environment)
    params: MutableMapping[str, str] = f.computed("table", Params)

    _draft: Draft

    def __init__(self, draft: Draft) -> None:
        # Fields already read live in the draft, so that every view of it sees each change.
        object.__setattr__(self, "__dict__", draft.cache)
        object.__setattr__(self, "_draft", draft)

    def __repr__(self) -> str:
        return f"<Job {self.name!r} of {self.user!r}>"

    if not TYPE_CHECKING:  # so that a type checker still finds a misspelt field

        def __setattr__(self, name: str, value: object) -> None:
            set_field(self._draft, name, value)

        def __delattr__(self, name: str) -> None:
            set_field(self._draft, name, None)


def draft_of(job: Job) -> Draft:
    """For jsvd's own code. It is no attribute, since every attribute of a Job is a public field."""
    return job._draft


def set_field(draft: Draft, name: str, value: object) -> None:
    field = f.FIELDS.get(name)
    if field is None:
        raise AttributeError(f"a job has no field {name}.{suggest(name, f.FIELDS)}")
    if field.write is None:
        raise BadEdit(
            f"{name} is set one item at a time" if field.kind == "table" else f"{name} is read-only"
        )
    try:
        field.write(draft, value)
    except BadEdit as error:
        raise BadEdit(f"cannot set {name}: {error}") from None
