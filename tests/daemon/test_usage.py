"""`[usage]` in a real daemon."""

import os
import pwd
import signal
from pathlib import Path

import pytest
from click.testing import CliRunner

from jsvd.accounting.outcomes_file import LaterVersion, load_outcomes
from jsvd.cli import main
from jsvd.doctor.usage import check_per_slot, check_usage
from tests.rig.common import alive, descendants, wait_for
from tests.rig.daemon import running_daemon
from tests.rig.past import G, append, lines
from tests.rig.policy import policy_of

USAGE = """
[daemon]
client_notes = true
[history]
enabled = false
[usage]
accounting = "accounting"
refresh = "50ms"
"""
SHOW = '[[rule]]\nnote = "{past.jobs} jobs, {past.memory}"\n'
TRIM = """[[rule]]
when = "past.measured >= 10 and past.memory * 2 < l.h_vmem"
set.l.h_vmem = "{past.memory * 2}"
"""
ABSENT = "(none) jobs, (none)"
JOB = {"USER": "alice", "N": "align9", "l_hard": "h_vmem=16G,h_rt=1:00:00"}


def seen(daemon, uid=None, **job):
    reply = daemon.verify(uid, **JOB | job)
    assert reply.state in ("ACCEPT", "CORRECT")
    return next(line for line in reply.lines if line.startswith("LOG")).removeprefix("LOG INFO ")


def until_seen(daemon, text, **job):
    wait_for(lambda: seen(daemon, **job) == text, text)


def usage_of(daemon):
    with daemon.connect() as client:
        return client.control("status")[1]["usage"]


def children(daemon):
    pids = filter(alive, descendants(daemon.process.pid))
    return [pid for pid in pids if b"usage_child" in Path(f"/proc/{pid}/cmdline").read_bytes()]


def ask(daemon, question, uid=None, **job):
    def once():
        text = daemon.verify(uid, ac=f"jsvd_ask={question}", h="u", **job).text
        return "(busy)" not in text and text.split("\t")

    return wait_for(once, "an answer")


@pytest.fixture(scope="module")
def daemon():
    text = lines(12) + lines(3, "nobody", memory=3 * G) + lines(1, "nobody", "se\x1b[2Jcret", "NONE")
    with running_daemon(USAGE + SHOW, {"accounting": text}) as started:
        until_seen(started, "12 jobs, 1G")
        yield started


def test_the_reply_cache_gives_no_job_anothers_past_or_an_old_one(daemon):
    with daemon.connect() as client:
        for name, count in [("align1", 12), ("other1", 0), ("align22", 12), ("align_", 0)] * 3:
            assert client.verify(**JOB | {"N": name}).lines[0].startswith(f"LOG INFO {count} jobs")
    for count in range(1, 4):
        kinds = usage_of(daemon)["lines"]
        seen(daemon, N="new")
        append(daemon.directory / "accounting", lines(1, name="new"))
        wait_for(lambda kinds=kinds: usage_of(daemon)["lines"] > kinds)
        assert seen(daemon, N="new") == f"{count} jobs, 1G"


def test_a_reload_keeps_the_child_unless_usage_changes(daemon):
    (child,) = children(daemon)
    daemon.load(USAGE + SHOW + "# edited\n")
    assert seen(daemon) == "12 jobs, 1G" and children(daemon) == [child]
    daemon.load(USAGE.partition("[usage]")[0] + SHOW)
    assert seen(daemon) == ABSENT and usage_of(daemon) is None
    wait_for(lambda: not alive(child))
    daemon.load(USAGE + SHOW)
    until_seen(daemon, "12 jobs, 1G")


def test_qwhy_usage_tells_a_user_of_their_own_jobs(daemon):
    assert ask(daemon, "usage", USER="nobody") == [
        "jsvd answers (yes):",
        "4 jobs of yours ended in the last 30 days.",
        "- Memory (h_vmem): you asked for 0.80 GiB-hours, and used 0.15 (19%%).",
        "- Run time: you asked for 3.0 hours, and used 0.050 (2%%).",
        "- Cores: you asked for 0.067 core-hours, and used 0.033 (50%%).",
        "- Memory leaves out 1 job with no request for h_vmem, or no reading.",
        "",
        "By name without its digits, the most unused first:",
        "- align: 3 jobs used 19%% of the memory, 2%% of the time, 50%% of the cores",
        "- se\\x1b[Jcret: 1 job used 50%% of the cores",
        "(end of answer %%)",
    ]
    assert ask(daemon, "usage", USER="root")[1] == "No job of yours has ended in the last 30 days."


@pytest.mark.system
def test_an_untrusted_user_gets_only_their_own_figures(daemon):
    uid, own = pwd.getpwnam("nobody").pw_uid, {"USER": "nobody", "GROUP": "nogroup", "CONTEXT": "client"}
    assert seen(daemon, uid, **own) == "3 jobs, 3G"
    for job in ({}, {"ac": "jsvd_ask=usage"}, {"ac": "jsvd_ask=check"}):
        for side in ("client", "server"):
            reply = daemon.verify(uid, **JOB | job, CONTEXT=side)
            assert "12 jobs" not in str(reply) and "GiB" not in str(reply)
    assert "- notes: 3 jobs, 3G" in ask(daemon, "check", **JOB | {"USER": "nobody"})
    with daemon.connect(uid) as client:
        assert "alice" not in str(client.control("status")) + daemon.scrape()


def test_check_reads_the_file_itself(daemon, tmp_path):
    def check(policy):
        line = ["-N", "align", "-l", "h_vmem=16G,h_rt=3600", "-b", "y", "true"]
        return CliRunner().invoke(main, ["check", "-c", str(policy), "--user", "alice", "--", *line])

    assert "12 jobs, 1G" in check(daemon.policy).output
    (tmp_path / "policy.toml").write_text(USAGE + SHOW)
    result = check(tmp_path / "policy.toml")
    assert result.exit_code == 0 and f"past is absent: cannot read {tmp_path}/accounting" in result.output


def test_without_fresh_usage_past_is_absent_and_jobs_go_on():
    with running_daemon(USAGE + 'max_age = "500ms"\n' + SHOW) as daemon:
        daemon.wait_for_log("accounting: No such file or directory")
        assert seen(daemon) == ABSENT and "no fresh usage" in ask(daemon, "usage")[1]
        assert daemon.metric("jsvd_usage_usable") == 0
        shown = CliRunner().invoke(main, ["status", "--socket", str(daemon.socket)]).output
        (finding,) = check_usage({"usage": usage_of(daemon)})
        assert "`past` is absent" in shown and finding.level == "warning" and finding.fix in shown

        append(daemon.directory / "accounting", lines(2))
        until_seen(daemon, "2 jobs, 1G")
        (child,) = children(daemon)
        os.kill(child, signal.SIGSTOP)
        until_seen(daemon, ABSENT)
        os.kill(child, signal.SIGKILL)
        until_seen(daemon, "2 jobs, 1G")
        assert "its process ended with signal 9" in daemon.log and not alive(child)


def test_trimmed_jobs_count_for_later_submissions_across_a_rotation_and_a_restart():
    with running_daemon(USAGE + SHOW + TRIM, {"accounting": lines(10)}) as daemon:
        live = daemon.directory / "accounting"
        until_seen(daemon, "10 jobs, 1G")
        live.rename(live.with_name("accounting.0"))
        append(live, lines(1, category="-l h_rt=3600,h_vmem=2G", memory=1.5 * G))
        until_seen(daemon, "11 jobs, 1536M")
        append(live, lines(1, category="-l h_rt=3600,h_vmem=3G", memory=2.5 * G))
        until_seen(daemon, "12 jobs, 2560M")
        assert daemon.stop() == 0
        daemon.start()
        wait_for(lambda: usage_of(daemon)["usable"])
        assert "PARAM l_hard h_vmem=5G,h_rt=1:00:00" in daemon.verify(**JOB).lines
        assert seen(daemon, l_hard="h_vmem=17G,h_rt=3600") == "0 jobs, (none)"  # a way out of the trim


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ('{"version": 2}\n', LaterVersion),
        ("", ValueError),
        ('{"version": 1}\n["a", "00", "11"]\n', ValueError),
        (f'{{"version": 1}}\n[5, "{"00" * 16}", "{"11" * 16}"]\n', ValueError),
        pytest.param("[" * 100_000, ValueError, id="nested"),
    ],
)
def test_a_later_or_damaged_file_of_outcomes_is_not_used(tmp_path, text, error):
    (tmp_path / "similar-jobs.jsonl").write_text(text)
    with pytest.raises(error, match=r"similar-jobs\.jsonl"):
        load_outcomes(tmp_path)


def test_a_damaged_file_of_outcomes_is_replaced():
    with running_daemon(USAGE + SHOW, {"accounting": lines(1)}) as daemon:
        assert daemon.stop() == 0
        (daemon.state_dir / "similar-jobs.jsonl").write_text("\0" * 100)
        daemon.start()
        daemon.wait_for_log("similar-jobs.jsonl is damaged; what it held will be learned again")
        until_seen(daemon, "1 jobs, 1G")
        assert daemon.stop() == 0
        assert list(load_outcomes(daemon.state_dir)) == []


@pytest.mark.parametrize(
    ("changes", "text", "fix"),
    [
        ({"usable": False, "error": "cannot read it: Permission denied"}, "absent", "SupplementaryGroups"),
        ({"usable": False, "error": "No such file", "accounting": "/tmp/a"}, "absent", "PrivateTmp"),
        ({"usable": False, "age": None}, "not been read to its end yet", "A large file"),
        ({"error": "No such file"}, "refresh fails", "Set accounting"),
        ({"skipped": {"rubbish": 9000}}, "9,000 cannot be used", "Check accounting"),
        ({"unreadable": {"/a.0": "Permission denied"}}, "/a.0 are left out", "rotated files"),
    ],
)
def test_doctor_names_the_fix(daemon, changes, text, fix):
    usage = usage_of(daemon) | {"accounting": "/opt/sge/accounting"}
    assert [finding.level for finding in check_usage({"usage": usage})] == ["ok"]
    *_, finding = check_usage({"usage": usage | changes})
    assert finding.level == "warning" and text in finding.text and fix in finding.fix


def test_doctor_sees_memory_that_is_not_per_slot():
    complexes = {"h_vmem": type("Complex", (), {"consumable": "JOB"})}
    assert "per_slot = false" in next(check_per_slot(policy_of("[usage]"), complexes)).fix
    assert not list(check_per_slot(policy_of("[usage]\nper_slot = false"), complexes))
