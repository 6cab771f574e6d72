"""Whatever a Python rule does in the real daemon, it costs only that job."""

import os
import re
import signal
import time

import pytest

from tests.rig.common import alive, descendants, wait_for
from tests.rig.daemon import running_daemon, write_files
from tests.workers.unruly import POLICY, SITE, line_of, pool_of, wait_for_pool, worker_of


@pytest.mark.parametrize(
    ("deed", "cause", "restart"),
    [
        ("raises", "ZeroDivisionError: division by zero", None),
        ("exits", "SystemExit: 3", None),
        ("vanishes", "it ended with exit status 3", "exit"),
        ("crashes", "it ended with signal 11, Segmentation fault", "exit"),
        ("terminates", "it ended with signal 15, Terminated", "exit"),
        ("forks_and_crashes", "it ended with signal 6, Aborted", "exit"),
        *(
            (deed, "it gave no answer in 1 s", "timeout")
            for deed in ("loops", "sleeps", "backtracks", "babbles")
        ),
    ],
)
def test_a_failure_defers_its_job_and_the_log_shows_the_line(daemon, deed, cause, restart):
    worker = worker_of(daemon.verify())
    reply = daemon.verify(N=deed)
    assert (reply.state, reply.lines) == ("REJECT_WAIT", [])
    assert "rule unruly failed" in reply.text and cause not in reply.text
    daemon.wait_for_log(f"rule unruly failed: {cause}, at {daemon.directory}/site.py:{line_of(deed)} in ")
    assert (worker_of(daemon.verify()) == worker) == (restart is None)
    wait_for_pool(daemon, idle=4, busy=0, restarts=int(bool(restart)))
    if restart:
        assert daemon.metric("jsvd_worker_restarts_total", reason=restart) == 1
        wait_for(lambda: not os.path.exists(f"/proc/{worker}"), "the worker to be reaped")


def test_a_stopped_worker_is_replaced(daemon):
    worker = worker_of(daemon.verify())
    assert daemon.verify(N="stops").state == "REJECT_WAIT"
    wait_for(lambda: not alive(worker))
    wait_for_pool(daemon, idle=4)


def test_what_a_rule_prints_goes_to_the_log_and_harms_nothing(daemon):
    worker_of(daemon.verify(N="prints"))
    for text in ("RESULT STATE REJECT", "from a child", "\\x1b[2J"):
        daemon.wait_for_log(f"rule unruly printed: {text}\n")


def test_a_flood_of_print_is_cut_short_and_its_job_goes_through(daemon):
    worker_of(daemon.verify(N="floods"))
    daemon.wait_for_log("printed more, which is left out")
    assert daemon.log.count("a line") <= 300
    wait_for(lambda: daemon.verify(N="prints") and "from a child" in daemon.log, "print to be logged again")


def test_a_rule_that_forks_answers_once(daemon):
    workers = {worker_of(daemon.verify(N=name)) for name in ["forks", "plain"] * 10}
    assert len(workers) == 1 and pool_of(daemon)["restarts"] == 0


def test_a_worker_killed_while_idle_is_replaced(daemon):
    os.kill(worker_of(daemon.verify()), signal.SIGKILL)
    wait_for_pool(daemon, idle=4, restarts=1)
    worker_of(daemon.verify())


@pytest.mark.parametrize("token", ["hunter2-hunter2", "KEY\\nhunter2 'it' \"is\"", "hunter2" * 900], ids=len)
def test_values_of_variables_reach_no_log(daemon, token):
    assert daemon.verify(N="blabs", env={"TOKEN": token}).state == "REJECT_WAIT"
    daemon.verify(N="prints")
    for text in ("printed: unfinished (hidden)", "invalid literal", "from a child"):
        daemon.wait_for_log(text)
    assert "hunter2" not in daemon.log + daemon.command("log", "--json").stdout


LONG_WINDED = """
def judge(job, rule):
    text = job.env["FILL"] + " " + job.env["TOKEN"] * 9
    if job.name == "raises":
        raise ValueError(text)
    (print if job.name == "print" else getattr(rule, job.name))(text)
"""


@pytest.mark.parametrize(
    ("deed", "limit"), [("print", 16_384), *((deed, 10_000) for deed in ("log", "note", "reject", "raises"))]
)
def test_a_long_text_is_not_cut_so_as_to_bare_the_start_of_a_value(daemon, deed, limit):
    write_files(daemon.directory, {"site.py": LONG_WINDED})
    daemon.load(POLICY)
    for shown in (25, 45, 85):
        daemon.verify(N=deed, env={"FILL": "f" * (limit - shown), "TOKEN": "hunter2" + "z" * 200})
    wait_for(lambda: daemon.log.count("(hidden)") >= 3)
    assert "hunter2" not in daemon.log + daemon.command("log", "--json").stdout


def test_an_answer_that_came_while_the_daemon_stood_still_is_no_timeout(daemon):
    with daemon.connect() as client:
        client.send(N="dozes")
        wait_for((daemon.directory / "dozing").exists)
        daemon.process.send_signal(signal.SIGSTOP)
        time.sleep(1.1)  # the rule's timeout must pass
        daemon.process.send_signal(signal.SIGCONT)
        worker_of(client.reply())


def test_a_reload_takes_up_a_changed_module_and_its_neighbour(daemon):
    site = "import words\ndef judge(job, rule): rule.reject(words.WORD + '{}')"
    for word in "ab":  # within one second and at one size, where cached bytecode would be taken for fresh
        write_files(daemon.directory, {"site.py": site.format(word), "words.py": f"WORD = '{word}'"})
        assert daemon.command("reload").returncode == 0
        assert daemon.verify().text == word * 2


def test_a_module_broken_on_disk_touches_neither_the_workers_nor_their_replacements(daemon):
    write_files(daemon.directory, {"site.py": "from deeds import *", "deeds.py": SITE})
    daemon.load(f"daemon.workers = 1\n{POLICY}")
    write_files(daemon.directory, {"site.py": "import deeds", "deeds.py": "half saved ("})
    done = daemon.command("reload")
    assert done.returncode != 0 and "deeds.py:1" in done.stdout + done.stderr
    assert daemon.verify(N="crashes").state == "REJECT_WAIT"
    wait_for_pool(daemon, idle=1, restarts=1)
    worker_of(daemon.verify())


def test_a_module_that_fails_to_import_for_a_while_is_tried_again(daemon):
    write_files(daemon.directory, {"site.py": f"open('needed')\n{SITE}", "needed": ""})
    daemon.load(f"daemon.workers = 1\n{POLICY}")
    (daemon.directory / "needed").unlink()
    daemon.verify(N="crashes")
    assert "no worker came free in time" in daemon.verify(timeout_ms=300).text
    daemon.wait_for_log("cannot start a worker")
    write_files(daemon.directory, {"needed": ""})
    wait_for(lambda: daemon.verify().state == "CORRECT")


def test_reloads_and_failures_leave_no_process_or_descriptor_behind(daemon):
    pid = daemon.process.pid

    def holdings():
        links = [os.path.realpath(entry.path) for entry in os.scandir(f"/proc/{pid}/fd")]
        return len(descendants(pid)), sum(bool(re.search("pipe:|deleted", link)) for link in links)

    daemon.load("")
    wait_for(lambda: len(descendants(pid)) <= 1, "only the history writer to be left")
    before = holdings()
    for _ in range(2):
        daemon.load(POLICY)
        for deed in ("leaves_work", "forks_and_crashes", "vanishes"):
            daemon.verify(N=deed)
    daemon.load("")
    wait_for(lambda: holdings() <= before, "all to be given back")


HANGING_JSV = "read start; echo STARTED; read job; sleep 601 & while :; do sleep 1; done\n"
ALL_KINDS = f"""
lookup.slow = {{ command = "sh -c 'sleep 602 & wait'", format = "lines", timeout = "1h" }}
{POLICY}timeout = 2.4
[[rule]]
when = "name == 'old'"
use = "jsv"
with.command = "old.sh"
timeout = 2.4
"""


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=str)
def test_no_child_or_grandchild_outlives_the_daemon(how):
    with running_daemon(ALL_KINDS, {"site.py": SITE, "old.sh": HANGING_JSV}) as daemon:
        worker_of(daemon.verify(N="leaves_work"))
        with daemon.connect() as first, daemon.connect() as second:
            first.send(N="backtracks")
            second.send(N="old")

            def family():
                pids = descendants(daemon.process.pid)
                commands = os.popen(f"ps -o args= -p {','.join(map(str, pids))}").read()
                return all(f"sleep {number}\n" in commands for number in (600, 601, 602)) and pids

            pids = wait_for(family)
            daemon.stop(how)
        wait_for(lambda: not any(map(alive, pids)), "every child to end", 10)
