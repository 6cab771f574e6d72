"""What a policy's `[usage]` table means for reading accounting files."""

from collections.abc import Mapping
from pathlib import Path

from jsvd.accounting.meter import Meter, is_per_slot
from jsvd.accounting.records import CELL_FILES
from jsvd.job.draft import Complex
from jsvd.job.resources import Resources
from jsvd.policy.cell import cell_of
from jsvd.policy.policy import Policy
from jsvd.policy.schema import UsageSettings

_Complexes = Mapping[str, Complex] | None


def accounting_files(policy: Policy) -> list[Path]:
    """The file that `[usage]` names, or else those that the cell may have."""
    if policy.usage and policy.usage.accounting:
        return [Path(policy.usage.accounting)]
    return [cell_of(policy).directory / "common" / name for name in CELL_FILES]


def counts_per_slot(usage: UsageSettings, complexes: _Complexes) -> bool:
    return is_per_slot(usage.memory, complexes) if usage.per_slot is None else usage.per_slot


def meter_for(usage: UsageSettings, resources: Resources, complexes: _Complexes = None) -> Meter:
    return Meter(resources, usage.memory, usage.measure, counts_per_slot(usage, complexes))
