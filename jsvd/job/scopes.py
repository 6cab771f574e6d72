"""Requests for all of a parallel job's tasks, for its master task, or for the others (`qsub -scope`).

Rules see one `l`, and their edits cover every scope. Open Cluster Scheduler refuses a job that has a
resource in the global list and in another, a per-job consumable in the slave list, or a per-host consumable
in both the master and the slave list. It takes any resource that is in the global list alone.
"""

from collections.abc import Callable, Iterator
from typing import Any

from jsvd.job.dialect import SCOPED, SCOPES
from jsvd.job.draft import EVERY_SCOPE, Draft
from jsvd.job.queues import of_master
from jsvd.job.resources import STOCK, Requests

Texts = dict[str, str | None]  # new values, where None removes
Changes = dict[str, tuple[str, str] | None]  # new entries of Requests

_LISTS = _GLOBAL, _MASTER, _SLAVE = [resources for resources, _ in SCOPES.values()]
_RUN_TIMES = ("h_rt", "s_rt")


def all_requests(draft: Draft) -> Requests:
    """The resources that a rule sees. A job lasts as long as its master: a slave's run time is no limit."""
    requests = draft.lists.get(EVERY_SCOPE)
    if requests is None:
        slave = {name: entry for name, entry in draft.requests(_SLAVE).items() if name not in _RUN_TIMES}
        requests = draft.lists[EVERY_SCOPE] = draft.requests(_GLOBAL) | draft.requests(_MASTER) | slave
    return requests


def each_scope_alone(draft: Draft) -> Iterator[Draft]:
    """The job as if all its tasks asked for what its master does; then, for what its other tasks do."""
    shared = {name: value for name, value in draft.params.items() if name not in SCOPED}
    master = draft.requests(_MASTER)
    whole_job = {k: v for k, v in master.items() if k in _RUN_TIMES or _counted(draft, k) == "JOB"}
    for own, queues in ((master, "masterq"), (draft.requests(_SLAVE) | whole_job, "slave_q_hard")):
        alone = Draft(shared, draft.env, draft.resources, draft.dialect, draft.groups)
        requests = draft.requests(_GLOBAL) | own
        alone.put(False, _GLOBAL, ",".join(request for request, _ in requests.values()) or None)
        alone.put(False, "q_hard", draft.params.get(queues) or draft.params.get("q_hard"))
        alone.cache["master_queues"] = of_master(draft)  # a rule that asks about the master is told the truth
        yield alone


def _present(draft: Draft, name: str) -> dict[str, str]:
    """The text of a resource's value in each list that has it."""
    return {param: entry[1] for param in _LISTS if (entry := draft.requests(param).get(name))}


def largest(draft: Draft, name: str) -> Any:
    """Of text, such as `arch`, the master's."""
    values = [draft.resources.read(name, text) for text in _present(draft, name).values()]
    return values[0] if isinstance(values[0], str) else max(values)


def is_covered(draft: Draft, name: str) -> bool:
    """Whether every task that can have the resource asks for it."""
    present = _present(draft, name)
    return _GLOBAL in present or (
        _MASTER in present and (_SLAVE in present or _counted(draft, name) == "JOB")
    )


def _counted(draft: Draft, name: str) -> str | None:
    """The resource's `consumable`, or None if it could be per job or per host for all that is known."""
    if name in draft.complexes:
        return draft.complexes[name].consumable
    is_plain = name in STOCK.types or draft.resources.types.get(name) in ("string", "time")
    return "NO" if is_plain else None


def assigned(draft: Draft, name: str, text: str | None) -> Texts:
    """The edit of each list for `set`. Where scopes differ, a smaller amount than the new one stays."""
    present = _present(draft, name)
    if text is None:
        return dict.fromkeys(present)
    if _GLOBAL not in present and len(present) < 2:
        return {**dict.fromkeys(present), _GLOBAL: text}
    read = draft.resources.read
    new, most = read(name, text), largest(draft, name)
    if isinstance(new, str | bool):
        return dict.fromkeys(present, text)
    return {param: text for param, old in present.items() if read(name, old) > new or read(name, old) == most}


def filled(draft: Draft, name: str, text: str | None) -> Texts:
    """The edit of each list for `default`, of a resource that at most one scope has."""
    present = _present(draft, name)
    if not present or text is None:
        return {_GLOBAL: text}
    ((param, own),) = present.items()
    if _counted(draft, name) not in (None, "HOST"):
        return {_SLAVE if param == _MASTER else _MASTER: text}
    # It may be of a kind that cannot have two amounts. Then only the job's own can cover both scopes.
    return {} if _same(draft, name, text, "0") else {param: None, _GLOBAL: own}


def edit(draft: Draft, texts: Texts, spread: Callable[[Draft, str, str | None], Texts]) -> None:
    """Change resources in the lists that `spread` gives for each."""
    by_list: dict[str, Texts] = {param: {} for param in _LISTS}
    for name, text in texts.items():
        for param, new in spread(draft, name, text).items():
            by_list[param][name] = new
    for param, changes in by_list.items():
        write_requests(draft, param, changes)


def write_requests(draft: Draft, param: str, texts: Texts) -> None:
    """Change one resource list. A request that keeps its value keeps its spelling."""
    requests = draft.requests(param)
    changes: Changes = {}
    for name, text in texts.items():
        old = requests.get(name)
        if text is None:
            if old is not None:
                changes[name] = None
        elif old is None or not _same(draft, name, old[1], text):
            changes[name] = draft.resources.request(name, text, old)
    if changes:
        requests = requests.copy()
        for name, entry in changes.items():
            if entry is None:
                del requests[name]
            else:
                requests[name] = entry
        draft.set_requests(param, requests)


def _same(draft: Draft, name: str, old: str, new: str) -> bool:
    try:
        return bool(draft.resources.read(name, old) == draft.resources.read(name, new))
    except ValueError:
        return False
