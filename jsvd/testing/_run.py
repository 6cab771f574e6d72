"""Runs a table of cases."""

import os
from pathlib import Path
from typing import NamedTuple

from jsvd.job.past import Past
from jsvd.job.qsub import QsubError
from jsvd.job.text import suggest
from jsvd.testing._compare import differences
from jsvd.testing._site import Lookup, Outcome, Site
from jsvd.testing._table import Case, Table, load_table


class CaseResult(NamedTuple):
    """One case that was run. It passed if there are no differences."""

    file: str
    line: int | None
    name: str
    qsub: str
    differences: list[str]


def run_table(table: Table, site: Site) -> tuple[list[CaseResult], set[str]]:
    """The results, and the rules that applied to some case. Raises PolicyError for cases that cannot run."""
    results, reached = [], set()
    names = [rule.name for rule in site._policy.rules]
    for location, case in table.cases:
        for name in case.rules.keys() - set(names):
            location.within("rules", name).report(f"the policy has no rule {name}.{suggest(name, names)}")
        try:
            outcome = _submit(site, case)
        except ValueError as error:
            location.within("qsub" if isinstance(error, QsubError) else "lookup").report(str(error))
            continue
        reached |= {name for name, result in outcome.rules.items() if result not in ("unmatched", "excepted")}
        line = table.source.find(location.block, ())
        found = differences(case, outcome)
        results.append(CaseResult(str(table.source.path), line, location.name or "", case.qsub, found))
    table.source.raise_mistakes()
    return results, reached


def _submit(site: Site, case: Case) -> Outcome:
    given = {key: getattr(case, key) for key in ("user", "groups", "at", "side", "cwd", "env", "script")}
    lookups = {name: Lookup(state.value, state.age, state.loaded) for name, state in case.lookup.items()}
    past = Past(**dict(case.past)) if case.past else None
    return site.submit(case.qsub, lookups=lookups, past=past, repeat=case.repeat, **given)


def failure_lines(result: CaseResult) -> list[str]:
    head = f"FAIL {result.name} ({result.file}:{result.line}): {result.qsub}"
    return [head, *(f"     {line}" for line in result.differences)]


def assert_table(path: str | os.PathLike[str], policy: str | os.PathLike[str] | None = None) -> None:
    """Run a table as `jsvd test` does, and raise AssertionError with the differences."""
    table = load_table(Path(path))
    with Site(policy or table.policy or Path(path).with_name("policy.toml"), table.cluster) as site:
        results, _ = run_table(table, site)
    if lines := [line for result in results if result.differences for line in failure_lines(result)]:
        raise AssertionError("\n".join(lines))
