import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jsvd.expression.functions import FUNCTIONS
from jsvd.expression.namespace import Namespace
from jsvd.expression.template import template
from jsvd.job.fields import FIELDS
from jsvd.job.resources import STOCK
from tests.rig.policy import decide, edits

HEAD = "[resources]\ngpu = 'int'\n[data]\nmap = { chem = 'c', phys = 'p' }\nsizes = ['1G', '2G']\n"
LINE = (
    "-pe smp 4-8 -l h_rt=2:00:00,h_vmem=1.5G -q a.q@n1,b.q -ac app=java -v X=1 -wd /data/phi/s /bin/run a b"
)


def note(text, line=LINE):
    (result,) = decide(f"{HEAD}[[rule]]\nnote = {json.dumps(text)}", line, groups=("chem", "b", "a")).results
    return result.error or result.notes[0]


@pytest.mark.parametrize(
    ("expression", "shown"),
    {
        "l.h_vmem * slots": "6G",
        "l.h_vmem * slots > '5G'": "true",
        "'1h' < l.h_rt <= '2:00:00'": "true",
        "l.h_rt - '5m'": "1:55:00",
        "l.h_rt / '30m'": "4",
        "l.h_rt in ['1h', '2h']": "true",
        "l.mf or '2G'": "2G",
        "l['h_rt'] == 7200": "true",
        "max_slots < INFINITY": "true",
        "7 // 2 + 7 % 2 - -1": "5",
        "'big' if slots > 2 else 'small'": "big",
        "groups": "chem, a, b",
        "[data.map[g] for g in groups if g in data.map]": "c",
        "args[-1] + args[5:6][0]": "(none)",
        "ac.app + env.X + params.pe_name": "java1smp",
        "min(l.h_rt, '8h', l.s_rt)": "2:00:00",
        "max([size(s) for s in data.sizes])": "2G",
        "sum([slots, l.gpu, 1])": "5",
        "abs(-l.h_rt)": "2:00:00",
        "ceil(l.h_vmem, '1G')": "2G",
        "floor(50, 32)": "32",
        "round(2.5)": "3",
        "ceil(0.1 * 30)": "3",
        "len(args)": "2",
        "any(a == 'b' for a in args) and not all(a == 'b' for a in args)": "true",
        "first([l.gpu, slots])": "4",
        "sorted(unique(['b', 'a', 'b']))": "a, b",
        "join(values(data.map), '+')": "c+p",
        "split('a:b', ':')[1]": "b",
        "upper(replace(lower('A-B'), '-', '_'))": "A_B",
        "matches(queues, ['x*', 'b.?'])": "true",
        "queue_names(queues)": "a.q, b.q",
        "basename(command) + dirname(command)": "run/bin",
        "under(cwd, '/data/phi/')": "true",
        "under('/data/philo', '/data/phi') or under('/a/../b', '/a')": "false",
        "number(env.X) + 1": "2",
        "number('x')": "(none)",
        "text(slots) + 'x'": "4x",
        "duration(env.X)": "0:00:01",
        "now + l.h_rt": "2027-03-02 12:00",
        "time('2027-03-06 08:00') - now": "94:00:00",
        "[now.weekday, now.hour]": "2, 10",
        "[during('Mon-Fri 08:00-18:00'), during('Sat,Sun'), during('22:00-11:00')]": "true, false, true",
        "next_time('Sat 08:00')": "2027-03-06 08:00",
        "end_of('Mon-Fri 08:00-18:00')": "2027-03-02 18:00",
        "[overlaps('12:00-13:00', now, now + d) for d in [l.h_rt, l.h_rt + 1]]": "false, true",
    }.items(),
)
def test_an_expression_has_its_value(expression, shown):
    assert note(f"{{{expression}}}") == shown


@pytest.mark.parametrize(
    ("expression", "shown"),
    {
        "l.gpu is None": "true",
        "[l.gpu < 1, l.gpu >= 1, l.gpu == 1, l.gpu in [1]]": "false, false, false, false",
        "[l.gpu != 1, l.gpu not in [1], project not in 'abc']": "true, true, true",
        "l.gpu * 2 + 1": "(none)",
        "max(l.gpu, 3)": "3",
        "data.map[project]": "(none)",
        "basename(project)": "(none)",
    }.items(),
)
def test_absent_is_neither_less_nor_greater_and_spreads(expression, shown):
    assert note(f"{{{expression}}}") == shown


def test_formats_and_braces():
    text = "{l.h_vmem:M} {l.h_vmem:.1G} {l.h_rt:h} {now:%H:%M} {slots:03d} {slots * 1000:,} {{x}} {l.mf:M}"
    assert note(text) == "1536 1.5 2 10:00 004 4,000 {x} (none)"


def test_a_jobs_own_text_is_never_evaluated():
    decision = decide("[[rule]]\nset.env.A = '{args[0]}'\nnote = '{args[0]}'", "job.sh '{user}'")
    assert edits(decision) == {"env.A": "{user}"} and decision.notes == ["{user}"]


def test_a_value_with_an_absent_part_sets_nothing():
    assert decide("[[rule]]\nset.account = '{project}.x'", "-A mine job.sh").verdict == "accept"


def test_a_unit_format_alone_keeps_its_unit_in_a_resource():
    assert edits(decide("[[rule]]\nset.l.h_rss = '{l.h_vmem / 3:M}'", LINE)) == {"l.h_rss": "512M"}


TOKENS = st.sampled_from(
    [
        *sorted(FIELDS),
        *(f"{name}(" for name in FUNCTIONS),
        *"()[],.:+-*/%<{}\\#'x0",
        *("//", "**", "==", "in", "not", "and", "or", "if", "else", "for", "is", "None", "now", "data"),
        *("let", "lookup", "l.h_rt", "l.h_vmem", "1.5", "1e999", "'1G'", "''", "'é'", "__class__"),
        *("lambda", "f'{1}'", "b'x'", "..."),
    ]
)
TREES = st.recursive(
    st.sampled_from(
        [*sorted(FIELDS), "l.h_rt", "l.h_vmem", "now", "0", "2", "'1G'", "'x'", "None", "[]", "data"]
    ),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from([*"+-*/%<", "==", "in", "or", "is"]), inner).map(" ".join),
        st.builds(
            "{}({})".format, st.sampled_from(sorted(FUNCTIONS)), st.lists(inner, max_size=3).map(", ".join)
        ),
        st.builds("({})[{}]".format, inner, inner),
        st.builds("[x for x in ({}) if {}]".format, inner, inner),
    ),
    max_leaves=5,
)


@settings(max_examples=1500)
@given(st.lists(TOKENS, max_size=7).map(" ".join) | TREES | st.text(max_size=10))
def test_any_text_compiles_or_has_errors_that_point_into_it(text):
    errors, namespace = [], Namespace(STOCK)
    code = template(f"{{{text}}}", namespace, errors)
    assert all(0 <= error.start <= len(text) + 2 for error in errors)
    assert errors or callable(namespace.function(code))
