"""`regex`, `capture` and `may_use`."""

import pytest

from tests.rig.policy import decide, mistakes_of, policy_of


def policy(expression, head=""):
    note = "{let.it if let.it is not None else 'absent'}"
    return f"{head}\n[[rule]]\nlet.it = '''{expression} '''\nnote = \"{note}\""


def value(expression, line="job.sh", head=""):
    decision = decide(policy(expression, head), line)
    return decision.results[0].error or decision.notes[0]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (r"regex(name, '\d+')", "true"),
        (r"regex(name, '^\d+$')", "false"),
        ("regex(name, '(?i)^RUN')", "true"),
        ("regex(args, '^--mem=')", "true"),
        ("regex(project, '')", "false"),
        (r"capture(name, r'_(\d+)\b')", "42"),
        ("capture(name, '[a-z]+')", "run"),
        ("capture(name, 'x(y)')", "absent"),
        ("capture(name, '(x)?run')", "absent"),
        ("capture(project, '.*')", "absent"),
        ("size(capture(args, '^--mem=(.+)')) > '3G'", "true"),
        ("regex(name, args[0])", "true"),
        ("capture(args, '(é.)')", "é€"),
    ],
)
def test_values(expression, expected):
    assert value(expression, "-N run_42 job.sh 'n.4' --mem=4G café€") == expected


def test_a_pattern_that_backtracks_elsewhere_gets_through_a_megabyte():
    line = ["job.sh", "a" * (1 << 20) + "!"]
    assert value("regex(args, '^(a+)+$')", line) == "false"
    assert value("capture(args, '^(?:a|aa)*(.)$')", line) == "!"


def test_a_large_pattern_is_not_tried_on_a_text_where_it_could_hold_up_other_jobs():
    line = ["job.sh", "ab" * (1 << 19) + "--input=x"]
    assert "too much work" in value("regex(args, '([ab]*a[ab]{150})c')", line)
    assert value("regex(args, '([ab]*a[ab]{150})c')", ["job.sh", "a" * 100_000 + "c"]) == "true"
    assert value("capture(args, '--input=(.*)')", line) == "x"


def test_bytes_that_are_not_utf8_are_characters_like_any_other():
    line = ["job.sh", b"caf\xe9\xff.root".decode(errors="surrogateescape")]
    assert value(r"regex(args, '^caf..\.root$')", line) == "true"
    assert value(r"capture(args, '^([^.]*)') + '.root' == args[0]", line) == "true"


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("'(a'", "missing )"),
        ("'(?=a)'", "no lookaround"),
        (r"r'(a)\1'", "backreferences"),
        (r"'\bx'", "put r before"),
    ],
)
def test_a_bad_pattern_is_a_mistake_with_its_line_and_prints_nothing(pattern, message, capfd):
    (mistake,) = mistakes_of(policy(f"regex(name, {pattern})"))
    assert message in mistake.message and mistake.line == 3
    assert capfd.readouterr().err == ""


def test_a_jobs_own_pattern_can_only_fail_the_rule():
    assert "not a regular expression" in value("regex(name, args[0])", "job.sh '('")
    assert "too large" in value("regex(name, args[0])", ["job.sh", r"\pL{1000}"])
    assert "too much work" in value("regex(args[1], args[0])", ["job.sh", "[ab]*a[ab]{900}c", "ab" * 500_000])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", True),
        ("-q gpu.q", True),
        ("-q cpu.q", False),
        ("-q cpu.q,gpu.q@node1", True),
        ("-q 'g*'", True),
        ("-q 'c*'", False),
        ("-q '*@node1'", True),
        ("-q '!gpu.q'", False),
        ("-soft -q cpu.q", True),
        ("-l qname=gpu.q", True),
        ("-l q=cpu.q", False),
        ("-l 'qname=cpu.q|g*'", True),
        ("-q gpu.q -l qname=cpu.q", False),
        ("-pe mpi 4 -masterq cpu.q", True),
        ("-pe mpi 4 -masterq gpu.q -q cpu.q", True),
        ("-pe mpi 4 -masterq cpu.q -q 'c*'", False),
    ],
)
def test_may_use(options, expected):
    assert value("may_use('gpu.q')", f"{options} job.sh") == str(expected).lower()


@pytest.mark.parametrize(("slaves", "expected"), [("", "true"), ("-scope slave -q cpu.q", "false")])
def test_may_use_takes_each_scope_by_itself(slaves, expected):
    line = f"-pe mpi 4 -scope master -l qname=cpu.q {slaves} job.sh"
    assert value("may_use('gpu.q')", line, '[daemon]\nengine = "ocs-9.1"') == expected


def test_may_use_says_what_it_depends_on_and_takes_no_pattern():
    found = policy_of(policy("may_use('gpu.q')")).dependencies
    assert found.queues == {"gpu.q"} and {"queues", "master_queues", "l"} <= found.reads
    assert "no pattern" in mistakes_of(policy("may_use('g*')"))[0].message
