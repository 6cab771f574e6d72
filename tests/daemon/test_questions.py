"""Questions and annotations, where they meet the rest of the daemon."""

import asyncio
import os
import re
import signal
import threading
from types import SimpleNamespace

import pytest

from jsvd.daemon.questions import Questions, StateFinder
from jsvd.job.qsub_dialect import ANY_QSUB, ONLY_UNIVA
from jsvd.job.qsub_options import _VALUE_COUNTS
from jsvd.protocol.question import answer_line
from tests.history.tools import ask, data, entry, run, state, text
from tests.rig.common import ROOT, wait_for
from tests.rig.daemon import running_daemon

POLICY = """
[daemon]
annotate = true
visible_env = ["SHOWN"]

[[rule]]
name = "runtime"
default.l.h_rt = "1:00:00"

[[rule]]
name = "copies"
when = "env.SHOWN"
set.account = "{env.API_TOKEN}"
set.env.SHOWN = "other-value"
set.env.NEW = "new-value"
note = "You gave {env.SHOWN} and {env.API_TOKEN}."

[[rule]]
name = "broken"
when = "name == 'breaks'"
use = "site.py:fail"
on_error = "skip"

[[rule]]
name = "trial"
mode = "audit"
set.priority = -5
note = "Not yet."

[[rule]]
name = "once"
when = "user == 'limited'"
use = "rate-limit"
with = { limit = 1, window = "1h" }

[[rule]]
name = "noted"
when = "project == 'p'"
note = "Hello."
"""
SITE = {"site.py": "def fail(job, rule):\n    raise ValueError('the database password is wrong')"}
RUNTIME = "runtime: l.h_rt = 1:00:00"


@pytest.fixture(scope="module")
def daemon():
    with running_daemon(POLICY, SITE) as started:
        wait_for(lambda: state(started)["size"], "the history to open")
        yield started


def answer(daemon, question, **job):
    """The status and the text. As qwhy does, it asks again after `busy`."""

    def once():
        reply = daemon.verify(ac=f"jsvd_ask={question}", h="u", **job)
        assert (reply.state, reply.lines) == ("REJECT", [])
        status, body = re.fullmatch(
            r"jsvd answers \((\w+)\):\t(.*)\t\(end of answer %%\)", reply.text
        ).groups()
        return status != "busy" and (status, body)

    return wait_for(once, "an answer")


def test_an_annotation_is_no_edit_and_holds_only_what_was_enforced(daemon):
    before = daemon.metric("jsvd_submissions_total", verdict="accept")
    reply = daemon.verify(JOB_ID=1, P="p", l_hard="h_rt=60")
    assert reply.state == "CORRECT" and reply.lines == [
        "PARAM ac jsvd=noted notes: Hello.",
        "LOG INFO Hello.",
    ]
    assert daemon.metric("jsvd_submissions_total", verdict="accept") == before + 1
    story = data("why", 1, daemon=daemon)
    assert (story["verdict"], story["edits"]) == ("accept", [])
    assert daemon.verify(l_hard="h_rt=60") == ("ACCEPT", "", [])


def test_a_rule_that_only_warns_gives_its_warning_and_no_edit():
    rules = "[[rule]]\nname = 'soon'\nmode = 'warn'\nreject = 'Too long.'\n"
    rules += "[[rule]]\nmode = 'warn'\nset.priority = -1"
    with running_daemon(f"[daemon]\nannotate = true\n{rules}") as daemon:
        context = daemon.verify().lines[0]
        assert re.fullmatch(r"PARAM ac jsvd=soon notes: [^|]*Too long\.[^|]*", context)
        status, body = answer(daemon, "check")
        assert status == "yes" and "Rule soon (only a warning for now):" in body


def test_neither_an_annotation_nor_an_answer_holds_a_secret_or_the_sites_error(daemon):
    job = {"USER": "eve", "N": "breaks", "env": {"SHOWN": "shown-value", "API_TOKEN": "s3cret-token"}}
    (context,) = (line for line in daemon.verify(JOB_ID=2, **job).lines if line.startswith("PARAM ac"))
    assert "copies: account = (hidden); env.SHOWN set; env.NEW set" in context and "-value" not in context
    assert context.endswith("copies notes: You gave (hidden) and (hidden).")
    for question in ("2", "check"):
        status, body = answer(daemon, question, **job)
        assert status == "yes" and "Rule broken:\t- failed, and was skipped\t" in body
        assert not re.search("s3cret|new-value|password", body)
    assert "password" in text("why", 2, daemon=daemon)


def test_the_reply_cache_repeats_an_annotation_and_never_an_answer():
    with running_daemon(POLICY[: POLICY.index('[[rule]]\nname = "copies"')]) as daemon:
        for number in range(1, 4):
            job = {"JOB_ID": number, "N": f"job{number}", "h": "u"}
            assert f"PARAM ac jsvd={RUNTIME}" in daemon.verify(**job).lines
            assert f"PARAM ac jsvd={RUNTIME},a=1" in daemon.verify(**job, ac="jsvd=x,a=1").lines
            assert f'"job{number}"' in answer(daemon, "check", N=f"job{number}")[1]
            assert f'"job{number}"' in answer(daemon, "last")[1]


def test_jobs_of_one_burst_each_get_their_own_annotation():
    rules = "[[rule]]\nset.stdout = 'log'\n[[rule]]\nname = 'echo'\nnote = 'For {name}.'"
    with running_daemon(f"[daemon]\nannotate = true\n{rules}") as daemon:
        for name, out in (("one", "a"), ("two", "a"), ("two", "b")):
            (context,) = (one for one in daemon.verify(N=name, o=out).lines if one.startswith("PARAM ac"))
            assert context.endswith(f"(was {out}) | echo notes: For {name}.")


def test_a_slow_check_pauses_its_user_for_less_time_than_qwhy_asks_again(monkeypatch):
    questions, now = Questions(), [100.0]
    monkeypatch.setattr("jsvd.daemon.questions.time", SimpleNamespace(perf_counter=lambda: now[0]))
    questions.charge("ann", started=99.95)
    assert questions.may_ask("ann")
    questions.charge("ann", started=98.0)
    assert not questions.may_ask("ann") and questions.may_ask("bob")
    now[0] += 4
    assert questions.may_ask("ann")


def test_one_thread_works_out_states_and_a_late_one_is_kept_for_its_own_job():
    asked, may_end = [], threading.Event()

    def state_of(record, cluster):
        asked.append(record[0].job_id)
        may_end.wait(30)
        return SimpleNamespace(lines=[f"Job {record[0].job_id} waits."], read_at=0)

    scans = SimpleNamespace(states=SimpleNamespace(read_at=0), state_of=state_of)
    running, finder = SimpleNamespace(scans=scans, snapshot=lambda _: None), StateFinder()

    async def last_line(job_id, wait):
        return (await finder.lines([entry(at=1, JOB_ID=job_id)], running, wait))[-1].strip()

    async def ask_in_turn():
        for job_id in (1, 2, 1):
            assert "no time" in await last_line(job_id, 0.01)
        may_end.set()
        assert [await last_line(job_id, 30) for job_id in (1, 2)] == ["Job 1 waits.", "Job 2 waits."]

    asyncio.run(ask_in_turn())
    assert asked == [1, 2]


def test_a_question_is_not_counted_stored_or_limited(daemon):
    submissions, stored = daemon.status()["submissions"], ask(daemon, "span")["jobs"]
    statuses = [answer(daemon, one, USER="limited")[0] for one in ("check", "check", "last", "usage", "?")]
    assert statuses == ["yes", "yes", "no", "error", "error"]
    assert (daemon.status()["submissions"], ask(daemon, "span")["jobs"]) == (submissions, stored)
    assert daemon.verify(USER="limited", JOB_ID=3).state == "CORRECT"
    status, body = answer(daemon, "check", USER="limited")
    assert status == "no" and "would be deferred" in body


def test_a_stalled_history_holds_one_thread_at_a_time_and_each_user_only_briefly(daemon):
    writer = state(daemon)["pid"]
    os.kill(writer, signal.SIGSTOP)
    try:
        with daemon.connect() as first:
            first.send(USER="keen", ac="jsvd_ask=last")
            assert daemon.verify().state == "CORRECT"
            assert "busy with questions" in daemon.verify(USER="other", ac="jsvd_ask=last").text
            texts = [first.reply().text, *(first.verify(USER="keen", ac="jsvd_ask=1").text for _ in range(9))]
            assert "busy with questions" in first.verify(USER="keen", ac="jsvd_ask=check").text
    finally:
        os.kill(writer, signal.SIGCONT)
    assert 1 <= sum("history is not answering" in one for one in texts) <= 2
    assert all("(busy)" in one for one in texts) and answer(daemon, "last", USER="other")[0] == "no"


@pytest.mark.system
def test_only_qmaster_is_believed_about_who_asks(daemon):
    daemon.verify(JOB_ID=4)
    assert answer(daemon, "4", uid=65534)[0] == "error"
    assert daemon.verify(uid=65534, CONTEXT="client", ac="jsvd_ask=4") == ("ACCEPT", "", [])


def test_one_daemon_as_both_jsvs_still_keeps_one_record(daemon):
    sent = {"USER": "both", "N": "twice"}
    lines = daemon.verify(CONTEXT="client", **sent).lines
    assert f"PARAM ac jsvd=client JSV: {RUNTIME}" in lines
    daemon.verify(JOB_ID=5, **sent, **dict(line.split(" ", 2)[1:] for line in lines))
    body = answer(daemon, "5", USER="both")[1]
    assert "Rule runtime, in the client JSV:" in body and "claims" not in body


def test_by_default_nothing_is_annotated_and_with_no_history_only_checks_work():
    with running_daemon("[history]\nenabled = false\n[[rule]]\nset.priority = -1") as daemon:
        assert daemon.verify(ac="jsvd=mine").lines == ["PARAM p -1"]
        status, body = answer(daemon, "last")
        assert status == "error" and "keeps no history" in body
        assert answer(daemon, "check")[0] == "yes"


@pytest.mark.parametrize("piece", ["%", "é", "a%", "\x1b", "\udce9"])
def test_no_answer_can_harm_the_engine(piece):
    for length in (1, 700, 1550, 3101, 100_000):
        line = answer_line("yes", [piece * length] * 5000, [piece * length] * 3)
        assert len(line) < 9000 and "%" not in line.decode().replace("%%", "")
        assert line.decode()[:-1].replace("\t", "").isprintable() and b"The answer is cut" in line


def test_why_points_to_qwhy_where_there_is_no_daemon(tmp_path):
    done = run("why", 12, "--socket", tmp_path / "none")
    assert done.exit_code == 1 and "ask through Grid Engine instead: qwhy 12" in done.stderr


def test_qwhy_knows_how_many_values_each_qsub_option_has():
    script = (ROOT / "qwhy").read_text().replace("\\\n", "")
    known = {
        option.strip()[1:]: int(count)
        for options, count in re.findall(r"(?m)^ +(-[-@\w |]+)\)\s+values=(\d)", script)
        for option in options.split("|")
    }
    others = {*ONLY_UNIVA, "binding", "verify"}
    assert known == {name: _VALUE_COUNTS.get(name, 1) for name in ANY_QSUB.options - others}
