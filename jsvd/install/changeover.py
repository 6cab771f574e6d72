"""Moves a host from a virtual environment's units to the package's, with the settings that it has."""

import re
import shlex
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from jsvd.install import units
from jsvd.install.files import SYSUSERS
from jsvd.install.package import PACKAGE_PROGRAMS

_COMMAND = PACKAGE_PROGRAMS / "jsvd"
_CARRIED = ("ExecStart", "ExecReload", "Environment", "ListenStream")  # those that `jsvd init` fills in
_PROGRAM = re.compile(r'^(?:"[^"]*/jsvd"|\S*/jsvd)(?= )')


@dataclass
class Changeover:
    """`differences` are a site's own changes to the old units, which the drop-ins do not carry."""

    drop_ins: dict[Path, str] = field(default_factory=dict)
    differences: list[str] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)


def old_units() -> list[Path]:
    """Those of another installation. A copy from `systemctl edit --full` runs the package: it is none."""
    service, socket = (units.LOCAL_UNITS / name for name in (units.SERVICE, units.SOCKET))
    commands = [value for key, value in units.settings_in(service) if key == "ExecStart"]
    if not commands or commands[-1].startswith(f"{_COMMAND} "):
        return []
    return [service, socket] if socket.is_file() else [service]


def hiding_command() -> Path | None:
    """Another jsvd that comes before the package's on the PATH."""
    found = shutil.which("jsvd")
    return Path(found) if found and not Path(found).samefile(_COMMAND) else None


def plan_changeover(old: list[Path]) -> Changeover:
    plan = Changeover()
    for path in old:
        present = units.settings_in(path)
        carried = [(key, _PROGRAM.sub(str(_COMMAND), value)) for key, value in present if key in _CARRIED]
        if text := units.drop_in(path.name, carried):
            plan.drop_ins[units.drop_in_path(path.name)] = text
        new = units.settings(units.shipped(path.name))
        for verb, these, those in (("has", present, new), ("lacks", new, present)):
            changed = [f"{key}={value}" for key, value in these if (key, value) not in those]
            plan.differences += [f"{path} {verb} {one}" for one in changed if not one.startswith(_CARRIED)]
    aside = [
        *old,
        *filter(Path.exists, [SYSUSERS]),
    ]
    if (command := hiding_command()) and command.is_symlink():  # not a file of the old installation itself
        aside.append(command)
    plan.commands = [shlex.join(["mv", str(path), f"{path}.old"]) for path in aside]
    plan.commands += [
        "hash -r",
        "systemctl daemon-reload",
        "systemctl reenable jsvd",
        "systemctl restart jsvd",
    ]
    return plan
