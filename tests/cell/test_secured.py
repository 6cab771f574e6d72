"""docs/secured-cells.md on a cell with CSP: with its key, the sandboxed service reaches qmaster."""

import pytest

from tests.rig.common import ROOT, wait_for
from tests.rig.manual import fenced_blocks
from tests.rig.systemd import running_host

CA = "CSP_COUNTRY_CODE=DE CSP_STATE=S CSP_LOCATION=L CSP_ORGA=O CSP_ORGA_UNIT=U CSP_MAIL_ADDRESS=none"
# The shipped unit, with its user and its sandbox, but running the daemon's first question to qmaster.
ASK_QMASTER = """[Service]
Type=oneshot
Restart=no
WatchdogSec=0
ExecStart=
ExecStart=/bin/bash -c '. /srv/sge/env.sh && qconf -sconf'
"""


@pytest.mark.not_on("ocs", reason="CSP was tried only on Son of Grid Engine")
def test_the_user_jsvd_needs_a_key_and_no_change_to_the_sandbox():
    blocks = fenced_blocks((ROOT / "docs/secured-cells.md").read_text())
    make_key, strengthen = (text for language, text in blocks if language == "sh")
    (message,) = (text for language, text in blocks if language == "text")
    with running_host() as host:
        host.must("qconf", "-km")
        wait_for(lambda: host.run("pgrep", "sge_qmaster").returncode == 1, "qmaster to stop", 60)
        host.write("/srv/ca.conf", CA.replace(" ", "\n") + "\n")
        host.must("bash", "-ec", strengthen)
        host.must(host.root / "util/sgeCA/sge_ca", "-init", "-adminuser", "sgeadmin", "-auto", "/srv/ca.conf")
        host.must(
            "sed", "-i", "s/^security_mode.*/security_mode csp/", host.root / "default/common/bootstrap"
        )
        host.must("sge_qmaster")
        wait_for(lambda: host.run("qconf", "-sh").returncode == 0, "qmaster to start", 60)
        assert "CSP" in host.messages

        for name in ("jsvd.service", "jsvd.socket"):
            host.write(f"/etc/systemd/system/{name}", (ROOT / "deploy/systemd" / name).read_text())
        host.write("/etc/systemd/system/jsvd.service.d/ask.conf", ASK_QMASTER)
        host.must("systemd-sysusers", "/usr/src/jsvd/deploy/systemd/jsvd.sysusers")
        host.must("systemctl", "daemon-reload")
        assert host.run("systemctl", "start", "jsvd").returncode != 0
        wait_for(
            lambda: message.strip().replace("6444", str(host.port)) in host.journal, "the page's message"
        )

        host.must("bash", "-ec", make_key)
        host.must("systemctl", "start", "jsvd")
        assert (host.unit("User"), host.unit("ProtectSystem")) == ("jsvd", "strict")
