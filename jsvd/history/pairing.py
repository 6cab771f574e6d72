"""Recognises a job that is seen twice: by a client and then a server JSV, or sent again by the engine."""

from collections import OrderedDict
from collections.abc import Hashable, Mapping

from jsvd.history.record import StoredDecision
from jsvd.job.values import engine_number
from jsvd.job.verdicts import REFUSALS

_SECONDS = 30
_REMEMBERED = 20_000


def _normal_value(request: str) -> str:
    text = request.partition("=")[2] or "true"
    try:
        return str(engine_number(text))
    except ValueError:
        return text


def _cross_side_key(params: Mapping[str, str]) -> int:
    """A hash of what is the same in a job's client and server forms.

    The client form has no job id, and names resources as the user typed them, so only their values count.
    """
    args = [value for name, value in params.items() if name[:6] == "CMDARG" and value not in ("", "(null)")]
    requests = sorted(map(_normal_value, filter(None, params.get("l_hard", "").split(","))))
    named = map(params.get, ("USER", "CMDNAME", "N", "pe_name", "t_max", "cwd"))
    return hash((*named, *sorted(args), *requests))


class Pairing:
    """Remembers the rows of recent jobs. A row is (id, time), because SQLite may reuse an id."""

    def __init__(self) -> None:
        self._recent: dict[str, OrderedDict[Hashable, list[tuple[int, float]]]] = {
            "client": OrderedDict(),
            "server": OrderedDict(),
        }

    def earlier(self, entry: StoredDecision) -> tuple[int, float] | None:
        """The row of an earlier decision on this job, if any. Each row is returned only once."""
        if entry.params["CONTEXT"] != "server":
            return None
        rows = self._recent["server"].get(_exact_key(entry))
        if not rows and self._recent["client"]:
            rows = self._recent["client"].get(_cross_side_key(entry.params))
        return rows.pop() if rows and _is_fresh(rows, entry.time) else None

    def remember(self, entry: StoredDecision, row: int) -> None:
        side = entry.params["CONTEXT"]
        if side == "server" and "JOB_ID" in entry.params:
            key = _exact_key(entry)
        elif side == "client" and entry.answer not in REFUSALS:
            key = _cross_side_key(entry.edited(entry.params))
        else:
            return
        recent = self._recent[side]
        rows = recent[key] = recent.pop(key, [])[-200:]
        rows.append((row, entry.time))
        while len(recent) > _REMEMBERED or not _is_fresh(next(iter(recent.values())), entry.time):
            recent.popitem(last=False)


def _is_fresh(rows: list[tuple[int, float]], now: float) -> bool:
    return bool(rows) and now - rows[-1][1] < _SECONDS


def _exact_key(entry: StoredDecision) -> int:
    return hash(tuple(entry.params.items()))
