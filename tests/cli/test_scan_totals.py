"""The line that `scan` and `status` end a scan with."""

import pytest

from jsvd.cli.render.scan import totals


@pytest.mark.parametrize(
    ("violating", "stranded", "words"),
    [(0, 0, "no finding"), (1, 0, "1 violates"), (2000, 2, "2,000 violate, 2 stranded")],
)
def test_findings_are_counted_in_words(violating, stranded, words):
    text = totals(5000, 0, {"violates": violating, "stranded": stranded})
    assert text.startswith("5,000 waiting jobs at ") and text.endswith(f": {words}")
