"""`jsvd serve`"""

import signal
from pathlib import Path

import click

from jsvd.cli.common import Failure, policy_errors, policy_option, read_policy, socket_option
from jsvd.daemon.systemd import Systemd


@click.command("serve")
@policy_option
@socket_option
@click.option(
    "--state-dir",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="For the history and the drain; /var/lib/jsvd.",
)
@click.option("--metrics", metavar="HOST:PORT|off", help="Where Prometheus scrapes; 127.0.0.1:9842.")
def command(policy_path: Path, socket_path: Path | None, state_dir: Path | None, metrics: str | None) -> None:
    """Run the daemon.

    Options override the policy's [daemon] table. SIGHUP reloads the policy; SIGTERM finishes the jobs in
    flight and stops.
    """
    # Until the daemon takes it, SIGHUP would be fatal; blocked, it becomes a reload.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    systemd = Systemd()
    try:
        _serve(systemd, policy_path, socket_path, state_dir, metrics)
    except Failure as failure:
        failure.show()
        systemd.turn_away()
        raise click.exceptions.Exit(failure.exit_code) from None


def _serve(
    systemd: Systemd, policy_path: Path, socket_path: Path | None, state_dir: Path | None, metrics: str | None
) -> None:
    from jsvd.daemon.errors import StartError
    from jsvd.daemon.main import serve
    from jsvd.policy.schema import metrics_address

    policy = read_policy(policy_path.absolute())
    settings, folder = policy.daemon, policy.path.parent
    try:
        metrics = metrics_address(metrics or settings.metrics)
    except ValueError as error:
        raise click.BadParameter(f"{error}.", param_hint="--metrics") from None
    try:
        with policy_errors():
            serve(
                policy,
                socket_path or folder / settings.socket,
                state_dir or folder / settings.state_dir,
                metrics,
                systemd,
            )
    except StartError as error:
        raise Failure(str(error), 1) from None
