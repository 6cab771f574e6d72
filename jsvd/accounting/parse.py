"""Parses one line of an accounting file: colon-separated, or JSON (Open Cluster Scheduler). No I/O.

This runs millions of times for one report, so it passes its values by position.
"""

import json
import re

import msgspec

from jsvd.accounting.layouts import ColonRecord, JsonRecord
from jsvd.accounting.records import NO_TIME, NONSENSE, NOT_A_RECORD, OTHER_TYPE, Run, Unusable

_CATEGORY, _PE_TASKID, _MAXVMEM, _AR_TIME, _UNIVA_MAXRSS = 39, 41, 42, 44, 47  # places among the fields
_COLONS_IN_A_CATEGORY = 30  # at most; with more, a second record was written onto a broken one
# The category may hold colons, and later versions add fields, so its end is known by what follows it:
# iow, pe_taskid and maxvmem. A maxvmem that ends the line is whole only if its decimals have begun.
_AFTER_CATEGORY = re.compile(
    r":[-+.0-9e]+:(?:NONE|[0-9]+\.(?![0-9]+:)[^:]+):(?:[-+.0-9e]+:|nan:|-?inf:|[0-9]+\.[0-9]+$)"
)
_NO_TASK = ("0", "", "-1", "4294967295", "undefined")
_NO_NAME = ("NONE", "")
_LATEST = 5e9  # seconds, in 2128; a larger time is in milliseconds (Univa) or microseconds
# No real job reaches these. An engine writes such values when a counter wraps or a clock jumps.
_LONGEST = 5 * 365 * 86400.0
_MOST_MEMORY = 2.0**53
_MOST_JOBS = 1 << 60
_MOST_SLOTS = 10_000_000
_MOST_CORES_A_SLOT = 4096

# Not strict, since a JSON tool may write a whole number as 10.0 or "10".
_decode_json = msgspec.json.Decoder(JsonRecord, strict=False).decode
_new = tuple.__new__  # a third of the time of Run(...)


def read_line(line: str) -> Run:
    """Raises Unusable."""
    try:
        return _from_json(line) if line[:1] == "{" else _from_fields(line)
    except Unusable:
        raise
    except (ValueError, RecursionError):
        raise Unusable(NOT_A_RECORD) from None


def _from_fields(line: str) -> Run:
    f = line.split(":")
    if len(f) <= _MAXVMEM + 1 or f[_PE_TASKID] != "NONE":  # it is cut off, shifted by colons, or a task's
        rest = ":".join(f[_CATEGORY:])
        after = _AFTER_CATEGORY.search(rest)
        if after is None or rest.count(":", 0, after.start()) > _COLONS_IN_A_CATEGORY:
            raise Unusable(NOT_A_RECORD)
        f[_CATEGORY:] = rest[: after.start()], *rest[after.start() + 1 :].split(":")
    r = msgspec.convert(f, ColonRecord, strict=False)
    category = r.category.strip()
    if category[:1] != "-" and category not in _NO_NAME:
        raise Unusable(NOT_A_RECORD)
    rss = r.ru_maxrss * 1024.0  # that of the largest single process, so the whole job's is better
    if len(f) > _UNIVA_MAXRSS + 1:
        if not f[_AR_TIME].replace(".", "", 1).isdecimal():  # the next record follows with no new line
            raise Unusable(NOT_A_RECORD)
        if f[_UNIVA_MAXRSS].replace(".", "", 1).isdecimal():
            rss = float(f[_UNIVA_MAXRSS]) or rss
    return _checked(
        r.submission_time, r.job_number, r.owner, 0 if r.task_number in _NO_TASK else int(r.task_number),
        r.group, r.job_name, r.account, r.project, category, "", r.qname, r.slots, r.start_time, r.end_time,
        r.failed == "0" == r.exit_status, r.ru_wallclock, r.cpu, r.maxvmem, rss, r.granted_pe,
        r.pe_taskid != "NONE",
    )  # fmt: skip


def _from_json(line: str) -> Run:
    # The engine copies a command line's bytes as they are, and msgspec decodes only valid UTF-8.
    r = _decode_json(line) if line.isascii() else msgspec.convert(json.loads(line), JsonRecord, strict=False)
    if r.type and r.type != "acct":
        raise Unusable(OTHER_TYPE)
    if "\\u" in line:  # an escape can stand for NUL or half a character, which no engine's text has
        text = "".join([value for value in msgspec.structs.astuple(r) if isinstance(value, str)])
        if b"\0" in text.encode(errors="surrogateescape"):  # or it raises a ValueError
            raise Unusable(NOT_A_RECORD)
    system, engine = r.usage.rusage, r.usage.eusage or r.usage.usage
    task = 0 if str(r.task_number) in _NO_TASK else int(r.task_number)
    return _checked(
        r.submission_time, r.job_number, r.owner or "", task, r.group or "", r.job_name or "",
        r.account or "", r.project or "NONE", r.category or "", r.submit_cmd_line or "", r.qname or "",
        r.slots, r.start_time, r.end_time, not (r.failed or r.exit_status), system.ru_wallclock or 0.0,
        engine.cpu or 0.0, engine.maxvmem or 0.0, engine.maxrss or (system.ru_maxrss or 0.0) * 1024,
        r.granted_pe or "", (r.pe_taskid or "") not in _NO_NAME,
    )  # fmt: skip


def _checked(
    submitted: float, job_id: int, owner: str, task: int, group: str, name: str, account: str, project: str,
    category: str, command_line: str, queue: str, slots: int, started: float, ended: float, ended_well: bool,
    runtime: float, cpu: float, maxvmem: float, rss: float, pe: str, pe_task: bool,
) -> Run:  # fmt: skip
    """The run, from the values in either form of record. A NaN fails every comparison here."""
    if not (owner and 0 < job_id < _MOST_JOBS and 0 <= task < _MOST_JOBS):
        raise Unusable(NOT_A_RECORD)
    if not (0.0 < submitted <= _LATEST and 0.0 <= started <= ended <= _LATEST):
        if not submitted and not pe_task:
            raise Unusable(NO_TIME)
        submitted, started, ended = _seconds(submitted), _seconds(started), _seconds(ended)
    if not (
        0.0 <= runtime < _LONGEST
        and 0.0 <= maxvmem < _MOST_MEMORY
        and 0.0 <= rss < _MOST_MEMORY
        and (0 < slots < _MOST_SLOTS or (slots == 0 and not started))
        and (0.0 <= cpu < 1e6 or 0.0 <= cpu < max(runtime, ended - started) * slots * _MOST_CORES_A_SLOT)
    ):
        raise Unusable(NONSENSE)
    parallel = pe not in _NO_NAME
    if parallel and "-pe " not in category:
        category = f"{category} -pe {pe} {slots}"
    return _new(Run, (
        submitted, job_id, owner, task, group, name, account, project, category, command_line, queue, slots,
        started, ended, ended_well, runtime, cpu, maxvmem, rss, parallel, pe_task,
    ))  # fmt: skip


def _seconds(stamp: float) -> float:
    if not 0.0 <= stamp < _LATEST * 1e9:
        raise Unusable(NONSENSE)
    while stamp > _LATEST:
        stamp /= 1000.0
    return stamp
