"""Each recipe of docs/cookbook.md does to the jobs in its table what the table says."""

import re
import tomllib

import pytest

from jsvd import Past
from jsvd.job.text import show
from jsvd.testing import Site
from tests.rig.common import ROOT
from tests.rig.daemon import write_files
from tests.rig.manual import fenced_blocks, sections

PAGE = (ROOT / "docs/cookbook.md").read_text()
RECIPES = {heading: text for heading, text in sections(PAGE).items() if "```toml" in text}
# What a table may say after a job's command, and the arguments of `Site.submit` that it stands for.
CIRCUMSTANCES = {
    r"": lambda: {},
    r", at `(.*)`": lambda time: {"at": time},
    r", (\d+) times": lambda count: {"repeat": int(count)},
    r", by a member of `(.*)`": lambda group: {"groups": [group]},
    r", after (\d+) such jobs that used `(.*)`": lambda jobs, memory: {"past": Past(int(jobs), memory)},
}


def submit(site, line, circumstance):
    for pattern, arguments in CIRCUMSTANCES.items():
        if found := re.fullmatch(pattern, circumstance):
            given = {"user": "alice", "at": "2027-03-02 10:00", "script": ""} | arguments(*found.groups())
            return site.submit(line, **given)
    raise AssertionError(f"cannot read {circumstance!r}")


def in_the_tables_words(outcome):
    if outcome.verdict in ("reject", "defer"):
        return f"{'Rejected' if outcome.verdict == 'reject' else 'Deferred'}: {outcome.message}"
    gets = ", ".join(f"`{key} = {show(value)}`" for key, value in outcome.edits.items() if value is not None)
    loses = "".join(f"; loses `{key}`" for key, value in outcome.edits.items() if value is None)
    if outcome.edits:
        return f"Gets {gets}{loses}"
    notes = [note for result in outcome._decision.results for note in result.notes]
    return f"Noted: {' '.join(notes)}" if notes else "Unchanged"


@pytest.mark.parametrize("heading", RECIPES)
def test_a_recipe_catches_some_jobs_and_leaves_others(heading, tmp_path):
    text = RECIPES[heading]
    for language, block in fenced_blocks(text):
        name, _, content = ("policy.toml", "", block) if language == "toml" else block[2:].partition("\n")
        write_files(tmp_path, {name: content})
    site = Site(tmp_path / "policy.toml", ROOT / "examples/cluster.json" if "cluster.json" in text else None)
    assert not site._policy.warnings
    rows = re.findall(r"(?m)^\| `(qsub.*?)`(.*?) \| (.*) \|$", text)
    assert len(rows) == text.count("\n| `")
    assert {result == "Unchanged" for _, _, result in rows} == {True, False}
    for line, circumstance, result in rows:
        outcome = submit(site, line, circumstance)
        assert (line, in_the_tables_words(outcome), outcome.errors) == (line, result, {})
        if outcome.verdict == "correct":
            assert outcome.again().verdict == "accept"


def test_no_two_recipes_use_one_rule_name():
    policies = [tomllib.loads(block) for language, block in fenced_blocks(PAGE) if language == "toml"]
    names = [rule["name"] for policy in policies for rule in policy["rule"]]
    assert len(policies) == len(RECIPES) >= 20
    assert len(names) == len(set(names))
