"""The typed job."""

from collections.abc import MutableMapping
from datetime import datetime
from typing import TYPE_CHECKING, Any

from jsvd.job import fields as f
from jsvd.job import params as p
from jsvd.job.binding import read_binding
from jsvd.job.draft import Draft
from jsvd.job.errors import BadEdit
from jsvd.job.tables import Context, Environment, Params
from jsvd.job.text import suggest
from jsvd.job.values import Duration
from jsvd.job.verdicts import Side

_BINDING = ("bindin", "bamount", "bunit", "btype", "binstance")


class Job:
    """A submitted job, the same from a client and a server JSV.

    A field that was not given is None, False or empty. Assign to a field to change it, and assign
    None to remove it; a change that Grid Engine cannot take raises ValueError.
    """

    __slots__ = ("__dict__", "_draft")

    # Each field is declared here and nowhere else: see jsvd.job.fields.Field for what the arguments mean.
    user: str = f.identity("text", "USER", "")
    group: str = f.identity("text", "GROUP", "")
    groups: tuple[str, ...] = f.computed("list", f.read_groups, in_accounting=True)
    side: Side = f.identity("text", "CONTEXT", "server")
    job_id: int | None = f.identity("number", "JOB_ID", None, per_job="JOB_ID")
    interactive: bool = f.computed("bool", f.read_interactive)

    command: str | None = f.computed("text", f.read_command, "CMDNAME", per_job="CMDNAME")
    args: tuple[str, ...] = f.computed(
        "list", f.read_args, "CMDARG", write=f.write_args, label="the arguments", per_job="CMDARG[0-9]+"
    )
    name: str | None = f.text("N", form=p.JOB_NAME, label="the name", per_job="N", in_accounting=True)
    project: str | None = f.text("P", form=p.NAME, label="the project", in_accounting=True)
    account: str | None = f.computed(
        "text",
        f.read_account,
        "A",
        write=f.write_account,
        form=p.LABEL,
        label="the account",
        option="-A",
        qalter="A",
        in_accounting=True,
    )
    cwd: str | None = f.text(
        "cwd", form=p.DIRECTORY, label="the working directory", option="-wd", per_job="cwd"
    )
    binary: bool = f.flag("b", qalter="")
    shell: bool = f.computed("bool", lambda draft: draft.params.get("shell") != "n", "shell", option="-shell")
    shell_path: str | None = f.text("S", form=p.PATHS, label="the shell")
    stdin: str | None = f.text("i", form=p.PATHS, label="the input file", per_job="i")
    stdout: str | None = f.text("o", form=p.PATHS, label="the output file", per_job="o")
    stderr: str | None = f.text("e", form=p.PATHS, label="the error file", per_job="e")
    merge_stderr: bool = f.flag("j", label="the merging of errors into the output")
    display: str | None = f.text("display", writable=False, qalter="")

    l: MutableMapping[str, Any] = f.requests("l_hard", label="the request -l {}")
    soft: MutableMapping[str, Any] = f.requests("l_soft", label="the preference -soft -l {}")
    queues: tuple[str, ...] = f.names("q_hard", label="the queues", option="-q", in_accounting=True)
    soft_queues: tuple[str, ...] = f.names("q_soft", label="the preferred queues", option="-soft -q")
    master_queues: tuple[str, ...] = f.names("masterq", label="the master queues", in_accounting=True)

    pe: str | None = f.parallel("text", f.read_pe, f.write_pe, form=p.NAME, label="the parallel environment")
    slots: int = f.parallel("number", f.read_slots, f.write_slots, label="the number of slots")
    max_slots: float = f.parallel(
        "number", f.read_max_slots, f.write_max_slots, label="the largest number of slots"
    )
    binding: str | None = f.computed(
        "text",
        lambda draft: read_binding(draft.params),
        *_BINDING,
        write=f.write_binding,
        label="the core binding",
        option="-binding",
        qalter="binding",
    )

    tasks: int = f.computed(
        "number",
        f.read_tasks,
        "t_min",
        "t_max",
        "t_step",
        label="the number of tasks",
        option="-t",
        in_accounting=True,
    )
    first_task: int = f.task_number("t_min")
    last_task: int = f.task_number("t_max")
    task_step: int = f.task_number("t_step")
    task_limit: int | None = f.number("tc", label="the number of tasks that run at once", qalter="")

    priority: int = f.number("p", unsent=0, form=p.PRIORITY, label="the priority")
    job_share: int = f.number("js", unsent=0, label="the job share")
    reserve: bool = f.flag("R", label="resource reservation")
    advance_reservation: int | None = f.number("ar", in_accounting=True)
    hold: bool = f.flag("h", yes="u", form=p.HOLD, label="the hold")
    hold_jobs: tuple[str, ...] = f.names("hold_jid", label="the jobs to wait for")
    hold_arrays: tuple[str, ...] = f.names("hold_jid_ad")
    start_after: datetime | None = f.moment("a", label="the earliest start")
    deadline: datetime | None = f.moment("dl", label="the deadline")
    rerun: bool = f.flag("r", label="rerunning after a failure")
    notify: bool = f.flag("notify")
    checkpoint: str | None = f.text(
        "ckpt", form=p.NAME, label="the checkpoint environment", in_accounting=True
    )
    checkpoint_when: str | None = f.text("c_occasion", writable=False, option="-c")
    checkpoint_interval: Duration | None = f.interval("c_interval", option="-c")
    mail_when: str | None = f.text("m", form=p.MAIL_OCCASIONS, label="the occasions for mail")
    mail_to: tuple[str, ...] = f.names("M", form=p.ADDRESSES, label="the mail addresses")
    validation: str | None = f.text("w", form=p.VALIDATION, qalter="")

    ac: MutableMapping[str, str] = f.computed(
        "table", Context, "ac", form=p.PAIRS, label="the context variable {}", qalter="ac"
    )
    env: MutableMapping[str, str] = f.computed(
        "table", Environment, label="the environment variable {}", qalter="v"
    )
    params: MutableMapping[str, str] = f.computed("table", Params, label="the parameter {}")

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
