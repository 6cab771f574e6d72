import json

import pytest

from jsvd.testing import Lookup, Site, assert_table
from tests.rig.common import ROOT
from tests.rig.daemon import jsvd, write_files

POLICY = """
[lookup.limits]
file = "missing.json"
max_age = "10m"
[[rule]]
name = "defaults"
default = { l.h_rt = "1h", queues = ["a.q", "b.q"] }
[[rule]]
name = "limit"
when = "pe and slots > lookup.limits.slots"
reject = "Too wide."
[[rule]]
name = "doubling"
when = "l.h_vmem"
set.l.h_vmem = "{l.h_vmem * 2}"
[[rule]]
name = "broken"
when = "hold"
set.priority = "{name}"
"""
DEFAULTS = "[defaults]\nlookup.limits.value = { slots = 8 }\n"
PLAIN = "qsub = 'qsub j.sh'\nverdict = 'correct'\n"


@pytest.fixture
def run(tmp_path):
    def run(*cases, options=(), head=DEFAULTS):
        table = head + "".join(f"\n[[case]]\n{case}" for case in cases)
        write_files(tmp_path, {"policy.toml": POLICY, "t.toml": table})
        return jsvd("test", *options, "t.toml", cwd=tmp_path)

    return run


@pytest.mark.parametrize(
    "table", sorted(ROOT.glob("examples/*/tests.toml")), ids=lambda path: path.parent.name
)
def test_each_example_passes_its_table_and_has_no_rule_unreached(table):
    done = jsvd("test", table)
    assert done.returncode == 0 and done.stdout.count("\n") == 1, done.stdout + done.stderr


def test_every_example_has_a_table():
    assert all(path.with_name("tests.toml").exists() for path in ROOT.glob("examples/*/policy.toml"))


def test_cases_pass_by_value_and_rules_that_none_reached_are_listed(run):
    done = run(
        PLAIN + "edits = { l.h_rt = 3600, queues = 'b.q,a.q' }",
        "qsub = 'qsub -pe smp 9 j.sh'\nverdict = 'REJECT'\nreasons = 'wide'",
        "qsub = 'qsub -pe smp 9 j.sh'\nverdict = 'REJECT_WAIT'\nlookup.limits = { value = {}, age = '11m' }",
        "qsub = 'qsub -l h_vmem=1G j.sh'\nverdict = 'correct'\nsecond_pass = false",
        PLAIN + "edits.l.h_rt = 01:00:00\nother_edits = true",
        "qsub = '''qsub \\\n  -pe smp 9 \\\n  j.sh'''\nverdict = 'reject'",
    )
    assert done.stdout == "No case reached these rules of policy.toml: broken.\n6 passed, 0 failed.\n"
    assert done.returncode == 0


def test_a_case_that_ages_a_lookup_keeps_its_default_value(run):
    wide = "qsub = '-pe smp 9 j.sh'\nverdict = '{}'\nlookup.limits.age = '{}'"
    assert "2 passed" in run(wide.format("reject", "9m"), wide.format("defer", "11m")).stdout


def test_a_rule_that_any_table_reaches_is_reached_however_they_name_the_policy(tmp_path):
    (tmp_path / "more").mkdir()
    table = "policy = '{}policy.toml'\n[[case]]\nqsub = '{} j.sh'\nverdict = 'reject'"
    policy = "[[rule]]\nwhen = 'hold'\nreject = 'No.'\n[[rule]]\nwhen = 'pe'\nreject = 'No.'"
    tables = {"a.toml": table.format("", "-h"), "more/b.toml": table.format("../", "-pe smp 2")}
    write_files(tmp_path, {"policy.toml": policy, **tables})
    assert jsvd("test", *tables, cwd=tmp_path).stdout == "2 passed, 0 failed.\n"


def test_groups_may_be_listed_in_one_string_and_an_audit_rule_is_not_blamed(tmp_path):
    rule = "[[rule]]\nname = '{0}'\nmode = '{0}'\nset.account = '{0}.{{group}}.{{len(groups)}}'\n"
    table = f"[[case]]\n{PLAIN}groups = 'chem, bio'\nedits.account = 'x'"
    write_files(tmp_path, {"policy.toml": rule.format("enforce") + rule.format("audit"), "t.toml": table})
    with pytest.raises(AssertionError, match=r"got enforce\.chem\.2 \(rule enforce\)"):
        assert_table(tmp_path / "t.toml")


DIFFERENCES = {
    PLAIN + "edits.l.h_rt = '2h'\nother_edits = true": ["l.h_rt: expected 2h, got 1:00:00 (rule defaults)"],
    PLAIN + "edits.l.h_rt = '1h'": ["queues: expected no change, got a.q, b.q (rule defaults)"],
    PLAIN + "removed = 'pe'\nother_edits = true": ["pe: expected its removal, got (none) (unchanged)"],
    PLAIN + "notes = 'x'\nrules.limit = 'reject'": [
        "notes: expected 'x' in: (none)",
        "rule limit: expected reject, got unmatched",
    ],
    "qsub = '-pe smp 9 j.sh'\nverdict = 'accept'": [
        "verdict: expected accept, got reject",
        "  rule limit: Too wide.",
    ],
    "qsub = '-pe smp 9 j.sh'\nverdict = 'reject'\nreasons = 'long'": [
        "reasons: expected 'long' in: Too wide."
    ],
    "qsub = '-h j.sh'\nverdict = 'defer'": [
        "rule broken failed: cannot set priority: expected a whole number, not 'j.sh'"
    ],
}


def test_each_difference_is_shown_with_the_rule_behind_it(run):
    done = run(*DIFFERENCES, options=["--json"])
    assert [case["differences"] for case in json.loads(done.stdout)["cases"]] == list(DIFFERENCES.values())
    assert done.returncode == 1


def test_a_job_that_is_edited_again_fails_its_case(run, tmp_path):
    done = run("name = 'twice'\nqsub = 'qsub -l h_vmem=1G j.sh'\nverdict = 'correct'")
    assert done.stdout.startswith("FAIL twice (t.toml:4): qsub -l h_vmem=1G j.sh\n     second pass")
    assert "rule doubling: l.h_vmem = 4G (was 2G)" in done.stdout
    with pytest.raises(AssertionError, match="second pass"):
        assert_table(tmp_path / "t.toml")


@pytest.mark.parametrize(
    ("head", "case", "message"),
    [
        (
            DEFAULTS,
            PLAIN + "reason = 'x'",
            'case "case-1", reason: unknown key reason. Did you mean reasons?',
        ),
        (DEFAULTS, PLAIN + "edits.queue = 'x'", "unknown field queue. Did you mean queues?"),
        (DEFAULTS, PLAIN + "rules.limt = 'reject'", "no rule limt. Did you mean limit?"),
        (DEFAULTS, PLAIN + "lookup.limit.loaded = false", "no [lookup.limit]. Did you mean limits?"),
        (DEFAULTS, "qsub = 'qsub -x j.sh'\nverdict = 'accept'", "qsub has no option -x"),
        (DEFAULTS, "qsub = 'j.sh'\nverdict = 'accept'\nremoved = 'pe'", 'has the verdict "correct"'),
        (DEFAULTS, "qsub = 'j.sh'", "verdict: this key is needed"),
        (DEFAULTS + "[users]\nalice = 'chem'", PLAIN + "user = 'alise'", "Did you mean alice?"),
        ("", PLAIN, "give the test a value for it"),
        ("policy = 'gone.toml'", PLAIN, "gone.toml: cannot read the file"),
    ],
)
def test_a_mistake_in_a_table_is_named_and_exits_2(run, head, case, message):
    done = run(case, head=head)
    assert done.returncode == 2 and message in done.stderr


def test_a_table_with_no_cases_does_not_pass(run):
    assert "there are no cases" in run().stderr


def test_a_site_checks_lines_for_pytest(tmp_path):
    write_files(tmp_path, {"policy.toml": POLICY})
    with Site(tmp_path / "policy.toml") as site:
        outcome = site.submit("j.sh", script="#$ -pe smp 4", lookups={"limits": Lookup({"slots": 4})})
        assert outcome.edits == {"l.h_rt": "1h", "queues": ("a.q", "b.q")} and outcome.job.slots == 4
        assert outcome.again().verdict == "accept"
        waiting = site.submit(["-pe", "smp", "4", "j.sh"], lookups={"limits": Lookup(loaded=False)})
        assert waiting.verdict == "defer" and "limits lookup has not loaded" in waiting.message


def test_a_scripts_text_does_not_stand_in_for_an_option_file(tmp_path):
    write_files(tmp_path, {"policy.toml": "", "request": "-P chem"})
    job = Site(tmp_path / "policy.toml").submit("-@ request j.sh", script="#$ -N mine").job
    assert (job.project, job.name) == ("chem", "mine")


def test_python_rules_run_outside_a_with_block_too(tmp_path):
    code = "def rename(job, rule):\n    job.name = 'new'\n"
    write_files(tmp_path, {"policy.toml": "[[rule]]\nuse = 'site.py:rename'", "site.py": code})
    site = Site(tmp_path / "policy.toml")
    assert site.submit("j.sh").edits == {"name": "new"}
    with site:
        outcome = site.submit("j.sh")
    assert outcome.again().verdict == "accept"
