"""What a packaged `jsvd init` writes, and what the packages say when they are removed."""

import sys

import pytest
from click.testing import CliRunner

from jsvd.cli import main
from jsvd.cluster.cell import Cell
from jsvd.install import changeover, units
from jsvd.install.removal import removal_warnings

OLD = {
    "ExecStart": '"/opt/my jsvd/bin/jsvd" serve -c "/srv/100%% mine/jsvd.toml" --metrics off',
    "ExecReload": "/opt/jsvd/bin/jsvd reload --socket /run/jsvd/jsvd.sock",
    "Environment": '"SGE_ROOT=/srv/100%% grid" \\\n  SGE_CELL=big',
}


@pytest.fixture
def etc(tmp_path, monkeypatch):
    """Stands for /etc/systemd/system of a host with the package."""
    monkeypatch.setattr(sys, "prefix", "/usr/lib/jsvd/python3.11")
    monkeypatch.setattr(units, "LOCAL_UNITS", tmp_path / "system")
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in ("JSVD_POLICY", "JSVD_SOCKET", "SGE_QMASTER_PORT", "SGE_CELL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SGE_ROOT", "/srv/sge")
    units.LOCAL_UNITS.mkdir()
    return units.LOCAL_UNITS


def init(etc, *args):
    """What it printed, and the settings of each file but the policy and the shim's."""
    out = etc.with_name("out")
    done = CliRunner().invoke(main, ["init", "--no-cluster", "--destdir", str(out), *args])
    assert done.exit_code == 0, done.output
    files = [path for path in out.rglob("*") if path.is_file() and path.parent.name != "jsvd"]
    return done.output, {path.parent.name: units.settings_in(path) for path in files}


def test_a_package_gets_only_the_cell(etc):
    printed, written = init(etc)
    assert written == {"jsvd.service.d": [("Environment", "SGE_ROOT=/srv/sge SGE_CELL=default")]}
    assert "jsv_url /usr/bin/jsvshim" in printed and "sysusers" not in printed


def test_other_paths_replace_those_of_the_packages_units(etc):
    _, written = init(etc, "-c", "/srv/p.toml", "--socket", "/run/jsvd/other")
    assert written["jsvd.socket.d"] == [("ListenStream", ""), ("ListenStream", "/run/jsvd/other")]
    assert written["jsvd.service.d"][:4] == [
        *(("ExecStart", ""), ("ExecStart", "/usr/bin/jsvd serve -c /srv/p.toml")),
        *(("ExecReload", ""), ("ExecReload", "/usr/bin/jsvd reload --socket /run/jsvd/other")),
    ]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_an_earlier_installations_settings_are_carried_over_or_named(etc, newline):
    service = units.shipped("jsvd.service", **OLD, PrivateTmp="no")
    (etc / "jsvd.service").write_text(service, newline=newline)
    (etc / "jsvd.socket").write_text(units.shipped("jsvd.socket"))
    printed, written = init(etc)
    assert written.keys() == {"jsvd.service.d"} and "policy.toml" not in printed
    clear, start, (_, environment) = written["jsvd.service.d"]
    assert clear == ("ExecStart", "")
    assert start == ("ExecStart", '/usr/bin/jsvd serve -c "/srv/100%% mine/jsvd.toml" --metrics off')
    assert units.words(environment) == ["SGE_ROOT=/srv/100% grid", "SGE_CELL=big"]
    assert "has PrivateTmp=no" in printed and "lacks PrivateTmp=yes" in printed
    assert printed.count("unlike") == 2 and f"mv {etc}/jsvd.socket {etc}/jsvd.socket.old\n" in printed


def test_a_copy_of_the_packages_unit_or_a_mask_is_no_earlier_installation(etc):
    (etc / "jsvd.service").write_text(units.shipped("jsvd.service", PrivateTmp="no"))
    assert changeover.old_units() == []
    (etc / "jsvd.service").unlink()
    (etc / "jsvd.service").symlink_to("/dev/null")
    assert changeover.old_units() == []


def test_the_last_drop_in_names_the_services_cell(etc):
    (etc / "jsvd.service").write_text(units.shipped("jsvd.service", **OLD))
    (etc / "jsvd.service.d").mkdir()
    (etc / "jsvd.service.d/override.conf").write_text('Environment = SGE_CELL=last\nEnvironment="A=open\n')
    assert units.service_environment() == {"SGE_ROOT": "/srv/100% grid", "SGE_CELL": "last"}


def test_removal_warns_of_the_shim_by_any_name_and_of_no_other_jsv(cell, scratch, monkeypatch):
    for name, value in cell.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("jsvd.install.removal.PACKAGE_HOME", scratch / "package")
    (scratch / "package").mkdir()
    (scratch / "package/jsvshim").touch(0o755)
    (scratch / "link").symlink_to("package/jsvshim")
    requests = cell.root / "default/common/sge_request"
    requests.write_text(f"# -jsv {scratch}/link\n")
    cell.configure(jsv_url="/bin/true")
    assert removal_warnings(Cell()) == []
    cell.configure(jsv_url=f"script:root@{scratch}/link")
    requests.write_text(f"-cwd -jsv {scratch}/link\n")
    url, client = removal_warnings(Cell())
    assert url.startswith("jsv_url is still script:root@") and client.startswith(f"{requests} still names")
    cell.stop()
    assert removal_warnings(Cell())[0].startswith("could not read jsv_url")
    assert removal_warnings(Cell(root=str(scratch))) == []
