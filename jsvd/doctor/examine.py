"""Runs all the checks, in order."""

import shlex
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from jsvd.cluster import read
from jsvd.cluster.cell import ClusterError
from jsvd.daemon.client import DaemonError, ask
from jsvd.doctor import names
from jsvd.doctor.daemon import check_daemon, check_policy
from jsvd.doctor.engine import check_engine
from jsvd.doctor.finding import Finding, error, ok
from jsvd.doctor.package import check_package
from jsvd.doctor.qalter import check_qalter
from jsvd.doctor.scan import check_holds
from jsvd.doctor.shim import check_chain
from jsvd.doctor.usage import check_per_slot, check_usage
from jsvd.doctor.wakeups import check_wakeups
from jsvd.install.files import InstallError, admin_user, programs
from jsvd.job.dialect import dialect_named
from jsvd.job.errors import JsvdError
from jsvd.policy.cell import cell_of
from jsvd.policy.policy import Policy


def examine(policy_path: Path, socket: Path, read_policy: Callable[[Path], Policy]) -> Iterator[Finding]:
    """Yield each finding as soon as it is made. `read_policy` raises JsvdError for a bad policy.

    If the daemon, the policy or the cell cannot be read, the checks that do not need it still run.
    """
    status = policy = None
    try:
        status = ask(socket, "status", seconds=10) | {"socket": socket.absolute()}
    except DaemonError as failure:
        fix = "Start it: systemctl start jsvd. If that fails, see its log: journalctl -u jsvd"
        yield error("daemon", f"{str(failure).partition('. ')[0]}.", fix)
    else:
        yield ok("daemon", f"It answers on {socket}.")
        yield from check_daemon(status)
        yield from check_usage(status)
    yield from check_package(status)
    try:
        policy = read_policy(policy_path)
    except JsvdError as failure:
        fix = "Fix its mistakes: until then the daemon cannot reload, and starts from its last policy."
        if status and status["policy"] != str(policy_path.absolute()):
            fix = f"Name the daemon's policy: jsvd doctor -c {shlex.quote(status['policy'])}"
        yield error("policy", str(failure), fix)
    else:
        yield from check_policy(policy, status)
    try:
        yield from _examine_cell(policy, status)
    except ClusterError as failure:
        fix = "Source the cell's settings.sh, and run this again: the checks that need qmaster were skipped."
        yield error("cluster", f"Cannot read it: {failure}.", fix)
    except InstallError as failure:
        text, _, fix = str(failure).partition(". ")
        yield error("shim", f"{text}.", fix)


def _examine_cell(policy: Policy | None, status: dict[str, Any] | None) -> Iterator[Finding]:
    cell = cell_of(policy)
    configuration = read.read_configuration(cell)
    yield ok("cluster", f"qmaster answers for {cell.directory}.")
    yield from check_chain(configuration, admin_user(cell), programs() / "jsvshim", status, policy)
    yield from check_wakeups(cell)
    if policy:
        dialect = dialect_named(read.read_engine(cell))
        yield from check_engine(policy, dialect)
        complexes = read.read_complexes(cell)
        yield from names.check_resources(policy, complexes)
        yield from check_per_slot(policy, complexes)
        yield from names.check_queues(policy, read.read_queue_names(cell))
        yield from names.check_pes(policy, read.read_pe_names(cell))
        yield from check_qalter(policy, configuration, dialect)
        yield from check_holds(policy, cell, configuration, status)
