import pytest

from jsvd.cluster import parse
from jsvd.cluster.patterns import BadPattern, matches


def test_wrapped_lines_and_objects_in_a_row():
    text = "hostname a\ncomplex_values x=1,y=2, \\\n      z=3\nhostname b\ncomplex_values NONE\n"
    assert [parse.pairs(record["complex_values"]) for record in parse.records(text)] == [
        {"x": "1", "y": "2", "z": "3"},
        {},
    ]


def test_a_resource_map_stays_one_value():
    assert parse.pairs("gpu=2(gpu0 gpu1),disk=2(a,b),slots=4") == {
        "gpu": "2(gpu0 gpu1)",
        "disk": "2(a,b)",
        "slots": "4",
    }


def test_overrides_may_hold_lists():
    assert parse.overrides("a=1,b=2,[@g=a=3,b=4],[n1=NONE]") == ("a=1,b=2", {"@g": "a=3,b=4", "n1": "NONE"})


@pytest.mark.parametrize(
    ("expression", "text", "matched"),
    [
        ("zen*", "zen2", True),
        ("zen", "zen2", False),
        ("a|b&c", "a", True),
        ("(a|b)&c", "a", False),
        ("!(a|b)", "c", True),
        ("z* & !zen3", "zen3", False),
        ("n[^1]", "n2", True),
        ("a.c*", "abc", False),
    ],
)
def test_expressions(expression, text, matched):
    assert matches(expression, text) == matched


@pytest.mark.parametrize("expression", ["a|", "(a", "a)", "a* b", "!", "()", "[a", "a\\*", "(" * 5000])
def test_a_malformed_expression_is_not_guessed_at(expression):
    with pytest.raises(BadPattern):
        matches(expression, "a")
