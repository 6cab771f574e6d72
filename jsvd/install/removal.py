"""The packages run this before they are removed. It warns if the cluster still needs their shim."""

import contextlib
import os
import re
import sys

from jsvd.cluster.cell import Cell, ClusterError
from jsvd.cluster.read import read_configuration
from jsvd.install.package import PACKAGE_HOME, PACKAGE_PROGRAMS
from jsvd.install.units import service_environment

_SHIM = PACKAGE_PROGRAMS / "jsvshim"
_FIX = "Run `qconf -mconf` now and set jsv_url none, or install jsvd again and start its service."


def removal_warnings(cell: Cell) -> list[str]:
    if not cell.directory.is_dir():
        return []
    found = []
    try:
        if _names_the_shim(url := read_configuration(cell).get("jsv_url", "")):
            found.append(f"jsv_url is still {url}. Without that file, every submission fails. {_FIX}")
    except ClusterError as error:
        found.append(
            f"could not read jsv_url: {error}. If it is {_SHIM}, every submission will fail: set it to none."
        )
    requests = cell.directory / "common/sge_request"
    with contextlib.suppress(OSError):
        if _names_the_shim(re.sub(r"#.*", "", requests.read_text(errors="replace"))):
            found.append(f"{requests} still names the shim, so qsub fails on this host. Remove its -jsv.")
    return found


def _names_the_shim(text: str) -> bool:
    """By any link, and after any `script:user@`."""
    paths = re.findall(r"/[^\s\"']+", text)
    return any(os.path.realpath(path).startswith(f"{PACKAGE_HOME}/") for path in paths)


if __name__ == "__main__":
    os.environ.update(service_environment())
    for warning in removal_warnings(Cell(timeout=10)):
        print(f"jsvd: WARNING: {warning}", file=sys.stderr)
