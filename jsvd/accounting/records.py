"""Parses one line of a Grid Engine accounting file. No I/O.

A line records one *run*: one execution of a job, or of one task of an array. It is either colon-separated,
with the fields in the order of accounting(5), or a JSON object (Open Cluster Scheduler). Its *category* is
the scheduler's summary of the job's requests, which looks like qsub options: `-l h_rt=60 -pe smp 4`.

This runs millions of times for one report, so it calls few functions of its own.
"""

import json
import re
from typing import Any, NamedTuple

from jsvd.job.errors import JsvdError

_CATEGORY = 39  # its place among the fields
_COLONS_IN_A_CATEGORY = 30  # at most; with more, a second record was written onto a broken one
# The category may hold colons, and later versions add fields, so its end is known by what follows it:
# iow, pe_taskid and maxvmem. A maxvmem that ends the line is whole only if its decimals have begun.
_AFTER_CATEGORY = re.compile(
    r":[-+.0-9e]+:(?:NONE|[0-9]+\.(?![0-9]+:)[^:]+):(?:[-+.0-9e]+:|nan:|-?inf:|[0-9]+\.[0-9]+$)"
)
_UNIVA_MAXRSS = 47
_NO_TASK = ("0", "", "-1", "4294967295", "undefined")
_NO_NAME = ("NONE", "")
_LATEST = 5e9  # seconds, in 2128; a larger time is in milliseconds (Univa) or microseconds
# No real job reaches these. An engine writes such values when a counter wraps or a clock jumps.
_LONGEST = 5 * 365 * 86400.0
_MOST_MEMORY = 2.0**53
_MOST_SLOTS = 10_000_000
_MOST_CORES_A_SLOT = 4096

NOT_A_RECORD = "not an accounting record, or cut off"
NO_TIME = "no submission time (the job may never have started)"
BAD_REQUEST = "requests that cannot be read"
OTHER_TYPE = "a record whose type is not acct"
NONSENSE = "a time or an amount that cannot be true"


class Unusable(JsvdError, ValueError):
    """A line that tells of no run. Its text is one of the causes above."""


class Run(NamedTuple):
    """One run of a job or of one task of an array. Times are in seconds, and memory is in bytes."""

    submitted: float
    job_id: int
    owner: str
    task: int  # 0 outside an array
    group: str
    name: str
    account: str
    project: str  # NONE or empty if it has none
    category: str
    command_line: str  # only Open Cluster Scheduler has it
    queue: str
    slots: int
    started: float  # 0 if it failed before it could start
    ended: float
    ended_well: bool  # the engine saw no failure, and the exit status was 0
    runtime: float
    cpu: float
    maxvmem: float  # 0 is no reading, as for a job too short to be measured
    rss: float  # the same
    parallel: bool
    pe_task: bool  # it is not a run, but a process within a parallel one: see pe_tasks.py


_new = tuple.__new__  # a third of the time of Run(...)


def read_line(line: str) -> Run:
    """Raises Unusable."""
    try:
        values = _from_json(line) if line[:1] == "{" else _from_fields(line)
    except Unusable:
        raise
    except (ValueError, IndexError, TypeError, AttributeError, OverflowError, RecursionError):
        raise Unusable(NOT_A_RECORD) from None
    (submitted, job_id, owner, task, group, name, account, project, category, command_line, queue, slots,
     started, ended, ended_well, runtime, cpu, maxvmem, rss, pe, pe_task) = values  # fmt: skip

    if not (owner and 0 < job_id < 1 << 60 and 0 <= task < 1 << 60):
        raise Unusable(NOT_A_RECORD)
    if not (0 < submitted <= _LATEST and 0 <= started <= ended <= _LATEST):
        if not submitted and not pe_task:
            raise Unusable(NO_TIME)
        submitted, started, ended = _seconds(submitted), _seconds(started), _seconds(ended)
    if not (
        0 <= runtime < _LONGEST
        and 0 <= maxvmem < _MOST_MEMORY
        and 0 <= rss < _MOST_MEMORY
        and (0 < slots < _MOST_SLOTS or (slots == 0 and not started))
        and (0 <= cpu < 1e6 or 0 <= cpu < max(runtime, ended - started) * slots * _MOST_CORES_A_SLOT)
    ):
        raise Unusable(NONSENSE)
    parallel = pe not in _NO_NAME
    if parallel and "-pe " not in category:
        category = f"{category} -pe {pe} {slots}"
    return _new(Run, (
        submitted, job_id, owner, task, group, name, account, project, category, command_line, queue, slots,
        started, ended, ended_well, runtime, cpu, maxvmem, rss, parallel, pe_task,
    ))  # fmt: skip


def _from_fields(line: str) -> tuple[Any, ...]:
    f = line.split(":")
    if len(f) < 44 or f[41] != "NONE":
        rest = ":".join(f[_CATEGORY:])
        after = _AFTER_CATEGORY.search(rest)
        if after is None or rest.count(":", 0, after.start()) > _COLONS_IN_A_CATEGORY:
            raise Unusable(NOT_A_RECORD)
        f[_CATEGORY:] = rest[: after.start()], *rest[after.start() + 1 :].split(":")
    category = f[_CATEGORY].strip()
    if category[:1] != "-" and category not in _NO_NAME:
        raise Unusable(NOT_A_RECORD)
    rss = float(f[16]) * 1024  # ru_maxrss is that of the largest single process, so the job's own is better
    if len(f) > _UNIVA_MAXRSS + 1 and f[_UNIVA_MAXRSS].replace(".", "", 1).isdecimal():
        rss = float(f[_UNIVA_MAXRSS]) or rss
    return (
        float(f[8]), int(f[5]), f[3], 0 if f[35] in _NO_TASK else int(f[35]), f[2], f[4], f[6], f[31],
        category, "", f[0], int(f[34]), float(f[9]), float(f[10]), f[11] == "0" == f[12],
        float(f[13]), float(f[36]), float(f[42]), rss, f[33], f[41] != "NONE",
    )  # fmt: skip


def _from_json(line: str) -> tuple[Any, ...]:
    record = json.loads(line)

    def text(key: str) -> str:
        if not isinstance(value := record.get(key) or "", str):
            raise Unusable(NOT_A_RECORD)
        return value

    def number(source: dict[str, Any], key: str) -> float:
        return float(source.get(key) or 0)

    if text("type") not in ("", "acct"):
        raise Unusable(OTHER_TYPE)
    usage = record.get("usage") or {}
    system, engine = usage.get("rusage", usage), usage.get("eusage", usage)
    task = record.get("task_number", 0)
    return (
        number(record, "submission_time"), _whole(record.get("job_number")), text("owner"),
        0 if str(task) in _NO_TASK else _whole(task), text("group"), text("job_name"), text("account"),
        text("project"), text("category"), text("submit_cmd_line"), text("qname"),
        _whole(record.get("slots", 1)), number(record, "start_time"), number(record, "end_time"),
        not (record.get("failed") or record.get("exit_status")), number(system, "ru_wallclock"),
        number(engine, "cpu"), number(engine, "maxvmem"),
        number(engine, "maxrss") or number(system, "ru_maxrss") * 1024,
        text("granted_pe"), text("pe_taskid") not in _NO_NAME,
    )  # fmt: skip


def _whole(value: object) -> int:
    return int(str(value).removesuffix(".0"))  # as a JSON tool may write a whole number


def _seconds(stamp: float) -> float:
    if not 0 <= stamp < _LATEST * 1e9:
        raise Unusable(NONSENSE)
    while stamp > _LATEST:
        stamp /= 1000
    return stamp
