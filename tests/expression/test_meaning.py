"""Text is compared by what it spells, amounts are written for people, and doubtful expressions warn."""

import json

import pytest

from jsvd.expression.errors import Mismatch
from jsvd.expression.namespace import Namespace
from jsvd.expression.template import template
from jsvd.job.text import readable, show, suggest
from jsvd.job.values import Size
from jsvd.lookups.parse import parse_lookup
from tests.expression.test_soundness import DATA, RESOURCES, Context
from tests.rig.policy import decide, edits, job_of, mistakes_of, policy_of

TABLE = b"key,value\nalice,2024\nbob,1.10\nsmall,8G\nlarge,100G\nsame,8192M\n"
TABLE += b"short,30m\nlong,4h\nday,2027-03-02 10:00\n"


def compiled(text, each=None):
    namespace, errors = Namespace(RESOURCES, DATA, frozenset("t"), has_item=bool(each), each=each), []
    return namespace.function(template(text, namespace, errors, message=True)), errors


def message(text, line="job.sh"):
    function, errors = compiled(text)
    assert errors == []
    context = Context(None, None)
    context.lookup_value = lambda name: parse_lookup(TABLE, "csv", "key", "value")
    return function(job_of(line), context)


@pytest.mark.parametrize(
    ("expression", "shown"),
    {
        "(l.h_rt or 0) <= '6:00:00'": "true",
        "(l.h_rt or 3600) > '30m' and (l.h_vmem or 3600) < '30m'": "true",
        "(l.h_rt or 3600) > lookup.t.short": "true",
        "sum([l.h_rt, l.s_rt]) < '1h'": "true",
        "[data.a > data.b, lookup.t.small > lookup.t.large, data.a < lookup.t.large]": "false, false, true",
        "[max(data.a, data.b), min([lookup.t.large, lookup.t.small])]": "100G, 8G",
        "sorted([data.b, '1T', data.a])": "8G, 100G, 1T",
        "sorted([lookup.t.long, lookup.t.short])": "30m, 4h",
        "[lookup.t.small == lookup.t.same, lookup.t.same in [data.a]]": "true, true",
        "[data.a + data.b, lookup.t.small * 2, lookup.t.large / lookup.t.small]": "108G, 16G, 12.5",
        "[now == lookup.t.day, now < data.day, lookup.t.day - now]": "true, true, 0:00:00",
        "[project == lookup.t[user], project != lookup.t[user]]": "true, false",
        "[project in values(lookup.t), matches(lookup.t[user], '20*')]": "true, true",
        "[data.mem[lookup.t[user]], lookup.t[user] in data.mem]": "1T, true",
        "[lookup.t.bob, lookup.t.bob == '1.10', '02024' == lookup.t.alice]": "1.10, true, false",
        "[name == '60m', sorted(args)]": "false, 4h, 8G",
        "[10 * 1.1 == 11, 0.1 + 0.2 == 0.3, 1 // 0.1, 0.3 % 0.1, 1 / 3 * 3]": "true, true, 10, 0, 1",
        "[INFINITY // 2, INFINITY - INFINITY, duration('1.1h')]": "INFINITY, (none), 1:06:00",
        "args[len(args) / 2]": "4h",
    }.items(),
)
def test_a_value_is_read_by_its_meaning(expression, shown):
    assert message(f"{{{expression}}}", "-P 2024 -N h1 job.sh 8G 4h") == shown


def test_two_texts_of_a_lookup_that_clash_are_an_error_that_quotes_them():
    with pytest.raises(Mismatch, match="'8G' and '4h' are not all sizes"):
        message("{lookup.t.small < lookup.t.long}")


@pytest.mark.parametrize(
    ("text", "each", "problem"),
    [
        ("{data.a > data.most.h_rt}", None, "'8G' and '4h' are not all sizes"),
        ("{(l.h_rt or l.h_vmem) > l.s_rt}", None, "is not a size"),
        ("{item > 5}", "args", "the job's own text"),
        ("{data.rows[project].slots * 2}", None, "'many' is not a number"),
        ("{l[item] > '4G'}", "['h_vmem', 'h_rt']", "'4G' is not a duration"),
        ("{data.mem[groups]}", None, "a list is never one of them"),
        ("{sum(args)}", None, "read it with number()"),
        ("{cluster.queues['a.q'].nonesuch}", None, "no part named nonesuch"),
        ("{cluster.queues > 1}", None, "a table is not a number"),
        ("{data.mem[project]:h}", None, "has no format 'h'"),
    ],
)
def test_what_can_fail_for_some_job_is_a_warning(text, each, problem):
    (error,) = compiled(text, each)[1]
    assert error.warning and problem in error.message


@pytest.mark.parametrize(
    ("text", "each"),
    [
        ("{l[item] > data.most[item]} {min(l[item], data.most[item])}", "data.most"),
        ("{l[item] > data.most[item]}", "l"),
        ("{any(l[r] > data.most[r] for r in data.most)}", None),
        ("{[p[1] for p in data.pairs if slots > p[0] and l.h_rt > p[1]]}", None),
        ("{group in cluster.usersets['physics'].groups}", None),
    ],
)
def test_values_that_always_go_together_cause_no_warning(text, each):
    assert compiled(text, each)[1] == []


def test_a_policy_with_such_a_warning_loads():
    (warning,) = policy_of("[[rule]]\neach = 'args'\nwhen = 'item > 5'\nreject = 'No.'").warnings
    assert "can fail for some jobs" in warning.message


def test_a_tenth_more_than_an_hour_is_66_minutes():
    decision = decide("[[rule]]\nset.l.h_rt = '{l.h_rt * 1.1}'", "-l h_rt=1:00:00 job.sh")
    assert edits(decision) == {"l.h_rt": "1:06:00"}


@pytest.mark.parametrize(
    ("size", "shown"),
    {
        20: "20 bytes",
        0: "0",
        "1.8T": "1.8T",
        "1.5G": "1536M",
        "2g": "2g",
        1500: "1.5k",
        3e9 + 7: "2.79G",
        2**32 + 1: "just over 4G",
        2**32 - 1: "just under 4G",
    }.items(),
)
def test_a_message_has_a_size_as_a_person_would_write_it(size, shown):
    text = f"size({json.dumps(size)})"
    assert message(f"{{{text}}}|{{join([{text}])}}") == f"{shown}|{shown}" and readable(Size(size)) == shown


def test_a_value_keeps_a_size_exact():
    decision = decide("[[rule]]\nset.env.A = '{l.h_vmem + 1} {l.h_vmem}'", "-l h_vmem=4G job.sh")
    assert edits(decision) == {"env.A": "4294967.297k 4G"}


def test_infinity_has_no_unit():
    text = "{max_slots * 4}G, {max_slots:,} GB, {max_slots} slots, {slots}G"
    assert message(text, "-pe smp 2- job.sh") == "INFINITY, INFINITY, INFINITY slots, 2G"


def test_a_set_is_shown_as_a_sorted_list():
    assert show(frozenset("cab")) == "a, b, c" and show(frozenset()) == "(none)"


@pytest.mark.parametrize("test", ["name =~ 'x'", "name !~ 'x'", "name ~ 'x'", "name like 'x%'"])
def test_another_languages_match_points_to_the_functions(test):
    (mistake,) = mistakes_of(f"[[rule]]\nwhen = {json.dumps(test)}\naccept = true")
    assert "matches(name, 'abc*')" in mistake.message


@pytest.mark.parametrize(
    ("wrong", "right"),
    {
        "client": "",
        "select": "",
        "action": "",
        "then": "when",
        "rejcet": "reject",
        "max_timeout": "timeout",
    }.items(),
)
def test_a_suggestion_is_a_likely_slip(wrong, right):
    keys = ["let", "set", "when", "reject", "accept", "timeout", "each"]
    assert suggest(wrong, keys) == (f" Did you mean {right}?" if right else "")
