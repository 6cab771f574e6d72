"""Where a policy's Grid Engine cell is, as a site's own programs expect to be told."""

from jsvd.cluster.cell import Cell
from jsvd.policy.policy import Policy


def cell_variables(policy: Policy) -> dict[str, str]:
    settings = policy.cluster
    cell = Cell(settings.root, settings.cell, settings.port) if settings else Cell()
    variables = {"SGE_ROOT": str(cell.directory.parent), "SGE_CELL": cell.directory.name}
    return variables | ({"SGE_QMASTER_PORT": str(cell.port)} if cell.port else {})
