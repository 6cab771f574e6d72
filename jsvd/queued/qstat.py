"""Streams qstat's XML, which for a long queue is hundreds of megabytes.

No XML parser can read it: the engine copies users' bytes into it, control characters and invalid UTF-8
included. But it never copies a `<`, so every `<` begins a real tag, and searching for tags is exact.
"""

import os
import re
import select
import tempfile
from collections.abc import Collection, Generator, Iterable, Iterator
from typing import Literal, NamedTuple

from jsvd.cluster.cell import Cell, ClusterError

Hold = Literal["user", "operator", "system"]
HOLDS: tuple[Hold, ...] = ("user", "operator", "system")

# qmaster compares each of its jobs with each id that it is asked for, so for more it is quicker to read all.
_MOST_IDS = 200
_BLOCK = 1 << 20
_JOB = "<JB_job_number>"
_ENDINGS = ("</job_info>", "</detailed_job_info>", "</unknown_jobs>")
_ENTITIES = {"%lt;": "<", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&apos;": "'", "&amp;": "&"}
_ENTITY = re.compile("|".join(_ENTITIES))
_LISTED = re.compile("<(JB_owner|state|queue_name|tasks)>([^<]*)")


class Row(NamedTuple):
    """One line of plain `qstat`: a job, or those tasks of an array that are in one state."""

    owner: str
    letters: str  # such as qw, hqw, Eqw or r
    queue: str  # empty for a waiting job
    tasks: str  # such as 1,5-9:2; empty for a job that is not an array

    @property
    def waits(self) -> bool:
        return not self.queue and "d" not in self.letters


def unescaped(text: str) -> str:
    """The engine writes `<` as `%lt;`."""
    return _ENTITY.sub(lambda match: _ENTITIES[match[0]], text) if ";" in text else text


def list_jobs(cell: Cell, users: str = "*", states: str = "prs") -> dict[int, list[Row]]:
    """The rows of each job, by its id."""
    jobs: dict[int, list[Row]] = {}
    known: dict[Row, Row] = {}  # most rows are equal, and can share their memory
    for job_id, text in _jobs(cell, "-u", users, "-s", states):
        get = dict(_LISTED.findall(text)).get
        row = Row(unescaped(get("JB_owner", "")), get("state", ""), get("queue_name", ""), get("tasks", ""))
        jobs.setdefault(job_id, []).append(known.setdefault(row, row))
    return jobs


def list_holds(cell: Cell, users: str = "*") -> dict[Hold, dict[int, list[Row]]]:
    """The jobs that have each kind of hold. Son of Grid Engine shows the kind in no other way."""
    return {kind: list_jobs(cell, users, f"h{kind[0]}") for kind in HOLDS}


def detailed_jobs(cell: Cell, ids: Collection[int]) -> Iterator[tuple[int, str]]:
    """The id and the XML of `qstat -j`, for each of these jobs that still exists."""
    if ids:
        wanted = ",".join(map(str, ids)) if len(ids) <= _MOST_IDS else "*"
        yield from (job for job in _jobs(cell, "-j", wanted) if job[0] in ids)


def task_numbers(rows: Iterable[Row]) -> set[int]:
    """A job that is not an array has the one task 1."""
    numbers: set[int] = set()
    for row in rows:
        for first, last, step in re.findall(r"(\d+)(?:-(\d+))?(?::(\d+))?", row.tasks or "1"):
            numbers.update(range(int(first), int(last or first) + 1, int(step or 1)))
    return numbers


def _jobs(cell: Cell, *args: str) -> Iterator[tuple[int, str]]:
    """Each job's id, and the text from there to the next job."""
    pieces = _split(_output(cell, *args, "-xml"))
    last = next(pieces)
    for last in pieces:
        if (number := last[: last.find("<")]).isdecimal():
            yield int(number), last.partition("</djob_info>")[0]
    # Otherwise a job that was cut off would look finished.
    if not last.rstrip().endswith(_ENDINGS):
        raise ClusterError(f"the output of `qstat {args[0]} -xml` is cut short or is not Grid Engine's XML")


def _split(blocks: Iterable[bytes]) -> Iterator[str]:
    pending, mark = bytearray(), _JOB.encode()
    for block in blocks:
        searched = max(0, len(pending) - len(mark))
        pending += block
        if (end := pending.rfind(mark, searched)) >= 0:
            yield from pending[:end].decode("utf-8", "surrogateescape").split(_JOB)
            del pending[: end + len(mark)]
    yield pending.decode("utf-8", "surrogateescape")


def _output(cell: Cell, *args: str) -> Iterator[bytes]:
    """qstat is killed once it has been silent for the cell's timeout."""
    # Open Cluster Scheduler prints local times, which daylight saving repeats.
    with tempfile.TemporaryFile() as errors, cell.start("qstat", *args, stderr=errors, TZ="UTC0") as process:
        assert process.stdout
        try:
            beginning = yield from _read(process.stdout.fileno(), cell)
        except BaseException:
            process.kill()
            raise
        if process.wait():
            errors.seek(0)
            said = (errors.read(300) or beginning).decode(errors="replace")
            raise cell.failure("qstat", process.returncode, re.sub("<[^>]*>", " ", said))


def _read(pipe: int, cell: Cell) -> Generator[bytes, None, bytes]:
    """Yields all blocks. Returns the beginning of the output, unless it holds jobs."""
    beginning = b""
    while select.select([pipe], [], [], cell.timeout)[0]:
        if not (block := os.read(pipe, _BLOCK)):
            return b"" if _JOB.encode() in beginning else beginning
        beginning = beginning or block[:600]
        yield block
    raise cell.no_answer("qstat")
