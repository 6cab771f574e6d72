"""`jsvd test`"""

from pathlib import Path

import click
from click.core import ParameterSource

from jsvd.cli.options import cluster_option, json_option, policy_option_with
from jsvd.cli.render.output import print_json, say


@click.command("test")
@policy_option_with("Run every table on this policy.")
@cluster_option
@json_option
@click.argument("files", metavar="FILE..", nargs=-1, required=True, type=click.Path(path_type=Path))
def command(policy_path: Path, cluster_path: Path | None, as_json: bool, files: tuple[Path, ...]) -> None:
    """Run tables of test cases, and list the rules left untested.

    Without -c, a table is run on the policy that it names, else on a policy.toml beside it, else on
    $JSVD_POLICY or /etc/jsvd/policy.toml. No daemon is needed. Exit status 1 means that a case failed.

    \b
    A table holds cases like this:
      [[case]]
      user = "alice"
      qsub = "qsub -l h_rt=200:00:00 job.sh"
      verdict = "reject"
      reasons = ["168"]
    """
    from jsvd.testing._run import CaseResult, failure_lines, run_table
    from jsvd.testing._site import Site
    from jsvd.testing._table import load_table

    origin = click.get_current_context().get_parameter_source("policy_path")
    results: list[CaseResult] = []
    unreached: dict[str, list[str]] = {}
    titles: dict[Path, str] = {}  # tables in different directories spell one policy's path differently
    for file in files:
        table, beside = load_table(file), file.with_name("policy.toml")
        path = policy_path
        if origin != ParameterSource.COMMANDLINE:
            path = table.policy or (beside if beside.exists() else policy_path)
        with Site(path, cluster_path or table.cluster) as site:
            found, reached = run_table(table, site)
        results += found
        title = titles.setdefault(path.resolve(), str(path))
        names = unreached.get(title, [rule.name for rule in site._policy.rules])
        unreached[title] = [name for name in names if name not in reached]

    failed = [result for result in results if result.differences]
    passed = len(results) - len(failed)
    if as_json:
        cases = [{**result._asdict(), "passed": not result.differences} for result in results]
        print_json({"passed": passed, "failed": len(failed), "cases": cases, "unreached": unreached})
    else:
        for result in failed:
            head, *lines = failure_lines(result)
            say(head, "red")
            for line in (*lines, ""):
                say(line)
        for policy, names in unreached.items():
            if names:
                say(f"No case reached these rules of {policy}: {', '.join(names)}.", "yellow")
        say(f"{passed} passed, {len(failed)} failed.", "red" if failed else "green")
    raise click.exceptions.Exit(bool(failed))
