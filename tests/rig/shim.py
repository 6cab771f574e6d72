"""The compiled shim.

A program that drives it with `handshake = plain` should pass over `SEND ENV` lines wherever they come, as
Grid Engine does: the shim puts two between a reply's edits and its RESULT.
"""

import functools
import shutil
import subprocess
from pathlib import Path

from tests.rig.common import ROOT, open_directory

SOURCES = sorted((ROOT / "jsvshim").glob("*.c"))


@functools.cache
def _executable():
    compiler = ["musl-gcc", "-static"] if shutil.which("musl-gcc") else ["cc"]
    with open_directory() as directory:
        flags = ["-O2", "-s", "-Wall", "-Wextra", "-Werror"]
        subprocess.run([*compiler, *flags, "-o", directory / "jsvshim", *SOURCES], check=True)
        return (directory / "jsvshim").read_bytes()


def install_shim(directory, **settings) -> Path:
    """Put `jsvshim`, and a `jsvshim.conf` that holds `settings`, in `directory`; return the former."""
    shim, conf = Path(directory, "jsvshim"), Path(directory, "jsvshim.conf")
    shim.parent.mkdir(parents=True, exist_ok=True)
    conf.write_text("".join(f"{key} = {value}\n" for key, value in settings.items()))
    conf.chmod(0o644)
    shim.unlink(missing_ok=True)  # a running executable cannot be overwritten
    shim.write_bytes(_executable())
    shim.chmod(0o755)
    return shim
