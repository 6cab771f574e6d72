"""Reads a policy file, and reports all its mistakes together."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from jsvd.expression import kinds
from jsvd.expression.namespace import Namespace
from jsvd.job.dialect import dialect_named
from jsvd.job.resources import NAME, Resources, ResourceType
from jsvd.job.text import suggest
from jsvd.policy import schema
from jsvd.policy.compile import RuleCompiler, postpone_lets
from jsvd.policy.files import Files
from jsvd.policy.imports import imported_modules
from jsvd.policy.includes import Part, read_parts
from jsvd.policy.load_exemptions import load_exemptions
from jsvd.policy.options import find_program
from jsvd.policy.policy import CompiledRule, Gate, Policy, SiteCode
from jsvd.policy.revision import revision_of
from jsvd.policy.setup import Builder
from jsvd.policy.source import Location, Model, Source, in_order

_Entries = dict[str, tuple[Location, Any]]  # by name: where it is defined, and its value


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
    main = read_parts(source, file)
    site = _resources(_merged(main, "resources"))
    data = kinds.freeze({name: value for name, (_, value) in _merged(main, "data").items()})
    declared = _merged(main, "lookup")
    namespace = Namespace(
        Resources(site), data, frozenset(declared), dialect_named(daemon.engine), daemon.visible_env
    )
    lookups = _lookups(declared)
    usage = _usage(top.within("usage"), file.usage or {}, namespace.resources)

    rules: dict[str, CompiledRule] = {}
    places: dict[str, Location] = {}
    for location, rule in _rules(main, RuleCompiler(namespace, builtins, cluster, usage), (path,), ()):
        if (first := places.setdefault(rule.name, location)) is not location:
            advice = "metrics and the history need unique names"
            location.within("name").report(f"another rule has this name, at {first.place}; {advice}.")
        rules[rule.name] = rule
        if rule.dependencies.past and file.usage is None:
            location.warn("the daemon has no past for this rule to read: add a [usage] table to the policy.")
    exceptions = load_exemptions(main, rules)
    source.raise_mistakes()
    postpone_lets(list(rules.values()))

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
        resources=namespace.resources,
        dialect=namespace.dialect,
        site_resources=site,
        data=namespace.data,
        daemon=daemon,
        history=history,
        cluster=cluster if wants_cluster else None,
        lookups=lookups,
        warnings=in_order(source.warnings),
        expressions=source.expressions,
        scan=None if file.scan is None else scan,
        lets={name: let.dependencies for name, let in namespace.lets.items()},
        files=files.kept,
        modules=modules,
        exceptions=exceptions,
        usage=None if file.usage is None else usage,
    )


def _section(location: Location, model: type[Model], table: dict[str, Any]) -> Model:
    return (location.validate(model, table) if table else None) or model.model_construct()


def _usage(location: Location, table: dict[str, Any], resources: Resources) -> schema.UsageSettings:
    """With the file's path made absolute, and the full name of the memory request."""
    usage = _section(location, schema.UsageSettings, table)
    memory = resources.shortcuts.get(usage.memory, usage.memory)
    if "memory" in table and resources.types.get(memory) != "memory":
        hint = suggest(memory, [name for name, kind in resources.types.items() if kind == "memory"])
        advice = 'A site\'s own is declared under [resources], with the type "memory".'
        location.within("memory").report(f"{memory} is not a memory resource.{hint} {advice}")
    path = usage.accounting and str(location.source.path.absolute().parent / usage.accounting)
    changes = {"memory": memory, "accounting": path}
    return usage.model_copy(update={key: value for key, value in changes.items() if key in table})


def _merged(main: Part, table: str) -> _Entries:
    """One of the tables that all the files share."""
    entries: _Entries = {}
    for part in main.walk():
        for name, value in getattr(part.content, table).items():
            here = Location(part.source, key=(table, name))
            if name in entries:
                here.report(f"{table}.{name} is already defined at {entries[name][0].place}.")
            else:
                entries[name] = here, value
    return entries


def _rules(
    part: Part, compiler: RuleCompiler, files: tuple[Path, ...], gates: tuple[Gate, ...]
) -> Iterator[tuple[Location, CompiledRule]]:
    """A file's rules, with those of the files that it includes in their places."""
    prefix = f"{part.source.path.stem[:80]}-" if len(files) > 1 else ""
    for index, table in enumerate(part.content.rule):
        if include := part.includes.get(index):
            inner = gates + compiler.gates(Location(part.source, index), include.when)
            for included in include.parts:
                yield from _rules(included, compiler, (*files, included.source.path), inner)
            continue
        location = Location(part.source, index, str(table.get("name") or f"{prefix}rule-{index + 1}"))
        if rule := compiler.compile(location, table, gates):
            rule.files = files
            yield location, rule


def _resources(table: _Entries) -> dict[str, tuple[ResourceType, str | None]]:
    resources: dict[str, tuple[ResourceType, str | None]] = {}
    shortcuts = set(table)
    for name, (here, entry) in table.items():
        entry = entry if isinstance(entry, dict) else {"type": entry}
        if isinstance(kind := entry.get("type"), str):
            entry = entry | {"type": schema.ENGINE_TYPES.get(kind.lower(), kind.lower())}
        if not NAME.fullmatch(name):
            here.report("a resource's name is letters, digits and _.")
        spec = here.validate(schema.ResourceSettings, entry)
        resources[name] = (spec.type, spec.shortcut) if spec else ("string", None)
        if spec and spec.shortcut and spec.shortcut != name:
            if spec.shortcut in shortcuts:
                here.report(f"the shortcut {spec.shortcut} already stands for another resource.")
            shortcuts.add(spec.shortcut)
    return resources


def _lookups(table: _Entries) -> dict[str, schema.LookupSettings]:
    """With the paths of their files and programs made absolute."""
    lookups = {}
    for name, (here, entry) in table.items():
        directory = here.source.path.absolute().parent
        spec = here.validate(schema.LookupSettings, entry)
        if spec and spec.file:
            lookups[name] = spec.placed(directory, file=str(directory / spec.file))
        elif spec and spec.command:
            try:
                command = [str(find_program(spec.command[0], directory)), *spec.command[1:]]
                lookups[name] = spec.placed(directory, command=command)
            except ValueError as error:
                here.within("command").report(str(error))
    return lookups
