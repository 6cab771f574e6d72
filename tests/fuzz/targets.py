"""Every target, by its name."""

from tests.fuzz import cluster, jobs, stored

TARGETS = cluster.TARGETS | jobs.TARGETS | stored.TARGETS
