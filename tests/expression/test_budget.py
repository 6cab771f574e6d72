"""An expression's work is linear in the job's size, or it ends as an error of its rule."""

import fnmatch
import json
import random
import re
from datetime import datetime

import pytest

from jsvd.expression.budget import Budget
from jsvd.expression.compiler import translate
from jsvd.expression.namespace import Namespace
from jsvd.expression.patterns import Patterns
from jsvd.expression.windows import Window
from jsvd.job.resources import STOCK
from jsvd.lookups.parse import parse_lookup
from jsvd.policy.facts import LookupReading
from tests.rig.large_cluster import large_cluster
from tests.rig.offline_cluster import offline_snapshot
from tests.rig.policy import decide

ARGS = [f"/data/f{number}.root" for number in range(10_000)]


def result(expression, args=ARGS, after=""):
    policy = f"[[rule]]\non_error = 'skip'\nnote = {json.dumps('{' + expression + '}')}\n{after}"
    return decide(policy, ["job.sh", *args]).results[-1]


@pytest.mark.parametrize(
    ("expression", "shown"),
    {
        "len([a for a in args if a in args])": "10000",
        "len([a for a in args if a in [upper(b) for b in args]])": "0",
        "len([a for a in args if len(unique(args)) > 1 and a != args[1:][0]])": "9999",
        "len([basename(a) for a in args if matches(a, '*.root') and under(a, '/data')])": "10000",
        "all(matches(a, args) for a in args)": "true",
        "len(split(replace(join(sorted(args), ' '), '.root', '')))": "10000",
    }.items(),
)
def test_linear_work_fits(expression, shown):
    assert result(expression).notes == (shown,)


def test_one_pass_over_a_very_large_job_fits():
    assert result("len([a for a in args if matches(a, '*.root')])", ARGS * 19).notes == ("190000",)


@pytest.mark.parametrize(
    "expression",
    [
        "len([1 for a in args for b in args])",
        "len([[b for b in args if a < b] for a in args])",
        "len(replace(join(args), 'o', join(args)))",
        "len(join(args, join(args)))",
        "len(text([args for a in args]))",
        "len([args == other for other in [args for a in args]])",
        "args in [args for a in args]",
        "len([args + [a] for a in args])",
        "len([a + join(args) for a in args])",
        "len([a for a in args if a in join(args)])",
        "matches(args, [a + '?*' for a in args])",
        "len([lower(t) for t in [join(args) for a in args]])",
    ],
)
def test_more_than_linear_work_is_that_rules_error(expression):
    assert "too much work" in result(expression).error
    assert result(expression, ARGS[:5]).notes


def test_the_rules_after_the_one_that_ran_out_still_run():
    after = "[[rule]]\nnote = '{len([a for a in args])}'"
    assert result("[1 for a in args for b in args]", after=after).notes == ("10000",)


def test_no_rule_uses_up_anothers_budget():
    runaway = "[[rule]]\non_error = 'skip'\nnote = '{[1 for a in args for b in args]}'\n"
    linear = "[[rule]]\nnote = \"{len([a for a in args if under(a, '/data')])}\"\n"
    results = decide(runaway * 4 + linear * 3, ["job.sh", *ARGS]).results
    assert [one.notes for one in results] == [()] * 4 + [("10000",)] * 3


@pytest.fixture(scope="module")
def large_lookups():
    table = "user,left,until\n" + "".join(f"u{n},{n},2030-01-01\n" for n in range(50_000))
    nested = json.dumps({"chem": {"paths": [f"/data/{n}" for n in range(50_000)]}})
    values = {"rows": parse_lookup(table.encode(), "csv"), "nested": parse_lookup(nested.encode(), "json")}
    return {name: LookupReading(value, 0) for name, value in values.items()}


def with_lookups(rules, lookups, args=()):
    policy = f"[lookup.rows]\nfile = 'a.csv'\n[lookup.nested]\nfile = 'a.json'\n[[rule]]\n{rules}"
    return decide(policy, ["job.sh", *args], lookups=lookups).results[-1]


@pytest.mark.parametrize(
    ("rules", "shown"),
    {
        "note = '{any(r.user == user and r.left <= 0 for r in lookup.rows)}'": "false",
        "note = '{len([r for r in lookup.rows if r.until > now])}'": "50000",
        "note = '{any(under(cwd, path) for path in lookup.nested.chem.paths)}'": "false",
        "let.most = 'max(r.left for r in lookup.rows)'\n[[rule]]\nnote = '{let.most}'": "49999",
        "let.rows = 'lookup.rows'\n[[rule]]\nnote = '{sum(r.left for r in let.rows)}'": "1249975000",
    }.items(),
)
def test_a_pass_over_a_large_lookup_fits(rules, shown, large_lookups):
    assert with_lookups(rules, large_lookups).notes == (shown,)


@pytest.mark.parametrize(
    "expression", ["[1 for a in args for r in lookup.rows]", "len([1 for a in args for b in args])"]
)
def test_a_large_lookup_does_not_pay_for_a_loop_within_a_loop(expression, large_lookups):
    assert "too much work" in with_lookups(f"note = '{{{expression}}}'", large_lookups, ARGS[:1000]).error


def test_a_pass_over_a_large_clusters_hosts_fits():
    hosts = "len([h for h in cluster.hosts if under('/scratch/' + h, '/data') or size(text(len(h))) > '1G'])"
    decision = decide(f'[[rule]]\nnote = "{{{hosts}}}"', cluster=offline_snapshot(large_cluster()))
    assert decision.results[0].notes == ("0",)


def test_a_jobs_pattern_is_not_compiled_or_kept():
    result("matches('x', args)", ["a"])
    before = len(re._cache), fnmatch._compile_pattern.cache_info().currsize
    assert result("matches('lx-amd64', args)", [f"{n}?*[a-z]" + "*a" * 99 for n in range(9)]).notes == (
        "false",
    )
    assert (len(re._cache), fnmatch._compile_pattern.cache_info().currsize) <= (before[0] + 2, before[1])


def test_a_jobs_pattern_means_the_same_as_a_policys():
    rng = random.Random(1)
    parts = ["a", "b", "*", "*", "?", "[ab]", "[!a]", "[a-c]", "[]a]", "[!]]", "[a-]", "[", "]", "!"]
    for _ in range(5000):
        pattern = "".join(rng.choices(parts, k=rng.randrange(5)))
        text = "".join(rng.choices("aabbc-[]!", k=rng.randrange(5)))
        budget = Budget()
        assert Patterns(budget, [pattern]).match(budget, text) == fnmatch.fnmatchcase(text, pattern), pattern


def test_nested_chains_grow_linearly():
    text = "slots"
    for _ in range(22):
        text = f"(0 < {text} < 2)"
    assert len(translate(text, Namespace(STOCK), []).source) < 5000
    assert result(text, []).notes == ("true",)


@pytest.mark.parametrize(
    ("window", "closes"),
    [
        ("Mon-Sun; 9000-01-01", float("inf")),
        ("2027-01-01 to 8999-12-31; Mon 08:00", datetime(9000, 1, 1).timestamp()),
    ],
)
def test_a_window_with_a_far_date_is_not_walked_day_by_day(window, closes, monkeypatch):
    parsed, days = Window(window), iter(range(100))
    spans = parsed._weekly_spans
    monkeypatch.setattr(
        parsed, "_weekly_spans", lambda at: (span for span, _ in zip(spans(at), days, strict=True))
    )
    assert parsed.next_span(datetime(2027, 3, 2).timestamp())[1] == closes
