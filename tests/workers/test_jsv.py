"""An old JSV that misbehaves, in the real daemon."""

import pytest

from jsvd.policy.errors import PolicyError
from jsvd.policy.load import load_policy
from jsvd.rules import BUILTINS
from tests.rig.common import wait_for
from tests.rig.daemon import write_files
from tests.rig.policy import decide
from tests.workers.unruly import pool_of, wait_for_pool

POLICY = '[[rule]]\nname = "old"\nuse = "jsv"\nwith.command = "{}"\n'
JSV = """#!/bin/bash
accept() { echo RESULT STATE ACCEPT; }
while read -r command name value; do
  case "$command $name" in
    "START ") echo SEND ENV; echo STARTED;;
    "PARAM N") deed=$value;;
    "ENV ADD") token=${value#* };;
    "QUIT ") touch quit; exit;;
    "BEGIN ") case $deed in
      silent) ;;
      twice) echo RESULT STATE REJECT first; accept;;
      dies) exit 4;;
      chats) echo hello; accept;;
      babbles) yes LOG INFO again;;
      harms) echo PARAM USER mallory; accept;;
      leaves) echo RESULT STATE REJECT goodbye; exit;;
      lingers) echo RESULT STATE REJECT goodbye; sleep 600;;
      warns) echo "Use of uninitialized value" >&2; echo LOG WARNING careful; accept;;
      waits) echo PARAM N changed; echo RESULT STATE REJECT_WAIT;;
      blabs) echo "$token" >&2; echo "LOG INFO $token"; echo "RESULT STATE REJECT not $token";;
      blurts) printf '%190s%s\\n' x "$token";;
      *) echo PARAM A "$deed"; echo RESULT STATE CORRECT;;
    esac;;
  esac
done
"""


@pytest.fixture
def daemon(shared_daemon):
    write_files(shared_daemon.directory, {"old.sh": JSV})
    shared_daemon.load(POLICY.format("script:./old.sh"))
    (shared_daemon.directory / "log").write_text("")
    return shared_daemon


def serves_the_next_jobs(daemon):
    return all(daemon.verify(N=f"j{index}").lines == [f"PARAM A j{index}"] for index in range(6))


@pytest.mark.parametrize(
    ("deed", "cause"),
    [
        ("silent", "it gave no answer in 1 s: is it slow, or does every path end in jsv_accept"),
        ("dies", "it ended with exit status 4"),
        ("chats", "it sent a line that is not of the protocol, or is out of turn: hello"),
        ("babbles", "it sent far more than one job can need"),
        ("harms", "USER cannot be changed"),
    ],
)
def test_a_fault_is_an_error_of_the_rule_for_that_job_alone(daemon, deed, cause):
    reply = daemon.verify(N=deed)
    assert reply.state == "REJECT_WAIT"
    assert ("try again" in reply.text) == (deed == "silent")  # the others would fail on every try
    daemon.wait_for_log(f"rule old failed: {cause}")
    assert serves_the_next_jobs(daemon)
    wait_for_pool(daemon, idle=4)


def test_the_first_of_two_verdicts_stands_and_the_administrator_is_warned(daemon):
    assert daemon.verify(N="twice")[:2] == ("REJECT", "first")
    daemon.wait_for_log("rule old: it gave a second verdict")
    assert serves_the_next_jobs(daemon) and pool_of(daemon)["restarts"] == 0


@pytest.mark.parametrize("deed", ["leaves", "lingers"])
def test_a_verdict_stands_if_the_jsv_then_ends_or_hangs(daemon, deed):
    assert daemon.verify(N=deed)[:2] == ("REJECT", "goodbye")
    assert serves_the_next_jobs(daemon)
    wait_for_pool(daemon, idle=4, restarts=1)


def test_stderr_goes_to_the_log_and_a_log_line_is_a_note(daemon):
    assert daemon.verify(N="warns") == ("ACCEPT", "", ["LOG INFO careful"])
    daemon.wait_for_log("rule old printed: Use of uninitialized value")
    assert pool_of(daemon)["restarts"] == 0


def test_reject_wait_defers_with_words_and_without_the_edits(daemon):
    reply = daemon.verify(N="waits")
    assert (reply.state, reply.lines) == ("REJECT_WAIT", []) and "try again" in reply.text


def test_a_job_larger_than_a_pipe_is_carried(daemon):
    env = {f"V{index}": "x" * 1000 for index in range(200)}
    assert daemon.verify(N="large", env=env).lines == ["PARAM A large"]


def test_values_of_variables_reach_no_log(daemon):
    env = {"TOKEN": "hunter2  and  the  rest"}
    assert daemon.verify(N="blabs", env=env).lines == ["LOG INFO (hidden)"]
    daemon.verify(N="blurts", env=env)
    for text in ("printed: (hidden)", "rejected: not (hidden)", "not of the protocol"):
        daemon.wait_for_log(text)
    assert "hunter2" not in daemon.log


def test_a_retired_jsv_is_told_to_quit(daemon):
    write_files(daemon.directory, {"old.sh": JSV.replace("touch quit", "touch told")})
    daemon.load(POLICY.format("old.sh"))
    daemon.load("")
    wait_for((daemon.directory / "told").exists)


def test_a_jsv_that_ends_at_once_is_not_restarted_in_a_tight_loop(daemon):
    write_files(daemon.directory, {"old.sh": "read start; date +%s.%N >>starts; echo STARTED"})
    daemon.load("daemon.workers = 1\n" + POLICY.format("old.sh"))
    wait_for(lambda: pool_of(daemon)["restarts"] >= 3)
    starts = list(map(float, (daemon.directory / "starts").read_text().split()))
    assert starts[2] - starts[0] >= 0.4


def test_it_gets_its_arguments_and_the_policys_cell(scratch):
    policy = 'cluster = { root = "/opt/ge", cell = "two", port = 7000 }\n' + POLICY.format("old.sh 'a b'")
    jsv = JSV.replace('echo PARAM A "$deed"', 'echo "LOG INFO $1:$SGE_ROOT:$SGE_CELL:$SGE_QMASTER_PORT"')
    write_files(scratch, {"policy.toml": policy, "old.sh": jsv})
    assert decide(load_policy(scratch / "policy.toml", BUILTINS)).notes == ["a b:/opt/ge:two:7000"]


@pytest.mark.parametrize(
    ("command", "script", "cause"),
    [
        ("/opt/absent.pl", "", "there is no command /opt/absent.pl"),
        ("plain.txt", "", "chmod +x"),
        ("script:sgeadmin@/bin/true", "", "remove sgeadmin@"),
        ("old.sh", JSV.replace("\n", "\r\n"), "run dos2unix"),
        ("old.sh", "#!/opt/absent/perl\n", "Check its first line: #!/opt/absent/perl"),
        ("old.sh", "#!/usr/bin/perl\nuse JSV;\n", "Can't locate JSV.pm"),
        ("old.sh", "echo Welcome; cat", "not of the protocol, or is out of turn: Welcome"),
    ],
)
def test_a_jsv_that_cannot_start_is_a_load_error(scratch, command, script, cause):
    write_files(scratch, {"policy.toml": POLICY.format(command), "old.sh": script})
    (scratch / "plain.txt").touch()
    with pytest.raises(PolicyError) as caught:
        decide(load_policy(scratch / "policy.toml", BUILTINS))
    (mistake,) = caught.value.mistakes
    assert mistake.rule == "old" and cause in mistake.message
