"""How long each queue has been idle, which only a series of readings can tell."""

from __future__ import annotations

from typing import Any

from jsvd.cluster.usage import Usage


def idle_since(usage: Usage, queue: str) -> float | None:
    """The time of the first reading since which no slot has been in use; None for a busy queue."""
    if queue not in usage.queues or usage.queues[queue].used:
        return None
    return float(usage.document["queues"][queue].get("idle_since", usage.taken_at))


def carry_idle_times(document: dict[str, Any], previous: Usage | None) -> dict[str, Any]:
    """Copy `idle_since` from the previous reading into a new document, for queues that are still idle."""
    for name, queue in document["queues"].items():
        if previous and not queue["used"] and (since := idle_since(previous, name)) is not None:
            queue["idle_since"] = since
    return document
