"""Applies the table of complexes, which replaces the whole of the old one."""

from __future__ import annotations

import re
from collections.abc import Iterator

from jsvd.cluster import parse
from jsvd.cluster.changes.qconf_file import QconfFile
from jsvd.cluster.changes.values import BadValue, ValueChecker, one_of
from jsvd.cluster.grouping import BUILT_IN, CHANGING_LOAD, STATIC_LOAD
from jsvd.cluster.model import Complex

_TYPES = ("INT", "DOUBLE", "MEMORY", "TIME", "BOOL", "STRING", "CSTRING", "RESTRING", "HOST")
_RELATIONS = ("==", "!=", "<", "<=", ">", ">=", "EXCL")
_BUILT_IN = frozenset({*BUILT_IN, "hostname", "slots", *STATIC_LOAD, *CHANGING_LOAD})


def is_table(file: QconfFile) -> bool:
    return any(set(line.value.split()[2:3]) & set(_RELATIONS) for line in file.lines)


def apply(file: QconfFile, checker: ValueChecker) -> list[str]:
    old = checker.records["complexes"]
    built_in = _BUILT_IN if checker.dialect.family == "soge" else _BUILT_IN - {"m_topology_inuse"}
    new: dict[str, parse.Record] = {}
    taken: dict[str, int] = {}
    for line in file.lines:
        try:
            resource = _complex(line.key, line.value.split(), checker)
            _check_meaning(resource, checker)
        except BadValue as error:
            raise line.error(f"{line.key}: {error}") from None
        for name in {resource.name, resource.shortcut}:
            if taken.setdefault(name, line.number) != line.number:
                raise line.error(f"{name} is already a name or a shortcut on line {taken[name]}.")
        if line.key in built_in and line.key in old and resource.type != old[line.key]["type"]:
            raise line.error(f"{line.key} is built in, so its type has to stay {old[line.key]['type']}.")
        new[line.key] = {column: getattr(resource, column) for column in parse.COMPLEX_COLUMNS}
    if not file.text.endswith("\n"):
        raise file.error(file.text.count("\n") + 1, "qconf needs a line break after the last line.")
    needed = {name: f"{user} uses it" for name, user in _uses(checker)} | dict.fromkeys(
        built_in, "it is built in"
    )
    for name in (name for name in old if name not in new and name in needed):
        problem = f"the table ends without {name}, which cannot be deleted because {needed[name]}"
        raise file.lines[-1].error(f"{problem}. The file has to hold every complex, as qconf -sc does.")
    checker.records["complexes"] = new
    changes = {
        "adds": [name for name in new if name not in old],
        "changes": [name for name in new if name in old and new[name] != old[name]],
        "deletes": [name for name in old if name not in new],
    }
    done = [f"{verb} the complex {name}." for verb, names in changes.items() for name in names]
    return done or ["changes no complex."]


def _complex(name: str, columns: list[str], checker: ValueChecker) -> Complex:
    if len(columns) != len(parse.COMPLEX_COLUMNS):
        raise BadValue(f"a complex has 8 columns: name, {', '.join(parse.COMPLEX_COLUMNS)}.")
    shortcut, kind, relop, requestable, consumable, default, urgency = columns
    newer = checker.dialect.family != "soge"
    return Complex(
        name,
        shortcut,
        one_of(kind, *_TYPES, *["RSMAP"] * newer),
        one_of(relop, *_RELATIONS),
        _abbreviated(requestable, "YES", "NO", "FORCED"),
        _abbreviated(consumable, "YES", "NO", "JOB", *["HOST"] * newer),
        default,
        urgency,
    )


def _abbreviated(text: str, *words: str) -> str:
    return next((word for word in words if word[0] == text.upper()), None) or one_of(text, *words)


def _check_meaning(resource: Complex, checker: ValueChecker) -> None:
    checker.number(resource.urgency, "DOUBLE")
    consumable, relop = resource.consumable != "NO", resource.relop
    if relop == "EXCL" or (consumable and resource.type == "BOOL"):
        if (resource.type, relop, consumable) != ("BOOL", "EXCL", True):
            raise BadValue("an exclusive resource has to be a consumable of type BOOL, with the relop EXCL.")
    elif consumable and not (resource.numeric and relop == "<="):
        raise BadValue("a consumable has to be a number, with the relop <=.")
    elif (resource.type == "BOOL" and relop != "==") or (not resource.numeric and relop not in ("==", "!=")):
        raise BadValue(f"the type {resource.type} cannot have the relop {relop}.")
    if not consumable:
        if (
            checker.number(resource.default, resource.type)
            if resource.numeric
            else resource.default.upper() != "NONE"
        ):
            raise BadValue(
                f"only a consumable can have a default. Write {0 if resource.numeric else 'NONE'}."
            )
        return
    has_default = bool(re.search(r"(?i)[1-9]|true", resource.default))
    if resource.requestable == "NO" and not has_default:
        raise BadValue("a consumable that is not requestable needs a default.")
    if resource.forced and has_default:
        raise BadValue("a forced consumable cannot have a default. Write 0.")


def _uses(checker: ValueChecker) -> Iterator[tuple[str, str]]:
    """The complexes that other objects name, each with such an object."""
    records = checker.records
    for noun, table in (("queue", "queues"), ("host", "hosts")):
        for name, record in records[table].items():
            for used in re.findall(r"([^\s,=\[]+)=", record.get("complex_values", "")):
                yield used, f"the {noun} {name}"
    for name, quota in records["quotas"].items():
        yield from ((used, f"the quota set {name}") for rule in quota["rules"] for used in rule["limits"])
