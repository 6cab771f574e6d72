"""A job's hard queues: those of its master task (`-masterq`), and those of its other tasks, the slaves.

Rules see one list, `queues`. It reads as the plain `-q` that would reach the same queues, and an edit of it
holds for the master too. So `-masterq` can do nothing that `-q` cannot.
"""

import re
from fnmatch import fnmatchcase

from jsvd.job.draft import Draft

Names = tuple[str, ...]

_ANY = ("*",)
_NO_PATTERN = re.compile(r"[\w.@-]+")
_MOST_PATTERNS = 16  # that are tried on each queue, so that two long lists take linear time


def split_commas(text: str | None) -> Names:
    return tuple(filter(None, text.split(","))) if text else ()


def of_slaves(draft: Draft) -> Names:
    """`-q`, or `-scope slave -q`."""
    return split_commas(draft.params.get("q_hard") or draft.params.get("slave_q_hard"))


def of_master(draft: Draft) -> Names:
    """Empty if the master goes where the slaves go. After `-scope slave -q` it can go anywhere."""
    return split_commas(draft.params.get("masterq")) or (_ANY if "slave_q_hard" in draft.params else ())


def of_all_tasks(draft: Draft) -> Names:
    params = draft.params
    if "masterq" not in params and "slave_q_hard" not in params:
        return split_commas(params.get("q_hard"))
    slaves, master = of_slaves(draft), of_master(draft)
    return tuple(dict.fromkeys((*slaves, *master) if slaves else (*master, *_ANY)))


def cover_all_tasks(draft: Draft) -> bool:
    params = draft.params
    return "q_hard" in params or ("masterq" in params and "slave_q_hard" in params)


def set_for_slaves(draft: Draft, text: str | None) -> None:
    draft.set_queues(text, draft.params.get("masterq"))


def set_for_master(draft: Draft, text: str | None) -> None:
    draft.set_queues(",".join(of_slaves(draft)), text)


def set_for_all_tasks(draft: Draft, text: str | None) -> None:
    """The master keeps those of its own queues that lie within the new ones, and any that a rule gave it."""
    master = split_commas(draft.params.get("masterq"))
    if master:
        new, asked = split_commas(text), set(split_commas(draft.sent.get("masterq")))
        if new == of_all_tasks(draft):
            return
        names, patterns = set(new), [name for name in new if "*" in name or "?" in name][:_MOST_PATTERNS]
        master = tuple(entry for entry in master if entry not in asked or _is_within(entry, names, patterns))
    draft.set_queues(text, ",".join(master) or None)


def _is_within(entry: str, names: set[str], patterns: list[str]) -> bool:
    """False where that is not certain."""
    queue = entry.partition("@")[0]
    if entry in names or queue in names:
        return True
    return bool(_NO_PATTERN.fullmatch(entry)) and any(
        fnmatchcase(entry if "@" in pattern else queue, pattern) for pattern in patterns
    )
