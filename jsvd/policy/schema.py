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

LANGUAGE_VERSION = 1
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
    if number != LANGUAGE_VERSION:
        raise ValueError(f"this jsvd reads version {LANGUAGE_VERSION} of the policy language; upgrade it")
    return number


def _inside_deadline(timeout: Duration) -> Duration:
    if timeout >= JOB_DEADLINE:
        raise ValueError(f"it must be under the {JOB_DEADLINE} s that a whole job may take; use a [lookup]")
    return timeout


def _check_ages(refresh: Duration, max_age: Duration) -> None:
    if max_age <= refresh:
        raise ValueError(f"max_age ({max_age}) must be longer than refresh ({refresh})")


class DaemonSettings(Options):
    socket: str = DEFAULT_SOCKET
    state_dir: str = "/var/lib/jsvd"
    metrics: Annotated[str, AfterValidator(metrics_address)] = "127.0.0.1:9842"
    metrics_by_user: bool = False
    trusted_users: NameList = Field(default=["sgeadmin"])
    engine: EngineName = "auto"
    client_notes: bool = False
    annotate: bool = False
    questions: bool = True
    visible_env: NameList = Field(default=[])
    workers: int = Field(default=4, ge=1, le=64)
    worker_memory: SizeOption = Size(256 << 20)


class HistorySettings(Options):
    enabled: bool = True
    max_age: Period = Duration(30 * 86400)
    max_size: SizeOption = Size(2 << 30)


class ClusterSettings(Options):
    root: str | None = None
    cell: str | None = None
    port: int | None = Field(default=None, ge=1, le=65535)
    refresh: Period = Duration(60)
    usage_refresh: Period = Duration(15)
    timeout: Period = Duration(30)
    max_age: Period = Duration(600)
    changing_resources: NameList = Field(default_factory=list)
    temporary_quotas: NameList = Field(default_factory=list)

    @model_validator(mode="after")
    def _fresh_enough(self) -> Self:
        _check_ages(self.refresh, self.max_age)
        return self


class ScanSettings(Options):
    every: Period = Duration(600)
    action: Literal["report", "hold"] = "report"
    max_holds: int = Field(default=100, ge=0)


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
    file: str | None = None
    command: Command | None = None
    format: Literal["json", "toml", "csv", "lines"] | None = None
    key: str | None = None
    value: str | None = None
    refresh: Period = Duration(60)
    timeout: Period = Duration(10)
    max_age: Period = Duration(math.inf)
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
    type: ResourceType
    shortcut: str | None = None


class RuleSettings(Options):
    name: str = Field(default="", max_length=100)
    description: str = Field(default="", max_length=1000)
    when: str | bool | None = None
    mode: Mode = "enforce"
    enforce_when: str | bool | None = None
    on_error: OnError = "defer"
    let: dict[str, Any] = Field(default={})
    each: str | list[Any] | None = None
    unset: Texts = Field(default=[])
    default: dict[str, Any] = Field(default={})
    set: dict[str, Any] = Field(default={})
    note: str | None = None
    reject: str | None = None
    defer: str | None = None
    accept: bool = False
    use: str | None = None
    with_: dict[str, Any] = Field(default={}, alias="with")
    timeout: Annotated[Period, AfterValidator(_inside_deadline)] = Duration(1)


class IncludeSettings(Options):
    """A `[[rule]]` that stands for the rules of other files."""

    include: str
    when: str | bool | None = None
    description: str = ""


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

    rules: Annotated[Texts, AfterValidator(_given)]
    users: _Names = Field(default=[])
    groups: _Names = Field(default=[])
    projects: _Names = Field(default=[])
    until: Day | None = None
    reason: Annotated[str, Field(max_length=1000), AfterValidator(_given)]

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

    version: Annotated[int, AfterValidator(_version)] = LANGUAGE_VERSION
    resources: Annotated[_Table, Holds(dict[str, ResourceSettings])] = Field(default={})
    data: _Table = Field(default={})
    lookup: Annotated[_Table, Holds(dict[str, LookupSettings])] = Field(default={})
    rule: Annotated[list[_Table], _blocks("rule"), Holds(list[RuleSettings | IncludeSettings])] = Field(
        default=[]
    )
    exception: Annotated[list[_Table], _blocks("exception"), Holds(list[ExceptionSettings])] = Field(
        default=[]
    )


class PolicyFile(IncludedFile):
    """The main file, which alone has settings."""

    mode: Literal["enforce", "audit"] = "enforce"
    daemon: Annotated[_Table, Holds(DaemonSettings)] = Field(default={})
    history: Annotated[_Table, Holds(HistorySettings)] = Field(default={})
    cluster: Annotated[_Table | None, Holds(ClusterSettings)] = None
    scan: Annotated[_Table | None, Holds(ScanSettings)] = None
    usage: Annotated[_Table | None, Holds(UsageSettings)] = None


SETTINGS = frozenset(PolicyFile.model_fields) - frozenset(IncludedFile.model_fields)
