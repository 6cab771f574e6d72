"""What the daemon knows from its last scan of the queued jobs. It outlasts a reload."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jsvd.cluster.snapshot import Snapshot
    from jsvd.history.record import StoredDecision
    from jsvd.queued.state import JobState
    from jsvd.queued.state_table import StateTable


@dataclass
class ScanSummary:
    """`jsvd status --json` shows this as it is."""

    read_at: float | None = None
    jobs: int = 0
    findings: dict[str, int] = field(default_factory=dict)
    unreadable: int = 0
    held: list[int] = field(default_factory=list)
    left: list[int] = field(default_factory=list)
    withheld: int = 0
    error: str | None = None


class Scans:
    def __init__(self) -> None:
        self.summary = ScanSummary()
        self.states: StateTable | None = None

    def state_of(self, record: Sequence[StoredDecision], cluster: Snapshot | None) -> JobState | None:
        """For an accepted job's record. None if no scan has seen the queue since the job was submitted."""
        return self.states.state_of(record, cluster) if self.states else None
