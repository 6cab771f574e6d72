"""Options, errors and output that commands share."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click

from jsvd.expression.windows import Window
from jsvd.job.text import counted, printable
from jsvd.job.values import Duration
from jsvd.policy.errors import PolicyError

if TYPE_CHECKING:
    from jsvd.cluster.snapshot import Snapshot
    from jsvd.policy.policy import Policy

DEFAULT_POLICY = Path("/etc/jsvd/policy.toml")
COLOURS = {"accept": "green", "correct": "cyan", "reject": "red", "defer": "yellow", "error": "red"}

_FILE = click.Path(path_type=Path)
policy_option = click.option(
    "-c",
    "--policy",
    "policy_path",
    type=_FILE,
    envvar="JSVD_POLICY",
    default=DEFAULT_POLICY,
    metavar="POLICY",
    help=f"The policy file; else $JSVD_POLICY, else {DEFAULT_POLICY}.",
)
socket_option = click.option(
    "--socket",
    "socket_path",
    type=_FILE,
    envvar="JSVD_SOCKET",
    help="The daemon's socket; else $JSVD_SOCKET, else as in the policy, else /run/jsvd/jsvd.sock.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
cluster_option = click.option(
    "--cluster", "cluster_path", type=_FILE, metavar="FILE", help="A snapshot saved by `jsvd snapshot`."
)


class Failure(click.ClickException):
    """Ends a command with a message. Status 1: the answer is no; 2: bad usage or a bad policy."""

    def __init__(self, message: str, status: int = 2) -> None:
        super().__init__(message)
        self.exit_code = status  # type: ignore[misc]

    def show(self, file: IO[Any] | None = None) -> None:
        click.echo("\n".join(map(printable, self.message.split("\n"))), err=True)


class Moment(click.ParamType):  # type: ignore[type-arg]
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
        self.fail(
            f"{value!r} is not a time: write '2027-03-02 18:00', '18:00', 'Sat 08:00' or '2h'.", param, ctx
        )


@contextlib.contextmanager
def policy_errors() -> Iterator[None]:
    try:
        yield
    except PolicyError as error:
        raise Failure(f"{error}\n\n{counted(len(error.mistakes), 'mistake')}.") from None


def read_policy(path: Path) -> Policy:
    from jsvd.policy.load import load_policy
    from jsvd.rules import BUILTINS

    if path == DEFAULT_POLICY:
        try:
            path.stat()
        except FileNotFoundError:
            raise Failure(
                f"There is no {path}. Name a policy with -c, or write one with `jsvd init`."
            ) from None
        except OSError:
            pass  # loading names the cause
    with policy_errors():
        policy = load_policy(path, BUILTINS)
    if not policy.rules:  # as a failed copy leaves it
        say(f"warning: {path} has no rules, so it accepts every job", "yellow", err=True)
    return policy


def read_cluster(path: Path | None) -> Snapshot | None:
    if path is None:
        return None
    from jsvd.cluster.cell import ClusterError
    from jsvd.cluster.snapshot import load_snapshot

    try:
        return load_snapshot(path)
    except ClusterError as error:
        raise Failure(f"{error}.") from None


def print_json(data: object) -> None:
    click.echo(json.dumps(data, indent=2))


def say(text: str = "", colour: str | None = None, err: bool = False) -> None:
    """Print one line that may hold a job's text."""
    click.secho(printable(text), fg=colour, err=err)
