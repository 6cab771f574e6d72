"""`jsvd lint`"""

from dataclasses import asdict
from pathlib import Path

import click

from jsvd.cli.options import json_option, policy_option, read_policy
from jsvd.cli.render.output import print_json, say, warn
from jsvd.job.text import counted
from jsvd.policy.errors import PolicyError


@click.command("lint")
@policy_option
@json_option
def command(policy_path: Path, as_json: bool) -> None:
    """Load a policy and report all its mistakes.

    Its Python modules are imported, its JSVs started and its lookups read, once each.
    """
    from jsvd.analysis.offline import OfflineEvaluator
    from jsvd.lookups.fetch import fetch_all
    from jsvd.policy.load import load_policy
    from jsvd.rules import BUILTINS

    try:
        policy = load_policy(policy_path, BUILTINS) if as_json else read_policy(policy_path)
        with OfflineEvaluator(policy):
            warnings = [str(warning) for warning in policy.warnings]
            warnings += [f"lookup {name}: {error}" for name, error in fetch_all(policy, 0)[1].items()]
    except PolicyError as error:
        if not as_json:
            raise
        print_json({"ok": False, "mistakes": [asdict(mistake) for mistake in error.mistakes]})
        raise click.exceptions.Exit(2) from None
    count = len(policy.rules)
    if as_json:
        warnings += [] if count else ["the policy has no rules, so it accepts every job"]
        about = {"rules": count, "revision": policy.revision}
        print_json({"ok": True, "mistakes": [], "warnings": warnings, **about})
        return
    for warning in warnings:
        warn(warning)
    mode = ", in audit mode" if policy.audit else ""
    say(f"{policy_path}: no mistakes in {counted(count, 'rule')}{mode} (revision {policy.revision}).")
