import csv
import io
import json
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jsvd.lookups.parse import CELL_LIMIT, COLUMN_LIMIT, parse_lookup
from jsvd.policy.facts import LookupReading
from tests.rig.policy import TUESDAY, decide, mistakes_of

CSV = "project,hours,owner\nchem,1500,José\nphys,0.25,\n"
ROWS = (
    {"project": "chem", "hours": 1500, "owner": "José"},
    {"project": "phys", "hours": 0.25, "owner": None},
)
CLEAN = {
    "csv": (CSV, ROWS),
    "json": ('{\n"chem": ["josé", 2]\n}\n', {"chem": ("josé", 2)}),
    "toml": ('# projects\nchem = ["josé", 2]\n', {"chem": ("josé", 2)}),
    "lines": ("# blocked\nalice\n  josé \n", ("alice", "josé")),
}
SAVINGS = {
    "clean": lambda text: text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n \n" + text.replace("\n", "\n\n"),
    "trailing spaces": lambda text: text.replace("\n", " \t\n"),
    "no last newline": str.rstrip,
}


def parse(text, form="csv", *columns):
    return parse_lookup(text if isinstance(text, bytes) else text.encode(), form, *columns)


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("form", CLEAN)
def test_a_file_reads_the_same_however_it_was_saved(form, saving):
    text, value = CLEAN[form]
    assert parse(SAVINGS[saving](text), form) == value


@pytest.mark.parametrize(
    "text",
    [
        CSV.replace(",", ";"),
        CSV.replace(",", "\t"),
        CSV.replace(",", "|"),
        CSV.replace(",", ", "),
        "sep=;\n" + CSV.replace(",", ";"),
        (",,\n" + CSV + ",,\n").replace(",", ";"),
        CSV.replace("\n", ",,\n"),
        "# exported; by finance; today; at noon\n" + CSV,
        '"project","hours","owner"\n"chem","1500","José"\n"phys","0.25",""\n',
        CSV.replace("0.25,", "2.5E-01"),
    ],
)
def test_a_spreadsheets_csv_reads_the_same(text):
    assert parse(text) == ROWS


def test_key_and_value_make_a_table():
    assert parse(CSV, "csv", "project") == {"chem": ROWS[0], "phys": ROWS[1]}
    assert parse(CSV, "csv", "project", "hours") == {"chem": 1500, "phys": 0.25}


def test_a_column_that_is_not_read_cannot_spoil_the_table():
    assert parse("user;cost;project\nann;1,50;chem\n", "csv", "user", "project") == {"ann": "chem"}


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("7", 7),
        ("-1.5", -1.5),
        ("007", "007"),
        ("1e5", "1e5"),
        ("4G", "4G"),
        ("FALSE", False),
        ("true", True),
    ],
)
def test_cells_are_typed_and_keys_stay_text(cell, value):
    table = parse(f"k,v\n{cell},{cell}\n", "csv", "k", "v")
    assert table == {cell: value}
    assert type(table[cell]) is type(value)


@pytest.mark.parametrize(
    ("content", "arguments", "cause"),
    [
        (CSV.encode("latin-1"), ["csv"], "save it as UTF-8"),
        ("alice\n".encode("utf-16-le"), ["lines"], "UTF-16"),
        ("\n", ["csv"], "empty"),
        (",,\n", ["csv"], "empty"),
        ("", ["json"], "empty"),
        ("Budgets,,\n" + CSV, ["csv"], "line 2 has a cell in a column that line 1 does not name"),
        ("Budgets\n" + CSV, ["csv", "project"], "line 1 should name the columns"),
        (CSV, ["csv", "projet"], "Did you mean project?"),
        (CSV + "bio,1,Smith, Ann\n", ["csv"], "line 4 has a cell in a column"),
        (CSV + CSV, ["csv"], "line 4 repeats the column names"),
        (CSV + "chem,1,x\n", ["csv", "project"], "line 4 has the project chem again"),
        (CSV + ",1,x\n", ["csv", "project"], "line 4 has no project"),
        ("a,a\n1,2\n", ["csv"], "names a column twice"),
        ('a,b\n"x,2\ny,3\n', ["csv"], "line 2 is not valid CSV"),
        ("a;b\nx;1,5\n", ["csv"], "line 2 has 1,5, which could be read in two ways"),
        ("a;b\nx;1.500\n", ["csv"], "line 2 has 1.500, which could be read in two ways"),
        ('a,b\nx,"1,500"\n', ["csv"], "line 2 has 1,500, which could be read in two ways"),
        ('{"a": 1,\n b}', ["json"], "on line 2 near"),
        ('{"a": 1, "a": 2}', ["json"], "the key 'a' twice"),
        ('{"a": NaN}', ["json"], "would pass under every limit"),
        ("a = 1\nb =\xa02", ["toml"], "no-break spaces"),
        ("{\u201ca\u201d: 1}", ["json"], "curly quotes"),
        ("a = nan", ["toml"], "would pass under every limit"),
        ("a = \n", ["toml"], "line 1"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(content, arguments, cause):
    with pytest.raises(ValueError) as caught:
        parse(content, *arguments)
    assert cause in str(caught.value)


def test_input_that_would_swell_in_memory_is_refused():
    header = ",".join(f"c{index}" for index in range(COLUMN_LIMIT))
    for text, form, cause in [
        (header + "\n" + "x\n" * CELL_LIMIT, "csv", "cells"),
        (header + ",more\n", "csv", "columns"),
        ("a." * 20_000 + "a = 1", "toml", "keys are nested too deeply"),
        ("[" * 100_000, "json", "nested too deeply"),
        ("a = " + "[" * 100_000, "toml", "nested too deeply"),
    ]:
        with pytest.raises(ValueError, match=cause):
            parse(text, form)


PIECES = [
    *'\n\r\t ,;|"#=[]{}:.-ka1\\',
    "sep=",
    "k,v\n",
    "nan",
    "0001-01-01",
    "9999-12-31T23:59:59Z",
    "\ufeff",
]


@settings(max_examples=1000)
@given(
    st.binary(max_size=30) | st.lists(st.sampled_from(PIECES), max_size=25).map("".join),
    st.sampled_from([["json"], ["toml"], ["lines"], ["csv"], ["csv", "k"], ["csv", "k", "v"]]),
)
def test_any_content_gives_a_value_or_a_short_message(content, arguments):
    try:
        parse(content, *arguments)
    except ValueError as error:
        assert type(error) is ValueError and 0 < len(str(error)) < 500


WORDS = st.text('abé ,;"\n|\t', max_size=6).map(lambda text: f"x{text}x")


@given(st.dictionaries(WORDS, WORDS | st.integers(-(10**9), 10**9)), st.sampled_from(",;\t|"))
def test_what_a_csv_writer_wrote_is_read_back(table, separator):
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows([("k", "v"), *table.items()])
    assert parse(file.getvalue(), "csv", "k", "v") == table
    assert parse(json.dumps(table), "json") == table


POLICY = """
[lookup.blocked]
file = "blocked.txt"
max_age = "10m"

[[rule]]
name = "blocked"
when = "project is not None and project in lookup.blocked"
reject = "No."
"""


def with_age(seconds):
    return {"blocked": LookupReading(("ml",), datetime.fromisoformat(TUESDAY).timestamp() - seconds)}


def test_could_not_ask_is_told_from_no():
    assert decide(POLICY, "-P ml job.sh", lookups=with_age(599)).reasons == ["No."]
    for lookups, cause in [({}, "has not loaded"), (with_age(660), "has had no answer for 11 minutes")]:
        decision = decide(POLICY, "-P ml job.sh", lookups=lookups)
        assert decision.verdict == "defer"
        assert f"could not be checked: the blocked lookup {cause}" in decision.reasons[0]


def test_a_job_that_does_not_need_the_lookup_goes_on():
    assert decide(POLICY, "job.sh").verdict == "accept"


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ('command = "no-such-program -x"\nformat = "json"', "no command no-such-program"),
        ('command = "true"', "say how to read it"),
        ('format = "json"', "either a file or a command"),
        ('file = "a.json"\nkey = "k"', "columns of a CSV"),
        ('file = "a.json"\nmax_age = "30s"', "longer than refresh"),
    ],
)
def test_a_lookup_that_cannot_work_is_a_load_error(table, cause):
    assert cause in str(mistakes_of(f"[lookup.x]\n{table}\n")[0])
