"""Checks and compiles a rule's `unset`, `default` and `set`."""

import fnmatch
import functools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from jsvd.expression import kinds
from jsvd.expression.compiler.walk import resource_name
from jsvd.expression.dependencies import Dependencies
from jsvd.expression.errors import ExpressionError
from jsvd.expression.namespace import UNKNOWN, Code, Expression, Namespace
from jsvd.expression.template import template
from jsvd.job.dialect import ALIASES
from jsvd.job.draft import Draft
from jsvd.job.fields import FIELDS
from jsvd.job.job import Job, set_field
from jsvd.job.params import UNWRITABLE
from jsvd.job.text import show, suggest
from jsvd.policy.context import RuleContext
from jsvd.policy.policy import Assignment
from jsvd.policy.source import Location

_ORDER = {"pe": 0, "slots": 1, "max_slots": 2, "master_queues": 4}  # the rest are 3; each can alter the next
_KEY_STEPS = 3  # of the budget, for each key that a pattern is tried on
_TAKES = {
    "text": ("text", "number", "size", "duration", "bool"),
    "list": ("list", "text"),
    "size": ("size", "number", "text"),
    "duration": ("duration", "number", "text"),
}
# A job on which any valid value can be tried.
_SAMPLE = {"N": "job", "pe_name": "smp", "pe_min": "1", "pe_max": "1", "CMDARGS": "1", "CMDARG0": "x"}


def removal(location: Location, path: str, namespace: Namespace) -> tuple[str, Expression | None]:
    """One entry of `unset`: a field, a table, an item of one, or a pattern of items."""
    field, _, key = path.partition(".")
    key = key.strip('"')
    namespace.found.add(Dependencies(writes={field}, guards={field}))
    try:
        _check_field(field, bool(key), namespace)
        if FIELDS[field].kind != "table":
            if field in ("slots", "max_slots"):
                raise ExpressionError(f"{field} cannot be unset; unset pe.")
            _try_out(field, None, None, namespace)
            return field, None
        if "{" not in key and (not key or set(key) & set("*?[")):
            matches = re.compile(fnmatch.translate(key or "*")).match
            if field == "params":
                raise ExpressionError("name each parameter in full.")
            if field in ("l", "soft") and not any(map(matches, namespace.resources.types)):
                raise ExpressionError(f"no declared resource matches {key}.")
            return field, functools.partial(_matching_keys, field, matches)
        key_of = namespace.function(_key(location, field, key, namespace))
        return field, lambda job, rule: filter(None, (key_of(job, rule),))
    except ExpressionError as error:
        location.report(error.message, path)
        return field, None


def _matching_keys(
    field: str, matches: Callable[[str], object], job: Job, rule: RuleContext
) -> Iterator[str]:
    table = getattr(job, field)
    rule.budget.spend(len(table) * _KEY_STEPS)
    return filter(matches, table)


def assignments(location: Location, table: Mapping[str, Any], namespace: Namespace) -> list[Assignment]:
    """Compile the entries of `set` or `default`. The last key of `location` says which of the two it is."""
    found = []
    for field, key, value in sorted(_entries(table), key=lambda entry: _ORDER.get(entry[0], 3)):
        here = location.within(field) if key is None else location.within(field, key)
        try:
            _check_field(field, key is not None, namespace)
            if key is None and FIELDS[field].kind == "table":
                raise ExpressionError(f"name the item to set, as {field}.NAME.")
            key_code = None if key is None else _key(here, field, key, namespace)
            with namespace.recording() as used:
                code = _value(here, field, key_code, value, namespace)
        except ExpressionError as error:
            here.report(error.message)
            continue
        key_of = key_code and namespace.function(key_code)
        is_default = location.key[-1] == "default"
        found.append(Assignment(field, key_of, namespace.function(code), is_default))
        namespace.found.writes.add(field)
        if not is_default:  # a default is the user's to change anyway
            namespace.found.guards |= {field, *used.reads}
    return found


def _entries(table: Mapping[str, Any]) -> Iterator[tuple[str, str | None, Any]]:
    for name, value in table.items():
        field, dot, key = name.partition(".")
        if isinstance(value, dict):
            yield from ((name, inner, item) for inner, item in value.items())
        else:
            yield field, key if dot else None, value


def _check_field(name: str, has_key: bool, namespace: Namespace) -> None:
    field = FIELDS.get(name)
    if field is None:
        raise ExpressionError(f"unknown field {name}.{_hint(name, namespace)}")
    if field.kind != "table" and field.write is None:
        reason = UNWRITABLE.get(field.params[0]) if name in ("command", "shell") else None
        raise ExpressionError(f"{name} is read-only{f': {reason}' if reason else ''}.")
    if field.kind != "table" and has_key:
        raise ExpressionError(f"{name} has no parts; set it whole.")


def _hint(name: str, namespace: Namespace) -> str:
    """For a name that is no field. People also know a field by its JSV parameter or its qsub option."""
    if name in namespace.resources.types:
        return f" Did you mean l.{name}?"
    param = ALIASES.get(name, name)
    known = [one.name for one in FIELDS.values() if param in one.params or one.option == f"-{name}"]
    if known:
        return f" Did you mean {' or '.join(known)}?"
    if name in namespace.resources.shortcuts:
        return f" Did you mean l.{name}?"
    return suggest(name, FIELDS)


def _key(location: Location, field: str, key: str, namespace: Namespace) -> Code:
    errors: list[ExpressionError] = []
    code = template(key, namespace, errors)
    location.report_errors(errors, key)
    if code.value is UNKNOWN or not isinstance(code.value, str):
        return Code(f"f_text({code.source})", "text")
    if field == "params" and key in UNWRITABLE:
        raise ExpressionError(f"{key} cannot be changed: {UNWRITABLE[key]}.")
    name = resource_name(code.value, namespace) if field in ("l", "soft") else code.value
    return namespace.literal(name)


def _value(location: Location, field: str, key: Code | None, value: object, namespace: Namespace) -> Code:
    name = key.value if key else None
    wanted: str = FIELDS[field].kind if key is None else "text"
    if field in ("l", "soft"):
        wanted = "any" if name is UNKNOWN else kinds.OF_RESOURCE[namespace.resources.types[name or ""]]
    errors: list[ExpressionError] = []
    code = template(value, namespace, errors, wanted=wanted)
    location.report_errors(errors, value)
    if any(not error.warning for error in errors) or wanted == "any" or code.kind in kinds.OPEN:
        return code
    if code.value is not UNKNOWN and name is not UNKNOWN:
        _try_out(field, name, code.value, namespace)
        if wanted in ("size", "duration"):
            return namespace.literal(kinds.READERS[wanted](code.value))
        if field in ("pe", "queues", "soft_queues", "master_queues"):
            named = namespace.found.pes if field == "pe" else namespace.found.queues
            named.update(filter(None, map(str.strip, show(code.value).split(","))))
    elif kinds.base(code.kind) not in _TAKES.get(wanted, (wanted, "text")):
        hint = " Use join()." if kinds.base(code.kind) == "list" else ""
        raise ExpressionError(f"this takes {kinds.noun(wanted)}, not {kinds.noun(code.kind)}.{hint}")
    return code


def _try_out(field: str, key: str | None, value: object, namespace: Namespace) -> None:
    """Make the edit on a sample job, so that a value that the engine would refuse is found at load."""
    draft = Draft(_SAMPLE, {}, namespace.resources, namespace.dialect)
    try:
        if key is None:
            set_field(draft, field, value)
        else:
            getattr(Job(draft), field)[key] = value
    except ValueError as error:
        raise ExpressionError(f"{error}.") from None
