"""`jsvd check`"""

import atexit
import gc
import os
from datetime import datetime
from pathlib import Path

import click

from jsvd.cli.options import (
    FutureTime,
    cluster_option,
    json_option,
    policy_option,
    read_cluster,
    read_policy,
    side_option,
)
from jsvd.cli.render.check import decision_json, print_decision
from jsvd.cli.render.output import print_json, warn
from jsvd.job.qsub import QsubError, Submitter, parse_qsub
from jsvd.job.verdicts import REFUSALS, Side
from jsvd.policy.facts import Facts


@click.command(
    "check",
    context_settings={
        "ignore_unknown_options": True,
        "allow_interspersed_args": False,
        "help_option_names": ["--help"],
    },
)
@policy_option
@click.option("--user", metavar="U", help="The user who submits the job. [default: you]")
@click.option("--groups", metavar="G,..", help="Their groups, primary first. [default: from this host]")
@click.option(
    "--at", type=FutureTime(), help="Submit at this time, such as '2027-03-02 10:00' or 'Sat 08:00'."
)
@side_option
@cluster_option
@json_option
@click.argument("argv", metavar="-- QSUB-ARGS", nargs=-1, type=click.UNPROCESSED, required=True)
def command(
    policy_path: Path,
    user: str | None,
    groups: str | None,
    at: datetime | None,
    side: Side,
    cluster_path: Path | None,
    as_json: bool,
    argv: tuple[str, ...],
) -> None:
    """Show what a policy would do to one qsub line, rule by rule.

    No daemon is needed, and nothing is submitted. The line may begin with qsub, qrsh or qlogin, and the
    script's #$ lines count. Exit status 1 means that the job would be rejected or deferred.

    \b
    Example:
      jsvd check -c policy.toml --user alice -- -pe smp 8 -l h_rt=4:00:00 job.sh
    """
    # Collecting garbage, during the imports and at the exit, would take a fifth of this command's time.
    gc.disable()
    atexit.register(gc.freeze)
    from jsvd.analysis.engine import engine_of, missing_objects, refusal_after
    from jsvd.analysis.offline import OfflineEvaluator
    from jsvd.analysis.scripts import read_script
    from jsvd.lookups.fetch import fetch_all
    from jsvd.lookups.users import find_user
    from jsvd.policy.options import split_names

    policy, cluster = read_policy(policy_path), read_cluster(cluster_path)
    now = at or datetime.now().astimezone()
    account = find_user(user or os.geteuid())
    name = user or (account.name if account else str(os.geteuid()))
    names = tuple(split_names([groups or ""])) or (account.groups if account else None)
    warnings = []
    if names is None:
        warnings.append(f"{name} is not a user on this host; give the groups with --groups")
    if cluster is None and policy.dependencies.needs_cluster:
        warnings.append("the policy reads the cluster; run `jsvd snapshot FILE` and pass --cluster FILE")

    def read_file(path: str) -> str | None:
        try:
            return read_script(Path(path))
        except OSError as error:
            warnings.append(f"{path}: {error.strerror}; checked as a script with no #$ lines")
            return None

    dialect, complexes = engine_of(policy, cluster)
    group, where = names[0] if names else name, (os.getcwd(), os.environ)
    who = Submitter(name, group, now, side, *where, read_file, note=warnings.append, complexes=complexes)
    draft = parse_qsub(argv, who, policy.resources, dialect)
    warnings += missing_objects(draft, cluster) if cluster and side == "server" else []
    lookups, errors = fetch_all(policy, now.timestamp())
    warnings += [f"lookup {lookup}: {error}" for lookup, error in errors.items()]
    facts = Facts(now.timestamp(), names, lookups, cluster)
    if policy.usage and (policy.dependencies.past or policy.dependencies.site_code):
        from jsvd.accounting.own_past import read_past

        try:
            facts.past = read_past(policy, name, facts.now)
        except OSError as error:
            warnings.append(
                f"past is absent: cannot read {error.filename or 'the accounting'}: {error.strerror}"
            )
    with OfflineEvaluator(policy) as evaluator:
        decision = evaluator.decide(draft, facts, explaining=True)
    if decision.answer not in REFUSALS and (refusal := refusal_after(decision, complexes)):
        raise QsubError(refusal)
    for warning in warnings:
        warn(warning)
    if as_json:
        print_json(decision_json(decision, policy))
    else:
        print_decision(decision, policy)
    raise click.exceptions.Exit(int(decision.answer in REFUSALS))
