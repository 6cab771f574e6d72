"""Checks whether a group has used more than it was granted."""

import math
from collections.abc import Mapping
from typing import Any

from jsvd.job.text import show
from jsvd.job.values import engine_number
from jsvd.policy.errors import LastingFault


def over_allocation(table: Any, lookup: str, group: str) -> str | None:
    """The reason to reject the group's jobs, if there is one.

    `table` is the lookup's value: rows by group, or a list of rows that each have a `group`.
    """
    if isinstance(table, Mapping) and (not table or any(isinstance(row, Mapping) for row in table.values())):
        row = table.get(group)
    elif isinstance(table, tuple) and all(isinstance(row, Mapping) and "group" in row for row in table):
        row = next((row for row in table if show(row["group"]) == group), None)
    else:
        raise LastingFault(f"the {lookup} lookup is not a table of group, used and granted")
    if row is None:
        return None
    try:
        used, granted = row["used"] or 0, row["granted"]
        if granted in (None, "") or _amount(used) <= _amount(granted):
            return None
    except (LookupError, TypeError, ValueError):
        raise LastingFault(f"the {lookup} lookup needs numbers as used and granted for {group}") from None
    return (
        f"Group {group} is over its allocation: it has used {show(used)} of {show(granted)}. "
        "Ask the cluster's administrators for more."
    )


def _amount(value: Any) -> float:
    number = engine_number(value.lstrip("0") or "0") if isinstance(value, str) else float(value)  # not octal
    if math.isnan(number):
        raise ValueError(value)
    return number
