"""Parses qconf's output into plain records of text. No I/O."""

from __future__ import annotations

import re
from typing import Any

Record = dict[str, str]

FILTERS = ("users", "projects", "pes", "queues", "hosts")
COMPLEX_COLUMNS = ("shortcut", "type", "relop", "requestable", "consumable", "default", "urgency")
# Only a resource map may hold a comma, as in `2(gpu0,gpu1)` or Univa's `1(gpu0[device=/dev/a,cuda_id=0])`.
_PAIR = re.compile(r"(?<![^\s,])([^\s,=]+)=([0-9]+\((?:[^()=\[]|\[[^()\[\]]*\])*+\)|[^,]*)")
_OVERRIDE = re.compile(r",\s*\[([^\s=\[\]]+)=(.*?)\](?=\s*,\s*\[|\s*$)")


def _lines(text: str) -> list[tuple[str, str]]:
    """Each line as its first word and the rest, with wrapped lines joined."""
    split = (line.split(None, 1) for line in re.sub(r"\\\n\s*", "", text).split("\n"))
    return [(words[0], words[1].strip() if words[1:] else "") for words in split if words]


def records(text: str) -> list[Record]:
    """Objects printed one after another. Each starts with the same key as the first."""
    lines = _lines(text)
    found: list[Record] = []
    for key, value in lines:
        if key == lines[0][0]:
            found.append({})
        found[-1][key] = value
    return found


def settings(text: str) -> Record:
    """One object, such as a configuration, without its comments."""
    return {key: value for key, value in _lines(text) if not key.startswith("#")}


def complexes(text: str) -> dict[str, Record]:
    rows = settings(text).items()
    return {name: dict(zip(COMPLEX_COLUMNS, row.split(), strict=False)) for name, row in rows}


def names(text: str) -> tuple[str, ...]:
    """A list that is separated by commas or spaces."""
    return () if text.upper() == "NONE" else tuple(text.replace(",", " ").split())


def entries(text: str) -> tuple[str, ...]:
    """A userset's list, which is separated only by commas: `@domain users` is one entry."""
    return () if text.upper() == "NONE" else tuple(filter(None, map(str.strip, text.split(","))))


def pairs(text: str) -> Record:
    """`a=1,b=2`."""
    return {name: value.strip() for name, value in _PAIR.findall(text)}


def overrides(text: str) -> tuple[str, Record]:
    """A cluster queue's value, `8,[@big=32]`, as its default and its values by host or host group."""
    first = _OVERRIDE.search(text)
    return (text[: first.start()].strip(), dict(_OVERRIDE.findall(text))) if first else (text, {})


def quota_sets(text: str) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    current: dict[str, Any] = {}
    for key, value in _lines(text):
        if key == "name":
            current = found[value] = {"description": "", "enabled": False, "rules": []}
        elif key == "description" and value != "NONE":
            current["description"] = value.strip('"')
        elif key == "enabled":
            current["enabled"] = value.upper() in ("TRUE", "1")
        elif key == "limit":
            current["rules"].append(_quota_rule(value, len(current["rules"]) + 1))
    return found


def _quota_rule(text: str, position: int) -> dict[str, Any]:
    words = re.sub(r",\s+", ",", text).split()
    rule: dict[str, Any] = {"name": str(position)}
    while words[0] != "to":
        key, value, *words = words
        rule[key] = value
    return rule | {"limits": pairs(" ".join(words[1:]))}
