"""A real Prometheus scrapes a daemon that is the server JSV of a real cell."""

import contextlib
import json
import math
import re
import socket

import pytest

from jsvd.daemon.counts import LABEL_LIMIT
from tests.rig.cell import running_cell
from tests.rig.common import ROOT, wait_for
from tests.rig.daemon import running_daemon
from tests.rig.past import line
from tests.rig.prometheus import DEPLOY, promtool, running_prometheus

pytestmark = pytest.mark.system

POLICY = """
[daemon]
metrics_by_user = true
workers = 1

[cluster]

[scan]
every = "5s"

[usage]
accounting = "accounting"

[lookup.banned]
file = "banned.txt"

[[rule]]
name = "defaults"
default.l.h_rt = "1:00:00"

[[rule]]
name = 'no "bad" \\ names'
when = "name in lookup.banned"
reject = "No."

[[rule]]
name = "site"
when = "name == 'fail'"
use = "site.py:fail"
"""
FILES = {"banned.txt": "bad\n", "site.py": "def fail(job, rule):\n    1 / 0\n"}
FILES["accounting"] = line(runtime=3600, cpu=900, project="chem") + "\n"


@pytest.fixture(scope="module")
def site():
    with (
        running_cell() as cell,
        running_daemon(POLICY, FILES, cell) as daemon,
        running_prometheus(daemon.port) as prometheus,
    ):
        wait_for(lambda: daemon.metric("jsvd_cluster_snapshot_usable"), "a snapshot", 60)
        cell.submit("-pe", "smp", "1000", "job.sh")  # stranded
        yield cell, daemon, prometheus


def submit_one_of_each(cell):
    cell.submit("-l", "h_rt=60,h_vmem=1G", "-q", "all.q", "job.sh")
    cell.submit("-pe", "smp", "4", "job.sh")
    assert cell.qsub("-N", "bad", "job.sh").returncode and cell.qsub("-N", "fail", "job.sh").returncode


def test_a_query_returns_the_number_of_jobs_submitted(site):
    cell, daemon, prometheus = site
    verdicts = ("accept", "correct", "reject", "defer")
    before = {verdict: daemon.metric("jsvd_submissions_total", verdict=verdict) for verdict in verdicts}
    for _ in range(6):
        submit_one_of_each(cell)
    total = sum(before.values()) + 24
    wait_for(lambda: prometheus.values("sum(jsvd_submissions_total)") == [total], f"{total} submissions")
    for verdict, count in before.items():
        assert prometheus.values(f'jsvd_submissions_total{{verdict="{verdict}",side="server"}}') == [
            count + 6
        ]


def test_every_dashboard_query_returns_data(site):
    cell, _, prometheus = site
    panels = json.loads((DEPLOY / "dashboard.json").read_text())["panels"]
    waiting = [target["expr"] for panel in panels for target in panel["targets"]]
    assert len(waiting) >= len(panels) > 10

    def has_data(query):
        query = re.sub(r"\$__rate_interval|\$__range", "1m", query).replace("$side", "server")
        values = [value for value in prometheus.values(query) if not math.isnan(value)]
        return any(values) or (values and "jsvd_draining" in query)

    def done():
        submit_one_of_each(cell)
        waiting[:] = [query for query in waiting if not has_data(query)]
        return not waiting

    with contextlib.suppress(TimeoutError):
        wait_for(done)
    assert waiting == []


def test_the_usage_panels_show_what_was_requested_and_used(site):
    panels = json.loads((DEPLOY / "dashboard.json").read_text())["panels"]
    queries = [one["expr"] for panel in panels for one in panel["targets"] if "jsvd_usage" in one["expr"]]
    wait_for(lambda: site[2].values(queries[0]), "a scrape")
    assert [site[2].values(query) for query in queries] == [[16], [1], [1], [0.25]]


def test_a_real_error_of_a_rule_raises_its_alert(site):
    cell, _, prometheus = site
    submit_one_of_each(cell)
    alerts = wait_for(lambda: [one for one in prometheus.get("alerts")["alerts"] if one["state"] == "firing"])
    assert [one["annotations"]["summary"] for one in alerts] == [
        "Rule site fails on jobs. See `journalctl -u jsvd`."
    ]


def test_the_alerts_and_the_manual_name_the_metrics_that_there_are(site):
    exported = set(re.findall(r"(?m)^# TYPE (jsvd_\w+)", site[1].scrape()))
    alerted = re.findall(r"jsvd_\w+", (DEPLOY / "alerts.yml").read_text())
    assert {name.removesuffix("_bucket") for name in alerted} <= exported
    manual = (ROOT / "docs/metrics.md").read_text()
    assert set(re.findall(r"jsvd_\w+", manual)) == exported
    assert set(re.findall(r"Jsvd\w+", manual)) == set(
        re.findall(r"Jsvd\w+", (DEPLOY / "alerts.yml").read_text())
    )


def test_hostile_label_values_leave_the_scrape_valid(site):
    cell, daemon, prometheus = site
    cell.qsub("-P", "caf\udce9", "job.sh")
    odd = [
        "\udcff\udcfe",
        '"} 1\nup{job="x',
        "\\",
        "\\xff\\xfe",
        "é" * 500,
        "\x1b[2J",
        "@",
        "other",
        "\udcc3" * 99,
    ]
    with daemon.connect() as client:
        for value in [*odd, *(f"p{number}" for number in range(3 * LABEL_LIMIT))]:
            assert client.verify(P=value, q_hard=value, USER=value, l_hard="h_rt=INFINITY").state == "ACCEPT"
    scrape = daemon.scrape()
    promtool("check", "metrics", stdin=scrape)
    series = [line.rpartition(" ")[0] for line in scrape.splitlines() if line[0] != "#"]
    assert len(series) == len(set(series))
    total = daemon.metric("jsvd_submissions_total")
    for label in ("project", "queue", "user"):
        metric = f"jsvd_{label}_submissions_total"
        wait_for(lambda metric=metric: prometheus.values(f"sum({metric})") == [total], metric)
        assert prometheus.values(f"count(count by ({label}) ({metric}))")[0] <= LABEL_LIMIT + 1
        assert prometheus.values(f'sum({metric}{{{label}="other"}})')[0] > 2 * LABEL_LIMIT
    assert prometheus.values("up") == [1]


def test_idle_and_rude_scrapers_spoil_no_scrape(site):
    daemon = site[1]
    with contextlib.ExitStack() as stack:
        for request in (
            b"",
            b"GET /metrics HTTP/1.1\r\n\r\n",
            b"x" * 50_000,
            b"POST / HTTP/1.1\r\n\r\n",
        ) * 50:
            with contextlib.suppress(ConnectionError):
                stack.enter_context(socket.create_connection(("127.0.0.1", daemon.port))).sendall(request)
        assert daemon.metric("jsvd_draining") == 0
        assert daemon.verify(l_hard="h_rt=1").state == "ACCEPT"
    assert "RuntimeError" not in daemon.log and "Unhandled" not in daemon.log
