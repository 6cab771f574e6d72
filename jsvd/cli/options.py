"""The options that several commands share, and the reading of the files that they name."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from jsvd.cli.errors import CommandError, error_text
from jsvd.cli.render.output import warn
from jsvd.expression.windows import Window
from jsvd.job.values import Duration
from jsvd.job.verdicts import SIDES
from jsvd.policy.errors import PolicyError
from jsvd.policy.paths import DEFAULT_POLICY

if TYPE_CHECKING:
    from jsvd.cluster.snapshot import Snapshot
    from jsvd.policy.policy import Policy


_FILE = click.Path(path_type=Path)
_Function = TypeVar("_Function", bound=Callable[..., Any])


def policy_option_with(help: str) -> Callable[[_Function], _Function]:
    """`-c`, for a command in which it does not simply name the policy to use."""
    return click.option(
        "-c",
        "--policy",
        "policy_path",
        type=_FILE,
        envvar="JSVD_POLICY",
        default=DEFAULT_POLICY,
        metavar="POLICY",
        help=help,
    )


policy_option = policy_option_with(f"The policy file. [default: $JSVD_POLICY, or {DEFAULT_POLICY}]")
socket_option = click.option(
    "--socket",
    "socket_path",
    type=_FILE,
    envvar="JSVD_SOCKET",
    help="The daemon's socket. [default: $JSVD_SOCKET, or the policy's, or /run/jsvd/jsvd.sock]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
side_option = click.option(
    "--side",
    type=click.Choice(SIDES),
    default="server",
    help="Act as the server or the client JSV. [default: server]",
)
html_option = click.option(
    "--html",
    "page_path",
    type=click.Path(path_type=Path, dir_okay=False, writable=True),
    metavar="FILE",
    help="Also write the report as one page with charts.",
)
cluster_option = click.option(
    "--cluster", "cluster_path", type=_FILE, metavar="FILE", help="A snapshot saved by `jsvd snapshot`."
)


def count_option(*names: str, default: int, least: int = 1, most: int, help: str) -> Callable[..., Any]:
    """An option that takes a number N. Click adds the default and the range to its help."""
    kind = click.IntRange(least, most)
    return click.option(*names, type=kind, default=default, show_default=True, metavar="N", help=help)


class FutureTime(click.ParamType):  # type: ignore[type-arg]
    """A local time: `2027-03-02 10:00`; the next `18:00` or `Sat 08:00`; or a span from now, `2h`."""

    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> datetime:
        now = datetime.now().astimezone()
        with contextlib.suppress(ValueError, OverflowError):
            if re.fullmatch(r"\+?([0-9.]+[wdhms])+", value):
                later: datetime = now + Duration(value.lstrip("+"))
                return later
            if re.fullmatch("([A-Za-z]+ )?[0-9]{1,2}:[0-9]{2}", value):
                return datetime.fromtimestamp(Window(value).next_span(now.timestamp())[0]).astimezone()
            if 1970 < (moment := datetime.fromisoformat(value).astimezone()).year < 2200:
                return moment
        examples = "'2027-03-02 18:00', '18:00', 'Sat 08:00' or '2h'"
        self.fail(f"{value!r} is not a time: write {examples}.", param, ctx)


class _PolicyOrRevision(click.Path):
    """An existing file, or the name of a stored revision."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return Path(value) if is_revision(Path(value)) else super().convert(value, param, ctx)


POLICY_OR_REVISION = _PolicyOrRevision(path_type=Path, exists=True, dir_okay=False)


def read_policy(path: Path, needs_rules: bool = True) -> Policy:
    from jsvd.policy.load import load_policy
    from jsvd.rules import BUILTINS

    if path == DEFAULT_POLICY:
        try:
            path.stat()
        except FileNotFoundError:
            advice = "Name a policy with -c, or write one with `jsvd init`."
            raise CommandError(f"There is no {path}. {advice}") from None
        except OSError:
            pass  # load_policy reports the cause
    try:
        policy = load_policy(path, BUILTINS)
    except PolicyError as error:
        raise CommandError(error_text(error)) from None
    if needs_rules and not policy.rules:  # a failed copy can leave an empty file
        warn(f"{path} has no rules, so it accepts every job")
    return policy


def is_revision(path: Path) -> bool:
    """Whether an argument names a stored revision. A file of that name wins."""
    return bool(re.fullmatch("[0-9a-f]{4,12}", str(path))) and not os.path.lexists(path)


def read_policy_or_revision(path: Path, socket_path: Path | None) -> Policy:
    """A revision comes from the daemon."""
    if not is_revision(path):
        return read_policy(path)
    from jsvd.cli.revisions import load_revision

    return load_revision(socket_path, str(path))


def read_cluster(path: Path | None) -> Snapshot | None:
    if path is None:
        return None
    from jsvd.cluster.snapshot import load_snapshot

    return load_snapshot(path)
