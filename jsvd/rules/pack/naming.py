"""Which of the rule's queues a job names, and how its `-q` reads once one is chosen."""

from collections.abc import Iterable

from jsvd.cluster.patterns import BadPattern, is_literal, may_match
from jsvd.cluster.snapshot import Snapshot
from jsvd.fit.request import CannotJudge, Request
from jsvd.fit.selection import Selection
from jsvd.job.errors import BadRequest
from jsvd.job.job import Job, set_slave_queues, slave_queues
from jsvd.job.params import LINE_LIMIT

_LONGEST_PATTERNS = 1000
_LONGEST_LIST = LINE_LIMIT - 100


def masters_in(job: Job, queues: Iterable[str]) -> bool:
    """Whether `-masterq` names one of `queues`. The job is then routed `whole`, its master task included."""
    masters = job.master_queues
    return bool(masters and _matching({entry.partition("@")[0] for entry in masters}, list(queues)))


def entries_of(job: Job, whole: bool) -> tuple[str, ...]:
    return job.queues if whole else slave_queues(job)


def assign(job: Job, entries: tuple[str, ...], whole: bool) -> None:
    if whole:
        job.queues = entries
    else:
        set_slave_queues(job, entries)


def named(job: Job, queues: Iterable[str], whole: bool) -> list[str]:
    """Those of `queues` that the job's `-q` and `-l qname` allow."""
    allowed = list(queues)
    if entries_of(job, whole):
        allowed = _matching({entry.partition("@")[0] for entry in entries_of(job, whole)}, allowed)
    if qname := job.l.get("qname"):
        allowed = _matching({qname}, allowed)
    return allowed


def _matching(patterns: set[str], queues: list[str]) -> list[str]:
    wild = [pattern for pattern in patterns if not is_literal(pattern)]
    if sum(map(len, wild)) > _LONGEST_PATTERNS:
        raise BadRequest(f"The job's queue patterns are over {_LONGEST_PATTERNS:,} characters: use fewer.")
    return [name for name in queues if name in patterns or any(may_match(one, name) for one in wild)]


def others(job: Job, queues: Iterable[str], whole: bool) -> tuple[str, ...]:
    """The job's `-q` entries for queues outside `queues`. Patterns are left out."""
    literal = filter(is_literal, (entry.partition("@")[0] for entry in entries_of(job, whole)))
    allowed = set(named(job, literal, whole)).difference(queues)
    return tuple(entry for entry in entries_of(job, whole) if entry.partition("@")[0] in allowed)


def narrowed(job: Job, queue: str, cluster: Snapshot | None, whole: bool) -> tuple[str, ...]:
    """`-q` for this queue alone, on the hosts that the job names for it."""
    parts = (entry.partition("@") for entry in entries_of(job, whole))
    entries = tuple(dict.fromkeys(queue + at + hosts for name, at, hosts in parts if may_match(name, queue)))
    if not entries or queue in entries:
        return (queue,)
    if entries != entries_of(job, whole) and len(",".join(entries)) > _LONGEST_LIST:
        raise BadRequest(
            f"The job names {len(entries):,} instances of {queue}, too many to be routed: "
            f"name a host group, as in -q {queue}@@GROUP."
        )
    # From `*@a,*@b`, qmaster would refuse an instance that does not exist.
    own = set(entries_of(job, whole))
    return tuple(e for e in entries if e in own or not cluster or _exists(e, cluster)) or entries


def _exists(entry: str, cluster: Snapshot) -> bool:
    try:
        Selection(cluster, Request("", "", queues=(entry,)), None)
    except (CannotJudge, BadPattern):
        return False
    return True
