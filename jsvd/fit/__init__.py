"""Decides whether a job fits the cluster, why not, and what would.

Theory of operation
===================

The question is whether the scheduler could start a job if the cluster were empty. It is answered from a
snapshot (`jsvd.cluster`), with no I/O, while the job waits.

There are two answers, because some things are unknown: load values, `-now`, and the order in which the
scheduler visits hosts. `Fit.possible` is false only if the job can never run, and a rejection rests on it.
`Fit.certain` is true only if a placement was found that needs nothing unknown, and advice rests on it. A job
that is possible but not certain is accepted. So is one that raises `CannotJudge`, for example by naming a
queue that is newer than the snapshot. A false rejection is worse than a job that waits.

Terms
-----

kind of host
    Hosts that the scheduler can tell apart only by name. Thousands of hosts usually make a few kinds.
instance group
    The instances of one cluster queue on one kind of host. They accept or refuse a job together, so the work
    grows with the number of instance groups and not with the number of hosts.
`instances`, `masters`, `hosts`
    Sets, held as the bits of an integer: `a & b` is the intersection, `a & ~b` the difference, `a & -a` the
    first member, and -1 is everything. `instances` has one bit for each instance group, and `masters` is the
    subset that may run a parallel job's master task. `hosts` has one bit for each host.
offer
    One value of one resource at one level (global, host, queue or quota rule), with the instance groups that
    have it. An offer of a consumable is a *capacity*. Any other is only compared, like a queue's `h_rt`.
demand
    What the job needs of one resource: its request, or a consumable's default. Every job demands `slots`.
obstacle
    A reason why some instance groups cannot take even one slot of the job, such as an access list.
cap (`SlotCap`)
    A limit on the number of the job's slots in some instance groups. A host with 64G is a cap of 16 slots
    for a job that asks for 4G a slot. A cap is *local* if each host has its own, and otherwise *shared*.
doubt
    A cap that the scheduler may or may not apply. It limits `certain`, and never `possible`.
host set
    Hosts of one kind that the job's `-q`, `-masterq` and `-l hostname` treat alike.
step
    The slots on each host under an allocation rule that is a number; 1 under any other rule.
attempt
    The job under one parallel environment (PE). `-pe 'mpi*'` makes one attempt for each PE that matches, and
    a serial job makes one with no PE. The job fits if any attempt does.

How a job is checked
--------------------

1. `request` copies from the job what can stop it for ever.
2. `selection` resolves its lists of queues and hosts.
3. `eligibility` compares each demand with the offers at every level, and checks access lists, queue types and
   forced resources. In each quota set, only the first rule that matches counts. The result is the job's
   `limits`: its obstacles, caps and doubts. `binding` and `slave_tasks` add those that only Open Cluster
   Scheduler has.
4. `solver` removes the instance groups that have an obstacle. A serial job fits if any are left.
5. For a parallel job, `placement` builds a placement within the caps. If that has too few slots, it also
   computes an upper bound for all placements. The job is impossible only if the bound is too low as well.
6. Where the job may have a `-par` that a JSV cannot see, one that fails is tried again with its slots split
   in any way (`Fit.with_par`). A rejection gives that trial's causes, but its advice needs no `-par`.

The rest is needed only for a rejection. `nearest` finds the instance groups that come closest to taking the
job, `explanation` chooses which causes to give, and `messages` words them. `remedy` changes the request to
remove those causes, and suggests the result only if it passes the steps above as certain.

The scheduler departs from its manual where quotas meet parallel jobs: `quota_leak` covers jobs that do
not fit but may start, and `quota_starvation` jobs that fit but may never start. docs/can-run.md lists these
faults. `quota_usage` adds a note on full quotas, and never rejects a job. `views` takes out of the snapshot
the limits that will pass, for a rejection, or the instances that are closed now, for advice.

tests/rig/differential.py compares all of this with the real scheduler.
"""
