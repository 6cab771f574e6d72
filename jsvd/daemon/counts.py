"""Counts of submissions. Plain dictionaries, since a prometheus-client metric takes a lock for each job."""

import bisect
import math
from collections import defaultdict
from collections.abc import Sequence

from jsvd.job.edits import as_sent
from jsvd.job.errors import BadRequest
from jsvd.job.job import Job
from jsvd.job.text import printable
from jsvd.job.verdicts import SIDES, VERDICTS, Side, Verdict
from jsvd.policy.decision import Decision

LABEL_LIMIT = 200  # values of one label, for each side
_LABEL_LENGTH = 64
_MEMORY = ("h_vmem", "mem_free", "h_rss", "virtual_free", "h_data")


class Histogram:
    """Counts for each bucket. They are not cumulative: `jsvd.daemon.metrics` adds them up."""

    def __init__(self, bounds: Sequence[float]) -> None:
        self.bounds = [*bounds, math.inf]
        self.counts = [0] * len(self.bounds)
        self.sum = 0.0

    def observe(self, value: float) -> None:
        self.counts[bisect.bisect_left(self.bounds, value)] += 1
        if value < 1e18:  # one request for INFINITY would make the sum infinite until a restart
            self.sum += value


class _CountsByLabel:
    """Submissions by a label whose values users choose, such as the project.

    Each side has its own LABEL_LIMIT, so that jobs sent to a client JSV cannot use up qmaster's values.
    """

    def __init__(self) -> None:
        self.counts: dict[tuple[str, str, str], int] = defaultdict(int)
        self._labels: dict[str, dict[str, str]] = {side: {} for side in SIDES}

    def count(self, value: str, verdict: Verdict, side: Side) -> None:
        labels, value = self._labels[side], value[:_LABEL_LENGTH]
        label = labels.get(value)
        if label is None:
            label = labels.setdefault(value, printable(value)) if len(labels) < LABEL_LIMIT else "other"
        self.counts[label, verdict, side] += 1


class SubmissionCounts:
    """Everything that the metrics say about jobs since the daemon started."""

    def __init__(self) -> None:
        self.submissions = {(verdict, side): 0 for verdict in VERDICTS for side in SIDES}
        self.unanswered: dict[str, int] = dict.fromkeys(SIDES, 0)
        self.outcomes: dict[tuple[str, str, str], int] = defaultdict(int)
        self.duration = Histogram([50e-6, 100e-6, 250e-6, 500e-6, 0.001, 0.0025, 0.01, 0.05, 0.25, 1, 2.5])
        self.slots = {side: Histogram([2**n for n in range(13)]) for side in SIDES}
        hours = (1 / 6, 1, 4, 8, 24, 48, 72, 168, 336, 720)
        self.runtime = {side: Histogram([round(3600 * n) for n in hours]) for side in SIDES}
        self.memory = {side: Histogram([2**n for n in range(28, 41)]) for side in SIDES}
        self.by = {label: _CountsByLabel() for label in ("project", "queue", "user")}
        self.dropped_connections: dict[str, int] = dict.fromkeys(("malformed", "limit"), 0)

    def count_refusal(self, verdict: Verdict, side: Side, delivered: bool) -> None:
        if delivered:
            self.submissions[verdict, side] += 1
        else:
            self.unanswered[side] += 1

    def count(self, decision: Decision, seconds: float, by_user: bool) -> None:
        draft = as_sent(decision.draft) if decision.audit else decision.draft
        params, verdict, job = draft.params, decision.answer, Job(draft)
        side = job.side
        self.submissions[verdict, side] += 1
        self.duration.observe(seconds)
        outcomes = self.outcomes
        for result in decision.results:
            outcomes[result.rule, result.outcome, "audit" if decision.audit else result.mode] += 1
        self.by["project"].count(params.get("P", "none"), verdict, side)
        queue = params.get("q_hard") or params.get("slave_q_hard", "none")
        self.by["queue"].count(queue.partition(",")[0].partition("@")[0], verdict, side)
        if by_user:
            self.by["user"].count(params["USER"], verdict, side)
        try:
            self.slots[side].observe(job.slots)
            requests = job.l
            if isinstance(runtime := requests.get("h_rt"), float):
                self.runtime[side].observe(float(runtime))
            for name in _MEMORY:
                if isinstance(memory := requests.get(name), float):
                    self.memory[side].observe(float(memory))
                    break
        except (BadRequest, OverflowError):  # a request that cannot be parsed is left out of the histograms
            pass
