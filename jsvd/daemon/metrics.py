"""The Prometheus metrics, worked out from the daemon's state at each scrape."""

import itertools
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from jsvd.daemon.counts import Histogram
from jsvd.daemon.service import Service
from jsvd.job.verdicts import Side
from jsvd.process.clock import steady_time
from jsvd.queued.finding import KINDS

_RESTART_REASONS = ("timeout", "exit", "protocol", "memory")
_BY_PROJECT = (
    ("jobs", "jobs", "The number"),
    ("memory_requested_byte_seconds", "memory_requested", "Requested memory times run time"),
    ("memory_used_byte_seconds", "memory_used", "Greatest use of memory times run time"),
    ("cores_requested_seconds", "cores_requested", "Slots times run time"),
    ("cores_used_seconds", "cores_used", "CPU time"),
)
Rows = Iterable[tuple[Sequence[str], float]]


def _counter(name: str, help: str, labels: Sequence[str], rows: Rows) -> Metric:
    family = CounterMetricFamily(f"jsvd_{name}", help, labels=labels)
    for values, number in rows:
        family.add_metric(values, number)
    return family


def _gauge(name: str, help: str, labels: Sequence[str], rows: Rows) -> Metric:
    family = GaugeMetricFamily(f"jsvd_{name}", help, labels=labels)
    for values, number in rows:
        family.add_metric(values, number)
    return family


def _flag(name: str, help: str, value: object) -> Metric:
    return GaugeMetricFamily(f"jsvd_{name}", help, value=bool(value))


def _histogram(name: str, help: str, histograms: Mapping[Side, Histogram] | Histogram) -> Metric:
    by_side = not isinstance(histograms, Histogram)
    family = HistogramMetricFamily(f"jsvd_{name}", help, labels=["side"] * by_side)
    for side, one in [("", histograms)] if isinstance(histograms, Histogram) else histograms.items():
        buckets = zip(map(floatToGoString, one.bounds), itertools.accumulate(one.counts), strict=True)
        family.add_metric([side] * by_side, list(buckets), one.sum)
    return family


class Metrics(Collector):
    """The collector that prometheus-client calls at each scrape. docs/metrics.md lists its metrics."""

    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[Metric]:
        yield from self._submissions()
        yield from self._state()
        yield from self._scan()
        yield from self._usage()
        yield from self._service.recorder.history.collect()

    def _submissions(self) -> Iterator[Metric]:
        counts, policy = self._service.recorder.counts, self._service.running.policy
        yield _counter("submissions", "Jobs verified.", ("verdict", "side"), counts.submissions.items())
        late = (((side,), count) for side, count in counts.unanswered.items())
        yield _counter("unanswered", "Jobs whose reply the shim did not get in time.", ("side",), late)
        yield _histogram("verify_duration_seconds", "Time from a job's arrival to reply.", counts.duration)
        # Each rule's errors start at 0, so that an alert on their increase sees the first.
        zeros = {
            (rule.name, "error", "audit" if policy.audit else mode): 0
            for rule in policy.rules
            for mode in (rule.mode, "enforce" if rule.enforce_when else rule.mode)
        }
        rows = (zeros | counts.outcomes).items()
        yield _counter("rule_outcomes", "What rules did to jobs.", ("rule", "outcome", "mode"), rows)
        yield _histogram("requested_slots", "Minimum slots of each job.", counts.slots)
        yield _histogram("requested_runtime_seconds", "h_rt of each job that has one.", counts.runtime)
        yield _histogram("requested_memory_bytes", "Memory request of each job that has one.", counts.memory)
        for label, table in counts.by.items():
            if label != "user" or policy.daemon.metrics_by_user:
                help = f"Jobs verified, by {label}."
                yield _counter(f"{label}_submissions", help, (label, "verdict", "side"), table.counts.items())
        dropped = (((reason,), count) for reason, count in counts.dropped_connections.items())
        yield _counter("dropped_connections", "Connections closed by the daemon.", ("reason",), dropped)

    def _state(self) -> Iterator[Metric]:
        service, now = self._service, steady_time()
        running = service.running
        policy, pools, readings = running.policy, running.workers.pools, running.readings
        yield _gauge("policy_info", "The policy in force.", ("revision",), [((policy.revision,), 1)])
        yield _flag("policy_last_reload_successful", "0 after a failed reload.", service.reload_succeeded)
        yield _flag("policy_rolled_back", "1 from a rollback until the next reload.", running.is_rollback)
        yield _flag("draining", "1 while submissions are deferred by a drain.", service.draining(time.time()))
        idle = [((name, "idle"), len(pool.idle)) for name, pool in pools.items()]
        busy = [((name, "busy"), pool.busy) for name, pool in pools.items()]
        yield _gauge("workers", "Worker processes.", ("pool", "state"), idle + busy)
        rows = (((name, why), pools[name].restarts[why]) for name in pools for why in _RESTART_REASONS)
        yield _counter("worker_restarts", "Workers replaced since the last reload.", ("pool", "reason"), rows)
        loaded = (((name,), now - readings[name].at) for name in policy.lookups if name in readings)
        yield _gauge("lookup_age_seconds", "Time since a lookup was last read.", ("lookup",), loaded)
        usable = (((name,), running.has_usable(name, now)) for name in policy.lookups)
        yield _gauge("lookup_usable", "0 if a lookup never loaded or is too old.", ("lookup",), usable)
        failures = (((name,), refresher.failures) for name, refresher in running.refreshers.items())
        yield _counter("lookup_failures", "Failed refreshes of a lookup.", ("lookup",), failures)
        if watcher := running.watcher:
            age = [((), now - watcher.read_at)] if watcher.snapshot else []
            yield _gauge("cluster_snapshot_age_seconds", "Time since the configuration was read.", (), age)
            fresh = running.snapshot(now) is not None
            yield _flag("cluster_snapshot_usable", "0 if there is no snapshot, or it is stale.", fresh)

    def _scan(self) -> Iterator[Metric]:
        running = self._service.running
        if running.policy.scan is None:
            return
        scan = running.scans.summary
        findings = (((kind,), scan.findings.get(kind, 0)) for kind in KINDS)
        yield _gauge(
            "queued_findings", "Waiting jobs with a finding in the last scan.", ("finding",), findings
        )
        holds = ((("held",), len(scan.held)), (("left",), len(scan.left)), (("withheld",), scan.withheld))
        yield _gauge(
            "queued_holds", "Jobs that jsvd holds, has left held, or did not hold.", ("state",), holds
        )
        yield _flag("scan_last_successful", "0 after a scan, or one of its holds, failed.", not scan.error)

    def _usage(self) -> Iterator[Metric]:
        """Gauges over the window. Counters would leap at each restart, when the window is read again."""
        if (status := self._service.usage.status()) is None:
            return
        yield _flag("usage_usable", "0 if there is no fresh usage, so that past is absent.", status["usable"])
        age = [] if status["age"] is None else [((), status["age"])]
        yield _gauge("usage_age_seconds", "Time since the accounting was read to its end.", (), age)
        yield _gauge("usage_kinds", "Kinds of similar jobs that are known.", (), [((), status["kinds"])])
        skipped = [((), sum(status["skipped"].values()))]
        yield _counter("usage_skipped_lines", "Accounting lines that could not be used.", (), skipped)
        projects = self._service.usage.projects if status["usable"] else {}
        for name, total, help in _BY_PROJECT:
            rows = (((project,), getattr(totals, total)) for project, totals in projects.items())
            yield _gauge(
                f"usage_{name}", f"{help}, of the jobs that ended in the window.", ("project",), rows
            )
