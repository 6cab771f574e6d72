"""jsvd: the submission policy service for Grid Engine.

These names, and `jsvd.testing`, are the whole public API. A Python rule is a function of a Job and a Rule.
"""

from jsvd.job.job import Job
from jsvd.job.values import Duration, Size
from jsvd.policy.rule import Rule

__all__ = ["Duration", "Job", "Rule", "Size"]
