"""The manual's table from the stock libraries' calls to ours, against Debian's libraries."""

import re
from pathlib import Path

import pytest

from jsvd import Rule
from jsvd.analysis.offline import OfflineEvaluator
from jsvd.policy.facts import Facts
from jsvd.policy.load import load_policy
from jsvd.rules import BUILTINS
from tests.rig.common import ROOT, open_directory
from tests.rig.daemon import write_files
from tests.rig.policy import draft_of

STOCK = Path("/usr/share/gridengine/util/resources/jsv")
PAGE = (ROOT / "docs/python-rules.md").read_text()
ROWS = re.findall(r"(?m)^\| (`jsv_.*) \| (.*) \|$", PAGE)
PAIRS = [
    (theirs.strip("`"), code)
    for theirs, ours in ROWS
    if "(" in theirs
    for code in re.findall("`(.*?)`", ours)
]
JOB = "-pe smp 4 -A x -l h_rt=60,h_vmem=1G -q all.q,big.q -ac run=7 -v DISPLAY=:0 job.sh"


def test_the_table_has_every_call_of_the_four_libraries_and_no_other():
    libraries = [STOCK / name for name in ("JSV.pm", "JSV.py", "jsv_include.sh", "jsv_include.tcl")]
    defined = r"(?m)^(?: *sub |proc |def )?(jsv_\w+)"
    calls = {call for library in libraries for call in re.findall(defined, library.read_text("latin-1"))}
    assert {call for theirs, _ in ROWS for call in re.findall(r"jsv_\w+", theirs)} == calls


def test_every_public_member_of_a_rule_is_documented():
    members = {name for name in dir(Rule(Facts(0), {}, {})) if not name.startswith("_")}
    assert members == set(re.findall(r"`rule\.(\w+)", PAGE))


@pytest.fixture(scope="module")
def evaluator():
    """A job named `perl3` gets the third pair's stock call, and one named `python3` its counterpart."""
    perl = f'#!/usr/bin/perl\nuse lib "{STOCK}"; use JSV qw(:ALL); jsv_on_start(sub {{ jsv_send_env() }});\n'
    perl += "jsv_on_verify(sub {\n"
    python = "def judge(job, rule):\n"
    for index, (theirs, ours) in enumerate(PAIRS):
        if re.search("_(is|get)_", theirs):
            theirs, ours = f"jsv_log_info({theirs})", f"rule.note(1 if (seen := {ours}) is True else seen)"
        verdict = "" if re.match("jsv_(accept|correct|reject)", theirs) else "jsv_correct()"
        perl += f"if (jsv_get_param('N') eq 'perl{index}') {{ {theirs}; {verdict} }}\n"
        python += f"    if job.name == 'python{index}': {ours}\n"
    policy = """rule = [
        { when = "matches(name, 'perl*')", use = "jsv", with.command = "old.pl", timeout = 2.4 },
        { use = "site.py:judge", timeout = 2.4 },
    ]"""
    with open_directory() as directory:
        write_files(
            directory, {"policy.toml": policy, "old.pl": perl + "});\njsv_main();", "site.py": python}
        )
        with OfflineEvaluator(load_policy(directory / "policy.toml", BUILTINS)) as started:
            yield started


@pytest.mark.parametrize("index", range(len(PAIRS)), ids=[ours for _, ours in PAIRS])
def test_each_counterpart_does_what_the_perl_call_does(evaluator, index):
    def outcome(language):
        decision = evaluator.decide(draft_of(f"-N {language}{index} {JOB}"), Facts(0))
        assert not any(result.error for result in decision.results)
        lists = {name: value and sorted(value.split(",")) for name, value in decision.params.items()}
        return decision.verdict, decision.reasons, decision.notes, lists, decision.env

    perl = outcome("perl")
    assert outcome("python") == perl
    assert (perl == ("accept", [], [], {}, {})) == PAIRS[index][0].startswith(("jsv_accept", "jsv_correct"))
