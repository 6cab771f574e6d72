"""The Grid Engine cell that a policy refers to."""

from jsvd.cluster.cell import Cell
from jsvd.policy.policy import Policy


def cell_of(policy: Policy | None) -> Cell:
    """The cell under [cluster]. Without that table, or without a policy, the cell of the environment."""
    if policy is None or (settings := policy.cluster) is None:
        return Cell()
    return Cell(settings.root, settings.cell, settings.port, float(settings.timeout))


def cell_variables(policy: Policy | None) -> dict[str, str]:
    """The environment variables that tell a site's own programs where the cell is."""
    cell = cell_of(policy)
    variables = {"SGE_ROOT": str(cell.directory.parent), "SGE_CELL": cell.directory.name}
    return variables | ({"SGE_QMASTER_PORT": str(cell.port)} if cell.port else {})
