"""The cores, threads and sockets that jobs can be bound to, on an engine whose scheduler hands them out."""

from __future__ import annotations

import re
from typing import NamedTuple

from jsvd.cluster import parse
from jsvd.cluster.model import Host

_NOUNS = {"C": "core", "T": "thread", "S": "socket", "N": "NUMA node", "X": "L3 cache", "Y": "L2 cache"}
UNITS = _NOUNS | {f"E{unit.strip('C')}": f"efficiency {noun}" for unit, noun in _NOUNS.items()}
"""The values of `-bunit`, and their names."""
COUNTED_UNITS = ("C", "T", "S", "E", "ET", "ES")
"""Those that can be counted in `m_topology`."""


class BindingSettings(NamedTuple):
    """`binding_params` of the global configuration, which Open Cluster Scheduler has from 9.1 on."""

    enabled: bool
    """A job starts only where the units that it is bound to are free."""
    implicit: bool
    """A job that gives no binding is bound to one `default_unit` for each slot."""
    default_unit: str
    on_any_host: bool
    """A bound job may run, unbound, on a host that reports no topology."""
    spares_first_core: bool

    @classmethod
    def read(cls, text: str | None) -> BindingSettings:
        """`text` is None on an engine that lacks the setting. A missing key has the engine's own default."""
        given = parse.pairs((text or "").lower())

        def flag(key: str) -> bool:
            return given.get(key, "true") in ("true", "1")

        return cls(
            enabled=text is not None and flag("enabled"),
            implicit=flag("implicit"),
            default_unit=given.get("default_unit", "c").upper(),
            on_any_host=flag("on_any_host"),
            spares_first_core=given.get("filter") == "first_core",
        )

    def units(self, host: Host, unit: str) -> int | None:
        """How many of a unit jobs can have on the host; None if it reports no topology, or is down.

        Caches and NUMA nodes are not always reported. For those this is the number of cores, an upper bound.
        """
        sockets = str(host.load.get("m_topology", "")).upper().split("S")[1:]
        cores = [re.findall(r"[CE]T*", socket) for socket in sockets]
        if not any(cores):
            return None
        if self.spares_first_core:
            del cores[0][: None if unit.endswith("S") else 1]
        letter = "E" if unit.startswith("E") else "C"
        cores = [[core for core in socket if core[0] == letter] for socket in cores]
        if unit.endswith("S"):
            return sum(map(bool, cores))
        return sum(core.count("T") or 1 if unit.endswith("T") else 1 for socket in cores for core in socket)
