"""The queries that the history answers. An untrusted caller sees only their own jobs."""

import json
import sqlite3
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from jsvd.history.record import Outcome, pack, read_record
from jsvd.history.redaction import without_errors
from jsvd.history.store import label
from jsvd.job.errors import JsvdError
from jsvd.job.text import printable
from jsvd.job.verdicts import MODES

_PAGE_BYTES = 256 << 10
_ROWS_LIMIT = 10_000
_WHY_LIMIT = 20
_ANSWERED = "verdict != 'unanswered'"  # the others have no decision to compare with

_RULE_LINES = ", ".join(
    f"(char(10) || '{mode} {outcome} ')"
    for mode in MODES
    for outcome in ("correct", "accept", "reject", "defer", "error", "excepted")
)
# The first test is fast but not exact: a rule's name may contain spaces, so "jobs" also matches "long jobs".
_HAS_RULE = (
    "instr(rules, ' ' || ? || char(10)) AND EXISTS "
    f"(SELECT 1 FROM (VALUES {_RULE_LINES}) WHERE instr(char(10) || rules, column1 || ? || char(10)))"
)
# Each filter's condition and the type of its value. A `+` keeps SQLite from choosing that column's index.
_FILTERS: dict[str, tuple[str, type | tuple[type, ...]]] = {
    "user": ("user = ?", str),
    "job_id": ("job_id = ?", int),
    "job_ids": ("job_id IN (SELECT value FROM json_each(?))", (list, tuple)),
    "since": ("+time >= ?", (int, float)),
    "until": ("+time < ?", (int, float)),
    "after": ("id > ?", int),
    "before": ("id < ?", int),
    "side": ("side = ?", str),
    "project": ("project = ?", str),
    "name": ("name GLOB ?", str),
    "queue": ("instr(',' || queues || ',', ',' || ? || ',')", str),
    "verdicts": ("instr(?, verdict)", str),
    "rule": (_HAS_RULE, str),
    "audit": ("(instr(char(10) || rules, char(10) || 'audit ') > 0) = ?", bool),
}
_GROUPINGS = {
    "verdict": "verdict",
    "user": "user",
    "project": "project",
    "queue": "queues",
    "rule": "rules",
    "hour": "CAST(time / 900 AS INTEGER)",  # every time zone is a whole number of quarter hours from UTC
}


class BadQuery(JsvdError):
    """A query that cannot be answered. The message is shown to the caller."""


class Query:
    """One command's filters as an SQL condition. Each public method answers one command."""

    def __init__(self, db: sqlite3.Connection, arguments: Mapping[str, Any], owner: str | None) -> None:
        """`owner` is the caller's name, or None for a trusted caller."""
        self._db, self._owner = db, owner
        self._arguments = {name: value for name, value in arguments.items() if value is not None}
        if owner is not None and self._arguments.setdefault("user", owner) != owner:
            raise BadQuery("You can see only your own jobs. Ask your administrator about those of others.")
        self._conditions = ["1"]
        self._values: list[object] = []
        for name, value in self._arguments.items():
            if name in ("by", "limit"):
                continue
            if name not in _FILTERS or not isinstance(value, _FILTERS[name][1]):
                raise BadQuery(f"jsvd cannot use this {name[:40]!r} filter: restart it after an upgrade.")
            if isinstance(value, int) and not -(2**63) <= value < 2**63:
                raise BadQuery(f"The {name} is too large.")
            if isinstance(value, str):
                value = printable(value) if name == "user" else label(value)
            if name == "job_ids":
                value = json.dumps(value)
            by_job_id = name == "user" and not self._arguments.keys().isdisjoint(("job_id", "job_ids"))
            self._conditions.append("+" * by_job_id + _FILTERS[name][0])
            self._values += [value] * _FILTERS[name][0].count("?")

    def _select(self, columns: str, rest: str = "") -> sqlite3.Cursor:
        where = " AND ".join(self._conditions)
        return self._db.execute(f"SELECT {columns} FROM jobs WHERE {where} {rest}", self._values)

    def _limit(self) -> int:
        limit = self._arguments.get("limit", _ROWS_LIMIT)
        if not isinstance(limit, int) or limit < 1:
            raise BadQuery("The limit must be a whole number, 1 or more.")
        return min(limit, _ROWS_LIMIT)

    def _skip_older_rows(self) -> None:
        """Rows are nearly in order of time, so a search of recent ones need not read the rest."""
        if "since" in self._arguments:
            query = "SELECT min(+id) FROM jobs INDEXED BY jobs_by_time WHERE time >= ?"
            self._conditions.append("id >= ?")
            self._values.append(self._db.execute(query, (self._arguments["since"],)).fetchone()[0])

    def _page(self, order: str, limit: int) -> dict[str, Any]:
        """One page of records. `next` is the row id to continue from, or None at the end."""
        records, size = [], 0
        for row, record in self._select("id, record", f"ORDER BY id {order} LIMIT {limit}"):
            trusted = self._owner is None
            records.append(record if trusted else pack(list(map(without_errors, read_record(record)))))
            size += len(record)
            if size > _PAGE_BYTES or len(records) == limit:
                return {"records": records, "next": row}
        return {"records": records, "next": None}

    def why(self) -> dict[str, Any]:
        """The latest jobs that match, newest first, and when the history begins."""
        page = self._page("DESC", min(self._limit(), _WHY_LIMIT))
        return page | {"begins": self._db.execute("SELECT min(time) FROM jobs").fetchone()[0]}

    def log(self) -> dict[str, Any]:
        self._skip_older_rows()
        return self._page("DESC", self._limit())

    def span(self) -> dict[str, Any]:
        """How many jobs match, and their first and last rows. Like `records`, it is for replay."""
        self._conditions.append(_ANSWERED)
        self._skip_older_rows()
        count, first, last = self._select("count(*), min(id), max(id)").fetchone()
        return {"jobs": count, "first": first, "last": last}

    def records(self) -> dict[str, Any]:
        self._conditions.append(_ANSWERED)
        return self._page("ASC", self._limit())

    def stats(self) -> dict[str, Any]:
        by = self._arguments.get("by", "verdict")
        if by not in _GROUPINGS:
            raise BadQuery(f"Statistics are by {', '.join(_GROUPINGS)}.")
        self._skip_older_rows()
        columns = f"{_GROUPINGS[by]}, verdict, count(*), sum(slots), min(time), max(time)"
        groups: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        total: Counter[str] = Counter()
        first = last = None
        for key, verdict, jobs, slots, earliest, latest in self._select(columns, "GROUP BY 1, 2"):
            total.update({"jobs": jobs, "slots": slots, verdict: jobs})
            first, last = min(first or earliest, earliest), max(last or latest, latest)
            for group, outcomes in _groups_of(by, key, verdict):
                groups[group].update({"jobs": jobs, "slots": slots, **dict.fromkeys(outcomes, jobs)})
        ranked = sorted(groups, key=lambda group: (0 if by == "hour" else -groups[group]["jobs"], group))
        shown = ranked if by == "hour" else ranked[: self._limit()]
        rows = [(*group, groups[group]) for group in shown]
        return {"first": first, "last": last, "total": total, "rows": rows, "more": len(ranked) - len(shown)}


def _groups_of(by: str, key: Any, verdict: Outcome) -> Iterator[tuple[tuple[str, str], Iterable[str]]]:
    """The table rows in which these jobs count, as ((name, rule mode), outcomes to count)."""
    if by == "rule":
        outcomes = defaultdict(list)
        for line in filter(None, key.split("\n")):
            mode, outcome, rule = line.split(" ", 2)
            outcomes[rule, mode].append(outcome)
        yield from outcomes.items()
    else:
        yield (time.strftime("%H:00", time.localtime(key * 900)) if by == "hour" else key, ""), [verdict]


ANSWERS: dict[str, Callable[[Query], dict[str, Any]]] = {
    "why": Query.why,
    "log": Query.log,
    "stats": Query.stats,
    "span": Query.span,
    "records": Query.records,
}
