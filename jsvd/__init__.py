"""jsvd: the submission policy service for Grid Engine.

These names, and those of `jsvd.testing`, are the whole public API. A Python rule is a function that takes a
Job and a Rule. The other names are the types that those two return, and the errors that they raise.
"""

from typing import TYPE_CHECKING

from jsvd.job.errors import BadEdit, BadRequest, JsvdError, Unavailable
from jsvd.job.job import Job
from jsvd.job.past import Past
from jsvd.job.values import Duration, Size
from jsvd.policy.rule import Names, Rule

__all__ = ["BadEdit", "BadRequest", "Duration", "Job", "JsvdError", "Names", "Past", "Rule", "Size"]
__all__ += ["Unavailable"]
# The types behind `rule.cluster`. Most policies never need them, so they are imported on first use.
__all__ += ["Complex", "Host", "HostGroup", "ParallelEnvironment", "Project", "Queue", "Snapshot", "Userset"]
__all__ += ["QueueUsage", "QuotaRule", "QuotaSet", "QuotaUsage", "Usage"]

if TYPE_CHECKING:
    from jsvd.cluster.current_usage import QueueUsage, QuotaUsage, Usage
    from jsvd.cluster.model import (
        Complex,
        Host,
        HostGroup,
        ParallelEnvironment,
        Project,
        Queue,
        QuotaRule,
        QuotaSet,
        Userset,
    )
    from jsvd.cluster.snapshot import Snapshot
else:  # hidden from type checkers, which would otherwise accept any misspelt name

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'jsvd' has no attribute {name!r}")
        from jsvd.cluster import current_usage, model, snapshot

        return next(vars(module)[name] for module in (model, snapshot, current_usage) if name in vars(module))
