"""A loaded policy: its rules, ready to run, and its settings."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from jsvd.expression.dependencies import Dependencies
from jsvd.expression.namespace import Expression
from jsvd.job.dialect import Dialect
from jsvd.job.job import Job
from jsvd.job.resources import Resources, ResourceType
from jsvd.job.verdicts import Mode
from jsvd.policy.context import RuleContext
from jsvd.policy.errors import Diagnostic
from jsvd.policy.exemptions import Exemption, Exemptions
from jsvd.policy.rule import Rule
from jsvd.policy.secrets import Secrets

if TYPE_CHECKING:
    from jsvd.policy.schema import (
        ClusterSettings,
        DaemonSettings,
        HistorySettings,
        LookupSettings,
        OnError,
        ScanSettings,
        UsageSettings,
    )
    from jsvd.policy.source import WrittenExpression

Action = Callable[[Job, RuleContext], None]


@dataclass(frozen=True)
class SiteCode:
    """A site's own code, which runs in a worker: a Python function in a file, or a JSV's command."""

    path: Path
    function: str | None = None  # None for a JSV
    arguments: tuple[str, ...] = ()
    source: bytes = b""  # the Python file as it was at load, so that a replaced worker runs the same code
    directory: Path | None = None  # where a JSV runs: beside the file that names it


@dataclass(frozen=True, eq=False)
class Gate:
    """The `when` of an include."""

    when: Expression
    dependencies: Dependencies


class Assignment(NamedTuple):
    """One entry of `set` or `default`."""

    field: str
    key: Expression | None  # the name within a table such as `l`
    value: Expression
    only_if_absent: bool


@dataclass(slots=True)
class CompiledRule:
    """One `[[rule]]`, with its expressions compiled. `item_lets` and `item_when` run once for each item."""

    name: str
    line: int | None
    mode: Mode
    on_error: OnError
    timeout: float
    lets: list[tuple[str, Expression]] = field(default_factory=list)
    when: Expression | None = None
    lets_after_when: list[tuple[str, Expression]] = field(default_factory=list)  # see `postpone_lets`
    each: Expression | None = None
    item_lets: list[tuple[str, Expression]] = field(default_factory=list)
    item_when: Expression | None = None
    removals: list[tuple[str, Expression | None]] = field(default_factory=list)  # a field, and its keys to go
    assignments: list[Assignment] = field(default_factory=list)
    messages: list[tuple[Callable[[Rule, str], None], Expression]] = field(default_factory=list)
    accept: bool = False
    refuses: bool = False  # it has `reject` or `defer`
    action: Action | SiteCode | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    dependencies: Dependencies = field(default_factory=Dependencies)
    condition: Dependencies = field(default_factory=Dependencies)  # the part that `when` and `each` have
    sources: Dependencies = field(default_factory=Dependencies)  # with those of lets that it only defines
    limits: tuple[str, ...] = ()  # resources that it limits only for jobs that ask for them
    description: str = ""
    enforce_when: Expression | None = None  # where it holds, the mode is "enforce"
    exemptions: Exemptions | None = None
    files: tuple[Path, ...] = ()  # from the main file, through its includes, to the one that the rule is in
    gates: tuple[Gate, ...] = ()  # of those includes

    def mistake(self, key: str, message: str) -> Diagnostic:
        """One that shows only once the rule's code is started."""
        return Diagnostic(str(self.files[-1]), self.line, self.name, key, message)


@dataclass
class Policy:
    """A policy file that has passed all checks. A reload makes a new one."""

    path: Path
    revision: str
    audit: bool
    rules: list[CompiledRule]
    resources: Resources
    dialect: Dialect
    site_resources: Mapping[str, tuple[ResourceType, str | None]]  # the declared ones: type and shortcut
    data: Mapping[str, Any]
    daemon: DaemonSettings
    history: HistorySettings
    cluster: ClusterSettings | None  # None: no rule needs a snapshot, and the policy asks for none
    lookups: Mapping[str, LookupSettings]
    warnings: list[Diagnostic] = field(default_factory=list)
    expressions: list[WrittenExpression] = field(default_factory=list)
    scan: ScanSettings | None = None  # None: the daemon never scans
    lets: Mapping[str, Dependencies] = field(default_factory=dict)  # what each `let` depends on
    files: Mapping[Path, bytes] = field(default_factory=dict)  # all that it was loaded from; itself first
    modules: Mapping[str, tuple[str, bytes]] = field(default_factory=dict)  # that its Python rules import
    exceptions: list[Exemption] = field(default_factory=list)
    usage: UsageSettings | None = None  # None: the daemon reads no accounting

    def __post_init__(self) -> None:
        self.dependencies = Dependencies().add(*(rule.dependencies for rule in self.rules))
        self.max_ages = {name: float(lookup.max_age) for name, lookup in self.lookups.items()}
        self.secrets = Secrets(self.daemon.visible_env, self.dependencies.variables)
