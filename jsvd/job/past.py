"""What a job's similar jobs used. `jsvd.accounting.past` says which jobs are similar."""

from collections.abc import Callable
from dataclasses import dataclass

from jsvd.job.draft import Draft
from jsvd.job.values import Duration, Size

LAST = 40  # similar jobs that count


@dataclass(slots=True, unsafe_hash=True)
class Past:
    """What a user's last similar jobs used. Without fresh usage it is false, and each member is None."""

    jobs: int | None = None
    """How many similar jobs ended well, of the last 40."""
    memory: Size | None = None
    """The most that one of them used, over all its slots."""
    runtime: Duration | None = None
    """The longest that one of them ran."""
    cores: float | None = None
    """The greatest CPU time of one of them, divided by its run time."""
    measured: int | None = None
    """How many of them have a reading of memory. A job of a second or two may have none."""

    def __bool__(self) -> bool:
        return self.jobs is not None


MEMBERS = {"jobs": "number", "memory": "size", "runtime": "duration", "cores": "number", "measured": "number"}
"""With the kind of each in an expression."""

PastFinder = Callable[[Draft], Past]
"""Gives the past of a job as it now stands. It must not wait for anything."""


def without_digits(name: bytes) -> bytes:
    """All that `past` reads of a job's name."""
    return name.translate(None, b"0123456789")
