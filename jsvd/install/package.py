"""Where the .deb and the .rpm put their files, and whether this program came from one of them."""

import sys
from pathlib import Path

PACKAGE_HOME = Path("/usr/lib/jsvd")
PACKAGE_PROGRAMS = Path("/usr/bin")
PACKAGE_UNITS = Path("/usr/lib/systemd/system")


def is_packaged() -> bool:
    return Path(sys.prefix).parent == PACKAGE_HOME
