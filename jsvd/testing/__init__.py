"""Test a policy from pytest, through the evaluation that the daemon uses."""

from jsvd.cluster.cell import ClusterError
from jsvd.job.qsub import QsubError
from jsvd.policy.errors import Diagnostic, PolicyError
from jsvd.testing._run import assert_table
from jsvd.testing._site import Lookup, Outcome, Site

__all__ = ["Lookup", "Outcome", "Site", "assert_table"]
__all__ += ["ClusterError", "Diagnostic", "PolicyError", "QsubError"]
