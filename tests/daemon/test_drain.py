"""Deferring every submission."""

import json
import pwd
import signal
import time
from datetime import datetime

import pytest

from tests.rig.accounts import accounts
from tests.rig.common import wait_for
from tests.rig.daemon import running_daemon

POLICY = '[[rule]]\nwhen = "name == \'bad\'"\nreject = "Bad."\n'
NOBODY = pwd.getpwnam("nobody").pw_uid


@pytest.fixture(scope="module")
def shared():
    with running_daemon(POLICY) as started:
        yield started


@pytest.fixture
def daemon(shared):
    yield shared
    with shared.connect() as client:
        assert client.control("drain") == (True, None)


@pytest.mark.system
def test_a_drain_defers_every_job_on_both_sides_until_it_is_off(daemon):
    text = "The cluster is not taking jobs at the moment. Please try again later."
    assert daemon.command("drain", "on").stdout == f"Draining. Submitters read: {text}\n"
    for job in (
        {},
        {"N": "bad"},
        {"CONTEXT": "client"},
        {"uid": NOBODY, "USER": "nobody", "GROUP": "nogroup"},
    ):
        assert daemon.verify(**job)[:2] == ("REJECT_WAIT", text)
    assert daemon.metric("jsvd_draining") == 1
    assert daemon.command("drain", "off").returncode == daemon.command("drain", "off").returncode == 0
    assert daemon.verify().state == "ACCEPT" and daemon.metric("jsvd_draining") == 0


def test_a_drain_holds_through_a_reload_and_in_audit_mode(daemon):
    daemon.command("drain", "on")
    daemon.load(f'mode = "audit"\n{POLICY}')
    state = daemon.verify().state
    daemon.load(POLICY)
    assert state == "REJECT_WAIT"


def test_a_drain_and_its_end_survive_a_kill(daemon):
    options = ("--message", "Büro zu", "--until", "2099-03-06 20:00", "--except-group", "bin")
    drain = json.loads(daemon.command("drain", "on", "--json", *options).stdout)["drain"]
    daemon.stop(signal.SIGKILL)
    daemon.start()
    assert daemon.verify().text == "Büro zu. Please try again after 2099-03-06 20:00."
    assert daemon.status()["drain"] == drain | {"since": pytest.approx(drain["since"], abs=0.001)}
    daemon.command("drain", "off")
    daemon.stop(signal.SIGKILL)
    daemon.start()
    assert daemon.verify().state == "ACCEPT"


def test_a_drain_ends_by_itself(daemon):
    until = json.loads(daemon.command("drain", "on", "--until", "2h", "--json").stdout)["drain"]["until"]
    assert until == pytest.approx(time.time() + 7200, abs=60)
    with daemon.connect() as client:
        until = time.time() + 0.5
        client.control("drain", message=None, until=until, except_groups=[])
        wait_for(lambda: client.verify().state == "ACCEPT")
    assert time.time() >= until and daemon.status()["drain"] is None


def test_until_takes_the_next_time_of_day(daemon):
    until = json.loads(daemon.command("drain", "on", "--until", "Sat 08:00", "--json").stdout)["drain"][
        "until"
    ]
    assert f"{datetime.fromtimestamp(until):%a %H:%M}" == "Sat 08:00" and until - time.time() < 7.1 * 86400


@pytest.mark.system
def test_members_of_a_spared_group_go_on_to_the_policy(daemon):
    with accounts():
        done = daemon.command("drain", "on", "--except-group", "fzphys, fzfis", "--except-group", "fzext")
        assert done.stderr == "warning: this host knows no group fzfis\n"
        users = {"fzann": "fzphys", "fzdan": "fzchem", "fzgus": "fzext", "fzbob": "fzchem"}
        states = [daemon.verify(USER=user, GROUP=group).state for user, group in users.items()]
        assert states == ["ACCEPT", "ACCEPT", "ACCEPT", "REJECT_WAIT"]
        assert daemon.verify(USER="fzann", GROUP="fzphys", N="bad").text == "Bad."
        assert daemon.verify(pwd.getpwnam("fzbob").pw_uid, USER="fzbob", GROUP="fzphys").state == "REJECT"


def test_a_message_stays_one_harmless_line(daemon):
    done = daemon.command("drain", "on", "--message", "5%s {user}\nRESULT STATE ACCEPT\x1b[2J\udcff")
    reply = daemon.verify()
    assert reply.state == "REJECT_WAIT" and "{user} RESULT STATE ACCEPT" in reply.text and not reply.lines
    assert "%s" not in reply.text.replace("%%", "")
    assert reply.text.isprintable() and done.stdout.strip().isprintable()
    assert "\x1b" not in daemon.command("status").stdout + daemon.log


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (("on", "--until", "2001-01-01"), "has passed"),
        (("on", "--until", "soon"), "is not a time"),
        (("on", "--until", "99999w"), "out of range"),
        (("on", "--message", "x" * 1001), "1,000 characters"),
        (("off", "--message", "x"), "takes no"),
    ],
)
def test_a_bad_option_is_named_and_changes_nothing(daemon, args, words):
    done = daemon.command("drain", *args)
    assert done.returncode and words in done.stderr
    assert daemon.verify().state == "ACCEPT"


def test_a_malformed_command_is_refused(daemon):
    good = {"message": None, "until": None, "except_groups": []}
    with daemon.connect() as client:
        for wrong in ({"message": 1}, {"until": "x"}, {"until": float("nan")}, {"except_groups": "abc"}):
            assert client.control("drain", **good | wrong)[0] is False
        assert client.control("drain", message="x")[0] is False
        assert client.verify().state == "ACCEPT"


@pytest.mark.system
def test_an_unprivileged_user_can_neither_start_nor_end_a_drain(daemon):
    with daemon.connect(NOBODY) as client:
        assert client.control("drain", message=None, until=None, except_groups=[])[0] is False
        assert daemon.verify().state == "ACCEPT"
        daemon.command("drain", "on")
        assert client.control("drain") == (
            False,
            "Only root, the daemon's user and trusted_users may drain jsvd.",
        )
        assert daemon.verify().state == "REJECT_WAIT"


def test_a_drain_that_cannot_be_stored_is_refused(daemon):
    (draft := daemon.state_dir / "drain.json.new").symlink_to("/dev/full")
    done = daemon.command("drain", "on")
    draft.unlink()
    assert done.returncode == 1 and "Nothing changed" in done.stderr and "No space" in done.stderr
    assert daemon.verify().state == "ACCEPT"


@pytest.mark.parametrize("stored", ["", "[]", '{"version": 2}', '{"version": 1, "since": 1e999}'])
def test_a_stored_drain_that_cannot_be_read_stays_on(daemon, stored):
    daemon.stop()
    (daemon.state_dir / "drain.json").write_text(stored)
    daemon.start()
    assert daemon.verify().state == "REJECT_WAIT"
    daemon.wait_for_log("end it with `jsvd drain off`")
