"""Observes the public surface of a jsvd: flags, JSON, metrics and the Python API.

The tests compare these observations with the ones recorded from each release. To record a release, copy its
examples to tests/data/release-VERSION/examples, and with that release installed run

    python -m tests.released.observe tests/data/release-VERSION

Put a copy of tests/data/accounting.txt beside the examples first. frames.json is not written here: it is
captured from the socket between the release's shim and its daemon.

Never change the recording of an earlier release. Use only public names here: it must run on all of them.
"""

import contextlib
import gc
import io
import json
import os
import re
import runpy
import shlex
import sys
from pathlib import Path
from unittest import mock

from prometheus_client.parser import text_string_to_metric_families

import jsvd
import jsvd.testing
from tests.rig.cell import running_cell
from tests.rig.common import open_directory, wait_for
from tests.rig.daemon import running_daemon, write_files

HERE = Path(__file__).resolve().parent
SAMPLES = HERE / "samples"
TEXT = "(jsvd's own words)"

# The directory of a policy, the arguments of `jsvd check`, and whether jsvd itself words the reasons.
CHECKS = [
    ("university", "--groups chem -- -pe smp 16-64 -l h_rt=48:00:00,h_vmem=4G -q short.q -b y true", False),
    ("university", "--groups visitors -- -pe mpi 40 -b y true", False),
    ("university", "--groups hpcadmin -- -b y true", False),
    ("university", "--groups chem --side client -- qrsh -pe smp 1 -l h_rt=10:00:00", False),
    ("one-core", "-- -b y true", False),
    ("upgrade", "-- -b y true", False),
    ("vaults", "-- -v INPUTS=/star/data01/a -b y true", True),
    ("pack", "--cluster cluster.json -- -pe smp 2 -l h_rt=1:00:00 -b y true", True),
    (SAMPLES / "audit", "-- -N x -b y true", False),
    (SAMPLES / "daemon", "-- -N defer -b y true", False),
    (SAMPLES / "daemon", "-- -N crash -b y true", True),
    (SAMPLES / "daemon", "--cluster {examples}/cluster.json -- -pe smp 999 -b y true", True),
]


def run(*args, cwd=HERE, env=None):
    """The exit status and output of the `jsvd` command. It runs in this process, which is much quicker."""
    output = io.StringIO()
    with (
        contextlib.chdir(cwd),
        contextlib.redirect_stdout(output),
        mock.patch.object(sys, "argv", ["jsvd", *map(str, args)]),
        mock.patch.dict(os.environ, {"SGE_ROOT": "/nonexistent"} | (env or {})),
    ):
        try:
            runpy.run_module("jsvd", run_name="__main__")
        except SystemExit as end:
            return end.code or 0, output.getvalue()
        finally:
            gc.enable()  # `jsvd check` turns it off, since its process is about to end
    return 0, output.getvalue()


def flags(examples):
    """Each command's flags. One that takes a value ends in `=`, and is listed again with each choice."""
    commands = re.findall(r"(?m)^  (\w[\w-]*)  ", run("--help")[1].partition("\nCommands:")[2])
    found = {}
    for command in ["", *commands]:
        options = run(*command.split(), "--help")[1].partition("\nOptions:")[2]
        words = found[f"jsvd {command}".strip()] = []
        for names, value in re.findall(r"(?m)^  (-[\w-]+(?:, -[\w-]+)*)(?: (\S+))?", options):
            choices = value.strip("[]").split("|") if value.startswith("[") else []
            for name in names.split(", "):
                words += [name + "=" * bool(value), *(f"{name}={choice}" for choice in choices)]
    return found


def _without_wording(value, keys):
    """`value`, with a mark in place of whatever text stands under one of `keys`."""
    if isinstance(value, list):
        return [_without_wording(item, keys) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: ([TEXT] if isinstance(item, list) else TEXT)
        if item and key in keys
        else _without_wording(item, keys)
        for key, item in value.items()
    }


def _answer(args, cwd, worded):
    status, output = run(*args, cwd=cwd)
    return {"status": status, "json": _without_wording(json.loads(output), worded)}


def check(examples):
    found = {}
    for directory, line, own_reasons in CHECKS:
        args = ["check", "--json", "-c", "policy.toml", "--user", "alice", "--at", "2027-03-02 10:00"]
        args += [] if "--groups" in line else ["--groups", "chem"]
        args += [word.format(examples=examples) for word in shlex.split(line)]
        worded = {"details", "error", *(("reasons", "notes") if own_reasons else ())}
        found[f"{Path(directory).name}: {line}"] = _answer(args, examples / directory, worded)
    return found


def lint(examples):
    policies = [*sorted(examples.glob("*/policy.toml")), SAMPLES / "empty.toml", SAMPLES / "mistakes.toml"]
    return {
        f"{path.parent.name}/{path.name}": _answer(
            ["lint", "--json", "-c", path.name], path.parent, {"message", "warnings"}
        )
        for path in policies
    }


def _keys(value, path=""):
    """The path of every key in some JSON, and again with its value's type where that is not null."""
    if isinstance(value, dict):
        return {path, *(found for key, item in value.items() for found in _keys(item, f"{path}.{key}"))}
    if isinstance(value, list):
        return {f"{path}[]"}.union(*(_keys(item, f"{path}[]") for item in value))
    kinds = {str: "text", bool: "boolean", int: "number", float: "number"}
    return {path} if value is None else {path, f"{path}: {kinds[type(value)]}"}


def _json_keys(*args, **options):
    return sorted(_keys(json.loads(run(*args, "--json", **options)[1])) - {""})


def _metrics(daemon):
    """Each metric's type, and its samples' names with their labels' names."""
    found = set()
    for family in text_string_to_metric_families(daemon.scrape()):
        found.add(f"{family.name}: {family.type}")
        found |= {f"{sample.name}{{{','.join(sorted(sample.labels))}}}" for sample in family.samples}
    return sorted(name for name in found if name.startswith("jsvd_"))


def _sample_daemon(**options):
    files = {path.name: path.read_text() for path in (SAMPLES / "daemon").iterdir() if path.is_file()}
    return running_daemon(files.pop("policy.toml"), files, **options)


def daemon(examples):
    """The metrics, and the JSON keys of the commands that `check` and `lint` above leave."""
    with _sample_daemon() as served:
        env = {"JSVD_SOCKET": str(served.socket), "JSVD_POLICY": str(served.policy)}
        for job_id, name in enumerate(["plain", "reject", "defer", "crash"], 1):
            served.verify(N=name, JOB_ID=job_id, P="chem", q_hard="all.q", l_hard="h_vmem=1G", env={"A": "b"})
        with served.connect() as client:
            client.socket.sendall(b"\0\0\0\1\xc1")  # not a frame, so it counts as a dropped connection
            client.receive()
        wait_for(lambda: served.metric("jsvd_history_written_total") == 4, "the history to be written")
        wait_for(lambda: served.metric("jsvd_worker_restarts_total"), "the crashed worker to be counted")
        wait_for(lambda: served.metric("jsvd_lookup_failures_total"), "the missing lookup to fail")
        found = {"metrics": _metrics(served)}
        for line in [
            "why 1",
            "log",
            "stats",
            "stats --by rule",
            "replay -c upgrade/policy.toml",
            "replay -c university/policy.toml",
            "replay -c university/policy.toml --accounting ../accounting.txt",
            "test one-core/tests.toml -c upgrade/policy.toml",
            "doctor",
            "drain on --message Soon --until 2h --except-group staff",
            "status",
            "drain off",
            "reload",
        ]:
            found[line] = _json_keys(*line.split(), cwd=examples, env=env)
        served.policy.write_text("unknown = 1")
        found["reload, of a policy with a mistake"] = _json_keys("reload", env=env)
        return found


def cell(examples):
    """What exists only with a real cell, which needs root."""
    with running_cell() as started, _sample_daemon(env=started.env) as served:
        env = started.env | {"JSVD_SOCKET": str(served.socket), "JSVD_POLICY": str(served.policy)}
        wait_for(lambda: served.metric("jsvd_cluster_snapshot_usable"), "a snapshot of the cluster")
        return {
            "metrics": [name for name in _metrics(served) if name.startswith("jsvd_cluster_")],
            "snapshot": _json_keys("snapshot", served.directory / "saved.json", env=env),
            "status": [key for key in _json_keys("status", env=env) if key.startswith(".cluster")],
        }


def python(examples):
    """What `jsvd` and `jsvd.testing` export, and what a Python rule and an expression read in `cluster`."""
    probe = runpy.run_path(str(SAMPLES / "probe.py"))
    members, signature = probe["members"], probe["signature"]
    with open_directory() as directory:
        policy, report = directory / "policy.toml", directory / "report.json"
        write_files(directory, {"probe.py": (SAMPLES / "probe.py").read_text()})
        rules = ['[[rule]]\nname = "probe"\nuse = "probe.py:probe"\ntimeout = "2s"\n']
        rules += [
            f'[[rule]]\nname = "read-{number}"\nnote = "{expression} -> {{{expression}}}"\n'
            for number, expression in enumerate(probe["EXPRESSIONS"])
        ]
        policy.write_text("\n".join(rules))
        site = jsvd.testing.Site(policy, cluster=examples / "cluster.json")
        outcome = site.submit("qsub -pe smp 2 -b y true")
        assert not outcome.errors, outcome.errors
        found = json.loads(report.read_text())
    return found | {
        "cluster, in an expression": dict(note.split(" -> ", 1) for note in outcome.notes),
        "jsvd": [name for name in jsvd.__all__ if hasattr(jsvd, name)],
        "jsvd.testing": [name for name in jsvd.testing.__all__ if hasattr(jsvd.testing, name)],
        "Size": members(jsvd.Size("1G")),
        "Duration": members(jsvd.Duration("1h")),
        "Site": members(site) + signature("Site", jsvd.testing.Site),
        "Lookup": members(jsvd.testing.Lookup()) + signature("Lookup", jsvd.testing.Lookup),
        "Outcome": members(outcome),
        "assert_table": signature("assert_table", jsvd.testing.assert_table),
    }


if __name__ == "__main__":
    release = Path(sys.argv[1]).resolve()
    for observe in (flags, check, lint, daemon, cell, python):
        lines = [
            f"{json.dumps(key)}: {json.dumps(value)}" for key, value in observe(release / "examples").items()
        ]
        (release / f"{observe.__name__}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
