"""How the Grid Engines differ. Code elsewhere asks a Dialect, and never tests an engine's name."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

EngineName = Literal["auto", "soge", "ocs"]

# Open Cluster Scheduler sends these beside their older names, and takes edits under the older names.
# No other engine sends them, so they are read in every dialect.
ALIASES = {
    "global_l_hard": "l_hard",
    "global_l_soft": "l_soft",
    "global_q_hard": "q_hard",
    "global_q_soft": "q_soft",
    "master_q_hard": "masterq",
}


@dataclass(frozen=True, slots=True)
class Dialect:
    """What is particular to one engine. The defaults are safe on an engine that is not known."""

    name: EngineName
    banners: tuple[str, ...] = ()
    """How the output of `qconf -help` begins."""
    percent_is_format: bool = True
    """The engine uses a JSV's text as a printf format, so each % must be doubled."""
    scopes: tuple[str, ...] = ()
    """Prefixes of the parameters that hold requests for only some of a parallel job's tasks."""
    binding_options: tuple[str, ...] = ()
    """qsub's binding options, which are parameters too. With none, it has -binding and `binding_*`."""
    group_ends_at_space: bool = False
    """qmaster reads the group `domain users` as `domain`."""
    has_quota_faults: bool = False
    """Its scheduler applies resource quotas wrongly, in the ways that docs/can-run.md lists."""

    @property
    def binds_per_slot(self) -> bool:
        return bool(self.binding_options)

    def for_job(self, params: Mapping[str, str]) -> "Dialect":
        """If the job's parameters show which engine sent it, that overrides the policy's setting."""
        return OCS if "bamount" in params else self


UNKNOWN_ENGINE = Dialect("auto")
SOGE = Dialect("soge", ("SGE 8.",), percent_is_format=False, group_ends_at_space=True, has_quota_faults=True)
_OCS_BINDING = ("bamount", "bfilter", "binstance", "bsort", "bstart", "bstop", "bstrategy", "btype", "bunit")
OCS = Dialect("ocs", ("OCS", "GCS"), scopes=("master_", "slave_"), binding_options=_OCS_BINDING)
_DIALECTS = (UNKNOWN_ENGINE, SOGE, OCS)


def dialect_named(name: str | None) -> Dialect:
    """For the `engine` of a policy or of a snapshot."""
    return next((dialect for dialect in _DIALECTS if dialect.name == name), UNKNOWN_ENGINE)


def engine_of_banner(banner: str) -> EngineName | None:
    """The engine whose `qconf -help` prints this, or None for one that is not known."""
    return next((dialect.name for dialect in _DIALECTS if banner.startswith(dialect.banners)), None)
