import json
import pickle

import pytest

from jsvd.lookups.columns import check_columns
from jsvd.lookups.parse import parse_lookup
from jsvd.policy.facts import LookupReading
from tests.rig.daemon import jsvd, write_files
from tests.rig.policy import decide, edits, policy_of

LOOKUP = '[lookup.hours]\nfile = "hours.csv"\n[[rule]]\n'
LIMIT = 'when = "lookup.hours[project].left <= 0"\nreject = "None left."'


def table(header, key="project", value=None):
    return parse_lookup(f"project,{header}\nchem,0\nphys,\n2024,5\n".encode(), "csv", key, value)


def judged(value, rule=LIMIT, line="-P chem job.sh"):
    return decide(LOOKUP + rule, line, lookups={"hours": LookupReading(value, 0)})


def findings(value, rule=LIMIT):
    found = check_columns(policy_of(LOOKUP + rule), {"hours": value})
    return [[one.message for one in kind] for kind in found]


@pytest.mark.parametrize("header", ["left", "Left", "LEFT", " left ", '" Left\xa0"'])
def test_case_and_spaces_in_a_header_do_not_matter(header):
    assert judged(table(header, "Project")).reasons == ["None left."]
    assert findings(table(header)) == [[], []]
    assert table(header, "PROJECT", "left")["chem"] == 0
    row = pickle.loads(pickle.dumps(table(header)["chem"]))
    assert row["left"] == row.get("left") == 0 and "left" in row


def test_a_header_is_the_same_however_its_accents_are_encoded():
    assert table("Ble\u0301")["chem"].column("bl\xe9") == 0


def test_columns_that_differ_only_in_case_stay_apart():
    (row,) = parse_lookup(b"ab,AB\n1,2\n", "csv")
    assert (row["ab"], row["AB"], row.get("Ab")) == (1, 2, None)


@pytest.mark.parametrize(
    ("header", "hint"),
    [
        ("left (h)", "Did you mean ['left (h)']?"),
        ("lefts", "Did you mean lefts?"),
        ("rest", "project, rest."),
    ],
)
def test_a_column_that_no_row_has_is_an_error(header, hint):
    decision = judged(table(header))
    ((mistake,), _) = findings(table(header))
    for text in (decision.results[0].error, mistake):
        assert "no row has a column left." in text and text.endswith(hint)
    assert decision.verdict == "defer" and "again" not in decision.reasons[0]


@pytest.mark.parametrize("project", ["phys", "unlisted"])
def test_an_empty_cell_and_a_missing_row_are_absent(project):
    assert judged(table("left"), line=f"-P {project} job.sh").verdict == "accept"


def test_a_column_that_the_job_chooses_is_absent():
    rule = 'when = "lookup.hours[project][name] is None"\nreject = "No."'
    assert judged(table("left"), rule).reasons == ["No."]


@pytest.mark.parametrize(
    "rule",
    [
        "note = \"{lookup.hours[project]['lfet']:.1f}\"",
        'set.queues = ["a.q", "{lookup.hours.chem.lfet}"]',
        'let.row = "lookup.hours[project]"\n[[rule]]\nnote = "{let.row.lfet}"',
        'let.rows = "values(lookup.hours)"\nlet.n = "item.lfet"\neach = "let.rows"\nnote = "{let.n}"',
        'when = "any(row.lfet for row in values(lookup.hours))"\naccept = true',
        'when = "first([lookup.hours[one] for one in lookup.hours]).lfet"\naccept = true',
        'when = "(lookup.hours[user] or lookup.hours[project]).lfet"\naccept = true',
    ],
)
def test_lint_and_evaluation_find_a_wrong_column_wherever_it_is_read(rule):
    ((mistake,), _) = findings(table("left"), rule)
    assert mistake.endswith("no row has a column lfet. Did you mean left?")
    assert "no row has a column lfet" in judged(table("left"), rule).results[-1].error


def test_a_column_can_be_tested_for():
    rule = "let.row = 'lookup.hours[project]'\nwhen = \"'shut' in let.row and let.row.shut\"\nreject = 'No.'"
    assert findings(table("left"), rule) == [[], []] and judged(table("left"), rule).verdict == "accept"


def test_in_json_a_misspelt_name_is_an_error_and_an_unused_one_a_warning():
    def rows(**others):
        return parse_lookup(json.dumps({"chem": {"owner": "ann"}, "phys": others}).encode(), "json")

    assert judged(rows(left=1)).verdict == "accept" and findings(rows(left=1)) == [[], []]
    assert "Did you mean Left?" in judged(rows(Left=1)).results[0].error and findings(rows(Left=1))[0]
    assert judged(rows()).verdict == "accept" and "reads as absent" in findings(rows())[1][0]


def test_in_json_a_name_that_is_only_near_one_in_use_stays_absent():
    """The last row with an optional name can go at any time, and that must not stop every job."""
    rows = parse_lookup(b'{"chem": {"lent": 1}}', "json")
    mistakes, (warning,) = findings(rows)
    assert judged(rows).verdict == "accept" and not mistakes and "Did you mean lent?" in warning


@pytest.mark.parametrize(("cell", "written"), [("4.0", "4"), ("1E+03", "1000"), ("4.00", "4")])
def test_a_whole_number_serves_as_one_however_it_is_spelled(cell, written):
    rows = parse_lookup(f"project,n\nchem,{cell}\n".encode(), "csv", "project", "n")
    value = "'{lookup.hours[project]}'"
    rule = f"when = \"lookup.hours[project] == '{cell}'\"\nset.l.num_proc = {value}\nset.env.N = {value}"
    assert edits(judged(rows, rule)) == {"l.num_proc": written, "env.N": written}


def test_looking_for_a_name_among_whole_rows_warns():
    rule = 'when = "user in lookup.hours"\nreject = "No."'
    (_, (warning,)) = findings(parse_lookup(b"user\nalice\n", "csv"), rule)
    assert 'key = "user"' in warning
    assert findings(parse_lookup(b"user\nalice\n", "csv", "user"), rule) == [[], []]


@pytest.mark.parametrize("name", ["2024", "1.10", "true"])
def test_a_name_that_looks_like_a_value_is_still_that_name(name):
    projects = parse_lookup(f"user,project\nalice,{name}\n".encode(), "csv", "user", "project")
    rule = 'when = "project != lookup.hours[user]"\nreject = "Yours: {lookup.hours[user]}."'
    assert judged(projects, rule, f"-P {name} job.sh").verdict == "accept"
    assert judged(projects, rule).reasons == [f"Yours: {name}."]


def test_lint_checks_each_policy_and_its_columns(tmp_path):
    wrong = LOOKUP.replace("[[", 'key = "project"\n[[') + LIMIT
    good = '[[rule]]\naccept = true\ntimeout = "1s"'
    files = {"a.toml": wrong, "b.toml": good, "c.toml": "[[rule]]", "hours.csv": "project,left (h)\nchem,0\n"}
    write_files(tmp_path, files)
    done = jsvd("lint", "-c", "c.toml", "-c", "a.toml", "-c", "b.toml", cwd=tmp_path)
    assert done.returncode == 2 and "b.toml: no mistakes in 1 rule" in done.stdout
    assert (
        'warning: a.toml:5: rule "rule-1", when: in lookup.hours[project], no row has a column left. '
        "Did you mean ['left (h)']? The rule fails"
    ) in done.stderr
    assert 'warning: b.toml:3: rule "rule-1", timeout: this has no effect' in done.stderr
    report = json.loads(jsvd("lint", "--json", "-c", "c.toml", "-c", "a.toml", cwd=tmp_path).stdout)
    assert not report["ok"] and [one["ok"] for one in report["policies"]] == [False, True]
