"""Finds the number of an entry in the log. Each function raises RevisionError with a whole message."""

import time

from jsvd.revisions.entry import RevisionError, RevisionLog

_SEE = "`jsvd policy log` lists the stored revisions."


def named(log: RevisionLog, name: str) -> int:
    """The newest entry of the revision that starts with `name`."""
    found = {one.revision: number for number, one in log.items() if one and one.revision.startswith(name)}
    if not found or not name:
        raise RevisionError(f"There is no stored revision {name[:40]}. {_SEE}")
    if len(found) > 1:
        raise RevisionError(f"{name} could be {' or '.join(list(found)[:5])}: give more of its digits.")
    return found.popitem()[1]


def in_force_at(log: RevisionLog, moment: float) -> int:
    """It is an error if a lost entry may have come into force by then, since the answer must be exact."""
    dated = {number: entry.at for number, entry in log.items() if entry}
    number = max((number for number, at in dated.items() if at <= moment), default=None)
    if number is None:
        oldest = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(min(dated.values(), default=None)))
        raise RevisionError(f"No revision is stored for that time: the oldest came into force at {oldest}.")
    if number != max(log) and number + 1 not in dated:
        raise RevisionError(
            f"The policy of that time is not known, because entry {number + 1} is lost or cannot be read. "
            "`jsvd why` names the revision that judged a job."
        )
    return number


def previous(log: RevisionLog) -> int:
    """The revision before the one in force. After a rollback, the one before that: never the one it undid."""
    newest = max(log, default=0)
    if current := log.get(newest):
        start = current.origin or newest
        same = {entry.revision for entry in (current, log.get(start)) if entry}
        for number in reversed([number for number in log if number < start]):
            if (entry := log[number]) is None:
                raise RevisionError(f"The entry before this one cannot be read, so name a revision. {_SEE}")
            if entry.revision not in same:
                return number
    raise RevisionError(f"There is no earlier revision to go back to. {_SEE}")
