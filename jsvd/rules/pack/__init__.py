"""`pack`: send each job to the first queue of a list that can take it, and set when it may start."""

from jsvd.cluster.snapshot import Snapshot
from jsvd.expression.dependencies import ANY_VARIABLE as ANY_VARIABLE
from jsvd.expression.dependencies import Dependencies
from jsvd.fit.request import REQUEST_FIELDS
from jsvd.job.job import Job
from jsvd.policy.context import RuleContext
from jsvd.policy.policy import Action
from jsvd.policy.rule import Rule as Rule
from jsvd.policy.setup import Setup
from jsvd.rules.pack.allocations import overdraft
from jsvd.rules.pack.clock import Clock
from jsvd.rules.pack.fitting import Bounds
from jsvd.rules.pack.naming import named
from jsvd.rules.pack.options import PackOptions, QueueOptions, read_options
from jsvd.rules.pack.route import Lane, Route
from jsvd.rules.pack.routed_jobs import RoutedJobs
from jsvd.rules.pack.timeline import Calendar


class _Lanes:
    """The rule's queues by name, made again for each configuration of the cluster."""

    def __init__(self, options: PackOptions, queues: list[QueueOptions]) -> None:
        self._memory_resource = options.memory_resource
        self._configuration: object = None
        self._lanes: dict[str, Lane] = {}
        prime = Calendar(options.prime, options.holidays) if options.prime else None
        calendars: dict[str, Calendar] = {}
        for queue in queues:
            window = options.dedicated_for(queue.name)
            dedicated = calendars.setdefault(window.text, Calendar(window)) if window else None
            bounds = Bounds(queue, None, options.memory_resource)
            self._lanes[queue.name] = Lane(queue, bounds, Clock(queue, dedicated, prime))

    def under(self, cluster: Snapshot | None) -> dict[str, Lane]:
        configuration = cluster.queues if cluster else None
        if configuration is not self._configuration:
            self._lanes = {
                name: lane._replace(bounds=Bounds(lane.options, cluster, self._memory_resource))
                for name, lane in self._lanes.items()
            }
            self._configuration = configuration
        return self._lanes


def build(setup: Setup) -> Action:
    options, queues = read_options(setup)
    memory = options.memory_resource
    all_lanes = _Lanes(options, queues)
    exempt = None if options.exempt is None else setup.expression("exempt", options.exempt)
    allocations = (options.allocations or "").removeprefix("lookup.")
    if options.allocations is not None:
        setup.need_lookup("allocations", allocations)
    reads = {*REQUEST_FIELDS, "side", "start_after", "tasks", "task_limit"}
    setup.declare(
        Dependencies(
            reads=reads | {"groups"} if any(queue.groups for queue in queues) else reads,
            writes={"queues", "start_after"} if options.prime or options.dedicated else {"queues"},
            queues={queue.name for queue in queues},
            clock=True,
            counters=True,
            cluster=True,
            needs_cluster=True,
        )
    )

    def pack(job: Job, rule: RuleContext) -> None:
        if job.side == "client":
            rule.explain("Not routed: pack works only in the server JSV.")
            return
        if allocations and (reason := overdraft(rule.lookup_value(allocations), allocations, job.group)):
            rule.reject(reason)
            return
        if job.advance_reservation:
            rule.explain("Not routed: its advance reservation decides where and when it runs.")
            return
        lanes = all_lanes.under(rule.cluster)
        names = named(job, lanes)
        if not names:
            rule.explain("Not routed: it names none of this rule's queues.")
            return
        if len(names) < len(lanes):
            rule.explain(f"Not named by the job: {', '.join([name for name in lanes if name not in names])}")
        routed = rule.counter(RoutedJobs)
        if rule.already_counted and (charged := routed.queue_of(job.job_id)) in names:
            rule.explain(f"Grid Engine sent this job again; it is already charged to {charged}.")
            names = [charged]
        route = Route(job, rule, routed, memory, bool(exempt and exempt(job, rule)))
        route.follow(map(lanes.__getitem__, names))

    return pack
