"""The page of `jsvd usage`, in Chromium."""

import html
import json
import os
import re
import subprocess

import pytest

from tests.history.tools import MARKUP, text
from tests.rig.accounting import GIB, START, record
from tests.rig.common import open_directory

pytestmark = pytest.mark.system

NAME = f'">{MARKUP}{"x" * 200}'
# The page allows no script of its own, so a second page frames it and reports what the browser made of it.
FRAME = """<iframe src="page.html" width="%d" onload="
  const page = this.contentDocument, all = query => [...page.querySelectorAll(query)];
  const sizes = (query, side) => all(query).map(node => node.getBoundingClientRect()[side]);
  document.body.appendChild(document.createElement('pre')).textContent = JSON.stringify({
    title: page.title,
    text: page.body.innerText,
    tags: all('*').map(node => node.localName),
    loads: this.contentWindow.performance.getEntriesByType('resource').length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    total: sizes('.totals > :first-child .bar i', 'width'),
    ranks: sizes('.rank .bar', 'width'),
    columns: sizes('.columns > div', 'height'),
  })"></iframe>"""


@pytest.fixture(scope="module")
def pages():
    """On a desktop and on a phone."""
    lines = [
        record(name=NAME, requests="h_vmem=6G", maxvmem=GIB),
        record(job=2, requests="h_vmem=2G", maxvmem=GIB, submitted=START + 2 * 86400),
    ]
    with open_directory() as directory:
        (directory / "a").write_text("\n".join(lines))
        (directory / "probe.html").write_text(f"<!doctype html><body>{FRAME % 1200}{FRAME % 360}")
        text("usage", "--by", "name", "--accounting", directory / "a", "--html", directory / "page.html")
        flags = ["--headless", "--disable-gpu", "--disable-background-networking", "--dump-dom"]
        flags += ["--allow-file-access-from-files", f"--user-data-dir={directory}/profile"]
        flags += ["--no-sandbox"] * (os.geteuid() == 0)
        argv = ["chromium", *flags, (directory / "probe.html").as_uri()]
        shown = subprocess.run(argv, capture_output=True, text=True, timeout=120, check=True).stdout
    wide, narrow = (
        json.loads(html.unescape(one)) for one in re.findall("<pre>(.*?)</pre>", shown, re.DOTALL)
    )
    return wide, narrow


def test_a_jobs_name_stays_text_and_the_page_loads_nothing_and_fits(pages):
    for page in pages:
        assert (page["title"], page["loads"], page["overflow"]) == ("What jobs asked for and used", 0, 0)
        assert NAME in page["text"] and not {"script", "img"} & set(page["tags"])


def test_the_charts_are_drawn_to_scale_and_no_request_is_not_drawn_as_zero(pages):
    for page in pages:
        (used, unused), (worst, other, *_), (first, quiet, last, *_) = map(
            page.get, ("total", "ranks", "columns")
        )
        assert (used / unused, other / worst, last / first) == pytest.approx([1 / 3] * 3, abs=0.01)
        assert quiet == 0
        assert "75% unused" in page["text"] and "nothing to compare" in page["text"]
