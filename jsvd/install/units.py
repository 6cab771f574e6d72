"""The text of systemd units: those that jsvd ships, and those that are installed."""

import re
import shlex
from collections.abc import Iterable
from pathlib import Path

import jsvd

LOCAL_UNITS = Path("/etc/systemd/system")  # one here hides the package's unit of the same name
SERVICE, SOCKET = "jsvd.service", "jsvd.socket"

Setting = tuple[str, str]


def shipped(name: str, **replaced: str) -> str:
    """A file of deploy/systemd, with these settings replaced.

    A wheel holds deploy/ inside the package, and a checkout beside it.
    """
    package = Path(jsvd.__file__).parent
    deploy = package / "deploy" if (package / "deploy").is_dir() else package.parent / "deploy"
    lines = (deploy / "systemd" / name).read_text().splitlines()
    keys = (line.partition("=")[0] for line in lines)
    return "".join(
        f"{key}={replaced[key]}\n" if key in replaced else f"{line}\n"
        for key, line in zip(keys, lines, strict=True)
    )


def settings(unit: str) -> list[Setting]:
    """Each key and its value, in order."""
    lines = re.sub(r"(?m)^\s*[#;].*\n?", "", unit).replace("\\\n", " ").splitlines()
    parts = (line.partition("=") for line in lines)
    return [(key.strip(), value.strip()) for key, equals, value in parts if equals]


def settings_in(path: Path) -> list[Setting]:
    """Empty if there is no such file that this user can read."""
    try:
        return settings(path.read_text(errors="replace"))
    except OSError:
        return []


def drop_in_path(name: str) -> Path:
    """It sorts before the override.conf of `systemctl edit`, which therefore wins."""
    return LOCAL_UNITS / f"{name}.d/10-init.conf"


def drop_in(name: str, wanted: Iterable[Setting]) -> str:
    """What gives the shipped unit these settings. Empty if it has them."""
    present, lines = settings(shipped(name)), []
    for key, value in wanted:
        if key == "Environment":
            lines.append(f"{key}={value}")
        elif (key, value) not in present:
            lines += [f"{key}=", f"{key}={value}"]  # an empty value clears the unit's own
    head = ["# Written by `jsvd init`. An upgrade keeps this file.", f"[{name.partition('.')[2].title()}]"]
    return "\n".join([*head, *lines, ""]) if lines else ""


def service_environment() -> dict[str, str]:
    """The variables that the files in /etc give the service."""
    files = [LOCAL_UNITS / SERVICE, *sorted(drop_in_path(SERVICE).parent.glob("*.conf"))]
    found = [one for file in files for one in settings_in(file)]
    pairs = (one.partition("=") for key, value in found if key == "Environment" for one in words(value))
    return {name: value for name, _, value in pairs}


def word(value: object) -> str:
    """Quote a value as one word of a setting."""
    text = str(value).replace("%", "%%")
    return text if re.fullmatch(r"[\w/.,:=@%+-]+", text) else '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'


def words(value: str) -> list[str]:
    """The reverse of `word`. Like systemd, it ignores a setting with an open quote."""
    try:
        return shlex.split(value.replace("%%", "%"))
    except ValueError:
        return []
