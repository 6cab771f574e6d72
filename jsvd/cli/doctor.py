"""`jsvd doctor`"""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from jsvd.cli.checkup import Finding, error, names, ok
from jsvd.cli.checkup.daemon import check_daemon, check_policy
from jsvd.cli.checkup.qalter import check_qalter
from jsvd.cli.checkup.shim import check_chain
from jsvd.cli.errors import CommandError
from jsvd.cli.options import json_option, policy_option, read_policy, socket_option
from jsvd.cli.render.output import print_json, say
from jsvd.cluster import read
from jsvd.cluster.cell import ClusterError
from jsvd.daemon.client import DaemonError, ask, find_socket
from jsvd.install.files import InstallError, admin_user, programs
from jsvd.job.text import counted
from jsvd.policy.cell import cell_of
from jsvd.policy.policy import Policy

_COLOURS = {"ok": None, "warning": "yellow", "error": "red"}


@click.command("doctor")
@policy_option
@socket_option
@json_option
def command(policy_path: Path, socket_path: Path | None, as_json: bool) -> None:
    """Check the whole chain, from qmaster to the policy.

    Run it as root on the qmaster host. It changes nothing and submits no job. The exit status is 1 if it
    finds an error; warnings leave it 0.
    """
    findings = []
    for finding in _examine(policy_path, find_socket(socket_path, policy_path)):
        findings.append(finding)
        if not as_json:
            _show(finding)
    errors, warnings = (sum(one.level == level for one in findings) for level in ("error", "warning"))
    if as_json:
        print_json({"ok": not errors, "findings": [finding._asdict() for finding in findings]})
    else:
        say()
        say(f"{counted(errors, 'error')}, {counted(warnings, 'warning')}.")
    raise click.exceptions.Exit(1 if errors else 0)


def _show(finding: Finding) -> None:
    first, *rest = finding.text.split("\n")
    say(f"{finding.level:8}{finding.check:10}{first}", _COLOURS[finding.level])
    for line in (*filter(None, rest), *([f"Fix: {finding.fix}"] if finding.fix else [])):
        say(f"{'':18}{line}")


def _examine(policy_path: Path, socket: Path) -> Iterator[Finding]:
    status = policy = None
    try:
        status = ask(socket, "status", seconds=10) | {"socket": socket.absolute()}
    except DaemonError as failure:
        fix = "Start it: systemctl start jsvd. If that fails, see its log: journalctl -u jsvd"
        yield error("daemon", f"{failure.args[0].partition('. ')[0]}.", fix)
    else:
        yield ok("daemon", f"It answers on {socket}.")
        yield from check_daemon(status)
    try:
        policy = read_policy(policy_path)
    except CommandError as failure:
        fix = "Mend it: until then the daemon cannot reload or start."
        if status and status["policy"] != str(policy_path.absolute()):
            fix = f"Name the daemon's own: jsvd doctor -c {shlex.quote(status['policy'])}"
        yield error("policy", failure.args[0], fix)
    else:
        yield from check_policy(policy, status)
    try:
        yield from _examine_cell(policy, status)
    except ClusterError as failure:
        fix = "Source the cell's settings.sh, and run this again: the checks that need qmaster were left out."
        yield error("cluster", f"Cannot read it: {failure}.", fix)
    except InstallError as failure:
        text, _, fix = failure.args[0].partition(". ")
        yield error("shim", f"{text}.", fix)


def _examine_cell(policy: Policy | None, status: dict[str, Any] | None) -> Iterator[Finding]:
    cell = cell_of(policy)
    configuration = read.read_configuration(cell)
    yield ok("cluster", f"qmaster answers for {cell.directory}.")
    yield from check_chain(configuration, admin_user(cell), programs() / "jsvshim", status, policy)
    if policy:
        yield from names.check_engine(policy, read.read_engine(cell))
        yield from names.check_resources(policy, read.read_complexes(cell))
        yield from names.check_queues(policy, read.read_queue_names(cell))
        yield from names.check_pes(policy, read.read_pe_names(cell))
        yield from check_qalter(policy, configuration)
