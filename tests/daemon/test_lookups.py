"""Lookups refreshed by the real daemon."""

import json

import pytest

from tests.rig.common import wait_for
from tests.rig.daemon import running_daemon, write_files

RULES = """
[[rule]]
name = "by-expression"
when = "name == 'expression'"
reject = "{lookup.word.text}"

[[rule]]
name = "by-python"
when = "name == 'python'"
use = "site.py:check"
"""
SITE = "def check(job, rule): rule.reject(rule.lookup.word['text'])"


@pytest.fixture(scope="module")
def daemon():
    with running_daemon("", {"site.py": SITE}) as started:
        yield started


def start(daemon, settings, content=None):
    daemon.load("")
    (daemon.directory / "word.json").unlink(missing_ok=True)
    (daemon.directory / "log").write_text("")
    if content:
        save(daemon, content)
    daemon.load(f"daemon.workers = 2\n[lookup.word]\n{settings}\n{RULES}")


def save(daemon, content):
    (daemon.directory / "new").write_text(content if isinstance(content, str) else json.dumps(content))
    (daemon.directory / "new").replace(daemon.directory / "word.json")


def both_say(daemon, text):
    return all(text in daemon.verify(N=name).text for name in ("expression", "python"))


def failures(daemon):
    return daemon.metric("jsvd_lookup_failures_total", lookup="word")


@pytest.mark.parametrize("source", ['file = "word.json"', 'command = "cat word.json"\nformat = "json"'])
def test_a_change_reaches_expressions_and_python_with_no_reload(daemon, source):
    start(daemon, f"{source}\nrefresh = 0.05", {"text": "first"})
    assert both_say(daemon, "first")
    save(daemon, {"text": "second"})
    wait_for(lambda: both_say(daemon, "second"))


def test_the_last_good_value_outlasts_failures_and_reloads_and_the_cause_is_logged_once(daemon):
    start(daemon, 'file = "word.json"\nrefresh = 0.05', {"text": "good"})
    save(daemon, '{"text": "ha')
    wait_for(lambda: failures(daemon) >= 3)
    assert both_say(daemon, "good")
    assert daemon.log.count("lookup word failed") == 1 and "not valid JSON" in daemon.log
    assert "not valid JSON" in daemon.status()["lookups"]["word"]["error"]
    daemon.load(daemon.policy.read_text().replace("0.05", "0.06"))
    assert both_say(daemon, "good")
    save(daemon, {"text": "fixed"})
    daemon.wait_for_log("lookup word works again")
    assert both_say(daemon, "fixed")


def test_a_lookup_that_never_loaded_defers_only_the_jobs_that_need_it(daemon):
    start(daemon, 'file = "word.json"\nrefresh = 0.05')
    assert both_say(daemon, "could not be checked: the word lookup has not loaded")
    assert (daemon.verify(N="python").state, daemon.verify(N="other").state) == ("REJECT_WAIT", "ACCEPT")
    save(daemon, {"text": "at last"})
    wait_for(lambda: both_say(daemon, "at last"))


def test_a_value_past_its_max_age_is_not_used(daemon):
    start(daemon, 'file = "word.json"\nrefresh = 0.05\nmax_age = 1', {"text": "fresh"})
    (daemon.directory / "word.json").unlink()
    wait_for(lambda: both_say(daemon, "the word lookup has had no answer for"))
    assert daemon.metric("jsvd_lookup_usable", lookup="word") == 0
    assert daemon.verify(N="other").state == "ACCEPT"


def test_no_job_waits_for_a_refresh_that_hangs(daemon):
    script = "#!/bin/sh\ncat word.json && rm word.json || { touch hanging; sleep 600; }"
    write_files(daemon.directory, {"fetch": script})
    start(daemon, 'command = "fetch"\nformat = "json"\nrefresh = 0.05\ntimeout = "1h"', {"text": "kept"})
    wait_for((daemon.directory / "hanging").exists)
    assert both_say(daemon, "kept")


def test_carrying_a_large_lookup_to_a_worker_does_not_count_against_the_rules_timeout(daemon):
    content = {"text": "large", **{f"user{index}": {"hours": index} for index in range(200_000)}}
    start(daemon, 'file = "word.json"', content)
    daemon.load(daemon.policy.read_text() + "timeout = 0.2")
    wait_for(lambda: both_say(daemon, "large"))
    assert daemon.metric("jsvd_worker_restarts_total") == 0
