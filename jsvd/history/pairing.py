"""Recognises a job that is seen twice: by a client and then a server JSV, or sent again by the engine.

The client form of a job has no id, so it can be known only by its content. It is joined to a server job only
if they agree in every parameter and variable, and if every recent client job that agrees was submitted and
treated in the same way, so that it cannot matter which one is taken. In any doubt both records are kept.
"""

from collections import OrderedDict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from jsvd.history.record import StoredDecision, pack
from jsvd.job.reserved import ANNOTATION, without
from jsvd.job.resources import STOCK, Resources
from jsvd.job.values import engine_number
from jsvd.job.verdicts import REFUSALS

_SECONDS = 30
_REMEMBERED, _ROWS_EACH = 20_000, 200
_ONE_SIDED = ("CONTEXT", "CLIENT", "JOB_ID")
_AS_IF_ABSENT = {("A", "sge")}  # qmaster's default


def _normal_value(text: str) -> str:
    try:
        return str(engine_number(text))
    except ValueError:
        return text.lower() if text.lower() in ("true", "false") else text


def _normal_params(params: Mapping[str, str], resources: Resources) -> Iterator[tuple[str, object]]:
    """Without what qmaster changes: it spells out resources, and sends an empty argument as (null).

    And without the client JSV's annotation, which is not among its edits.
    """
    for name, value in (without(params, ANNOTATION) if "ac" in params else params).items():
        if name.endswith(("l_hard", "l_soft")):
            requests = resources.split(value).items()
            yield name, frozenset((key, _normal_value(text)) for key, (_, text) in requests)
        elif value not in ("", "(null)") and name not in _ONE_SIDED and (name, value) not in _AS_IF_ABSENT:
            yield name, value


def _cross_side_key(params: Mapping[str, str], env: Mapping[str, str], resources: Resources) -> int:
    """A hash of what is the same in a job's client and server forms."""
    return hash((frozenset(_normal_params(params, resources)), frozenset(env.items())))


def _exact_key(entry: StoredDecision) -> int:
    return hash((*entry.params.items(), *entry.env.items()))


def _moment(entry: StoredDecision) -> float:
    return entry.time if entry.steady is None else entry.steady


@dataclass(slots=True)
class _Candidates:
    """The recent rows that have one key, each with its moment."""

    content: int | None  # a hash of what `why` would show of them; None if they differ
    latest: float = 0.0
    rows: list[tuple[int, float, float]] = field(default_factory=list)


class Pairing:
    """Remembers the rows of recent jobs. A row is (id, time), because SQLite may reuse an id."""

    def __init__(self) -> None:
        self._recent: dict[str, OrderedDict[int, _Candidates]] = {
            "client": OrderedDict(),
            "server": OrderedDict(),
        }

    def earlier(self, entry: StoredDecision, resources: Resources = STOCK) -> tuple[int, float] | None:
        """The row of an earlier decision on this job, if any. Each row is returned only once."""
        if entry.params["CONTEXT"] != "server":
            return None
        found, now = self._recent["server"].get(_exact_key(entry)), _moment(entry)
        if not (found and found.rows) and self._recent["client"] and entry.whole:
            found = self._recent["client"].get(_cross_side_key(entry.params, entry.variables(), resources))
        if found and found.rows and found.content is not None and abs(now - found.rows[-1][2]) < _SECONDS:
            return found.rows.pop()[:2]
        return None

    def remember(self, entry: StoredDecision, row: int, resources: Resources = STOCK) -> None:
        side, now = entry.params["CONTEXT"], _moment(entry)
        content: int | None = 0
        if side == "server" and "JOB_ID" in entry.params:
            key = _exact_key(entry)
        elif side == "client" and entry.answer not in REFUSALS and entry.whole:
            key = _cross_side_key(
                entry.edited(entry.params), entry.edited(entry.variables(), True), resources
            )
            # Nobody knows whether a job that was not answered went on to qmaster.
            content = hash(pack((entry.params, entry.env, entry.results))) if entry.answered else None
        else:
            return
        recent = self._recent[side]
        found = recent.pop(key, None)
        if found is None or not found.rows or now - found.latest >= _SECONDS:
            found = _Candidates(content)
        elif found.content != content:
            found.content = None
        found.latest, found.rows = now, [*found.rows[-_ROWS_EACH:], (row, entry.time, now)]
        recent[key] = found
        while len(recent) > _REMEMBERED or now - next(iter(recent.values())).latest >= _SECONDS:
            recent.popitem(last=False)
