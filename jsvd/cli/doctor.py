"""`jsvd doctor`"""

from pathlib import Path

import click

from jsvd.cli.options import json_option, policy_option, read_policy, socket_option
from jsvd.cli.render.doctor import print_finding
from jsvd.cli.render.output import print_json, say
from jsvd.daemon.client import find_socket
from jsvd.doctor.examine import examine
from jsvd.job.text import counted


@click.command("doctor")
@policy_option
@socket_option
@json_option
def command(policy_path: Path, socket_path: Path | None, as_json: bool) -> None:
    """Check the installation, from qmaster to the policy.

    Run it as root on the qmaster host. It changes nothing and submits no job. The exit status is 1 if it
    finds an error; with only warnings it is 0.
    """
    findings = []
    for finding in examine(policy_path, find_socket(socket_path, policy_path), read_policy):
        findings.append(finding)
        if not as_json:
            print_finding(finding)
    errors, warnings = (sum(one.level == level for one in findings) for level in ("error", "warning"))
    if as_json:
        print_json({"ok": not errors, "findings": [finding._asdict() for finding in findings]})
    else:
        say()
        say(f"{counted(errors, 'error')}, {counted(warnings, 'warning')}.")
    raise click.exceptions.Exit(1 if errors else 0)
