"""Parses one line of a Grid Engine accounting file. No I/O.

A line records one *run*: one execution of a job, or of one task of an array. It is either colon-separated,
with the fields in the order of accounting(5), or a JSON object (Open Cluster Scheduler). Its *category* is
the scheduler's summary of the job's requests, which looks like qsub options: `-l h_rt=60 -pe smp 4`.
"""

import json
import re
from typing import Any, NamedTuple

from jsvd.job.errors import JsvdError

_FIELDS_BEFORE_CATEGORY = 39
_COLONS_IN_A_CATEGORY = 30  # at most; with more, a second record was written onto a broken one
# The category may hold colons, and later versions add fields, so its end is known by what follows it:
# iow, pe_taskid and maxvmem.
_AFTER_CATEGORY = re.compile(r":[-+.0-9e]+:(NONE|[0-9]+\.(?![0-9]+:)[^:]+):[-+.0-9e]+(?::|$)")
_NO_TASK = ("", "-1", "4294967295", "undefined")
_LATEST = 5_000_000_000  # seconds, in 2128; a larger time is in milliseconds or microseconds

NOT_A_RECORD = "not an accounting record, or cut off"
NO_TIME = "no submission time (the job may never have started)"
BAD_REQUEST = "requests that cannot be read"
OTHER_TYPE = "a record whose type is not acct"


class Unusable(JsvdError, ValueError):
    """A line from which no job can be rebuilt. Its text is one of the causes above."""


class Run(NamedTuple):
    """One run of a job or of one of its tasks."""

    submitted: float
    job_id: int
    owner: str
    task: int  # 0 outside an array
    group: str
    name: str
    account: str
    project: str
    category: str
    command_line: str  # only Open Cluster Scheduler has it


def read_line(line: str) -> Run | None:
    """Raises Unusable. Returns None for a task within a parallel job, since that job has its own line."""
    return _from_json(line) if line[:1] == "{" else _from_fields(line)


def _from_fields(line: str) -> Run | None:
    fields = line.split(":", _FIELDS_BEFORE_CATEGORY)
    after = _AFTER_CATEGORY.search(fields[-1]) if len(fields) > _FIELDS_BEFORE_CATEGORY else None
    if after is None:
        raise Unusable(NOT_A_RECORD)
    category = fields[-1][: after.start()].strip()
    if not (category[:1] == "-" or category in ("", "NONE")) or category.count(":") > _COLONS_IN_A_CATEGORY:
        raise Unusable(NOT_A_RECORD)
    task, slots = 0 if fields[35] in _NO_TASK else _integer(fields[35]), _integer(fields[34])
    job_id, submitted = _integer(fields[5]), _integer(fields[8])
    if after[1] != "NONE":
        return None
    category = _with_granted_pe(category, fields[33], slots)
    names = fields[2], fields[4], fields[6], fields[31]
    return _checked(Run(_seconds(submitted), job_id, fields[3], task, *names, category, ""))


def _from_json(line: str) -> Run | None:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        raise Unusable(NOT_A_RECORD) from None

    def text(key: str) -> str:
        if not isinstance(value := record.get(key) or "", str):
            raise Unusable(NOT_A_RECORD)
        return value

    if text("type") not in ("", "acct"):
        raise Unusable(OTHER_TYPE)
    if text("pe_taskid") not in ("", "NONE"):
        return None
    task = record.get("task_number", 0)
    task, job_id = 0 if str(task) in _NO_TASK else _integer(task), _integer(record.get("job_number"))
    category = _with_granted_pe(text("category"), text("granted_pe"), _integer(record.get("slots", 1)))
    names = text("group"), text("job_name"), text("account"), text("project")
    submitted = _seconds(_integer(record.get("submission_time", 0)))
    return _checked(Run(submitted, job_id, text("owner"), task, *names, category, text("submit_cmd_line")))


def _integer(value: Any) -> int:
    text = str(value).removesuffix(".0")  # as a JSON tool may write a whole number
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        raise Unusable(NOT_A_RECORD)
    return int(text)


def _seconds(stamp: float) -> float:
    if not stamp:
        raise Unusable(NO_TIME)
    while stamp > _LATEST:
        stamp /= 1000
    return float(stamp)


def _checked(run: Run) -> Run:
    if not run.owner or not run.job_id:
        raise Unusable(NOT_A_RECORD)
    return run


def _with_granted_pe(category: str, pe: str, slots: int) -> str:
    return category if pe in ("NONE", "") or "-pe " in category else f"{category} -pe {pe} {slots}"
