"""Whether the daemon may set and lift the holds of `[scan]`."""

import pwd
from collections.abc import Iterator, Mapping
from typing import Any

from jsvd.cluster import parse
from jsvd.cluster.cell import Cell
from jsvd.doctor.finding import Finding, error, ok
from jsvd.policy.policy import Policy

_SERVICE_USER = "jsvd"


def check_holds(
    policy: Policy, cell: Cell, configuration: Mapping[str, str], status: dict[str, Any] | None
) -> Iterator[Finding]:
    if policy.scan is None or policy.scan.action != "hold":
        return
    user = _name_of(status["uid"]) if status else _SERVICE_USER
    found = [*_check_manager(user, cell.run("qconf", "-sm").split()), *_check_allowed(configuration)]
    yield from found or [ok("holds", f"{user} is a manager, and jsv_allowed_mod lets it hold jobs.")]


def _name_of(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def _check_manager(user: str, managers: list[str]) -> Iterator[Finding]:
    if user not in managers:
        text = f'action = "hold" needs system holds, and the daemon\'s user {user} is not a manager.'
        yield error("holds", text, f'Run `qconf -am {user}`, or write action = "report" under [scan].')


def _check_allowed(configuration: Mapping[str, str]) -> Iterator[Finding]:
    """With a server JSV, the list binds managers too."""
    if configuration.get("jsv_url", "none").lower() == "none":
        return
    allowed = parse.names(configuration.get("jsv_allowed_mod", "none"))
    fix = f"With `qconf -mconf`, set: jsv_allowed_mod {','.join([*allowed, 'h'])}"
    if "h" not in allowed:
        yield error("holds", "jsv_allowed_mod lacks h, so qmaster refuses every qhold and qrls.", fix)
