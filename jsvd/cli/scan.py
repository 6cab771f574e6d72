"""`jsvd scan`"""

import functools
import sys
import time
from pathlib import Path

import click

from jsvd.cli import options
from jsvd.cli.errors import CommandError
from jsvd.cli.history import user_option
from jsvd.cli.render.output import print_json
from jsvd.cli.render.scan import print_report, report_json
from jsvd.cluster.cell import ClusterError
from jsvd.cluster.read import read_snapshot
from jsvd.daemon.client import find_socket, records_of_jobs
from jsvd.policy.cell import cell_of
from jsvd.queued import qstat
from jsvd.queued.scan import require_fresh, scan


@click.command("scan")
@options.policy_option
@options.cluster_option
@user_option
@options.socket_option
@options.json_option
def command(
    policy_path: Path, cluster_path: Path | None, user: str | None, socket_path: Path | None, as_json: bool
) -> None:
    """List the waiting jobs that violate the policy, are stranded, or may starve. It changes nothing.

    The exit status is 1 if there is a finding, and 2 if the jobs could not be judged.
    """
    if user is not None and not user.strip(", "):
        raise CommandError("--user needs a user's name.")
    policy = options.read_policy(policy_path)
    cell, cluster = cell_of(policy), options.read_cluster(cluster_path)
    history = functools.partial(records_of_jobs, find_socket(socket_path, policy_path))
    try:
        if cluster:
            require_fresh(cluster, policy)
        read_at = time.time()
        rows = qstat.list_jobs(cell, user or "*")
        report = scan(cell, rows, read_at, policy, cluster or read_snapshot(cell, usage=False), history)
    except ClusterError as error:
        raise CommandError(f"No job was judged: {error}.") from None
    if as_json:
        print_json(report_json(report))
    else:
        print_report(report)
    sys.exit(1 if report.findings else 0)
