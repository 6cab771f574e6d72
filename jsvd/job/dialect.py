"""How the Grid Engines differ. Code elsewhere asks a Dialect, and never tests an engine's name."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from jsvd.job import qsub_dialect as q

EngineName = Literal["auto", "soge", "ocs", "ocs-9.0", "ocs-9.1", "ocs-9.2", "univa"]

# Open Cluster Scheduler sends these beside their older names, and takes edits under the older names.
# No other engine sends them, so they are read in every dialect.
ALIASES = {
    "global_l_hard": "l_hard",
    "global_l_soft": "l_soft",
    "global_q_hard": "q_hard",
    "global_q_soft": "q_soft",
    "master_q_hard": "masterq",
}
# The parameters that hold the hard requests of each scope: its resources, and its queues.
SCOPES = {
    "global": ("l_hard", "q_hard"),
    "master": ("master_l_hard", "masterq"),
    "slave": ("slave_l_hard", "slave_q_hard"),
}
SCOPED = (*SCOPES["master"], *SCOPES["slave"])
OCS_SCOPED = ("master_l_hard", *SCOPES["slave"])  # other engines have only masterq
_OLDER_NAMES = tuple(ALIASES.values())


@dataclass(frozen=True, slots=True, eq=False)
class Dialect:
    """What is particular to one engine. The defaults are safe on an engine that is not known."""

    name: EngineName
    family: Literal["soge", "ocs"] | None = None
    """What policies read as `cluster.engine`."""
    banner: str = ""
    """A regular expression for how the output of `qconf -help` begins."""
    percent_is_format: bool = True
    """The engine uses a JSV's text as a printf format, so each % must be doubled."""
    adds_full_stop: bool = False
    """Its qsub prints one after the text of a rejection."""
    scopes: tuple[str, ...] = ()
    """Prefixes of the parameters that hold requests for only some of a parallel job's tasks."""
    binding_options: tuple[str, ...] = ()
    """qsub's binding options, which are parameters too. With none, it has -binding and `binding_*`."""
    binding_is_constraint: bool = False
    """A job with a binding waits until a host has that many cores free. Otherwise it runs unbound."""
    binding_needs_empty_list: bool = False
    """A JSV can give a job its first binding only together with an empty list of explicit cores."""
    qsub: q.QsubDialect = q.ANY_QSUB
    """Its qsub's options, and how it spells a job."""
    has_par: bool = False
    """qsub's -par overrides the allocation rule of a PE, and a JSV is not told of it."""
    takes_terabytes: bool = False
    """It takes sizes in T and t."""
    group_ends_at_space: bool = False
    """qmaster reads the group `domain users` as `domain`."""
    has_strict_qconf: bool = False
    """qconf refuses a list that names a resource twice, and an allocation rule that is not a number."""
    group_of_all_hosts: str | None = None
    """The host group to which qmaster adds each new execution host."""
    has_quota_faults: bool = False
    """Its scheduler applies resource quotas wrongly, in the ways that docs/can-run.md lists."""
    holds_master_to_slave_requests: bool = False
    """Its scheduler starts the master task only where the requests of the other tasks are met too."""

    confirmed: bool = True
    """False for a job where either the setting or the job itself leaves the engine in doubt. No reply that
    could crash another engine is then sent."""

    @property
    def binds_per_slot(self) -> bool:
        return bool(self.binding_options)

    def covers(self, engine: str | None) -> bool:
        """Whether this is a right setting for that engine: "auto" is for all, and "ocs" for each version."""
        return self is UNKNOWN_ENGINE or self.name in (engine, dialect_named(engine).family)

    def for_job(self, params: Mapping[str, str], aliased: bool | None = None) -> "Dialect":
        """The dialect for one job under this setting. What the job shows overrides the setting.

        `aliased` says whether the engine sent any of ALIASES. It is None for a job that no engine sent.
        """
        if "bamount" in params:  # Open Cluster Scheduler 9.1 and later send it with every job
            return self if self.binding_options else OCS
        has_scopes = not params.keys().isdisjoint(OCS_SCOPED)
        has_requests = has_scopes or not params.keys().isdisjoint(_OLDER_NAMES)
        says_ocs = self.family == "ocs"

        if aliased is None:  # it shows no engine, so give it what that of the setting would
            if self is OCS_9_0 and not has_requests:
                return _PERHAPS_9_0
            return OCS if has_scopes and not says_ocs else self

        if aliased or has_scopes:  # it is from 9.0
            return OCS_9_0 if says_ocs else _PERHAPS_9_0
        if has_requests:  # it is not from Open Cluster Scheduler, which would have sent their aliases
            return UNKNOWN_ENGINE if says_ocs else self
        # With no -l and no -q, it is the same from 9.0 as from Son of Grid Engine.
        if says_ocs:
            return _PERHAPS_9_0
        return _PERHAPS_SOGE if self is SOGE else self


UNKNOWN_ENGINE = Dialect("auto")
SOGE = Dialect(
    "soge",
    "soge",
    r"SGE 8\.",
    qsub=q.SOGE_QSUB,
    percent_is_format=False,
    takes_terabytes=True,
    group_ends_at_space=True,
    has_quota_faults=True,
)
_UNIVA = Dialect("univa", banner="UGE|AGE", qsub=q.UNIVA_QSUB)

# Open Cluster Scheduler, or Gridware Cluster Scheduler, which is built on it. With no version, the latest.
OCS = Dialect(
    "ocs",
    "ocs",
    "[OG]CS",
    qsub=q.OCS_QSUB,
    adds_full_stop=True,
    scopes=("master_", "slave_"),
    binding_options=q.BINDING_OPTIONS,
    binding_is_constraint=True,
    has_par=True,
    has_strict_qconf=True,
)
_OCS_9_2 = replace(
    OCS,
    name="ocs-9.2",
    qsub=q.OCS_9_2_QSUB,
    banner=r"[OG]CS 9\.2\b",
    group_of_all_hosts="@exec_hosts",
    has_quota_faults=True,
    holds_master_to_slave_requests=True,
)
_OCS_9_1 = replace(
    OCS,
    name="ocs-9.1",
    qsub=q.OCS_9_1_QSUB,
    banner=r"[OG]CS 9\.1\b",
    has_quota_faults=True,
    holds_master_to_slave_requests=True,
)
OCS_9_0 = replace(
    OCS,
    name="ocs-9.0",
    qsub=q.OCS_9_0_QSUB,
    banner=r"[OG]CS 9\.0\b",
    binding_options=(),
    binding_is_constraint=False,
    binding_needs_empty_list=True,
    has_par=False,
    has_strict_qconf=False,
    has_quota_faults=True,
    holds_master_to_slave_requests=True,
)
_PERHAPS_SOGE, _PERHAPS_9_0 = replace(SOGE, confirmed=False), replace(OCS_9_0, confirmed=False)
_DIALECTS: dict[str | None, Dialect] = {
    d.name: d for d in (UNKNOWN_ENGINE, SOGE, _UNIVA, OCS_9_0, _OCS_9_1, _OCS_9_2, OCS)
}  # exact ones first


def dialect_named(name: str | None) -> Dialect:
    """For the `engine` of a policy or of a snapshot."""
    return _DIALECTS.get(name, UNKNOWN_ENGINE)


def engine_of_banner(banner: str) -> EngineName | None:
    """The most exact name of the engine whose `qconf -help` prints this. None if it is not known."""
    return next((d.name for d in _DIALECTS.values() if d.banner and re.match(d.banner, banner)), None)
