"""What an expression, a rule or a whole policy reads, writes and depends on."""

from dataclasses import dataclass, field
from typing import Self

from jsvd.expression.windows import Window

ANY_VARIABLE = "*"


@dataclass
class Dependencies:
    """The expression compiler fills this in, and each built-in rule declares its own.

    The reply cache, `doctor`, `replay` and the hiding of secrets all decide by it. So something that is
    left out here can give a job another job's reply, or put a secret in the log.
    """

    reads: set[str] = field(default_factory=set)
    """Fields of the job, such as `slots`, `l` or `groups`."""
    built_in_reads: set[str] = field(default_factory=set)
    """Those of `reads` that a built-in rule declares. It does not fail when a job lacks one."""
    writes: set[str] = field(default_factory=set)
    guards: set[str] = field(default_factory=set)
    """Fields that it forces or decides by. A user who may change one with qalter can get round the rule."""
    variables: set[str] = field(default_factory=set)
    """Environment variables whose values it reads, or ANY_VARIABLE."""
    lookups: set[str] = field(default_factory=set)
    lets: set[str] = field(default_factory=set)
    """The lets that it reads, directly or through another let."""
    resources: set[str] = field(default_factory=set)
    """This and the next two are the names that it spells out, which the cluster should have."""
    queues: set[str] = field(default_factory=set)
    pes: set[str] = field(default_factory=set)
    clock: bool = False
    """It reads the exact time. Asking whether a time window is open is not that: windows go by minutes."""
    windows: set[Window] = field(default_factory=set)
    """The policy's own time windows, of which it asks only whether they are open."""
    minute: bool = False
    """It reads the time in some other way that goes by minutes."""
    counters: bool = False
    """It counts jobs, so its answer depends on the jobs before."""
    cluster: bool = False
    """It reads the cluster snapshot, if there is one."""
    needs_cluster: bool = False
    """It cannot do all of its work without a snapshot."""
    past: bool = False
    """It reads `past`, which depends on the job's user, name without digits, slots and hard requests, and on
    the jobs that have ended. Those fields are not in `reads` for this reason alone."""
    site_code: bool = False
    """It runs the site's own code, which may read and write more than is listed here."""
    item: bool = False
    """It reads the `item` of an `each`."""

    def add(self, *others: "Dependencies") -> Self:
        """Include the others in this one."""
        own = vars(self)
        for other in others:
            for name, value in vars(other).items():
                if value:
                    own[name] |= value
        return self

    @property
    def repeatable(self) -> bool:
        """Whether the same job, in the same second, always gets the same result."""
        return not (self.counters or self.site_code)
