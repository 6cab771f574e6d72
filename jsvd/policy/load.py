"""Reads a policy file, and reports all its mistakes together."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jsvd.expression import kinds
from jsvd.expression.scope import Scope
from jsvd.job.dialect import dialect_named
from jsvd.job.resources import NAME, Resources, ResourceType
from jsvd.policy import schema
from jsvd.policy.compile import RuleCompiler
from jsvd.policy.files import Files
from jsvd.policy.imports import imported_modules
from jsvd.policy.options import find_program
from jsvd.policy.policy import CompiledRule, Policy, SiteCode
from jsvd.policy.revision import revision_of
from jsvd.policy.setup import Builder
from jsvd.policy.source import Location, Model, Source, in_order

# The names that `qconf -sc` gives to the types.
_ENGINE_TYPES = {"restring": "string", "cstring": "string", "host": "string", "rsmap": "int"}


def load_policy(
    path: Path, builtins: Mapping[str, Builder], stored: Mapping[Path, bytes] | None = None
) -> Policy:
    """Raises PolicyError. A site's own code is not run here: starting its workers checks it.

    `stored` is the `files` of an earlier Policy, to be read in place of the disk.
    """
    files = Files(stored)
    source = Source(path, "rule", files)
    top = Location(source)
    file = top.validate(schema.PolicyFile, source.document) or schema.PolicyFile()
    daemon = _section(top.within("daemon"), schema.DaemonSettings, file.daemon)
    history = _section(top.within("history"), schema.HistorySettings, file.history)
    cluster = _section(top.within("cluster"), schema.ClusterSettings, file.cluster or {})
    scan = _section(top.within("scan"), schema.ScanSettings, file.scan or {})
    site = _resources(top.within("resources"), file.resources)
    data, dialect = kinds.freeze(file.data), dialect_named(daemon.engine)
    scope = Scope(Resources(site), data, frozenset(file.lookup), dialect, daemon.visible_env)
    lookups = _lookups(top.within("lookup"), file.lookup)

    compiler = RuleCompiler(scope, builtins)
    rules: dict[str, CompiledRule] = {}
    for index, table in enumerate(file.rule):
        name = str(table.get("name") or f"rule-{index + 1}")
        location = Location(source, index, name)
        if name in rules:
            location.within("name").report(
                "another rule has this name; metrics and the history need unique names."
            )
        if rule := compiler.compile(location, table):
            rules[name] = rule
    source.raise_mistakes()

    wants_cluster = file.cluster is not None or file.scan is not None
    wants_cluster |= any(rule.dependencies.cluster for rule in rules.values())
    site_code = [rule.action for rule in rules.values() if isinstance(rule.action, SiteCode)]
    modules = imported_modules([code for code in site_code if code.function is not None], files)
    revision = revision_of(source.text, site_code, path.absolute().parent, files)
    for script in (one for one, content in files.kept.items() if stored and stored.get(one) != content):
        top.warn(f"{script} has changed since this revision was stored, and runs as it is now.")
    return Policy(
        path=path,
        revision=revision,
        audit=file.mode == "audit",
        rules=list(rules.values()),
        resources=scope.resources,
        dialect=scope.dialect,
        site_resources=tuple(site),
        data=scope.data,
        daemon=daemon,
        history=history,
        cluster=cluster if wants_cluster else None,
        lookups=lookups,
        warnings=in_order(source.warnings),
        expressions=source.expressions,
        scan=None if file.scan is None else scan,
        lets={name: let.dependencies for name, let in scope.lets.items()},
        files=files.kept,
        modules=modules,
    )


def _section(location: Location, model: type[Model], table: dict[str, Any]) -> Model:
    return (location.validate(model, table) if table else None) or model.model_construct()


def _resources(location: Location, table: dict[str, Any]) -> dict[str, tuple[ResourceType, str | None]]:
    resources: dict[str, tuple[ResourceType, str | None]] = {}
    shortcuts = set(table)
    for name, entry in table.items():
        entry = entry if isinstance(entry, dict) else {"type": entry}
        if isinstance(kind := entry.get("type"), str):
            entry = entry | {"type": _ENGINE_TYPES.get(kind.lower(), kind.lower())}
        here = location.within(name)
        if not NAME.fullmatch(name):
            here.report("a resource's name is letters, digits and _.")
        spec = here.validate(schema.ResourceSettings, entry)
        resources[name] = (spec.type, spec.shortcut) if spec else ("string", None)
        if spec and spec.shortcut and spec.shortcut != name:
            if spec.shortcut in shortcuts:
                here.report(f"the shortcut {spec.shortcut} already stands for another resource.")
            shortcuts.add(spec.shortcut)
    return resources


def _lookups(location: Location, table: dict[str, Any]) -> dict[str, schema.LookupSettings]:
    """With the paths of their files and programs made absolute."""
    directory = location.source.path.absolute().parent
    lookups = {}
    for name, entry in table.items():
        spec = location.within(name).validate(schema.LookupSettings, entry)
        if spec and spec.file:
            lookups[name] = spec.model_copy(update={"file": str(directory / spec.file)})
        elif spec and spec.command:
            try:
                command = [str(find_program(spec.command[0], directory)), *spec.command[1:]]
                lookups[name] = spec.model_copy(update={"command": command})
            except ValueError as error:
                location.within(name, "command").report(str(error))
    return lookups
