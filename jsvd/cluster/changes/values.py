"""Checks the values in a file for qconf, and spells each as qconf would then show it."""

from __future__ import annotations

import math
import re
from collections.abc import Collection
from typing import Any

from jsvd.cluster import parse, read
from jsvd.cluster.cell import Cell
from jsvd.cluster.hosts import HostTable
from jsvd.cluster.model import Complex
from jsvd.job.dialect import dialect_named, engine_of_banner
from jsvd.job.text import suggest
from jsvd.job.values import engine_number

_EXAMPLES = {"TIME": "a time, such as 4:00:00", "MEMORY": "a size, such as 4G", "BOOL": "TRUE or FALSE"}
_BOOLEANS = {"TRUE": "TRUE", "1": "TRUE", "FALSE": "FALSE", "0": "FALSE"}
_SLOT_LIMIT = 9_999_999
"""Son of Grid Engine's."""


class BadValue(ValueError):
    """The text is whole sentences. The caller adds the file and the line."""


class ValueChecker:
    """Checks values against the records as they now stand. Each method raises BadValue."""

    def __init__(self, cell: Cell, records: dict[str, Any]) -> None:
        self.cell, self.records = cell, records
        self.dialect = dialect_named(engine_of_banner(records["banner"]))
        settings = records["settings"]
        self._hosts = HostTable(list(records["hosts"]), settings["ignore_fqdn"], settings["default_domain"])
        self._complexes = {row["shortcut"]: name for name, row in records["complexes"].items()}
        self._complexes |= {name: name for name in records["complexes"]}

    def number(self, text: str, kind: str) -> float:
        """A value of a type such as MEMORY."""
        if kind == "BOOL":
            return float(self.boolean(text) == "TRUE")
        try:
            number = engine_number(text.partition("(")[0] if kind == "RSMAP" else text)
        except ValueError:
            raise BadValue(f"{text!r} is not {_EXAMPLES.get(kind, 'a number')}.") from None
        if text[-1] in "Tt" and not self.dialect.takes_terabytes and self.dialect.family:
            raise BadValue(f"this Grid Engine takes no size in T. Write {text} in G.")
        return number

    def whole_number(self, text: str) -> str:
        if not re.fullmatch(r"\+?[0-9]{1,10}", text) or int(text) >= 2**32:
            raise BadValue(f"{text!r} is not a whole number from 0 to {2**32 - 1}.")
        return str(int(text))

    def slots(self, text: str) -> str:
        if int(slots := self.whole_number(text)) > _SLOT_LIMIT and self.dialect.family == "soge":
            raise BadValue(f"{text} is more than {_SLOT_LIMIT}, the most that this Grid Engine takes.")
        return slots

    def boolean(self, text: str) -> str:
        if text.upper() not in _BOOLEANS:
            raise BadValue(f"{text!r} is not TRUE or FALSE.")
        return _BOOLEANS[text.upper()]

    def known(self, text: str, table: str, noun: str) -> str:
        """A list of names of one of the records' tables."""
        for name in parse.names(text):
            existing_name(name, self.records[table], noun)
        return text

    def resource(self, name: str) -> Complex:
        """By its name or its shortcut."""
        name = self._complexes[existing_name(name, self._complexes, "complex")]
        return Complex(name, **self.records["complexes"][name])

    def amount(self, resource: Complex, text: str) -> str:
        """A capacity or a limit."""
        if resource.numeric:
            number = self.number(text, resource.type)
            if resource.consumable != "NO" and not 0 <= number < math.inf:
                raise BadValue(f"{resource.name} is a consumable, so it cannot be {text}.")
        return self.boolean(text) if resource.type == "BOOL" else text

    def pairs(self, text: str) -> list[tuple[str, str]]:
        """`a=1,b=2` or `a=1 b=2`."""
        items = [] if text.upper() == "NONE" else re.findall(r"(?:[^\s,(]|\([^()]*\)|\()+", text)
        for item in items:
            if not re.fullmatch(r"[^=]+=.+", item):
                raise BadValue(f"{item!r} has no value. Write NAME=VALUE, with no spaces.")
        return [(name, value) for name, _, value in (item.partition("=") for item in items)]

    def resources(self, text: str) -> str:
        """`complex_values`."""
        found: dict[str, str] = {}
        for name, value in self.pairs(text):
            resource = self.resource(name)
            if resource.name in found and self.dialect.has_strict_qconf:
                raise BadValue(f"{resource.name} is given twice.")
            found[resource.name] = self.amount(resource, value)
        return ",".join(f"{name}={value}" for name, value in found.items()) or "NONE"

    def is_execution_host(self, name: str) -> bool:
        return self._hosts.position(name) is not None

    def host(self, name: str) -> str:
        """The name by which qmaster knows a host, which need not be an execution host yet."""
        if (position := self._hosts.position(name)) is not None:
            return self._hosts.names[position]
        if resolved := read.resolve_host(self.cell, name):
            return resolved
        raise BadValue(f"the host name {name} does not resolve.{suggest(name, self._hosts.names)}")

    def hosts(self, text: str) -> str:
        """A list of hosts and host groups."""
        groups = self.records["host_groups"]
        names = (
            existing_name(n, groups, "host group") if n[0] == "@" else self.host(n) for n in parse.names(text)
        )
        return " ".join(dict.fromkeys(names)) or "NONE"


def existing_name(name: str, names: Collection[str], noun: str) -> str:
    if name not in names:
        hint = suggest(name, names) or " If it is new, give its file first."
        raise BadValue(f"there is no {noun} {name}.{hint}")
    return name


def one_of(text: str, *words: str) -> str:
    """The word as it is spelled in `words`, whatever its case in the text."""
    for word in words:
        if word.lower() == text.lower():
            return word
    raise BadValue(f"{text!r} is not one of {', '.join(words)}.")


def object_name(text: str) -> str:
    if found := re.search(r"""^[.#]|[\s/:'"\\\[\]{}|()@%,]""", text):
        raise BadValue(f"the name {text!r} may not have {found[0]!r} there.")
    if text.upper() in ("NONE", "ALL", "TEMPLATE", ""):
        raise BadValue(f"{text!r} cannot be a name.")
    return text
