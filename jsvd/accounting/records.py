"""What a line of a Grid Engine accounting file tells, whichever engine wrote it.

A line records one *run*: one execution of a job, or of one task of an array. Its *category* is the
scheduler's summary of the job's requests, which looks like qsub options: `-l h_rt=60 -pe smp 4`.
"""

from typing import NamedTuple

from jsvd.job.errors import JsvdError

# In $SGE_ROOT/$SGE_CELL/common. Open Cluster Scheduler writes the second, unless it is told otherwise.
CELL_FILES = ("accounting", "accounting.jsonl")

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
    project: str  # NONE if it has none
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
