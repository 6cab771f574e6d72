"""The policies and commands that the manual shows are run, and its links and tables are checked."""

import re
import shlex
import subprocess
import sys

import pytest

from jsvd.analysis.offline import OfflineEvaluator
from jsvd.expression.functions import FUNCTIONS
from jsvd.job.fields import FIELDS
from jsvd.policy.facts import Facts
from jsvd.policy.load import load_policy
from tests.rig.common import ROOT
from tests.rig.daemon import jsvd, write_files
from tests.rig.manual import assert_shows, console_commands, fenced_blocks
from tests.rig.policy import draft_of

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
# Commands that need a daemon or a cell are run by the tests of those.
OFFLINE = re.compile(r"jsvd (lint|check|test|compare|(replay|usage) .*--accounting)\b")
TESTED_APART = ("tutorial.md", "cookbook.md")  # by cell/test_tutorial.py and test_cookbook.py


def page_id(page):
    return str(page.relative_to(ROOT))


pages = pytest.mark.parametrize("page", PAGES, ids=page_id)


def blocks(page):
    """Each fenced block: its language, the file that its first line names, and its text."""
    for language, text in fenced_blocks(page.read_text()):
        named = re.match(r"(?:(#!.*\n))?# ([\w-]+\.\w+)\n", text)
        yield language, named and named[2], (named[1] or "") + text[named.end() :] if named else text


@pytest.mark.parametrize("page", [p for p in PAGES if p.name not in TESTED_APART], ids=page_id)
def test_a_pages_policies_load_and_its_commands_print_what_it_shows(page, tmp_path):
    found = list(blocks(page))
    files = {name: text for _, name, text in found if name}
    write_files(tmp_path, files)
    env = {"JSVD_POLICY": str(tmp_path / "policy.toml"), "SGE_ROOT": "/var/lib/gridengine/none"}
    for language, name, text in found:
        if language == "toml" and name in (None, "policy.toml"):
            write_files(tmp_path, {"policy.toml": text})
            done = jsvd("lint", env=env)
            assert done.returncode == 0, done.stderr
        elif name == "tests.toml":
            done = jsvd("test", tmp_path / name)
            assert done.returncode == 0, done.stdout + done.stderr
        elif name and name.startswith("test_"):
            subprocess.run([sys.executable, "-m", "pytest", "-q", name], cwd=tmp_path, check=True)
        elif language == "console":
            for command, shown in console_commands(text):
                if OFFLINE.match(command):
                    words = [
                        tmp_path / word if word in {*files, "policy.toml", "saved.toml"} else word
                        for word in shlex.split(command, True)
                    ]
                    done = jsvd(*words[1:], cwd=ROOT, env=env)
                    assert done.returncode in (0, 1) or shown, done.stderr
                    assert done.returncode == 0 or words[1] != "test" or shown, done.stdout
                    assert_shows(done.stderr + done.stdout, shown)


@pages
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


def test_the_index_lists_every_page_and_the_readme_leads_to_it():
    index = ROOT / "docs/README.md"
    listed = {(index.parent / target).resolve() for target in re.findall(r"\]\((.*?)\)", index.read_text())}
    assert set(PAGES) - listed - {index, ROOT / "README.md"} == set(), "list each page in docs/README.md"
    assert "(docs/README.md)" in (ROOT / "README.md").read_text()


def test_the_right_port_of_the_example_jsv_shows_no_difference():
    done = jsvd("compare", "old-jsv.sh", "policy.toml", "-n", 300, cwd=ROOT / "examples/port")
    assert done.returncode == 0 and "No difference in 300 jobs." in done.stdout, done.stdout + done.stderr


def test_the_table_of_fields_is_whole_and_says_truly_which_can_be_set():
    rows = [
        row.split(" | ")
        for row in re.findall(r"(?m)^\| (`.*)", (ROOT / "docs/fields.md").read_text().replace("| |", "|  |"))
    ]
    documented = {name: row[3].strip(" |") for row in rows for name in re.findall(r"`(\w+)`", row[0])}
    assert documented == {
        name: "by item" if field.kind == "table" else "yes" if field.write else "no"
        for name, field in FIELDS.items()
    }


def test_every_function_is_documented():
    assert [name for name in FUNCTIONS if f"`{name}(" not in (ROOT / "docs/expressions.md").read_text()] == []


def test_the_built_in_rule_that_contributing_shows_works(tmp_path):
    module = {}
    exec(next(text for language, _, text in blocks(ROOT / "CONTRIBUTING.md") if language == "python"), module)
    write_files(tmp_path, {"policy.toml": '[[rule]]\nuse = "no-mail"\nwith.max_tasks = 5'})
    evaluator = OfflineEvaluator(load_policy(tmp_path / "policy.toml", {"no-mail": module["build"]}))
    edits = [evaluator.decide(draft_of(f"-m e -t 1-{n} job.sh"), Facts(0)).params for n in (5, 6)]
    assert edits == [{}, {"m": None}]
