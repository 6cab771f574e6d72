"""Adds what the tasks of a tightly integrated parallel job used to the job's own record. No I/O.

Unless its PE has `accounting_summary`, each process that the job starts with `qrsh -inherit` gets a record,
before the job's. That record repeats the job's slots and requests, so it must not count as a run. Its CPU
time and memory are added up, as the engine itself does for a summary.
"""

from collections.abc import Iterable, Iterator

from jsvd.accounting.records import Run

_MOST_WAITING = 100_000  # jobs; more than any cluster runs at once


class PeTasks:
    """The sums of the tasks whose job has not ended yet."""

    def __init__(self) -> None:
        self._waiting: dict[tuple[int, int, str], Run] = {}

    def merged(self, records: Iterable[Run]) -> Iterator[Run]:
        """The runs among these records, each with the use of its tasks. Call it again with later records."""
        waiting = self._waiting
        for record in records:
            if record.pe_task:
                key = record.job_id, record.task, record.owner
                if len(waiting) >= _MOST_WAITING:
                    self._forget_older_half()
                waiting[key] = _with_tasks(record, waiting.pop(key, None))
            elif waiting and record.parallel:
                yield _with_tasks(record, waiting.pop((record.job_id, record.task, record.owner), None))
            else:
                yield record

    def waiting(self) -> list[Run]:
        """One record for each job, which `merged` takes in place of those that it sums."""
        return list(self._waiting.values())

    def _forget_older_half(self) -> None:
        for key in list(self._waiting)[: _MOST_WAITING // 2]:
            del self._waiting[key]


def _with_tasks(record: Run, tasks: Run | None) -> Run:
    # Tasks that ended before the job was submitted belong to an earlier job with its number.
    if tasks is None or (tasks.ended < record.submitted - 86400 and not record.pe_task):
        return record
    return record._replace(
        cpu=record.cpu + tasks.cpu, maxvmem=record.maxvmem + tasks.maxvmem, rss=record.rss + tasks.rss
    )
