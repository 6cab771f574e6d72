"""Tries the candidate queues for one job, and carries out the choice."""

import math
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from jsvd.job.job import Job
from jsvd.policy.context import RuleContext
from jsvd.rules.pack.clock import Clock, moment_text, span_text
from jsvd.rules.pack.fitting import Bounds, Fitting
from jsvd.rules.pack.naming import assign, entries_of, narrowed, others
from jsvd.rules.pack.options import QueueOptions
from jsvd.rules.pack.room import Charge, Charging, Room, RoutedJobs

_MAX_REASONS = 6


class Candidate(NamedTuple):
    """One of the rule's queues, with all that is prepared for checking jobs against it."""

    options: QueueOptions
    bounds: Bounds
    clock: Clock


_Busy = tuple[Candidate, str, bool]
"""A queue that cannot take the job now, its objection, and whether that is the clock's."""


class Route:
    """The routing of one job. `_trace` keeps a line for each queue tried, for `jsvd why`."""

    def __init__(
        self, job: Job, rule: RuleContext, routed: RoutedJobs, fitting: Fitting, exempt: bool
    ) -> None:
        self._job, self._rule, self._routed, self._exempt = job, rule, routed, exempt
        self._cluster = rule.cluster
        self._now, self._steady = rule.timestamp, rule.facts.steady
        wanted = job.start_after
        self._start = math.ceil(max(self._now, wanted.timestamp()) if wanted else self._now)
        self._fitting, self._whole = fitting, fitting.whole
        self._trace: dict[str, str] = {}

    def follow(self, candidates: Sequence[Candidate]) -> None:
        self._decide(candidates)
        self._rule.explain(*self._preamble(), *self._trace.values())

    def _decide(self, candidates: Sequence[Candidate]) -> None:
        """Look for a queue that takes the job now, and then for one that it can wait in.

        The fit solver is asked only about a queue that would get the job, except under `jsvd check`.
        """
        fitting, start, trace, thorough = self._fitting, self._start, self._trace, self._rule.explaining
        room = Room(self._cluster, self._routed, self._job.user, self._job.slots, self._job.pe, self._steady)
        busy: list[_Busy] = []
        for candidate in candidates:
            queue, bounds, clock = candidate
            name = bounds.name
            if misfit := fitting.outside(bounds) or (thorough and fitting.impossible(bounds)):
                trace[name] = f"{name}: does not fit: {misfit}"
                continue
            runtime, how, early = fitting.asked or bounds.longest, "", None
            by_clock = clock.objection(start, runtime, self._exempt)
            wait = start - self._now
            if by_clock and wait < 1 and (ends := clock.near_nonprime(start)):
                if self._routed.early.get(name) == ends:
                    how, early = ": its non-prime time has begun early", ends
                elif room.idle(queue, wait):
                    how, early = ": it is idle, so its non-prime time begins early", ends
                by_clock = clock.objection(start, runtime, True) if early else by_clock
            if reason := by_clock or room.objection(queue, start, runtime):
                trace[name] = f"{name}: not now: {reason}"
                busy.append((candidate, reason, by_clock is not None))
            elif self._possible(bounds):
                trace[name] = f"{name}: chosen{how}"
                self._send(name, early)
                return
        barred = []
        for candidate, reason, waits_for_clock in self._open_first(busy):
            if self._possible(candidate.bounds):
                if self._wait_in(candidate, reason, waits_for_clock):
                    return
                barred.append(candidate)
        if not (barred or others(self._job, trace, self._whole)) and fitting.allow_for_par():
            self._decide(candidates)
        else:
            self._refuse(barred[0] if barred else None)

    def _open_first(self, busy: list[_Busy]) -> Iterator[_Busy]:
        """A full queue will have room again, and a disabled one may never."""
        closed = []
        for entry in busy:
            if len(busy) > 1 and self._fitting.closed(entry[0].bounds):
                closed.append(entry)
            else:
                yield entry
        yield from closed

    def _possible(self, bounds: Bounds) -> bool:
        if misfit := self._fitting.impossible(bounds):
            self._trace[bounds.name] = f"{bounds.name}: does not fit: {misfit}"
        return not misfit

    def _preamble(self) -> list[str]:
        lines = ["The job is exempt from prime time."] if self._exempt else []
        if self._cluster is None:
            lines.append("There is no fresh snapshot of the cluster, so the steps that need one pass.")
        elif self._cluster.usage is None:
            lines.append("The cluster's usage has not been read, so the steps that need it pass.")
        if self._fitting.asked is None:
            lines.append("The job asks for no h_rt, so it is taken to run for as long as each queue allows.")
        return lines

    def _wait_in(self, candidate: Candidate, reason: str, for_clock: bool) -> bool:
        """Send the job to a queue that cannot take it now. False if the clock never lets it start there."""
        name, job, rule = candidate.bounds.name, self._job, self._rule
        if not for_clock:
            rule.note(f"Sent to {name} to wait: {reason}.")
            self._send(name)
            return True
        runtime = self._fitting.asked or candidate.bounds.longest
        start = candidate.clock.earliest(self._start, runtime, self._exempt)
        if start is None:
            self._trace[name] = f"{name}: never: {self._lasting_objection(candidate)}"
        elif job.interactive:  # it starts at once or fails, so -a would only hide the cause
            rule.defer(f"{name} cannot start this job now: {reason}. Try again at {moment_text(start)}.")
        else:  # and it is not charged, since it takes no slot yet
            rule.note(f"Sent to {name} to start no earlier than {moment_text(start)}: {reason}.")
            assign(job, narrowed(job, name, self._cluster, self._whole), self._whole)
            job.start_after = datetime.fromtimestamp(start)
        return start is not None

    def _lasting_objection(self, candidate: Candidate) -> str:
        runtime = self._fitting.asked or candidate.bounds.longest
        return candidate.clock.lasting_objection(self._start, runtime, self._exempt)

    def _send(self, queue: str, early: float | None = None) -> None:
        job = self._job
        whole = self._whole
        assign(job, narrowed(job, queue, self._cluster, whole) if entries_of(job, whole) else (queue,), whole)
        if self._cluster and self._cluster.usage:
            tasks = max(1, min(job.tasks, job.task_limit or job.tasks))
            charge = Charge(self._steady, job.job_id, queue, job.user, job.slots, tasks, early)
            self._rule.on_accept(Charging(self._routed, charge))

    def _refuse(self, barred: Candidate | None) -> None:
        """No queue takes the job. `barred` is the first that it fits but can never start in, if any."""
        if remaining := others(self._job, self._trace, self._whole):
            self._rule.note("None of this rule's queues takes the job, so it keeps the others that it names.")
            assign(self._job, remaining, self._whole)
        elif barred:
            asked = self._fitting.asked
            what = "with no h_rt" if asked is None else f"of {span_text(asked)}"
            self._rule.reject(
                f"A job {what} can never start in {barred.bounds.name}: {self._lasting_objection(barred)}. "
                f"Ask for a {'' if asked is None else 'shorter '}runtime with -l h_rt."
            )
        else:
            reasons = [line.replace(": does not fit", "", 1) for line in self._trace.values()]
            more = [f"And {len(reasons) - _MAX_REASONS} more"] if len(reasons) > _MAX_REASONS else []
            self._rule.reject(f"No queue takes this job. {'. '.join(reasons[:_MAX_REASONS] + more)}.")
