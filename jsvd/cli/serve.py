"""`jsvd serve`"""

from __future__ import annotations

import signal
from pathlib import Path
from typing import TYPE_CHECKING

import click

from jsvd.cli.errors import report_error
from jsvd.cli.options import policy_option, read_policy, socket_option
from jsvd.daemon.systemd import Systemd
from jsvd.job.errors import JsvdError

if TYPE_CHECKING:
    from jsvd.policy.policy import Policy


@click.command("serve")
@policy_option
@socket_option
@click.option(
    "--state-dir",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Where the history, revisions and drain are stored. [default: /var/lib/jsvd]",
)
@click.option(
    "--metrics", metavar="HOST:PORT|off", help="The address for Prometheus. [default: 127.0.0.1:9842]"
)
def command(policy_path: Path, socket_path: Path | None, state_dir: Path | None, metrics: str | None) -> None:
    """Run the daemon.

    Options override the policy's [daemon] table. SIGHUP reloads the policy; SIGTERM finishes the jobs in
    flight and stops. If the policy does not load, it starts from the last one that was in force.
    """
    # Until the daemon has a handler, SIGHUP would kill it. Blocked, the signal waits and causes a reload.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    systemd = Systemd()
    from jsvd.daemon.first_policy import FirstPolicy
    from jsvd.daemon.main import serve
    from jsvd.policy.schema import metrics_address

    try:
        path = policy_path.absolute()
        first = FirstPolicy(path, _policy_or_error(path), state_dir)
        try:
            metrics = metrics_address(metrics or first.settings.metrics)
        except ValueError as error:
            raise click.BadParameter(f"{error}.", param_hint="--metrics") from None
        serve(first, socket_path or path.parent / first.settings.socket, metrics, systemd)
    except JsvdError as error:
        status = report_error(error)
        systemd.refuse_connections()
        raise click.exceptions.Exit(status) from None


def _policy_or_error(path: Path) -> Policy | JsvdError:
    try:
        return read_policy(path)
    except JsvdError as error:
        return error
