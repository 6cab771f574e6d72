"""Each rule's count of errors starts at 0, so that an alert on its increase sees the first."""

from tests.rig.daemon import running_daemon


def test_a_staged_rule_has_a_series_for_each_mode_that_it_can_run_in():
    rule = '[[rule]]\nname = "r"\nreject = "No."\nmode = "warn"\nenforce_when = "user == \'ann\'"\n'
    with running_daemon(rule) as daemon:
        for mode in ("warn", "enforce"):
            assert daemon.metric("jsvd_rule_outcomes_total", rule="r", outcome="error", mode=mode) == 0
