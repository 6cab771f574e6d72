"""The state of every job at one scan, in a form that the daemon can take from its child without decoding it.

Decoding 100,000 states would hold up the jobs that are being verified. So the table is flat arrays, and a
question decodes only the state that it asks for.
"""

import bisect
import itertools
from array import array
from collections.abc import Sequence
from typing import Any, Final

from jsvd.cluster.snapshot import Snapshot
from jsvd.fit.request import Request
from jsvd.history.record import StoredDecision, pack, unpack
from jsvd.queued.state import FINISHED, JobState, QstatState
from jsvd.queued.submitted import SAME_JOB_SECONDS

_NUMBER: Final = "q"
_ARRIVAL_SECONDS = 5  # qstat shows a job only once the JSV has answered and qmaster has stored it


class StateTable:
    def __init__(self, read_at: float, data: memoryview) -> None:
        """`data` is the builder's parts, joined."""
        self.read_at = read_at
        size = array(_NUMBER).itemsize
        count = data[:size].cast(_NUMBER)[0]
        numbers, self._packed = (
            data[size : size * (1 + 3 * count)].cast(_NUMBER),
            data[size * (1 + 3 * count) :],
        )
        self._ids, self._submitted, self._ends = (numbers[at * count : (at + 1) * count] for at in range(3))

    def state_of(self, record: Sequence[StoredDecision], cluster: Snapshot | None) -> JobState | None:
        """For an accepted job's record in the history. None if the job came after the scan."""
        entry = record[-1]
        ids, submitted, ends = self._ids, self._submitted, self._ends
        at = bisect.bisect_left(ids, entry.job_id or 0)
        if at < len(ids) and ids[at] == entry.job_id:
            owner, qstat_state = _unpacked(bytes(self._packed[ends[at - 1] if at else 0 : ends[at]]))
            is_same = not submitted[at] or abs(submitted[at] - entry.time) < SAME_JOB_SECONDS
            if is_same and owner == entry.params["USER"]:
                return qstat_state.state_at(self.read_at, cluster)
        return FINISHED.state_at(self.read_at, None) if entry.time + _ARRIVAL_SECONDS < self.read_at else None


class StateTableBuilder:
    def __init__(self) -> None:
        self._jobs: dict[int, tuple[int, bytes]] = {}

    def __contains__(self, job_id: int) -> bool:
        return job_id in self._jobs

    def put(self, job_id: int, owner: str, submitted: float, qstat_state: QstatState) -> None:
        self._jobs[job_id] = int(submitted), pack((owner, *qstat_state))

    def get(self, job_id: int) -> QstatState:
        return _unpacked(self._jobs[job_id][1])[1]

    def parts(self) -> list[bytes]:
        """The count; the ids, rising; the submission times, or 0; where each state ends; the states."""
        ids = sorted(self._jobs)
        packed = [self._jobs[job_id][1] for job_id in ids]
        submitted, ends = (self._jobs[job_id][0] for job_id in ids), itertools.accumulate(map(len, packed))
        return [array(_NUMBER, itertools.chain([len(ids)], ids, submitted, ends)).tobytes(), *packed]


def _unpacked(data: bytes) -> tuple[str, QstatState]:
    values: Any = unpack(data)
    owner, state, lines, request, tasks = values
    return owner, QstatState(state, lines, request and Request(*request), tasks)
