"""Checks that nothing of an earlier installation is used in place of the package."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jsvd.doctor.finding import Finding, ok, warning
from jsvd.install.changeover import hiding_command, old_units
from jsvd.install.package import PACKAGE_HOME, PACKAGE_PROGRAMS, is_packaged


def check_package(status: dict[str, Any] | None) -> Iterator[Finding]:
    if not is_packaged():
        return
    found = []
    if units := old_units():
        text = f"{units[0]} hides the package's unit."
        found.append(
            warning("package", text, f"Run {PACKAGE_PROGRAMS}/jsvd init, and the commands that it prints.")
        )
    elif status and (python := _program_of(status["pid"])) and not python.is_relative_to(PACKAGE_HOME):
        text = f"The daemon is not the package's: it runs {python}."
        found.append(warning("package", text, "Run: systemctl daemon-reload; systemctl restart jsvd"))
    if command := hiding_command():
        text = f"The command jsvd is {command}, and not the package's."
        found.append(warning("package", text, "Remove that link, or take its directory off your PATH."))
    yield from found or [ok("package", "No other installation hides its units or its command.")]


def check_packaged_shim(shim: Path) -> Iterator[Finding]:
    """`shim` is the one that jsv_url names."""
    if is_packaged() and not shim.resolve().is_relative_to(PACKAGE_HOME):
        text = f"{shim} is not the package's shim. It works, but no upgrade will reach it."
        fix = f"When few jobs are submitted, set with `qconf -mconf`: jsv_url {PACKAGE_PROGRAMS}/jsvshim"
        yield warning("package", text, fix)


def _program_of(pid: int) -> Path | None:
    with contextlib.suppress(OSError):
        return Path(Path(f"/proc/{pid}/cmdline").read_text(errors="replace").partition("\0")[0])
    return None
