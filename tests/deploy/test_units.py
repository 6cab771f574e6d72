"""The units, as systemd's own tools check them."""

import re
import subprocess

import pytest

from jsvd.install.units import settings, shipped
from tests.rig.common import ROOT
from tests.rig.daemon import jsvd

pytestmark = pytest.mark.system


@pytest.fixture(params=["/etc/jsvd/policy.toml", '/srv/my "site" 100%/$HOME\\.toml'])
def units(scratch, request):
    done = jsvd("init", "--no-cluster", "--destdir", scratch, "-c", request.param)
    assert done.returncode == 0, done.stderr
    return scratch / "etc/systemd/system"


def analyze(*args):
    return subprocess.run(["systemd-analyze", *map(str, args)], capture_output=True, text=True)


def test_the_written_units_pass_verify_without_a_word(units):
    done = analyze("verify", "--recursive-errors=no", units / "jsvd.socket", units / "jsvd.service")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_the_service_is_exposed_by_2_5_at_most(units):
    for unit in (units / "jsvd.service", ROOT / "deploy/systemd/jsvd.service"):
        done = analyze("security", "--offline=true", "--threshold=25", unit)
        assert done.returncode == 0 and "Overall exposure level" in done.stdout, done.stdout + done.stderr


# What systemd 239 knows, as in Rocky Linux 8: each key with the values that it takes. Before you add one,
# find it in that version's manual.
ANY, FLAG, NUMBER, TIME = ".*", "yes|no", r"\d+", r"\d+(ms)?"
KNOWN_TO_239 = {
    **dict.fromkeys(["Description", "Requires", "After", "WantedBy", "Also", "Environment"], ANY),
    **dict.fromkeys(["SyslogIdentifier", "User", "StateDirectory", "RuntimeDirectory"], r"\w+"),
    **dict.fromkeys(["ExecStart", "ExecReload", "ListenStream"], "/.*"),
    **dict.fromkeys(["StartLimitIntervalSec", "RestartSec", "WatchdogSec", "TimeoutStopSec"], TIME),
    **dict.fromkeys(["StartLimitBurst", "LimitNOFILE", "LimitCORE", "Backlog"], NUMBER),
    **dict.fromkeys(["UMask", "StateDirectoryMode", "SocketMode", "DirectoryMode"], "0[0-7]{3}"),
    **dict.fromkeys(["RuntimeDirectoryPreserve", "NoNewPrivileges", "LockPersonality", "RemoveIPC"], FLAG),
    **dict.fromkeys(["PrivateDevices", "PrivateTmp", "ProtectControlGroups", "ProtectKernelModules"], FLAG),
    **dict.fromkeys(["ProtectKernelTunables", "RestrictNamespaces", "RestrictRealtime"], FLAG),
    "RestrictSUIDSGID": FLAG,  # from 242, and in Red Hat's 239
    "Type": "simple|forking|oneshot|notify",
    "Restart": "no|always|on-failure",
    "KillMode": "control-group|process|mixed",
    "CapabilityBoundingSet": "",
    "ProtectHome": "yes|no|read-only|tmpfs",
    "ProtectSystem": "yes|no|full|strict",
    "RestrictAddressFamilies": "(AF_(UNIX|INET|INET6|NETLINK) ?)+",
    "SystemCallArchitectures": "native",
    "SystemCallErrorNumber": "E[A-Z]+",
    "SystemCallFilter": "@system-service",
}
# It ignores these. Without OOMPolicy it does what `continue` asks for, and the others only harden.
NEWER = {"OOMPolicy=continue", "ProtectProc=invisible"}
NEWER |= {f"Protect{what}=yes" for what in ("Clock", "Hostname", "KernelLogs")}


def test_systemd_239_knows_every_setting_but_some_hardening():
    found = settings(shipped("jsvd.service") + shipped("jsvd.socket"))
    unknown = [(key, value) for key, value in found if not re.fullmatch(KNOWN_TO_239.get(key, "(?!)"), value)]
    assert {f"{key}={value}" for key, value in unknown} == NEWER
