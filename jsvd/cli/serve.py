"""`jsvd serve`"""

import signal
from pathlib import Path

import click

from jsvd.cli.errors import report_error
from jsvd.cli.options import policy_option, read_policy, socket_option
from jsvd.daemon.systemd import Systemd
from jsvd.job.errors import JsvdError


@click.command("serve")
@policy_option
@socket_option
@click.option(
    "--state-dir",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Where the history and the drain are stored. [default: /var/lib/jsvd]",
)
@click.option(
    "--metrics", metavar="HOST:PORT|off", help="The address for Prometheus. [default: 127.0.0.1:9842]"
)
def command(policy_path: Path, socket_path: Path | None, state_dir: Path | None, metrics: str | None) -> None:
    """Run the daemon.

    Options override the policy's [daemon] table. SIGHUP reloads the policy; SIGTERM finishes the jobs in
    flight and stops.
    """
    # Until the daemon has a handler, SIGHUP would kill it. Blocked, the signal waits and causes a reload.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    systemd = Systemd()
    from jsvd.daemon.main import serve
    from jsvd.policy.schema import metrics_address

    try:
        policy = read_policy(policy_path.absolute())
        settings, directory = policy.daemon, policy.path.parent
        try:
            metrics = metrics_address(metrics or settings.metrics)
        except ValueError as error:
            raise click.BadParameter(f"{error}.", param_hint="--metrics") from None
        socket_path = socket_path or directory / settings.socket
        serve(policy, socket_path, state_dir or directory / settings.state_dir, metrics, systemd)
    except JsvdError as error:
        status = report_error(error)
        systemd.refuse_connections()
        raise click.exceptions.Exit(status) from None
