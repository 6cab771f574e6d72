"""One job's way down the list of queues."""

import math
from datetime import datetime
from typing import NamedTuple

from jsvd.job.job import Job
from jsvd.policy.rule import Rule
from jsvd.rules.pack.clock import Clock, moment_text, span_text
from jsvd.rules.pack.fitting import Bounds, Fitting
from jsvd.rules.pack.ledger import Charge, Charging, Ledger
from jsvd.rules.pack.naming import narrowed, others
from jsvd.rules.pack.options import QueueOptions
from jsvd.rules.pack.room import Room

_REASONS_TOLD = 6


class Lane(NamedTuple):
    """A queue, as the rule knows it."""

    options: QueueOptions
    bounds: Bounds
    clock: Clock


class _Fitted(NamedTuple):
    """A queue that passed step 1, and no more."""

    lane: Lane
    runtime: float
    reason: str
    by_clock: bool


class Route:
    def __init__(self, job: Job, rule: Rule, ledger: Ledger, memory_resource: str, exempt: bool) -> None:
        self._job, self._rule, self._ledger, self._exempt = job, rule, ledger, exempt
        self._cluster = rule.cluster
        self._now = rule._facts.now
        wanted = job.start_after
        self._start = math.ceil(max(self._now, wanted.timestamp()) if wanted else self._now)
        self._fitting = Fitting(job, self._cluster, memory_resource)

    def follow(self, lanes: list[Lane]) -> None:
        fitting, start, now = self._fitting, self._start, self._now
        room = Room(self._cluster, self._ledger, self._job.user, self._job.slots)
        trace = self._preamble()
        fitted: list[_Fitted] = []
        unfit: list[str] = []
        for lane in lanes:
            queue, bounds, clock = lane
            name = bounds.name
            if reason := fitting.objection(bounds):
                trace.append(f"{name}: does not fit: {reason}")
                unfit.append(f"{name}: {reason}")
                continue
            runtime = fitting.runtime(bounds)
            early = clock.near_nonprime(start) and start < now + 1 and room.idle(queue, now)
            by_clock = clock.objection(start, runtime, self._exempt or early)
            if reason := by_clock or room.objection(queue, start, runtime):
                trace.append(f"{name}: not now: {reason}")
                fitted.append(_Fitted(lane, runtime, reason, by_clock is not None))
                continue
            how = ": it is idle, so its non-prime time begins early" if early else ""
            self._rule.explain(*trace, f"{name}: chosen{how}")
            self._send(name)
            return
        self._rule.explain(*trace)
        if not any(map(self._wait_in, fitted)):
            self._refuse(lanes, fitted, unfit)

    def _preamble(self) -> list[str]:
        lines = ["The job is exempt from prime time."] if self._exempt else []
        if self._cluster is None:
            lines.append("There is no fresh snapshot of the cluster, so the steps that need one pass.")
        elif self._cluster.usage is None:
            lines.append("The cluster's usage has not been read, so the steps that need it pass.")
        if self._fitting.asked is None:
            lines.append("The job asks for no h_rt, so it is taken to run for as long as each queue allows.")
        return lines

    def _wait_in(self, fitted: _Fitted) -> bool:
        """Send the job to a queue that cannot take it now. False if the clock never lets it start there."""
        lane, runtime, reason, by_clock = fitted
        name, rule = lane.bounds.name, self._rule
        if not by_clock:
            rule.note(f"Sent to {name} to wait: {reason}.")
            self._send(name)
            return True
        start = lane.clock.earliest(self._start, runtime, self._exempt)
        if start is None:
            rule.explain(f"{name}: never: {lane.clock.lasting_objection(self._start, runtime, self._exempt)}")
            return False
        if self._job.interactive:  # it starts at once or fails, so -a would only hide the cause
            rule.defer(f"{name} cannot start this job now: {reason}. Try again at {moment_text(start)}.")
            return True
        rule.note(f"Sent to {name} to start no earlier than {moment_text(start)}: {reason}.")
        self._job.start_after = datetime.fromtimestamp(start)
        self._job.queues = tuple(narrowed(self._job, name, self._cluster))  # no charge: it takes no slot yet
        return True

    def _send(self, queue: str) -> None:
        job = self._job
        job.queues = tuple(narrowed(job, queue, self._cluster)) if job.queues else (queue,)
        if self._cluster and self._cluster.usage:
            jobs = max(1, min(job.tasks, job.task_limit or job.tasks))
            charge = Charge(self._now, job.job_id, queue, job.user, job.slots, jobs)
            self._rule._on_accept(Charging(self._ledger, charge))

    def _refuse(self, lanes: list[Lane], fitted: list[_Fitted], unfit: list[str]) -> None:
        if remaining := others(self._job, (lane.bounds.name for lane in lanes)):
            self._rule.explain("Left to the other queues that it names.")
            self._job.queues = tuple(remaining)
        elif fitted:
            lane, runtime, *_ = fitted[0]
            reason = lane.clock.lasting_objection(self._start, runtime, self._exempt)
            asked = self._fitting.asked
            what = "with no h_rt" if asked is None else f"of {span_text(asked)}"
            self._rule.reject(
                f"A job {what} can never start in {lane.bounds.name}: {reason}. "
                f"Ask for a {'' if asked is None else 'shorter '}runtime with -l h_rt."
            )
        else:
            more = [f"And {len(unfit) - _REASONS_TOLD} more"] if len(unfit) > _REASONS_TOLD else []
            self._rule.reject(f"No queue takes this job. {'. '.join(unfit[:_REASONS_TOLD] + more)}.")
