"""Which of the rule's queues a job names, and how its `-q` reads once one is chosen."""

from collections.abc import Iterable

from jsvd.cluster.patterns import Unreadable, matches
from jsvd.cluster.request import Request, Unmodelled
from jsvd.cluster.selection import Selection
from jsvd.cluster.snapshot import Snapshot
from jsvd.job.job import Job

_WILDCARDS = frozenset("*?[]|&!()")


def _names(pattern: str, queue: str) -> bool:
    try:
        return matches(pattern, queue)
    except Unreadable:
        return True  # so that no odd pattern gets a job past the rule


def named(job: Job, queues: Iterable[str]) -> list[str]:
    """Those that the job allows, by `-q` and by `-l qname`."""
    allowed = list(queues)
    if job.queues:
        patterns = {entry.partition("@")[0] for entry in job.queues}
        wild = [pattern for pattern in patterns if not _WILDCARDS.isdisjoint(pattern)]
        allowed = [name for name in allowed if name in patterns or any(_names(one, name) for one in wild)]
    if qname := job.l.get("qname"):
        allowed = [name for name in allowed if _names(qname, name)]
    return allowed


def others(job: Job, queues: Iterable[str]) -> tuple[str, ...]:
    """The job's entries that name outright a queue that is not among `queues`."""
    ours = set(queues)
    names = ((entry, entry.partition("@")[0]) for entry in job.queues)
    return tuple(entry for entry, name in names if name not in ours and _WILDCARDS.isdisjoint(name))


def narrowed(job: Job, queue: str, cluster: Snapshot | None) -> tuple[str, ...]:
    """`-q` for this queue alone, on the hosts that the job names for it."""
    parts = (entry.partition("@") for entry in job.queues)
    entries = tuple(dict.fromkeys(queue + at + hosts for name, at, hosts in parts if _names(name, queue)))
    if not entries or queue in entries:
        return (queue,)
    # From `*@a,*@b`, qmaster would refuse an instance that does not exist.
    own = set(job.queues)
    return tuple(e for e in entries if e in own or not cluster or _exists(e, cluster)) or entries


def _exists(entry: str, cluster: Snapshot) -> bool:
    try:
        Selection(cluster, Request("", "", queues=(entry,)), None)
    except (Unmodelled, Unreadable):
        return False
    return True
