"""The manual's commands and the shipped units, on a throwaway host with a real systemd and a real cell.

jsvd is in a virtual environment here. tests/deploy/ installs the packages.
"""

import contextlib
import itertools
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.rig.common import wait_for
from tests.rig.engine import ENGINE
from tests.rig.operator import (
    PACKAGE_SECTIONS,
    POLICY,
    SITE,
    USERS,
    Traffic,
    manual,
    put,
    revision,
    shims,
    start_shims,
    status,
    submit,
)
from tests.rig.prometheus import DEPLOY
from tests.rig.systemd import CHECKOUT, running_host

SHIM = "/opt/jsvd/bin/jsvshim"
SECTIONS = {
    "install": (
        "Install in a virtual environment",
        "Write the files",
        "Start the service",
        "Connect Grid Engine",
    ),
    "later": ("Submit hosts", "Change the policy", "Restart", "Drain", "Doctor", "The sandbox"),
    "upgrading": (
        "Upgrade a virtual environment",
        "Start the new shim",
        "Compare the units",
        "Go back to an older virtual environment",
    ),
}


def follow(host, heading, meanwhile=None):
    """pip needs this machine's network, and all else the host's. `meanwhile` encloses what follows pip."""
    commands = manual()[heading].replace("/usr/bin/", "/opt/jsvd/bin/")  # as the manual says to read them
    if heading in SECTIONS["install"]:  # under the name of the version that the manual upgrades from
        commands = commands.replace("/opt/jsvd-0.2.0", "/opt/jsvd-0.1.0")
    before, pip, after = re.fullmatch(r"(?s)(?:(.*?)(\S*/pip [^\n]*))?(.*)", commands).groups("")

    def run(commands, online=False):
        script = f"cd {CHECKOUT}\n{commands}"
        return host.must("bash", "-ec", script, env={"EDITOR": "/srv/editor"}, online=online)

    run(before)
    run(pip, online=True)
    with meanwhile or contextlib.nullcontext():
        return run(after)


@pytest.fixture(scope="module")
def installed():
    with running_host() as host:
        host.set_up_editor(SHIM)
        host.must("groupadd", "hpcadmin")
        for user in USERS:
            host.must("useradd", "-M", *["-G", "hpcadmin"] * (user == "ann"), user)
        host.printed = "".join(follow(host, heading) for heading in SECTIONS["install"])
        host.starter = host.path(POLICY).read_text()
        yield host


@pytest.fixture
def host(installed):
    yield installed
    installed.write(POLICY, installed.starter)
    installed.must("systemctl", "start", "jsvd")
    installed.must("jsvd", "reload")
    installed.clear()


def test_every_command_in_the_manual_is_run_here():
    assert sorted(manual()) == sorted(itertools.chain(*SECTIONS.values(), PACKAGE_SECTIONS))


def test_the_manual_leads_from_a_fresh_host_to_a_working_jsv(host):
    assert "0 errors, 1 warning." in host.printed
    for line in manual()["Start the service"].splitlines():
        assert f"\n  {line}\n" in host.printed
    assert f"jsv_url {SHIM}\n" in host.printed
    before = status(host)["submissions"]
    job = host.submit("-l", "h_rt=999:0:0", "-b", "y", "true", user="bob")
    assert status(host)["submissions"] == before + 1
    wait_for(lambda: f"job {job} of bob: audit: the policy would reject" in host.journal)
    host.write(POLICY, host.starter.replace('mode = "audit"', 'mode = "enforce"'))
    host.must("systemctl", "reload", "jsvd")
    assert "168 hours at most" in host.qsub("-l", "h_rt=999:0:0", "-b", "y", "true", user="bob").stderr
    assert host.must("systemctl", "is-enabled", "jsvd.socket", "jsvd.service").split() == ["enabled"] * 2


@pytest.mark.parametrize("heading", SECTIONS["later"])
def test_the_manuals_everyday_commands_work(host, heading):
    follow(host, heading)
    assert submit(host).returncode == 0
    if heading == "The sandbox":
        put(
            host, '[[rule]]\nuse = "site.py:f"', "def f(job, rule):\n    open('/var/log/site-jsv/log', 'w')\n"
        )
        host.must("jsvd", "reload")
        assert submit(host).returncode == 0 and host.path("/var/log/site-jsv/log").exists()


SANDBOXED = """
[lookup.queues]
command = ["qconf", "-sql"]
format = "lines"
[lookup.words]
file = "/home/shared/words.txt"
[[rule]]
set.ac.facts = "{join(groups, '+')}/{join(lookup.queues, '+')}/{join(lookup.words, '+')}"
[[rule]]
use = "site.py:look_round"
timeout = "2s"
[[rule]]
use = "jsv"
timeout = "2s"
with.command = ["old.sh"]
[[rule]]
use = "can-run"
"""
LOOK_ROUND = """
import os, socket
def look_round(job, rule):
    places = ("/var/lib/jsvd", "/tmp", "/home/shared", "/srv/open")
    job.ac["writable"] = "+".join(place for place in places if os.access(place, os.W_OK))
    job.ac["sees_tmp"] = str(os.path.exists("/tmp/outside"))
    job.ac["address"] = socket.getaddrinfo("localhost", 0, socket.AF_INET)[0][4][0]
    job.ac["inherited"] = str(any(key.startswith(("NOTIFY", "LISTEN", "WATCHDOG")) for key in os.environ))
"""
OLD_JSV = """#!/bin/sh
while read -r word rest; do
  case $word in
    START) echo STARTED ;;
    BEGIN) echo "PARAM A $(id -un)"; echo "RESULT STATE CORRECT" ;;
    QUIT) exit ;;
  esac
done
"""


def test_lookups_groups_qconf_workers_and_the_history_work_in_the_sandbox(host):
    host.must("install", "-d", "-m", "777", "/home/shared", "/srv/open")
    for name, text in {
        "/home/shared/words.txt": "a\nb\n",
        "/etc/jsvd/old.sh": OLD_JSV,
        "/tmp/outside": "",
    }.items():
        host.write(name, text)
    put(host, SANDBOXED, LOOK_ROUND)
    host.must("systemctl", "reload", "jsvd")
    wait_for(lambda: status(host)["cluster"]["usable"], "a snapshot")
    number = host.submit("-b", "y", "true", user="ann")
    job = host.show(number)
    assert dict(pair.split("=") for pair in job["context"].split(",")) == {
        "facts": "ann+hpcadmin/all.q/a+b",
        "writable": "/var/lib/jsvd+/tmp",
        "sees_tmp": "False",
        "address": "127.0.0.1",
        "inherited": "False",
    }
    assert job["account"] == "jsvd"
    assert "smp" in host.qsub("-pe", "smp", "500", "-b", "y", "true", user="ann").stderr
    kernel = host.path(f"/proc/{host.unit('MainPID')}/status").read_text()
    assert {"Seccomp:\t2", "NoNewPrivs:\t1", "CapBnd:\t0000000000000000"} <= set(kernel.splitlines())
    wait_for(lambda: "ann" in host.run("jsvd", "why", number).stdout, "the job's history")
    assert status(host)["history"]["error"] is None


def test_a_broken_policy_fails_systemctl_reload_and_the_service_goes_on(host):
    pid = host.unit("MainPID")
    host.write(POLICY, '[[rule]]\nwhen = "slotz > 1"\nreject = "No."')
    assert host.run("systemctl", "reload", "jsvd").returncode
    wait_for(lambda: "Did you mean slots?" in host.journal)
    assert (host.unit("ActiveState"), host.unit("MainPID")) == ("active", pid)
    assert submit(host).returncode == 0


@pytest.mark.parametrize("command", [("reload",), ("drain", "on"), ("drain", "off")])
def test_an_unprivileged_user_cannot_control_the_service(host, command):
    before = status(host)
    done = host.run("jsvd", *command, user="bob")
    assert done.returncode == 1 and "Only root" in done.stderr
    assert status(host) | {"history": None} == before | {"history": None}


def test_doctor_run_by_a_user_says_what_it_could_not_check(host):
    assert "Not checked as sgeadmin" in host.must("jsvd", "doctor", user="bob")
    assert "0 errors, 1 warning." in host.must("jsvd", "doctor", user="sgeadmin")


def test_a_drain_survives_a_restart_and_spares_its_group(host):
    host.must("jsvd", "drain", "on", "--message", "100% closed", "--except-group", "hpcadmin")
    try:
        host.must("systemctl", "restart", "jsvd")
        assert "100% closed. Please try again later." in submit(host).stderr
        assert submit(host, user="ann").returncode == 0
    finally:
        host.must("jsvd", "drain", "off")
    assert submit(host).returncode == 0


def test_the_socket_outlives_the_service_and_a_job_starts_it_again(host):
    socket = host.path("/run/jsvd/jsvd.sock").stat().st_ino
    host.must("systemctl", "stop", "jsvd.service")
    assert host.unit("Result") == "success"
    assert "Another jsvd" in host.run("jsvd", "serve", "--metrics", "off").stderr
    host.must("systemctl", "stop", "jsvd.service")
    assert host.qsub("-jsv", SHIM, "-b", "y", "true", user="bob").returncode == 0
    assert host.path("/run/jsvd/jsvd.sock").stat().st_ino == socket


def test_a_restart_lets_a_worker_finish_its_job(host):
    site = "import time\ndef f(job, rule):\n    print('judging', job.name)\n    time.sleep(1)\n"
    put(host, '[daemon]\nworkers = 1\n[[rule]]\nuse = "site.py:f"\ntimeout = "2s"', site)
    host.must("jsvd", "reload")
    with ThreadPoolExecutor() as pool:
        job = pool.submit(submit, host, "slow")
        wait_for(lambda: "judging slow" in host.journal)
        host.must("systemctl", "restart", "jsvd")
    assert job.result().returncode == 0 and host.journal.count("judging slow") == 1


def test_the_watchdog_replaces_a_daemon_that_hangs_and_only_that(host):
    dropin = "/etc/systemd/system/jsvd.service.d/watchdog.conf"
    assert host.unit("WatchdogUSec") == "10s"
    host.write(dropin, "[Service]\nWatchdogSec=2\n")
    host.must("sh", "-ec", "systemctl daemon-reload; systemctl restart jsvd")
    try:
        pid, started = host.unit("MainPID"), int(host.unit("ActiveEnterTimestampMonotonic"))
        wait_for(lambda: int(host.unit("WatchdogTimestampMonotonic")) > started + 3e6, "3 s of pings")
        assert host.unit("MainPID") == pid
        host.must("kill", "-STOP", pid)
        wait_for(lambda: host.unit("MainPID") not in (pid, "0"), "a new daemon")
        assert submit(host).returncode == 0
        assert "Watchdog timeout" in host.journal and "most recent call first" in host.journal
    finally:
        host.must("sh", "-ec", f"rm {dropin}; systemctl daemon-reload; systemctl restart jsvd")


@pytest.mark.parametrize("broken", [("[[rule", ""), (revision(0)[0], "import missing")])
def test_a_start_from_a_broken_policy_holds_no_job_and_heals_by_itself(host, broken):
    host.must("rm", "-r", "/var/lib/jsvd/revisions")
    put(host, *broken)
    assert host.run("systemctl", "restart", "jsvd").returncode
    done = submit(host)
    assert done.returncode and "closed the connection" in done.stderr
    host.write(POLICY, host.starter)
    wait_for(lambda: host.unit("ActiveState") == "active", "the service to start")
    assert submit(host).returncode == 0


def raised_alerts(host):
    """The shipped alerts whose conditions hold, in a real Prometheus on the host."""
    fetch = "import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())"
    done = host.run("python3", "-c", fetch, "http://127.0.0.1:9090/api/v1/alerts")
    alerts = json.loads(done.stdout)["data"]["alerts"] if done.returncode == 0 else []
    return [alert["labels"]["alertname"] for alert in alerts]


def test_a_restart_with_a_broken_policy_loses_no_job_and_everything_says_so(host):
    with Traffic(host).running() as traffic:
        put(host, revision(1)[0] + "[[", revision(1)[1])
        host.must("systemctl", "restart", "jsvd")
        traffic.pass_some()
    assert "does not load, so jsvd starts from revision" in host.journal
    assert "started from the last one in force" in host.must("jsvd", "status")
    doctor = host.run("jsvd", "doctor")
    assert doctor.returncode == 1 and "it started from the last one in force" in doctor.stdout
    scrape = (DEPLOY / "scrape.yml").read_text().replace("15s", "500ms")
    host.write("/srv/watch/prometheus.yml", f"global: {{evaluation_interval: 500ms}}\n{scrape}")
    host.write("/srv/watch/alerts.yml", (DEPLOY / "alerts.yml").read_text())
    options = "--config.file=prometheus.yml --storage.tsdb.path=data --web.listen-address=127.0.0.1:9090"
    pid = host.must("sh", "-c", f"cd /srv/watch; prometheus {options} >log 2>&1 & echo $!").strip()
    try:
        wait_for(lambda: "JsvdReloadFailed" in raised_alerts(host), "the alert", 60)
    finally:
        host.must("kill", pid)


def test_a_rollback_loses_no_job_and_survives_a_kill(host):
    with Traffic(host).running() as traffic:
        traffic.good.append(1)
        put(host, *revision(1))
        host.must("jsvd", "reload")
        traffic.pass_some()
        host.must("jsvd", "policy", "rollback")
        traffic.pass_some()
        host.must("kill", "-9", pid := host.unit("MainPID"))
        traffic.pass_some()
    assert host.unit("MainPID") not in (pid, "0") and status(host)["rolled_back"]
    context = host.show(host.submit("-b", "y", "true", user="bob"))["context"]
    assert {"policy=0", "module=0"} <= set(context.split(","))
    assert (host.path(POLICY).read_text(), host.path(SITE).read_text()) == revision(1)
    assert "Only root" in host.run("jsvd", "policy", "log", user="bob").stderr
    assert host.run("ls", "/var/lib/jsvd/revisions", user="bob").returncode


def test_a_broken_installation_closes_the_socket_and_a_restart_mends_it(host):
    host.must("mv", "/opt/jsvd", "/opt/away")
    try:
        host.run("systemctl", "restart", "jsvd")
        wait_for(lambda: host.unit("ActiveState") == "failed", "systemd to give up")
    finally:
        host.must("mv", "/opt/away", "/opt/jsvd")
    host.must("sh", "-ec", "systemctl reset-failed; systemctl restart jsvd")
    assert submit(host).returncode == 0


def test_a_taken_metrics_port_stops_no_job(host):
    squat = "import socket; s = socket.create_server(('127.0.0.1', 9842)); open('/tmp/held', 'w'); s.accept()"
    host.must("systemctl", "stop", "jsvd.service")
    pid = host.must("sh", "-c", 'python3 -c "$0" >/dev/null 2>&1 & echo $!', squat).strip()
    wait_for(host.path("/tmp/held").exists)
    assert submit(host).returncode == 0
    assert "Address already in use" in host.must("jsvd", "status")
    assert "Free that port" in host.must("jsvd", "doctor")
    host.must("kill", pid)
    wait_for(lambda: status(host)["metrics_error"] is None, "the metrics")
    fetch = "import urllib.request as u; print(u.urlopen('http://127.0.0.1:9842/metrics').read().decode())"
    assert "process_start_time_seconds" in host.must("python3", "-c", fetch)


def test_twenty_reloads_and_five_restarts_lose_no_job_and_mix_no_verdict(host):
    with Traffic(host).running() as traffic:
        for number in range(1, 21):
            policy, site = revision(number)
            broken = {3: (f"{policy}[[", site), 7: (policy, "import missing"), 9: (policy, "exit(3)")}.get(
                number % 10
            )
            traffic.good += [] if broken else [number]
            put(host, *(broken or (policy, site)))
            done = host.run(*(("systemctl", "reload", "jsvd") if number % 3 else ("jsvd", "reload")))
            assert bool(done.returncode) == bool(broken), done.stderr
            traffic.in_force = traffic.good[-1]
            traffic.pass_some()
            if number % 4 == 0:
                pid = host.unit("MainPID")
                host.must(*(("kill", "-9", pid) if number == 12 else ("systemctl", "restart", "jsvd")))
                traffic.pass_some()
                assert host.unit("MainPID") not in (pid, "0")


def test_an_upgrade_and_going_back_lose_no_job(host):
    def daemon():
        return host.path(f"/proc/{host.unit('MainPID')}/cmdline").read_text().partition("/bin/")[0]

    follow(host, "Upgrade a virtual environment", Traffic(host).running())
    assert (daemon(), shims(host)) == ("/opt/jsvd-0.2.0", ["/opt/jsvd-0.1.0/bin/jsvshim"] * ENGINE.shims)
    follow(host, "Start the new shim")
    start_shims(host, "/opt/jsvd-0.2.0/bin/jsvshim")
    follow(host, "Compare the units")
    follow(host, "Go back to an older virtual environment", Traffic(host).running())
    assert daemon() == "/opt/jsvd-0.1.0"
