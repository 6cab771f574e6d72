"""Each alert fires on its trouble and stays quiet beside it, as promtool works it out."""

import json
import re

import pytest

from tests.rig.prometheus import DEPLOY, promtool

pytestmark = pytest.mark.system

ALERTS = DEPLOY / "alerts.yml"
STEADY, RISING = "0x300", "0+1x300"
BUCKET = "jsvd_verify_duration_seconds_bucket"
ERRORS = 'jsvd_rule_outcomes_total{rule="r",outcome="error",mode="%s"}'


def durations(fast, all):
    counts = {"0.25": fast, "1.0": all, "+Inf": all}
    return {f'{BUCKET}{{le="{bound}"}}': f"0+{count}x30" for bound, count in counts.items()}


def verdicts(**a_minute):
    series = 'jsvd_submissions_total{verdict="%s",side="server"}'
    return {series % verdict: f"0+{count}x30" for verdict, count in a_minute.items()}


def lookup(usable, age, failures):
    values = {"usable": usable, "age_seconds": age, "failures_total": failures}
    return {f'jsvd_lookup_{name}{{lookup="x"}}': value for name, value in values.items()}


# The alert, the minute at which to look, whether it fires then, and series of one sample a minute.
CASES = [
    ("JsvdDown", 4, True, {'up{job="jsvd"}': "1 0 0 0 0"}),
    ("JsvdDown", 4, True, {'up{job="other"}': "1x4"}),
    ("JsvdDown", 4, False, {'up{job="jsvd"}': "1 1 1 1 0", 'up{job="other"}': STEADY}),
    ("JsvdRestarting", 5, True, {'process_start_time_seconds{job="jsvd"}': RISING}),
    ("JsvdRestarting", 5, False, {'process_start_time_seconds{job="jsvd"}': "1 1 2 2 3 3"}),
    ("JsvdReloadFailed", 6, True, {"jsvd_policy_last_reload_successful": STEADY}),
    ("JsvdReloadFailed", 6, False, {"jsvd_policy_last_reload_successful": "1 0 0 0 1 1 1"}),
    ("JsvdLeftRolledBack", 1445, True, {"jsvd_policy_rolled_back": "1x1450"}),
    ("JsvdLeftRolledBack", 1445, False, {"jsvd_policy_rolled_back": "1x600 0x850"}),
    ("JsvdRuleErrors", 3, True, {ERRORS % "enforce": "0 0 1 1"}),
    ("JsvdRuleErrors", 20, False, {ERRORS % "enforce": "0 1x30", ERRORS % "audit": RISING}),
    ("JsvdSlow", 15, True, durations(950, 1000)),
    ("JsvdSlow", 15, False, durations(995, 1000)),
    ("JsvdSlow", 15, False, durations(0, 0)),
    ("JsvdLookupStale", 7, True, lookup(STEADY, "_", RISING)),
    ("JsvdLookupStale", 25, True, lookup("1x30", "0+60x30", RISING)),
    ("JsvdLookupStale", 25, False, lookup("1x30", "0+60x30", STEADY)),
    ("JsvdLookupStale", 25, False, lookup("1x30", "30x30", RISING)),
    ("JsvdSnapshotStale", 6, True, {"jsvd_cluster_snapshot_usable": STEADY}),
    ("JsvdSnapshotStale", 6, False, {"jsvd_cluster_snapshot_usable": "0 0 1x9"}),
    ("JsvdUsageStale", 16, True, {"jsvd_usage_usable": STEADY}),
    ("JsvdUsageStale", 16, False, {"jsvd_usage_usable": "0x3 1x20"}),
    ("JsvdRejectionSurge", 20, True, verdicts(reject=20, accept=5, correct=5)),
    ("JsvdRejectionSurge", 20, False, verdicts(reject=20, accept=15, correct=15)),
    ("JsvdRejectionSurge", 20, False, verdicts(reject=2, accept=0)),
    ("JsvdQueuedFindings", 31, True, {'jsvd_queued_findings{finding="stranded"}': "2x40"}),
    ("JsvdQueuedFindings", 31, False, {'jsvd_queued_findings{finding="stranded"}': "2x10 0x30"}),
    ("JsvdHoldsNeedAttention", 1, True, {'jsvd_queued_holds{state="withheld"}': "101x3"}),
    ("JsvdHoldsNeedAttention", 1, True, {'jsvd_queued_holds{state="left"}': "1x3"}),
    ("JsvdHoldsNeedAttention", 1, False, {'jsvd_queued_holds{state="held"}': "5x3"}),
    ("JsvdScanFailing", 16, True, {"jsvd_scan_last_successful": STEADY}),
    ("JsvdScanFailing", 16, False, {"jsvd_scan_last_successful": "0x5 1x20"}),
    ("JsvdLeftDraining", 241, True, {"jsvd_draining": "1x300"}),
    ("JsvdLeftDraining", 241, False, {"jsvd_draining": "0x9 1x290"}),
    ("JsvdHistoryFailing", 3, True, {"jsvd_history_errors_total": "0 0 1 1"}),
    ("JsvdHistoryFailing", 3, True, {"jsvd_history_dropped_total": "0 0 9 9"}),
    (
        "JsvdHistoryFailing",
        3,
        False,
        {"jsvd_history_errors_total": "4x9", "jsvd_history_dropped_total": STEADY},
    ),
]


def test_the_scrape_job_and_its_rules_are_valid():
    promtool("check", "config", DEPLOY / "scrape.yml")


def test_every_alert_has_a_case_that_fires_and_one_that_does_not():
    names = re.findall(r"alert: (\w+)", ALERTS.read_text())
    assert {(name, fires) for name, _, fires, _ in CASES} == {(n, f) for n in names for f in (True, False)}


@pytest.mark.parametrize(("name", "minute", "fires", "series"), CASES)
def test_an_alert_fires_only_on_its_trouble(tmp_path, name, minute, fires, series):
    expectation = {
        "expr": f'count(ALERTS{{alertname="{name}",alertstate="firing"}}) or vector(0)',
        "eval_time": f"{minute}m",
        "exp_samples": [{"labels": "{}", "value": int(fires)}],
    }
    inputs = [{"series": key, "values": values} for key, values in series.items()]
    test = {"interval": "1m", "input_series": inputs, "promql_expr_test": [expectation]}
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": [test]}))
    promtool("test", "rules", tmp_path / "test.yml")
