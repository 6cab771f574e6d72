"""The fields of an accounting record, in its two forms.

msgspec converts those that have a type here and skips the others, several times as fast as `float` and
`json.loads` could.
"""

from typing import Any

import msgspec


class ColonRecord(msgspec.Struct, array_like=True, gc=False):
    """As accounting(5) lists them, as far as every engine has them."""

    qname: str
    hostname: Any
    group: str
    owner: str
    job_name: str
    job_number: int
    account: str
    priority: Any
    submission_time: float
    start_time: float
    end_time: float
    failed: str
    exit_status: str
    ru_wallclock: float
    ru_utime: Any
    ru_stime: Any
    ru_maxrss: float
    ru_ixrss: Any
    ru_ismrss: Any
    ru_idrss: Any
    ru_isrss: Any
    ru_minflt: Any
    ru_majflt: Any
    ru_nswap: Any
    ru_inblock: Any
    ru_oublock: Any
    ru_msgsnd: Any
    ru_msgrcv: Any
    ru_nsignals: Any
    ru_nvcsw: Any
    ru_nivcsw: Any
    project: str
    department: Any
    granted_pe: str
    slots: int
    task_number: str
    cpu: float
    mem: Any
    io: Any
    category: str
    iow: Any
    pe_taskid: str
    maxvmem: float


class _SystemUsage(msgspec.Struct, frozen=True, gc=False):
    ru_wallclock: float | None = None
    ru_maxrss: float | None = None


class _EngineUsage(msgspec.Struct, frozen=True, gc=False):
    cpu: float | None = None
    maxvmem: float | None = None
    maxrss: float | None = None


class _Usage(msgspec.Struct, frozen=True, gc=False):
    rusage: _SystemUsage = _SystemUsage()
    eusage: _EngineUsage | None = None
    usage: _EngineUsage = _EngineUsage()  # the name of eusage in the first releases of 9.0


class JsonRecord(msgspec.Struct, gc=False):
    """A line of Open Cluster Scheduler's accounting.jsonl."""

    type: str | None = None
    job_number: int = 0
    task_number: int | str = 0
    pe_taskid: str | None = None
    owner: str | None = None
    group: str | None = None
    account: str | None = None
    project: str | None = None
    qname: str | None = None
    job_name: str | None = None
    category: str | None = None
    submit_cmd_line: str | None = None
    granted_pe: str | None = None
    slots: int = 1
    submission_time: float = 0.0
    start_time: float = 0.0
    end_time: float = 0.0
    failed: int = 0
    exit_status: int = 0
    usage: _Usage = _Usage()
