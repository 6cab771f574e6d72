"""Reads accounting files on all cores, in bounded memory.

This process reads the bytes and hands them out in parts. Forked ones parse each part and reduce its runs to
something small, such as sums.
"""

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from jsvd.accounting.files import Advance, Part, in_order_of_time, read_parts
from jsvd.accounting.lines import Check, Tally, read_runs
from jsvd.accounting.pe_tasks import PeTasks
from jsvd.accounting.records import Run
from jsvd.job.errors import JsvdError
from jsvd.process.forks import forked_map, process_count

T = TypeVar("T")

# The processes share this, since each takes about ten times its part. Larger parts have fewer sums to merge.
_ALL_PARTS = 8 << 20
_SAMPLE = 100  # records, which show when a part's first was written
_CLOCKS_DIFFER = 300.0  # seconds at most, between hosts


class AccountingError(JsvdError):
    """The files cannot be read or sorted. The text names the cause."""


class Reader:
    """Reads some files once. Afterwards `tally`, `unreadable` and `unfinished` say what was passed over."""

    def __init__(
        self,
        paths: Sequence[Path],
        advance: Advance = lambda count: None,
        check: Check | None = None,
        part_size: int | None = None,
    ) -> None:
        self.tally = Tally()
        self.unreadable: dict[str, str] = {}
        """The cause for each file."""
        self.unfinished = 0
        """How many parallel jobs have records of their tasks, and none of their own."""
        self._paths, self._advance, self._check = paths, advance, check
        self._part_size = part_size or _ALL_PARTS // max(2, process_count())

    def map(self, work: Callable[[Iterator[Run]], T]) -> Iterator[T]:
        """The results of `work` on batches that together hold each run once, with the use of its PE tasks.

        `work` must read all of its batch. It may run in a forked process, so only its result, which is
        pickled, is sure to last. Batches come oldest file first, but a parallel job may be in a later one.
        """

        def work_on(part: Part) -> tuple[T, Tally, list[Run]]:
            tally, tasks = Tally(), PeTasks()
            held: list[Run] = []
            records = read_runs(part.lines, tally, part.file, part.first_line, self._check)
            result = work(_holding_back(tasks.merged(records), held))
            return result, tally, held + tasks.waiting()

        tasks = PeTasks()
        for result, tally, unsettled in forked_map(work_on, self._parts()):
            self.tally.add(tally)
            yield result
            if runs := list(tasks.merged(unsettled)):
                yield work(iter(runs))
        self.unfinished = len(tasks.waiting())

    def require_records(self) -> None:
        """Raises AccountingError if there was something to read, and none of it could be used."""
        if self.unreadable and not self.tally.lines:
            path, cause = next(iter(self.unreadable.items()))
            raise AccountingError(f"Cannot read {path}: {cause}.")
        if self.tally.skipped and self.tally.skipped.total() == self.tally.lines:
            ((cause, _),) = self.tally.skipped.most_common(1)
            raise AccountingError(
                f"No line can be used. {self.tally.locations[cause][0]}: {cause}.\n"
                "Give the file $SGE_ROOT/$SGE_CELL/common/accounting itself, not qacct's output; "
                "the name of a compressed one must end in .gz, .bz2 or .xz."
            )

    def _parts(self) -> Iterator[Part]:
        paths = list({os.path.realpath(path): path for path in self._paths}.values())
        for path in in_order_of_time(paths):
            try:
                yield from read_parts(path, self.tally, self._advance, self._part_size)
            except OSError as error:
                self.unreadable[str(path)] = error.strerror or str(error)


def _holding_back(runs: Iterator[Run], held: list[Run]) -> Iterator[Run]:
    """Moves to `held` the parallel jobs that were running when this part began: an earlier part may have
    records of their tasks."""
    first = list(itertools.islice(runs, _SAMPLE))
    began = max((run.ended for run in first), default=0) + _CLOCKS_DIFFER
    for run in itertools.chain(first, runs):
        if run.parallel and run.started <= began:
            held.append(run)
        else:
            yield run
