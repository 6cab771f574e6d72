"""What a job asks of the cluster."""

from __future__ import annotations

from typing import NamedTuple


class Unmodelled(Exception):
    """The request holds something on which the snapshot gives no certain answer. The text says what."""


class Request(NamedTuple):
    """Only hard requests, and one array task: nothing else can stop a job for ever."""

    user: str
    group: str
    project: str | None = None
    resources: tuple[tuple[str, str], ...] = ()
    """(name or shortcut, value as typed). The last of a name wins."""
    queues: tuple[str, ...] = ()
    master_queues: tuple[str, ...] = ()
    pe: str | None = None
    slots: int = 1
    max_slots: float = 0
    """Anything below `slots` means `slots`."""
    interactive: bool = False
    checkpoint: str | None = None
    immediate: bool | None = None
    """`-now`, which a JSV is not told. Unknown, it is likely for an interactive job and possible for any."""
