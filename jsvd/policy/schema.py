"""The keys of the policy file, each declared once with its default and its check."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from jsvd.job.dialect import EngineName
from jsvd.job.resources import ResourceType
from jsvd.job.values import Duration, Size
from jsvd.job.verdicts import Mode
from jsvd.policy.options import Command, Day, NameList, Options, Period, SizeOption, Texts
from jsvd.protocol.frames import DEFAULT_SOCKET

_LANGUAGE_VERSION = 1
JOB_DEADLINE = 2.5  # seconds; the shim gives up after 3, and the engine after 5


OnError = Literal["defer", "skip", "reject"]


def job_deadline(shim_seconds: float) -> float:
    """The daemon's time for a job, which must leave the shim some of its own."""
    return min(JOB_DEADLINE, shim_seconds * 0.8)


def metrics_address(text: str) -> str:
    match = re.fullmatch(r".*:([0-9]{1,5})", text)
    if text != "off" and not (match and int(match[1]) < 65536):
        raise ValueError(f"{text!r} is neither HOST:PORT, such as 127.0.0.1:9842, nor off")
    return text


def _version(number: int) -> int:
    if number != _LANGUAGE_VERSION:
        raise ValueError(f"this jsvd reads version {_LANGUAGE_VERSION} of the policy language; upgrade it")
    return number


def _inside_deadline(timeout: Duration) -> Duration:
    if timeout >= JOB_DEADLINE:
        raise ValueError(f"it must be under the {JOB_DEADLINE} s that a whole job may take; use a [lookup]")
    return timeout


def _check_ages(refresh: Duration, max_age: Duration) -> None:
    if max_age <= refresh:
        raise ValueError(f"max_age ({max_age}) must be longer than refresh ({refresh})")


class DaemonSettings(Options):
    socket: str = Field(
        default=DEFAULT_SOCKET,
        description="Where to listen. Under systemd, `ListenStream` in `jsvd.socket` sets the path. Use "
        "the same path there, in `ExecReload` and in the shim's `socket` setting. A change "
        "needs a restart.",
    )
    state_dir: str = Field(
        default="/var/lib/jsvd",
        description="Where the history, the revisions, the drain and the list of jsvd's holds are stored."
        " A change needs a restart.",
    )
    metrics: Annotated[str, AfterValidator(metrics_address)] = Field(
        default="127.0.0.1:9842",
        description="Where Prometheus scrapes: `HOST:PORT`, `:PORT` for all addresses, or `off`. A change"
        " needs a restart.",
    )
    metrics_by_user: bool = Field(default=False, description="Also count submissions by user.")
    trusted_users: NameList = Field(
        default=["sgeadmin"],
        description="Users who may send jobs on behalf of any user, see everyone's jobs, reload, drain "
        "and use `jsvd policy`. Root and the daemon's user always may. The list must include "
        "qmaster's admin user.",
    )
    engine: EngineName = Field(
        default="auto",
        description="Which engine the replies are written for: `soge` is Son of Grid Engine, and `ocs` is"
        " Open Cluster Scheduler. `auto` is safe on all of them.",
    )
    client_notes: bool = Field(
        default=False,
        description="Print rules' notes from a client JSV. They go to qsub's stdout, which breaks `qsub "
        "-terse`.",
    )
    annotate: bool = Field(
        default=False,
        description="Say in each accepted job's context what the rules did to it. `jsvd init` turns this on.",
    )
    questions: bool = Field(default=True, description="Answer `qwhy`.")
    visible_env: NameList = Field(
        default=[],
        description="Names or patterns of the environment variables whose values may be logged and stored.",
    )
    workers: int = Field(
        default=4,
        ge=1,
        le=64,
        description="The number of processes for Python rules. Each old JSV gets the same number.",
    )
    worker_memory: SizeOption = Field(
        default=Size(256 << 20), description="A worker whose memory has grown by this much is replaced."
    )


class HistorySettings(Options):
    enabled: bool = Field(default=True, description="Record every decision.")
    max_age: Period = Field(default=Duration(30 * 86400), description="How long a job is kept.")
    max_size: SizeOption = Field(
        default=Size(2 << 30),
        description="The most disk space for the history. The oldest jobs are deleted first.",
    )


class ClusterSettings(Options):
    root: str | None = Field(
        default=None,
        description="By default `$SGE_ROOT`, else `/var/lib/gridengine`. If it is set, jsvd looks for "
        "Grid Engine's programs under `root/bin/`, then on `PATH`. Otherwise `PATH` comes "
        "first.",
    )
    cell: str | None = Field(default=None, description="By default `$SGE_CELL`, else `default`.")
    port: int | None = Field(
        default=None,
        ge=1,
        le=65535,
        description="qmaster's port. By default `$SGE_QMASTER_PORT`, else the service `sge_qmaster`.",
    )
    refresh: Period = Field(
        default=Duration(60), description="The pause between readings of the configuration."
    )
    usage_refresh: Period = Field(
        default=Duration(15), description="The pause between readings of how full the queues and quotas are."
    )
    timeout: Period = Field(
        default=Duration(30),
        description="The time limit for one command. A whole reading may take five times this, plus 10 s.",
    )
    max_age: Period = Field(
        default=Duration(600),
        description="An older snapshot is stale, and is treated as if there were no snapshot.",
    )
    changing_resources: NameList = Field(
        default_factory=list,
        description="Names or patterns of resources whose `complex_values` a script rewrites. Their "
        "values cause no rejection.",
    )
    temporary_quotas: NameList = Field(
        default_factory=list,
        description="Names or patterns of quota sets that are switched on only for a while. They cause no"
        " rejection.",
    )

    @model_validator(mode="after")
    def _fresh_enough(self) -> Self:
        _check_ages(self.refresh, self.max_age)
        return self


class ScanSettings(Options):
    every: Period = Field(default=Duration(600), description="The pause between scans.")
    action: Literal["report", "hold"] = Field(
        default="report",
        description="`hold` puts a system hold on a job that violates the policy, and lifts it when the "
        "job no longer does.",
    )
    max_holds: int = Field(
        default=100,
        ge=0,
        description="If one scan would hold more jobs than this, it holds none, and raises an alert.",
    )


class UsageSettings(Options):
    accounting: str | None = Field(
        default=None, description="The accounting file to follow. By default, the cell's common/accounting."
    )
    memory: str = Field(
        default="h_vmem", description="The resource with which the site's jobs ask for memory."
    )
    per_slot: bool | None = Field(
        default=None,
        description="Whether a parallel job gets that amount for each slot. By default, as the cluster "
        "snapshot says; with no snapshot, true.",
    )
    measure: Literal["maxvmem", "rss"] = Field(
        default="maxvmem", description="Which reading is the memory that a job used: virtual or resident."
    )
    window: Period = Field(
        default=Duration(30 * 86400), description="Jobs that ended longer ago than this are forgotten."
    )
    refresh: Period = Field(default=Duration(2), description="How often the file is checked for new lines.")
    max_age: Period = Field(
        default=Duration(600), description="When the file could not be read for this long, `past` is absent."
    )

    @model_validator(mode="after")
    def _fresh_enough(self) -> Self:
        _check_ages(self.refresh, self.max_age)
        return self


class LookupSettings(Options):
    file: str | None = Field(default=None, description="The file to read.")
    command: Command | None = Field(
        default=None,
        description="A program and its arguments, as one string or a list. Use it instead of `file`.",
    )
    format: Literal["json", "toml", "csv", "lines"] | None = Field(
        default=None,
        description="By default from the file's extension, where `.tsv` is `csv` and `.txt` is `lines`.",
    )
    key: str | None = Field(
        default=None, description="The column of a CSV table by which its rows are found."
    )
    value: str | None = Field(
        default=None, description="With `key`: the one column to give, instead of the whole row."
    )
    refresh: Period = Field(
        default=Duration(60), description="The pause between readings. After a failure it is at most 5 s."
    )
    timeout: Period = Field(
        default=Duration(10), description="A reading that takes longer fails, and its processes are killed."
    )
    max_age: Period = Field(
        default=Duration(math.inf),
        description="How long the last good value may be used. It must be longer than `refresh`.",
    )
    _directory: Path | None = None

    @property
    def directory(self) -> Path | None:
        """Where its command runs: beside the file that declares it."""
        return self._directory

    def placed(self, directory: Path, **changes: object) -> Self:
        copy = self.model_copy(update=changes)
        copy._directory = directory
        return copy

    @property
    def form(self) -> str:
        endings = {"json": "json", "toml": "toml", "csv": "csv", "tsv": "csv", "txt": "lines"}
        return self.format or endings.get((self.file or "").rpartition(".")[2].lower(), "")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.file is None) == (self.command is None):
            raise ValueError("a lookup takes either a file or a command")
        if not self.form:
            raise ValueError('say how to read it: format = "json", "toml", "csv" or "lines"')
        if (self.key or self.value) and (self.form != "csv" or not self.key):
            raise ValueError("key and value name the columns of a CSV table, and value needs key")
        _check_ages(self.refresh, self.max_age)
        return self


# The names that `qconf -sc` gives to the types. It also writes all of them in capitals.
ENGINE_TYPES = {"restring": "string", "cstring": "string", "host": "string", "rsmap": "int"}


class ResourceSettings(Options):
    type: ResourceType = Field(
        description='The type of its values. `gpu = "int"` is short for `gpu = { type = "int" }`.'
    )
    shortcut: str | None = Field(
        default=None,
        description="Its short name. A client JSV receives names as the user typed them, so it needs this.",
    )


class RuleSettings(Options):
    name: str = Field(
        default="",
        max_length=100,
        description="Its name in traces, metrics and the history; `rule-N` if left out.",
    )
    description: str = Field(
        default="",
        max_length=1000,
        description="Why the rule exists. `jsvd check` and `jsvd why` show it beside what the rule did.",
    )
    when: str | bool | None = Field(
        default=None, description="An expression. The rule applies only if it is true."
    )
    mode: Mode = Field(
        default="enforce",
        description="With `audit`, the rule's outcome is logged, counted and recorded, but does not "
        "affect the job. With `warn`, the text of a refusal also becomes a note.",
    )
    enforce_when: str | bool | None = Field(
        default=None,
        description="An expression. Where it is true the rule is enforced, whatever its `mode` says.",
    )
    on_error: OnError = Field(default="defer", description="What happens to the job if the rule fails.")
    let: dict[str, Any] = Field(
        default={},
        description="`let.NAME` is an expression. This rule, including its `when`, and later rules can "
        "read its value as `let.NAME`.",
    )
    each: str | list[Any] | None = Field(
        default=None,
        description="An expression that gives a list. The rule runs once for each element, with the "
        "element in `item`.",
    )
    unset: Texts = Field(
        default=[],
        description='Fields or items to remove, such as `["pe", "l.mem_free", "env.*_TOKEN"]`. An item '
        "may be a pattern.",
    )
    default: dict[str, Any] = Field(
        default={},
        description="`default.FIELD = VALUE` sets the field if the job has no value for it after `unset`.",
    )
    set: dict[str, Any] = Field(default={}, description="`set.FIELD = VALUE` sets the field.")
    note: str | None = Field(
        default=None, description="A text to log, to keep for `jsvd why`, and to write to qmaster's messages."
    )
    reject: str | None = Field(default=None, description="Refuse the job, with this text.")
    defer: str | None = Field(
        default=None,
        description="Refuse the job for now, with this text. It looks like a rejection to the user, so "
        'jsvd adds "Please try again later." unless the text says "again".',
    )
    accept: bool = Field(
        default=False, description="Skip the rules below; in an included file, only that file's."
    )
    use: str | None = Field(
        default=None, description="Instead of actions: the name of a built-in rule, or `FILE.py:FUNCTION`."
    )
    with_: dict[str, Any] = Field(
        default={}, alias="with", description="The options of the rule that `use` names."
    )
    timeout: Annotated[Period, AfterValidator(_inside_deadline)] = Field(
        default=Duration(1),
        description="The time that a Python rule or an old JSV has for one job. It must be under 2.5 s.",
    )


class IncludeSettings(Options):
    """A `[[rule]]` that stands for the rules of other files."""

    include: str = Field(description="A file, or a pattern such as `policy.d/*.toml`.")
    when: str | bool | None = Field(
        default=None, description="An expression. The files' rules apply only if it is true."
    )
    description: str = Field(default="", description="What the files are for.")


def _whole_names(names: list[str]) -> list[str]:
    if pattern := next((name for name in names if "*" in name or "?" in name), None):
        raise ValueError(f"{pattern} is a pattern, which only `rules` takes: give each name in full")
    return names


def _given(value: Any) -> Any:
    if not (value.strip() if isinstance(value, str) else value):
        raise ValueError("this cannot be empty")
    return value


_Names = Annotated[NameList, AfterValidator(_whole_names)]


class ExceptionSettings(Options):
    """Spares some users, groups or projects from some rules."""

    rules: Annotated[Texts, AfterValidator(_given)] = Field(
        description="Names of rules, or patterns such as `gpu-*`."
    )
    users: _Names = Field(
        default=[],
        description="The users whom it spares. A job needs to match only one name in `users`, `groups` or"
        " `projects`.",
    )
    groups: _Names = Field(default=[], description="The groups whose members it spares.")
    projects: _Names = Field(default=[], description="The projects whose jobs it spares.")
    until: Day | None = Field(
        default=None,
        description="Its last day, in the daemon's time zone; or the moment at which it ends, as "
        "`2037-03-15 18:00`.",
    )
    reason: Annotated[str, Field(max_length=1000), AfterValidator(_given)] = Field(
        description="Why it was made. The submitter can read this."
    )

    @model_validator(mode="after")
    def _for_someone(self) -> Self:
        if not (self.users or self.groups or self.projects):
            raise ValueError("say whom the exception is for: give users, groups or projects")
        return self


def _blocks(name: str) -> BeforeValidator:
    def check(value: object) -> object:
        if isinstance(value, dict):
            raise ValueError(f"write [[{name}]], with two brackets, above each {name}")
        return value

    return BeforeValidator(check)


@dataclass(frozen=True)
class Holds:
    """What a key of the top level holds. The loader checks each apart, so that one mistake hides no other."""

    shape: Any


_Table = dict[str, Any]


class IncludedFile(Options):
    """What any file of a policy may hold."""

    version: Annotated[int, AfterValidator(_version)] = Field(
        default=_LANGUAGE_VERSION, description="The version of the policy language."
    )
    resources: Annotated[_Table, Holds(dict[str, ResourceSettings])] = Field(
        default={},
        description="The site's own complexes, beyond Grid Engine's standard ones. `jsvd init` writes "
        "this table.",
    )
    data: _Table = Field(
        default={},
        description="`[data]` holds the site's own tables and lists, which rules read as `data.NAME`.",
    )
    lookup: Annotated[_Table, Holds(dict[str, LookupSettings])] = Field(
        default={}, description="Data from a file or a command, which rules read as `lookup.NAME`."
    )
    rule: Annotated[list[_Table], _blocks("rule"), Holds(list[RuleSettings | IncludeSettings])] = Field(
        default=[], description="One rule. Rules run in order, from the top."
    )
    exception: Annotated[list[_Table], _blocks("exception"), Holds(list[ExceptionSettings])] = Field(
        default=[], description="Spares some users, groups or projects from some rules."
    )


class PolicyFile(IncludedFile):
    """The main file, which alone has settings."""

    mode: Literal["enforce", "audit"] = Field(
        default="enforce",
        description="With `audit`, jsvd runs all rules as if they were enforced and records the result, "
        "but accepts every job unchanged.",
    )
    daemon: Annotated[_Table, Holds(DaemonSettings)] = Field(
        default={}, description="The service itself. Options of `jsvd serve` override these keys."
    )
    history: Annotated[_Table, Holds(HistorySettings)] = Field(
        default={}, description="The record of decisions. A change takes effect at a reload."
    )
    cluster: Annotated[_Table | None, Holds(ClusterSettings)] = Field(
        default=None, description="Which cell the daemon reads for its snapshot, and how often."
    )
    scan: Annotated[_Table | None, Holds(ScanSettings)] = Field(
        default=None,
        description="Has the daemon check the jobs that are already queued. Without this table it never "
        "does.",
    )
    usage: Annotated[_Table | None, Holds(UsageSettings)] = Field(
        default=None,
        description="Has the daemon follow the accounting file, so that rules know what similar jobs used.",
    )


SETTINGS = frozenset(PolicyFile.model_fields) - frozenset(IncludedFile.model_fields)
