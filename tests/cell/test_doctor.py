"""Each finding of `jsvd doctor`, provoked on a real cell whose qmaster runs as sgeadmin.

Those that need systemd, or a doctor that is not root, are in test_operating.py.
"""

import json
import os
import re
import shutil

import pytest
from click.testing import CliRunner

from jsvd.cli import main
from jsvd.job.fields import FIELDS
from tests.rig.cell import running_cell
from tests.rig.common import wait_for
from tests.rig.daemon import running_daemon
from tests.rig.engine import ENGINE
from tests.rig.qalter import recorded_changes

# 9.2 comes with one more complex than the others.
RESOURCES = "[resources]\n" + 'devices = { type = "string", shortcut = "devs" }\n' * (
    ENGINE.name == "ocs-9.2"
)
HEAD = RESOURCES + 'gpu = { type = "int", shortcut = "g" }\n'
RULE = """
[[rule]]
name = "gpus"
when = "l.gpu > 0 and pe == 'smp'"
set.queues = "all.q@localhost,a*"
default.name = "unnamed"
"""
HEALTHY = HEAD + RULE
PYTHON = f"""
[daemon]
engine = "{ENGINE.name}"
workers = 1
[[rule]]
name = "own"
use = "site.py:f"
timeout = "2s"
"""
SITE = "import os\ndef f(job, rule):\n    job.name == 'die' and os._exit(1)\n"
STOCK_MOD = "ac,h,i,e,o,j,M,N,p,w"


class Site:
    def __init__(self, cell, daemon):
        self.cell, self.daemon = cell, daemon

    def mend(self):
        self.daemon.directory.chmod(0o755)
        self.daemon.socket.chmod(0o666)
        self.shim()
        self.daemon.load(HEALTHY)
        self.cell.configure(jsv_url=self.daemon.shim, jsv_allowed_mod=STOCK_MOD, qmaster_params="none")

    def shim(self, **settings):
        lines = (f"{key} = {value}\n" for key, value in ({"socket": self.daemon.socket} | settings).items())
        self.daemon.shim.with_suffix(".conf").write_text("".join(lines))
        self.daemon.shim.with_suffix(".conf").chmod(0o644)
        self.daemon.shim.chmod(0o755)

    def findings(self, *args):
        """All but the `ok` ones, each as `level check: text Fix: fix`."""
        done = self.daemon.command("doctor", "--json", *args)
        report = json.loads(done.stdout)
        found = [one for one in report["findings"] if one["level"] != "ok"]
        assert all(one["fix"] for one in found)
        assert done.returncode == any(one["level"] == "error" for one in found) == (not report["ok"])
        return ["{level} {check}: {text} Fix: {fix}".format(**one) for one in found]

    def expect(self, *expected, args=()):
        """Exactly these findings, each given as its start and other parts, joined by ` ~ `."""
        found = self.findings(*args)
        assert len(found) == len(expected), found
        for finding, parts in zip(found, (one.split(" ~ ") for one in expected), strict=True):
            assert finding.startswith(parts[0]) and all(part in finding for part in parts), finding

    def submit(self, *args):
        return self.cell.qsub(*args, "job.sh", user="nobody")


@pytest.fixture(scope="module")
def shared():
    with running_cell("sgeadmin") as cell:
        cell.add_complexes("gpu g INT <= YES YES 0 0", "hidden hid INT <= NO NO 0 0")
        # With this, doctor does not time the host's wake-ups, which depend on the moment.
        os.sched_setaffinity(cell.pid, {min(os.sched_getaffinity(0))})
        with running_daemon(HEALTHY, {"site.py": SITE}, cell) as daemon:
            yield Site(cell, daemon)


@pytest.fixture
def site(shared):
    yield shared
    shared.mend()


def test_a_healthy_chain_passes_every_check_and_no_job_is_submitted(site):
    before = site.daemon.status()["submissions"]
    done = site.daemon.command("doctor")
    *lines, _, total = done.stdout.splitlines()
    checks = "daemon policy cluster jsv_url shim socket trust deadlines resources queues pes qalter"
    if ENGINE.is_one_of("ocs-9.1", "ocs-9.2"):
        checks += " qalter"  # of -par
    assert [line.split()[:2] for line in lines] == [["ok", check] for check in checks.split()]
    assert (done.returncode, total) == (0, "0 errors, 0 warnings.")
    assert site.daemon.status()["submissions"] == before and site.submit().returncode == 0


def test_a_daemon_that_is_down(site):
    site.daemon.stop()
    try:
        site.expect("error daemon: Cannot reach ~ systemctl start jsvd")
        assert "\n                  Fix: Start it" in site.daemon.command("doctor").stdout
    finally:
        site.daemon.start()


def test_a_drain_audit_mode_and_a_policy_not_in_force(site):
    site.daemon.command("drain", "on")
    site.daemon.policy.write_text(f'mode = "audit"\n{HEALTHY}')
    try:
        site.expect(
            "warning daemon ~ drain off", "warning policy ~ jsvd reload", "warning policy ~ audit mode"
        )
    finally:
        site.daemon.command("drain", "off")


def test_a_broken_policy_and_a_failed_reload(site):
    site.daemon.policy.write_text(HEALTHY.replace("l.gpu", "l.gpus"))
    site.daemon.command("reload")
    site.expect("error daemon ~ last reload failed", "error policy ~ Did you mean gpu?")


def test_a_policy_that_loads_with_a_warning(site):
    site.daemon.load(HEALTHY + 'timeout = "1s"')
    site.expect('warning policy ~ rule "gpus", timeout: this has no effect')


def test_the_engine_is_known_with_or_without_its_version(site):
    for name in (ENGINE.name, ENGINE.family):
        site.daemon.load(f'{HEALTHY}[daemon]\nengine = "{name}"')
        done = site.daemon.command("doctor")
        assert f'engine = "{name}", and this is {ENGINE.name}.' in done.stdout
        assert done.stdout.endswith("0 errors, 0 warnings.\n")


def test_a_policy_that_is_not_the_daemons(site):
    site.expect(f"error policy ~ jsvd doctor -c {site.daemon.policy}", args=("-c", "/nonexistent"))


def test_lookups_that_fail(site):
    (words := site.daemon.directory / "words.txt").write_text("a\n")
    site.daemon.load(HEALTHY + '[lookup.never]\nfile = "none.txt"\n[lookup.once]\nfile = "words.txt"\n')
    words.unlink()
    site.daemon.command("reload")
    site.expect("error daemon ~ never never loaded ~ No such file", "warning daemon ~ once ~ refresh fails")


def test_a_lookup_that_is_too_old(site):
    (words := site.daemon.directory / "words.txt").write_text("a\n")
    site.daemon.load(HEALTHY + '[lookup.old]\nfile = "words.txt"\nrefresh = "0.1s"\nmax_age = "0.2s"\n')
    words.unlink()
    wait_for(lambda: site.daemon.metric("jsvd_lookup_usable") == 0)
    site.expect("error daemon ~ old is too old ~ Check [lookup.old]")


def test_a_cell_that_cannot_be_read(site):
    site.daemon.load(HEALTHY + '[cluster]\ncell = "other"')
    site.expect("error daemon ~ cluster snapshot never loaded", "error cluster ~ no Grid Engine cell")


def test_a_worker_that_died_and_code_that_doctor_cannot_see_into(site):
    site.daemon.load(HEALTHY + PYTHON)
    assert site.submit("-N", "die").returncode
    site.expect("warning daemon ~ Workers of python replaced", 'warning qalter ~ "own"')


def test_a_failing_history(site):
    with running_daemon(HEALTHY, env=site.cell.env) as other:
        other.stop()
        shutil.rmtree(other.state_dir)
        (other.state_dir / "history.db").mkdir(parents=True)
        other.start()
        other.verify()
        wait_for(lambda: other.status()["history"]["error"])
        found = ("warning daemon ~ history is failing", "error socket ~ another daemon")
        site.expect(*found, args=("--socket", other.socket))


def test_a_jsv_url_that_names_no_shim(site):
    other = site.daemon.directory / "other.sh"
    other.write_text(f"#!/bin/sh\n[ $# = 0 ] || touch {site.cell.work}/run-by-doctor\n")
    other.chmod(0o755)
    for url, words in (("none", "asks no JSV"), (other, "is not jsvshim")):
        site.cell.configure(jsv_url=url)
        assert words in (first := site.findings()[0]) and first.startswith("error jsv_url")
        assert first.endswith("/bin/jsvshim")
    other.unlink()
    assert site.submit().returncode
    assert "No such file" in site.findings()[0] and not (site.cell.work / "run-by-doctor").exists()


def test_a_jsv_url_with_a_prefix_and_a_user_of_its_own(site):
    site.cell.configure(jsv_url=f"script:{site.daemon.shim}")
    site.expect()
    site.cell.configure(jsv_url=f"script:daemon@{site.daemon.shim}")
    site.expect('error trust ~ Add "daemon" to trusted_users')
    assert "If daemon runs qmaster" in wait_for(lambda: site.submit().stderr)


def test_an_admin_user_whom_this_host_does_not_know(site):
    bootstrap = site.cell.root / "default/common/bootstrap"
    bootstrap.write_text((text := bootstrap.read_text()).replace("sgeadmin", "nosuchuser"))
    try:
        site.expect("error shim ~ nosuchuser is unknown here")
    finally:
        bootstrap.write_text(text)


def test_a_shim_that_the_admin_user_cannot_run(site):
    site.daemon.directory.chmod(0o700)
    site.expect(f"error shim: sgeadmin cannot run ~ Permission denied ~ chmod a+x {site.daemon.directory}")


def test_shim_settings_with_a_mistake(site):
    site.shim(timeout_ms="soon")
    site.expect("error shim ~ defers every job ~ line 2")


def test_a_shim_that_is_closed_to_users_and_accepts_on_failure(site):
    site.shim(on_failure="accept")
    shutil.chown(settings := site.daemon.shim.with_suffix(".conf"), "sgeadmin")
    settings.chmod(0o600)
    site.expect(f"warning shim ~ closed to other users ~ chmod a+r {settings}", "warning shim ~ unchecked")


def test_a_socket_that_the_admin_user_cannot_reach(site):
    site.daemon.socket.chmod(0o600)
    site.expect(f"error socket: sgeadmin cannot reach ~ Permission denied ~ chmod a+w {site.daemon.socket}")
    site.shim(socket="/nonexistent/s")
    site.expect(f"error socket ~ No such file ~ Write socket = {site.daemon.socket}")


def test_an_admin_user_who_is_not_trusted(site):
    site.daemon.load(HEALTHY + "[daemon]\ntrusted_users = []")
    site.expect('error trust ~ Add "sgeadmin" to trusted_users')
    assert "If sgeadmin runs qmaster" in site.submit().stderr


def test_deadlines_that_do_not_nest(site):
    site.cell.configure(qmaster_params="MONITOR_TIME=0,JSV_TIMEOUT=3", jsv_allowed_mod="none")
    site.expect("error deadlines ~ waits 3 s ~ jsv_timeout, 3 s")
    site.cell.configure(qmaster_params="jsv_timeout=0:0:2")
    site.expect("error deadlines ~ waits 3 s ~ jsv_timeout, 2 s")
    site.cell.configure(qmaster_params="jsv_timeout=3")
    site.daemon.load(HEALTHY + PYTHON)
    site.shim(timeout_ms=2000)
    site.expect('warning deadlines: Rule "own" may take 2 s ~ only 1.6 s')


def test_names_that_the_cluster_lacks(site):
    rule = RULE.replace("l.gpu", "l.gpus").replace("smp", "smp2").replace("all.q", "al.q")
    other = "ocs" if ENGINE.family == "soge" else "soge"
    site.daemon.load(f'{HEAD}gpus = "int"\nspare = "int"\n{rule}[daemon]\nengine = "{other}"')
    site.expect(
        f'error engine ~ Write engine = "{ENGINE.name}"',
        'error resources ~ no resource gpus, named by rule "gpus". Did you mean gpu?',
        "warning resources ~ no resource spare.",
        "error queues ~ no queue al.q ~ Did you mean all.q?",
        "error pes ~ no PE smp2 ~ Did you mean smp?",
    )


@pytest.mark.parametrize(
    ("declared", "finding"),
    [
        ('gpu = "memory"', "error resources: gpu is memory in the policy, but INT"),
        ('gpu = "int"', "warning resources: The policy does not know g as gpu"),
        ("", "warning resources: gpu is not declared"),
    ],
)
def test_a_resource_that_is_declared_wrongly(site, declared, finding):
    site.daemon.load(RESOURCES + declared)
    site.expect(f'{finding} ~ write: gpu = {{ type = "int", shortcut = "g" }}')


def test_a_resource_that_no_job_may_ask_for(site):
    site.daemon.load(HEAD + 'hidden = { type = "int", shortcut = "hid" }\n[[rule]]\nset.l.hidden = 1')
    site.expect("warning resources: No job may ask for hidden")


def test_rules_that_qalter_undoes_and_the_fix_that_stops_it(site):
    site.daemon.load(
        HEAD
        + """
        [[rule]]
        name = "low"
        set.priority = -5
        [[rule]]
        let.odd = "any([part in name for part in ['x', 'y']])"
        note = "{account} {stdout}"
        [[rule]]
        name = "names"
        when = "let.odd"
        reject = "No."
        [[rule]]
        name = "week"
        when = "l.h_rt > '168:0:0'"
        reject = "No, {stderr}."
        """
    )
    site.expect(
        'warning qalter ~ "low" ~ change priority. ~ jsv_allowed_mod ac,h,i,e,o,j,M,w',
        'warning qalter ~ "names" ~ change name.',
    )
    job = site.submit().stdout.strip()
    assert site.cell.run("qalter", "-p", "-9", "-N", "x", job, user="nobody").returncode == 0
    site.cell.configure(jsv_allowed_mod="ac,h,i,e,o,j,M,w")
    site.expect()
    for option in (("-p", "-10"), ("-N", "y")):
        assert site.cell.run("qalter", *option, job, user="nobody").returncode


QALTER = {
    "A": "-A x",
    "a": "-a 209901010000",
    "ac": "-ac x=1",
    "ar": "-ar 1",
    "binding": "-binding linear:1",
    "c_interval": "-c 1:0:0",
    "c_occasion": "-c x",
    "ckpt": "-ckpt x",
    "cwd": "-wd /tmp",
    "dl": "-dl 209901010000",
    "e": "-e /tmp",
    "h": "-h u",
    "hold_jid": "-hold_jid 999",
    "hold_jid_ad": "-hold_jid_ad 999",
    "i": "-i /dev/null",
    "j": "-j y",
    "js": "-js 0",
    "l_hard": "-l h_rt=1",
    "l_soft": "-soft -l arch=x",
    "M": "-M a@b",
    "m": "-m b",
    "masterq": "-masterq all.q",
    "N": "-N x",
    "notify": "-notify",
    "o": "-o /tmp",
    "P": "-P x",
    "p": "-p -1",
    "pe_min": "-pe smp 2",
    "q_hard": "-q all.q",
    "q_soft": "-soft -q all.q",
    "R": "-R y",
    "r": "-r y",
    "S": "-S /bin/sh",
    "v": "-v X=1",
}


def test_the_words_of_jsv_allowed_mod_are_the_engines_own(site):
    assert QALTER.keys() == {word for field in FIELDS.values() for word in field.qalter.split()[-1:]}
    job = site.submit().stdout.strip()
    site.cell.configure(jsv_allowed_mod="w")
    options = dict(QALTER)
    if ENGINE.family == "ocs":
        options |= {f"global_{word}": options.pop(word) for word in ("l_hard", "l_soft", "q_hard", "q_soft")}
        options["master_q_hard"] = options.pop("masterq")
    if ENGINE.is_one_of("ocs-9.1", "ocs-9.2"):
        options["binding"] = "-bamount 1"
    said = {word: site.cell.run("qalter", *option.split(), job) for word, option in options.items()}
    said = {word: done.stdout + done.stderr for word, done in said.items()}
    assert {
        word: text for word, text in said.items() if word not in re.split(r"[\s,]+", text.rpartition(":")[2])
    } == {}


@pytest.mark.parametrize("setting", [STOCK_MOD, "NONE", "none"])
def test_only_none_stops_changes_to_arguments_and_the_task_limit(site, setting):
    site.daemon.load(HEAD + """[[rule]]\nwhen = "'-x' in args or task_limit > 9"\nreject = "No." """)
    job = site.submit("-t", "1-99").stdout.split(".")[0]
    site.cell.configure(jsv_allowed_mod=setting)
    changes = (("-tc", "50", job), (job, "--", "-x"))
    passed = [site.cell.run("qalter", *change, user="nobody").returncode == 0 for change in changes]
    if setting == "none":
        assert passed == [False, False]
        site.expect()
    else:
        assert passed == [True, True]
        site.expect("warning qalter ~ relies on args", "warning qalter ~ relies on task_limit ~ qalter -tc")


@pytest.mark.not_on("soge", reason="the recordings are of Open Cluster Scheduler")
def test_qalter_passes_what_it_was_recorded_to_pass(site):
    for row in recorded_changes(ENGINE.name):
        site.cell.configure(jsv_allowed_mod=row["jsv_allowed_mod"])
        job = site.submit("-h", "-t", "1-9", "-pe", "smp", "2").stdout.split(".")[0]
        done = site.cell.run("qalter", *row["qalter"].split(), job, user="nobody")
        assert done.returncode == row["rc"], (row, done)


def test_an_installation_without_its_shim_is_a_finding(site, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.argv", [str(tmp_path / "jsvd")])
    monkeypatch.setattr("sysconfig.get_path", lambda name: str(tmp_path))
    argv = ["doctor", "--json", "-c", site.daemon.policy, "--socket", site.daemon.socket]
    done = CliRunner(env=site.cell.env).invoke(main, list(map(str, argv)))
    last = json.loads(done.stdout)["findings"][-1]
    assert done.exit_code == 1 and "not installed" in last["text"] and "pip" in last["fix"]
