"""The typed job that rules read and change, with the declaration of each of its fields."""

from collections.abc import MutableMapping
from datetime import datetime
from typing import TYPE_CHECKING, Any

from jsvd.job import fields as f
from jsvd.job import params as p
from jsvd.job import queues as q
from jsvd.job.draft import Draft
from jsvd.job.errors import BadEdit
from jsvd.job.tables import Context, Environment, Params
from jsvd.job.text import suggest
from jsvd.job.values import Duration
from jsvd.job.verdicts import Side


class Job:
    """A submitted job, the same from a client and a server JSV.

    A field that was not given is None, False or empty. Assign to a field to change it, and assign
    None to remove it; a change that Grid Engine cannot take raises ValueError.
    """

    __slots__ = ("__dict__", "_draft")

    # Each field is declared here and nowhere else. jsvd.job.fields says what the arguments mean.
    user: str = f.identity("text", "USER", default="")
    group: str = f.identity("text", "GROUP", default="")
    groups: tuple[str, ...] = f.computed("list", f.read_groups, in_accounting=True)
    side: Side = f.identity("text", "CONTEXT", default="server")
    job_id: int | None = f.identity("number", "JOB_ID", per_job="JOB_ID")
    interactive: bool = f.computed("bool", f.read_interactive)

    command: str | None = f.computed("text", f.read_command, "CMDNAME", per_job="CMDNAME")
    args: tuple[str, ...] = f.arguments("the arguments", per_job="CMDARG[0-9]+")
    name: str | None = f.text("N", "the name", form=p.JOB_NAME, per_job="N", in_accounting=True)
    project: str | None = f.text("P", "the project", form=p.NAME, in_accounting=True)
    account: str | None = f.account("the account", form=p.LABEL, in_accounting=True)
    cwd: str | None = f.text("cwd", "the working directory", form=p.DIRECTORY, option="-wd", per_job="cwd")
    binary: bool = f.flag("b", qalter="")
    shell: bool = f.computed("bool", lambda draft: draft.params.get("shell") != "n", "shell", option="-shell")
    shell_path: str | None = f.paths("S", "the shell")
    stdin: str | None = f.paths("i", "the input file", per_job="i")
    stdout: str | None = f.paths("o", "the output file", per_job="o")
    stderr: str | None = f.paths("e", "the error file", per_job="e")
    merge_stderr: bool = f.flag("j", "the merging of errors into the output")
    display: str | None = f.text("display", writable=False, qalter="")

    l: MutableMapping[str, Any] = f.requests("l_hard", "the request -l {}")
    soft: MutableMapping[str, Any] = f.requests("l_soft", "the preference -soft -l {}")
    queues: tuple[str, ...] = f.queue_list(
        "q_hard", q.of_all_tasks, q.set_for_all_tasks, "the queues", option="-q"
    )
    soft_queues: tuple[str, ...] = f.names("q_soft", "the preferred queues", option="-soft -q")
    master_queues: tuple[str, ...] = f.queue_list(
        "masterq", q.of_master, q.set_for_master, "the master queues"
    )

    pe: str | None = f.parallel(f.read_pe, f.write_pe, "the parallel environment", kind="text", form=p.NAME)
    slots: int = f.parallel(f.read_slots, f.write_slots, "the number of slots")
    max_slots: float = f.parallel(f.read_max_slots, f.write_max_slots, "the largest number of slots")
    binding: str | None = f.binding("the core binding", option="-binding", qalter="binding")
    binding_cores: int | None = f.core_count(qalter="binding")

    tasks: int = f.task_count("the number of tasks", option="-t", in_accounting=True)
    first_task: int = f.task_number("t_min")
    last_task: int = f.task_number("t_max")
    task_step: int = f.task_number("t_step")
    task_limit: int | None = f.number("tc", "the number of tasks that run at once", qalter="")

    priority: int = f.number("p", "the priority", default=0, form=p.PRIORITY)
    job_share: int = f.number("js", "the job share", default=0)
    reserve: bool = f.flag("R", "resource reservation")
    advance_reservation: int | None = f.number("ar", in_accounting=True)
    hold: bool = f.flag("h", "the hold", yes="u", form=p.HOLD)
    hold_jobs: tuple[str, ...] = f.names("hold_jid", "the jobs to wait for")
    hold_arrays: tuple[str, ...] = f.names("hold_jid_ad")
    start_after: datetime | None = f.time("a", "the earliest start")
    deadline: datetime | None = f.time("dl", "the deadline")
    rerun: bool = f.flag("r", "rerunning after a failure")
    notify: bool = f.flag("notify")
    checkpoint: str | None = f.text("ckpt", "the checkpoint environment", form=p.NAME, in_accounting=True)
    checkpoint_when: str | None = f.text("c_occasion", writable=False, option="-c")
    checkpoint_interval: Duration | None = f.duration("c_interval", option="-c")
    mail_when: str | None = f.text("m", "the occasions for mail", form=p.MAIL_OCCASIONS)
    mail_to: tuple[str, ...] = f.names("M", "the mail addresses", form=p.ADDRESSES)
    validation: str | None = f.text("w", form=p.VALIDATION, qalter="")

    ac: MutableMapping[str, str] = f.table(Context, "the context variable {}", "ac", form=p.PAIRS)
    env: MutableMapping[str, str] = f.table(Environment, "the environment variable {}", qalter="v")
    params: MutableMapping[str, str] = f.table(Params, "the parameter {}")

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
    """For jsvd's own code. This is a function because every public attribute of a Job is a field."""
    return job._draft


def set_field(draft: Draft, name: str, value: object) -> None:
    field = f.FIELDS.get(name)
    if field is None:
        raise AttributeError(f"a job has no field {name}.{suggest(name, f.FIELDS)}")
    if field.write is None:
        problem = "is set one item at a time" if field.kind == "table" else "is read-only"
        raise BadEdit(f"{name} {problem}")
    try:
        field.write(draft, value)
    except BadEdit as error:
        raise BadEdit(f"cannot set {name}: {error}") from None


def has_field(job: Job, name: str, key: str | None = None) -> bool:
    """Whether the job has a field, or an item of one, for all its tasks. If so, a default leaves it alone."""
    if key is not None:
        return bool(getattr(job, name).covers(key))
    field, params = f.FIELDS[name], job._draft.params
    if name == "queues":
        return q.cover_all_tasks(job._draft)
    if name == "master_queues":
        is_serial_with_scopes = "pe_name" not in params and job._draft.dialect.scopes  # see Draft.set_queues
        return ("q_hard" if is_serial_with_scopes else "masterq") in params
    if field.kind in ("number", "bool"):
        return field.params[0] in params
    return getattr(job, name) not in (None, ())


def set_default(job: Job, name: str, key: str | None, value: object) -> None:
    """Where `has_field` was false, give a value to those of the job's tasks that have none."""
    draft = job._draft
    if key is not None:
        getattr(job, name).fill(key, value)
    elif name == "queues" and "slave_q_hard" in draft.params:
        set_field(draft, "master_queues", value)
    elif name == "queues":
        set_slave_queues(job, value)
    else:
        set_field(draft, name, value)


def slave_queues(job: Job) -> tuple[str, ...]:
    """`-q` without `-masterq`, for jsvd's own code that needs the two apart."""
    return q.of_slaves(job._draft)


def set_slave_queues(job: Job, value: object) -> None:
    try:
        q.set_for_slaves(job._draft, f.join_names("q_hard", value))
    except BadEdit as error:
        raise BadEdit(f"cannot set queues: {error}") from None
