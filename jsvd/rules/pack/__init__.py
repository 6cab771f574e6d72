"""`pack`: send each job to the first queue of a list that can take it, and set when it may start.

Theory of operation
-------------------

A JSV cannot start a job. It can only narrow the job's `-q` and delay its `-a`. So this rule predicts where
the job could start now, and leaves the rest to the scheduler. docs/pack.md describes it for users.

    candidate       One of the rule's queues, with its options, its Bounds and its Clock.
    prime time      The busy hours, of which a queue may allow a job only so much.
    dedicated time  Hours in which no job may run.
    usage           The last reading of what is running in each queue. It is always a little old.
    charge          A job routed since that reading. It is counted as if it were running already.
    objection       The reason, as text, why a queue does not take the job now. None means that it does.

The job's group must be within its allocation (allocations.py). Then a Route (route.py) tries, in the
policy's order, each candidate that the job's own `-q` allows (naming.py). The seven steps of the manual
ask three questions:

    Step 1     fitting.py   Could the job ever run here?        If not, waiting does not help.
    Steps 2-3  clock.py     May it start at this time?          If not, a later start can be computed.
    Steps 4-7  room.py      Is there room for it now?           If not, nobody knows for how long.

The first candidate that passes all three gets the job. If none does, the job waits in the first open one that
it fits and that ever lets it start, with `-a` set if the clock objected. If there is no such candidate,
the job keeps any other queues that it names, or else it is rejected.

Charges spread a burst of jobs over the queues: without them, every job until the next reading would see
the same free slots. A charge is made only when the job is finally accepted, since a later rule may refuse
it. A job that the engine sends again goes to the queue that it was charged to.

A check that needs a snapshot or usage passes if there is none, so an outage refuses no job.

For speed, all that does not depend on the job is prepared once: Bounds for each configuration of the
cluster, and the time windows as sorted spans (timeline.py). The fit solver is the slow part of step 1, so
it is asked only about a queue that would otherwise get the job.
"""

from jsvd.cluster.snapshot import Snapshot
from jsvd.expression.dependencies import Dependencies
from jsvd.fit.request import REQUEST_FIELDS
from jsvd.fit.views import LastingLimits
from jsvd.job.job import Job
from jsvd.policy.context import RuleContext
from jsvd.policy.policy import Action
from jsvd.policy.setup import Setup
from jsvd.rules.pack.allocations import over_allocation
from jsvd.rules.pack.clock import Clock
from jsvd.rules.pack.fitting import Bounds, Fitting
from jsvd.rules.pack.naming import masters_in, named
from jsvd.rules.pack.options import PackOptions, QueueOptions, read_options
from jsvd.rules.pack.room import RoutedJobs
from jsvd.rules.pack.route import Candidate, Route
from jsvd.rules.pack.timeline import Calendar


class _Candidates:
    """The rule's queues by name. Their Bounds are rebuilt when the cluster's configuration changes."""

    def __init__(self, options: PackOptions, queues: list[QueueOptions]) -> None:
        self._memory_resource = options.memory_resource
        self._configuration: object = None
        self._by_name: dict[str, Candidate] = {}
        prime = Calendar(options.prime, options.holidays) if options.prime else None
        calendars: dict[str, Calendar] = {}
        for queue in queues:
            window = options.dedicated_for(queue.name)
            dedicated = calendars.setdefault(window.text, Calendar(window)) if window else None
            bounds = Bounds(queue, None, options.memory_resource)
            self._by_name[queue.name] = Candidate(queue, bounds, Clock(queue, dedicated, prime))

    def for_cluster(self, cluster: Snapshot | None) -> dict[str, Candidate]:
        configuration = cluster.queues if cluster else None
        if configuration is not self._configuration:
            self._by_name = {
                name: old._replace(bounds=Bounds(old.options, cluster, self._memory_resource))
                for name, old in self._by_name.items()
            }
            self._configuration = configuration
        return self._by_name


def build(setup: Setup) -> Action:
    options, queues = read_options(setup)
    memory = options.memory_resource
    all_candidates = _Candidates(options, queues)
    lasting = LastingLimits(setup.cluster.changing_resources, setup.cluster.temporary_quotas)
    exempt = None if options.exempt is None else setup.expression("exempt", options.exempt)
    lookup = (options.allocations or "").removeprefix("lookup.")
    if options.allocations is not None:
        setup.need_lookup("allocations", lookup)
    reads = {*REQUEST_FIELDS, "side", "job_id", "start_after", "tasks", "task_limit"}
    if any(queue.groups for queue in queues):
        reads.add("groups")
    writes = {"queues", "master_queues"} | ({"start_after"} if options.prime or options.dedicated else set())
    setup.declare(Dependencies(reads=reads, writes=writes, queues={queue.name for queue in queues}))
    setup.declare(Dependencies(clock=True, counters=True, cluster=True, needs_cluster=True))

    def pack(job: Job, rule: RuleContext) -> None:
        if job.side == "client":
            rule.explain("Not routed: pack works only in the server JSV.")
            return
        if lookup and (reason := over_allocation(rule.lookup_value(lookup), lookup, job.group)):
            rule.reject(reason)
            return
        if job.advance_reservation:
            rule.explain("Not routed: its advance reservation decides where and when it runs.")
            return
        candidates = all_candidates.for_cluster(rule.cluster)
        whole = masters_in(job, candidates)
        names = named(job, candidates, whole)
        if not names:
            rule.explain("Not routed: it names none of this rule's queues.")
            return
        if len(names) < len(candidates):
            unnamed = [name for name in candidates if name not in names]
            rule.explain(f"Not named by the job: {', '.join(unnamed)}")
        routed = rule.counter(RoutedJobs)
        if rule.already_counted and (charged := routed.queue_of(job.job_id)) in names:
            rule.explain(f"Grid Engine sent this job again; it is already charged to {charged}.")
            names = [charged]
        fitting = Fitting(job, rule.cluster and lasting.of(rule.cluster), memory, whole)
        route = Route(job, rule, routed, fitting, bool(exempt and exempt(job, rule)))
        route.follow([candidates[name] for name in names])

    return pack
