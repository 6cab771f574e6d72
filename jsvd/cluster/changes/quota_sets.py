"""Applies a file of quota sets."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from jsvd.cluster import parse
from jsvd.cluster.changes.qconf_file import Line, QconfFile
from jsvd.cluster.changes.values import BadValue, ValueChecker, object_name
from jsvd.job.text import suggest

_KEYS = ("name", "description", "enabled", "limit")
_WORDS = ("name", *parse.FILTERS, "to")


def apply(file: QconfFile, checker: ValueChecker) -> list[str]:
    """Each set is added, or replaces the one of its name. Other sets stay."""
    found: dict[str, dict[str, Any]] = {}
    for lines in _blocks(file):
        name, quota = _quota_set(lines, checker)
        if name in found:
            raise lines[0].error(f"this is the second set named {name}.")
        found[name] = quota
    quotas = checker.records["quotas"]
    done = [f"{'replaces' if name in quotas else 'adds'} the quota set {name}." for name in found]
    if quotas.keys() - found.keys():
        done.append("keeps the other quota sets. `qconf -Mrqs FILE` deletes them unless a name follows FILE.")
    quotas |= found
    return done


def _blocks(file: QconfFile) -> Iterator[list[Line]]:
    """Each set's lines, from its `{` to the line before its `}`."""
    block: list[Line] = []
    for line in file.lines:
        if not block and (line.key, line.value) != ("{", ""):
            raise line.error("a quota set has to begin with { on a line of its own.")
        if line.key == "}" and not line.value:
            yield block
            block = []
        else:
            block.append(line)
    if block:
        raise block[0].error("this quota set has no } on a line of its own.")


def _quota_set(lines: list[Line], checker: ValueChecker) -> tuple[str, dict[str, Any]]:
    settings: parse.Record = {}
    rules: list[dict[str, Any]] = []
    for line in lines[1:]:
        if line.key not in _KEYS:
            raise line.error(f"qconf takes no {line.key} in a quota set.{suggest(line.key, _KEYS)}")
        if line.key in settings:
            raise line.error(f"{line.key} is given twice.")
        try:
            if line.key == "limit":
                rules.append({"name": str(len(rules) + 1)} | _rule(line.value, checker))
            else:
                check = {"name": object_name, "enabled": checker.boolean}.get(line.key, str)
                settings[line.key] = check(line.value)
        except BadValue as error:
            raise line.error(f"{line.key}: {error}") from None
    if "name" not in settings or not rules:
        raise lines[0].error(f"this quota set has no {'limit' if 'name' in settings else 'name'}.")
    description = settings.get("description", "NONE")
    return settings["name"], {
        "description": "" if description == "NONE" else description.strip('"'),
        "enabled": settings.get("enabled") == "TRUE",
        "rules": rules,
    }


def _rule(text: str, checker: ValueChecker) -> dict[str, Any]:
    words = iter(text.split())
    rule: dict[str, Any] = {}
    for word in words:
        if word == "to":
            return rule | {"limits": _limits(" ".join(words), rule.get("hosts", ""), checker)}
        if word not in _WORDS:
            hint = suggest(word, _WORDS) or " A list has no spaces, and `to` comes before the limits."
            raise BadValue(f"{word!r} is not one of {', '.join(_WORDS)}.{hint}")
        if word in rule:
            raise BadValue(f"{word} is given twice.")
        rule[word] = next(words, "")
        if word != "name" and not re.fullmatch(r"\{[^{}]+\}|[^{}]+", rule[word]):
            raise BadValue(f"{word} needs a list, with or without braces around all of it.")
    raise BadValue("`to` and the limits are missing, as in `to slots=8`.")


def _limits(text: str, hosts: str, checker: ValueChecker) -> parse.Record:
    if not text or re.search(r"[^,] ", text):
        raise BadValue("`to` needs limits that are separated by commas, as in `to slots=8,h_vmem=64G`.")
    limits: parse.Record = {}
    for name, value in checker.pairs(text):
        resource = checker.resource(name)
        if resource.name in limits and checker.dialect.has_strict_qconf:
            raise BadValue(f"{resource.name} is given twice.")
        if "$" in value and not hosts.startswith("{"):
            raise BadValue(f"{value} depends on the host, so the rule needs braces, as in `hosts {{*}}`.")
        for variable in re.findall(r"\$([\w.]*)", value):
            checker.resource(variable)
        limits[resource.name] = value if "$" in value else checker.amount(resource, value)
    return limits
