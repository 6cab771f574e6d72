"""What `make dist` builds, and both packages on a throwaway host. fresh_host.py goes further."""

import gzip
import json
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import click
import pytest

from jsvd.cli import main
from packager.elf import elf_files, unmet_needs
from packager.wheels import PYTHONS
from tests.rig.common import ROOT, open_directory
from tests.rig.operator import POLICY, USERS, Traffic, manual, shims, start_shims, status, submit
from tests.rig.systemd import running_host

pytestmark = pytest.mark.system
SHIM = "/usr/bin/jsvshim"


def run(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Built:
    def __init__(self, directory):
        run(sys.executable, "-m", "packager", directory, cwd=ROOT, umask=0o077)
        (self.wheel,), (self.deb,), (self.rpm,) = (
            directory.glob(f"*.{end}") for end in ("whl", "deb", "rpm")
        )
        self.root = directory / "root"
        run("dpkg-deb", "--extract", self.deb, self.root)
        self.version = re.search(r'VERSION "(.*)"', (ROOT / "jsvshim/version.h").read_text())[1]

    def query_rpm(self, *options):
        return run("rpm", "--dbpath", self.root.with_name("rpmdb"), "-qp", *options, self.rpm)


@pytest.fixture(scope="module")
def built():
    with open_directory() as directory:
        yield Built(directory)


def test_everything_has_the_one_version(built):
    shim = run(built.root / "usr/lib/jsvd/jsvshim.dist", "--version").split()[1]
    deb = run("dpkg-deb", "--field", built.deb, "Version").strip()
    assert {shim, deb, built.query_rpm("--qf", "%{VERSION}"), built.wheel.name.split("-")[1]} == {
        built.version
    }


def test_the_manual_installs_that_version_and_no_other_source_file_states_it(built):
    for page in ("install", "upgrading"):
        named = re.findall(r"venv /opt/jsvd-(\S+)", (ROOT / f"docs/{page}.md").read_text())
        assert named == [built.version]
    sources = [
        path for name in ("jsvd", "jsvshim", "packager", "deploy") for path in (ROOT / name).rglob("*")
    ]
    sources += [ROOT / name for name in ("qwhy", "pyproject.toml", "hatch_build.py", "Makefile")]
    version = re.compile(rf"(?<![\d.]){re.escape(built.version)}(?!\.?\d)".encode())
    texts = [path for path in sources if path.is_file() and path.suffix != ".pyc"]
    assert [path for path in texts if version.search(path.read_bytes())] == [ROOT / "jsvshim/version.h"]


def test_nothing_names_the_directories_of_the_build(built):
    places = re.compile(rf"{re.escape(str(ROOT))}/|{re.escape(tempfile.gettempdir())}/tmp\w{{8}}/".encode())
    texts = {"rpm": built.query_rpm("--xml").encode()}
    for path in filter(Path.is_file, built.root.rglob("*")):
        if not re.search("/modules/(?!jsvd)", str(path)):  # a library may name its own builder's
            texts[path] = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    assert [name for name, text in texts.items() if places.search(text)] == []


def test_the_wheel_is_for_any_linux_because_its_shim_is_static(built, scratch):
    assert re.search(r"-py3-none-manylinux_2_17_(\w+)\.musllinux_1_1_\1\.whl$", built.wheel.name)
    with zipfile.ZipFile(built.wheel) as wheel:
        wheel.extractall(scratch)
    (shim,) = elf_files(scratch)
    assert shim.name == "jsvshim" and not re.search("INTERP|DYNAMIC", run("readelf", "--segments", shim))


def test_both_packages_hold_the_same_files_which_only_root_can_change_and_all_can_read(built):
    rows = built.query_rpm("--qf", "[%{FILEMODES:perms} %{FILEUSERNAME}/%{FILEGROUPNAME} %{FILENAMES}\n]")
    rpm = {name: (mode, owner) for mode, owner, name in (row.split(None, 2) for row in rows.splitlines())}
    rows = run("dpkg-deb", "--contents", built.deb).replace("vendor-completions", "site-functions")
    deb = {row[5][1:].rstrip("/"): (row[0], row[1]) for row in map(str.split, rows.splitlines())}
    assert {name for name, (mode, _) in deb.items() if mode[0] != "d"} <= rpm.keys()
    assert rpm.items() <= deb.items() and "/usr/bin" not in rpm
    modes = {"-rw-r--r--", "-rwxr-xr-x", "drwxr-xr-x", "lrwxrwxrwx"}
    assert set(deb.values()) == {(mode, "root/root") for mode in modes}
    assert [name for name in deb if (name and not name.startswith("/usr")) or name.endswith(".pyc")] == []


def test_they_bring_the_schema_the_examples_the_alerts_and_the_dashboard(built):
    share = built.root / "usr/share/jsvd"
    assert "rule" in json.loads((share / "policy.schema.json").read_text())["properties"]
    for name in ("prometheus/alerts.yml", "prometheus/dashboard.json"):
        assert (share / name).read_text() == (ROOT / "deploy" / name).read_text()
    for path in [path for path in ROOT.glob("examples/**/*.*") if "__pycache__" not in path.parts]:
        assert (share / path.relative_to(ROOT)).exists()


def test_each_bundled_library_has_its_licence_and_jsvd_has_none(built):
    modules = built.root / "usr/lib/jsvd/modules"
    listed = re.findall(r"(?m)^  /(.*)", (built.root / "usr/share/doc/jsvd/bundled.txt").read_text())
    licences = [built.root / name for name in listed if not name.endswith("METADATA")]
    assert {one.relative_to(modules).parts[0] for one in licences if one.stat().st_size} == {
        one.name for one in modules.glob("*.dist-info")
    }
    assert [one.parent.name for one in licences if "/modules/jsvd-" in str(one)] == ["musl"]
    assert "@" not in run("dpkg-deb", "--field", built.deb) + built.query_rpm("--info")


def test_every_python_has_every_compiled_module_and_none_needs_more_than_rocky_8_has(built):
    files = list(elf_files(built.root))
    assert {path: needs for path in files if (needs := unmet_needs(path))} == {}
    modules = [
        {path.name.partition(".")[0] for path in files if f".cpython-{python.replace('.', '')}-" in path.name}
        for python in PYTHONS
    ]
    assert modules[0] >= {"_re2", "_cmsgpack", "_pydantic_core", "loop"}
    assert modules == modules[:1] * len(PYTHONS)


@pytest.mark.parametrize(
    ("function", "flags", "needs"),
    [
        ("statx", [], []),  # new in 2.28
        ("gettid", [], ["GLIBC_2.30"]),
        ("statx", ["-Wl,-z,pack-relative-relocs"], ["GLIBC_ABI_DT_RELR"]),
        ("res_query", ["-Wl,--no-as-needed", "-lresolv"], ["libresolv.so.2", "GLIBC_2.34"]),
    ],
)
def test_the_check_of_elf_files_names_what_is_too_new(scratch, function, flags, needs):
    source = f"int {function}(void); int f(void) {{ return {function}(); }}"
    run("gcc", "-shared", "-fPIC", "-o", scratch / "library", "-xc", "-", *flags, input=source)
    assert [unmet_needs(path) for path in elf_files(scratch)] == [needs]


def rendered(built, section, name):
    environment = {"PATH": "/usr/bin:/bin", "MANWIDTH": "200", "LC_ALL": "C.UTF-8"}
    return run("man", "-M", built.root / "usr/share/man", section, name, env=environment)


def test_groff_finds_no_fault_in_any_man_page(built):
    pages = sorted(built.root.glob("usr/share/man/man*/*.gz"))
    assert len(pages) > len(list(ROOT.glob("docs/*.md")))
    for page in pages:
        groff = ["groff", "-man", "-Tutf8", "-ww", "-Wbreak", "-z"]
        done = subprocess.run(groff, input=gzip.decompress(page.read_bytes()), capture_output=True)
        assert (page.name, done.returncode, done.stderr) == (page.name, 0, b"")


def test_each_command_has_a_man_page_with_its_options(built):
    index, context = rendered(built, "1", "jsvd"), click.Context(main)
    for name in main.list_commands(context):
        page = rendered(built, "1", f"jsvd-{name}")
        options = [one for one in main.get_command(context, name).params if isinstance(one, click.Option)]
        assert [flag for one in options for flag in one.opts if flag not in page and not one.hidden] == []
        assert f"jsvd-{name}(1)" in index
    assert "qwhy --check QSUB-ARGS" in rendered(built, "1", "qwhy")
    assert "jsvd-policy-rollback(1)" in rendered(built, "1", "jsvd-policy")


def test_the_main_man_page_lists_the_manual_in_its_order_for_reading(built):
    listed = re.findall(r"jsvd-([\w-]+)\(7\)", rendered(built, "1", "jsvd").partition("THE MANUAL")[2])
    assert listed[:4] == ["README", "tutorial", "cookbook", "glossary"]


def test_code_in_a_man_page_can_be_pasted(built):
    for section, name, source in (("5", "jsvd-policy", "policy"), ("7", "jsvd-upgrading", "upgrading")):
        page = rendered(built, section, name)
        blocks = re.findall(r"(?ms)^```\w*\n(.*?)^```", (ROOT / f"docs/{source}.md").read_text())
        assert blocks and [line for line in "".join(blocks).splitlines() if line not in page] == []


@pytest.mark.parametrize("kind", ["deb", "rpm"])
def test_a_package_is_installed_upgraded_under_load_and_removed(built, kind):
    def follow(heading):
        commands = manual()[heading].replace("rpm -i", "rpm --nodeps -i").replace("rpm -U", "rpm --nodeps -U")
        return host.shell(commands)  # on Debian, rpm knows of no installed package

    with running_host() as host:
        host.receive(getattr(built, kind))
        host.set_up_editor(SHIM)
        host.shell("".join(f"useradd -M {user}\n" for user in USERS))
        configuration = host.must("qconf", "-sconf")
        assert "Next: jsvd init" in follow(f"Install the .{kind}")
        assert host.must("qconf", "-sconf") == configuration and host.unit("ActiveState") == "inactive"
        host.write("/srv/modules/click.py", "raise SystemExit('a module of another program')\n")
        loaded = {"PYTHONPATH": "/srv/modules", "PYTHONHOME": "/srv/modules"}  # as after `module load`
        assert host.must("jsvd", "--version", env=loaded).split()[-1] == built.version
        printed = "".join(map(follow, ("Write the files", "Start the service", "Connect Grid Engine")))
        assert f"jsv_url {SHIM}\n" in printed and "0 errors, 1 warning." in printed
        assert not host.path("/etc/systemd/system/jsvd.service").exists()

        with Traffic(host).running():
            first, policy = host.submit("-b", "y", "true", user="ann"), host.path(POLICY).read_text()
            host.must("qdel", first)
            daemon, shim_pids = host.unit("MainPID"), host.must("pgrep", "-x", "jsvshim")
            printed = follow(f"Upgrade the .{kind}")
            assert "0 errors" in printed and "jsvd is not running" not in printed
        assert host.unit("MainPID") != daemon and host.must("pgrep", "-x", "jsvshim") == shim_pids
        assert set(shims(host)) == {"/usr/lib/jsvd/jsvshim (deleted)"}
        assert host.path(POLICY).read_text() == policy and "ann" in host.must("jsvd", "why", first)
        follow("Start the new shim")
        start_shims(host, "/usr/lib/jsvd/jsvshim")
        assert status(host)["history"]["error"] is None

        if kind == "rpm":
            host.must("rpm", "--verify", "--nodeps", "jsvd")
            host.configure(jsv_url="none")
        assert (f"WARNING: jsv_url is still {SHIM}" in follow(f"Remove the .{kind}")) == (kind == "deb")
        assert (submit(host).returncode == 0) == (kind == "rpm")
        assert host.run("pgrep", "-u", "jsvd").stdout == "" and not host.path("/usr/lib/jsvd").exists()
        assert host.shell("find /etc/systemd/system -type l") == ""
        assert host.path(POLICY).read_text() == policy and host.path("/var/lib/jsvd/history.db").exists()

        assert "To start it: systemctl enable --now jsvd" in follow(f"Install the .{kind}")
        follow("Start the service")
        assert "ann" in host.must("jsvd", "why", first)
