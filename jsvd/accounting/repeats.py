"""Tells the records that were already read from another file. No I/O.

A copy of the accounting file, or one that a site wrote anew, repeats records. There are too many to remember
them all, but they are written as jobs end. So the last ones are remembered, and any other record is a repeat
if it ended before half of those did. Unlike the latest end, that time is not moved by one host's wrong clock.
"""

import statistics
from collections import deque
from collections.abc import Iterable, Iterator

from jsvd.accounting.records import Run

_REMEMBERED = 20_000


class Repeats:
    def __init__(self) -> None:
        self._hashes, self._ends = deque[int](maxlen=_REMEMBERED), deque[float](maxlen=_REMEMBERED)
        self._known, self._read_until = frozenset[int](), 0.0

    def begin_file(self) -> None:
        """From now on, all that has passed `new` is a repeat."""
        self._known = frozenset(self._hashes)
        if len(self._ends) == _REMEMBERED:
            self._read_until = statistics.median(self._ends)

    def __contains__(self, record: Run) -> bool:
        return record.ended < self._read_until or hash(record) in self._known

    def new(self, records: Iterable[Run]) -> Iterator[Run]:
        for record in records:
            if record not in self:
                self._hashes.append(hash(record))
                self._ends.append(record.ended)
                yield record
