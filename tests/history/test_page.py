"""The replay's page, in Chromium."""

import html
import json
import re
import subprocess

import pytest

from tests.history.tools import MARKUP, accounting_line, text
from tests.rig.common import open_directory

pytestmark = pytest.mark.system

POLICY = """
[[rule]]
name = "<b>week</b>"
when = "l.h_rt > '168:00:00'"
reject = "Not for {name}."

[[rule]]
name = "runtime"
default.l.h_rt = "1:00:00"

[[rule]]
name = "<i>cut</i>"
when = "job_id == 3"
set.l.h_rt = 30
"""
# The page allows no script of its own, so a second page frames it and reports what the browser made of it.
PROBE = """<!doctype html><pre></pre><iframe src="page.html" width="%d" onload="
  const page = this.contentDocument, all = query => [...page.querySelectorAll(query)];
  document.querySelector('pre').textContent = JSON.stringify({
    title: page.title,
    text: page.body.innerText,
    tags: all('*').map(node => node.localName),
    loads: this.contentWindow.performance.getEntriesByType('resource').length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    clipped: all('.wide').filter(node => node.scrollWidth > node.clientWidth).length,
    bars: all('.bar').map(node => node.getBoundingClientRect().width),
    columns: all('.columns > div').map(node => node.getBoundingClientRect().height),
    colours: all('.bar i').map(node => getComputedStyle(node).backgroundColor),
  })"></iframe>"""


@pytest.fixture(scope="module", params=[1200, 400], ids=["desktop", "phone"])
def page(request):
    long = {"category": "-l h_rt=999999", "owner": '"><i>eve\x1b[2J', "name": MARKUP + "x" * 200}
    lines = [accounting_line(job, **long) for job in (1, 2)]
    lines += [accounting_line(job, at=1772445600 + 5 * 86400) for job in range(3, 11)]
    with open_directory() as folder:
        for name, content in {
            "p.toml": POLICY,
            "a": "\n".join(lines),
            "probe.html": PROBE % request.param,
        }.items():
            (folder / name).write_text(content)
        text("replay", "-c", folder / "p.toml", "--accounting", folder / "a", "--html", folder / "page.html")
        flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
        flags += ["--allow-file-access-from-files", f"--user-data-dir={folder}/profile", "--dump-dom"]
        argv = ["chromium", *flags, (folder / "probe.html").as_uri()]
        shown = subprocess.run(argv, capture_output=True, text=True, timeout=120, check=True).stdout
    return json.loads(html.unescape(re.search("<pre>(.*?)</pre>", shown, re.DOTALL)[1]))


def test_job_text_stays_text(page):
    assert page["title"] == "What p.toml would change"
    for typed in (f"Not for {MARKUP}", "<b>week</b>", r'"><i>eve\x1b[2J'):
        assert typed in page["text"]
    assert not {"script", "img"} & set(page["tags"])


def test_the_page_loads_nothing_and_fits_the_window(page):
    assert (page["loads"], page["overflow"]) == (0, 0)
    assert "10 jobs of 2 users would be treated differently." in page["text"]


def test_every_table_fits_and_the_cost_is_shown(page):
    assert page["clipped"] == 0
    for shown in (
        "would have rejected 0.056 (20.1%)",
        "<i>cut</i> (h_rt)",
        "used 0:01:40; its limit would be 0:00:30",
    ):
        assert shown in page["text"]


def test_the_charts_are_drawn_to_scale(page):
    rejected, edited = page["bars"][:2]
    assert edited > 100
    assert rejected / edited == pytest.approx(2 / 8, abs=0.01)
    assert page["colours"][0] != page["colours"][1]
    first, *quiet, last = page["columns"]
    assert (quiet, first / last) == ([0] * 4, pytest.approx(2 / 8, abs=0.01))
