"""After a quote in `PARAM ac`, the engine no longer splits at commas."""

import pytest

from jsvd.job.draft import Draft
from jsvd.job.errors import BadEdit
from jsvd.job.job import Job


def edited(sent, **changes):
    draft = Draft({"ac": sent}, {})
    for name, value in changes.items():
        Job(draft).ac[name] = value
    return draft.params.get("ac")


@pytest.mark.parametrize(
    ("sent", "changes", "expected"),
    [
        ("b=1,a=2", {"site": "yes", "b": "3"}, "b=3,a=2,site=yes"),
        ("a=it's", {"site": "yes"}, "site=yes,a=it's"),
        ("a=it's,b=2,c=3", {"c": None}, "b=2,a=it's"),
        ("a=it's", {"a": None}, None),
        ("", {"site": "it's", "other": "2"}, "other=2,site=it's"),
        ('a="x,y,z",b=2', {"site": "yes"}, 'b=2,site=yes,a="x,y,z"'),
        ("a=',site=no,b='", {"site": "yes"}, "site=yes,a=',b='"),
    ],
)
def test_nothing_that_a_rule_sets_follows_a_quote(sent, changes, expected):
    assert edited(sent, **changes) == expected


def test_a_rules_own_quote_cannot_stand_beside_another():
    with pytest.raises(BadEdit, match="quote in both 'a' and 'site'"):
        edited("a=it's", site="it's")
