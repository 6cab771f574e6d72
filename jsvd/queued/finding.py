"""What a scan reports."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from jsvd.job.edits import Edit

Kind = Literal["violates", "stranded", "starving"]
KINDS: tuple[Kind, ...] = ("violates", "stranded", "starving")


class Finding(NamedTuple):
    kind: Kind
    job_id: int
    user: str
    name: str
    submitted: float
    version: int
    """The job's, when it was judged."""
    cause: str
    remedy: str
    rules: tuple[str, ...] = ()
    altered: tuple[Edit, ...] | None = None
    """What qalter changed. None where the history does not have the job."""


@dataclass
class Report:
    read_at: float
    """When qstat was started."""
    jobs: int = 0
    """The waiting jobs. An array counts once."""
    findings: list[Finding] = field(default_factory=list)
    unreadable: list[int] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    """Why each of these rules was not run."""
    in_doubt: dict[int, tuple[str, ...]] = field(default_factory=dict)
    """By job id: the rules that may or may not reject it."""
    doubts: Counter[str] = field(default_factory=Counter)
    """The number of jobs for each cause of doubt, about the policy or about the cluster."""
    notes: list[str] = field(default_factory=list)

    def counts(self) -> dict[Kind, int]:
        found = Counter(finding.kind for finding in self.findings)
        return {kind: found[kind] for kind in KINDS}
