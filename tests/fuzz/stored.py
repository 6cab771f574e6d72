"""Files in the state directory, and a policy's own files."""

import contextlib
import gzip
import json
import tempfile
from pathlib import Path

import msgpack

from jsvd.policy.errors import PolicyError
from jsvd.policy.load import load_policy
from jsvd.queued.held_jobs import HoldsError, load_held_jobs, save_held_jobs
from jsvd.revisions import find
from jsvd.revisions.diff import changes
from jsvd.revisions.entry import RevisionError, unpack_files
from jsvd.revisions.store import RevisionStore
from jsvd.rules import BUILTINS
from tests.fuzz.target import Target
from tests.rig.common import ROOT
from tests.rig.policy import decide

_HELD = {
    "user": "ann",
    "submitted": 1.5,
    "tasks": [[1, 9, 2]],
    "rules": ["a"],
    "status": "held",
    "version": 1,
}
_POLICY = Path("/site/policy.toml")
_TEAM = b"""
[[rule]]
include = "policy.d/*.toml"
when = "slots > 1"

[[rule]]
name = "week"
description = "Agreed."
when = "l.h_rt > '168:00:00' and regex(name, 'j.*')"
reject = "At most 168 hours."
mode = "warn"
enforce_when = "'chem' in groups or now >= '2027-03-01 00:00'"

[[exception]]
rules = ["week", "w*"]
users = ["alice"]
groups = ["phys"]
projects = ["ml"]
until = "2027-03-15"
reason = "Thesis runs."
\0
[data]
most = { chem = 4 }

[resources]
gpu = "int"

[[rule]]
include = "../more.toml"

[[rule]]
name = "gpus"
when = "l.gpu > data.most[group]"
reject = "Too many."

[[exception]]
rules = "gpus"
groups = ["chem"]
until = 2027-03-15
reason = "A course."
\0
[[rule]]
name = "small"
accept = true
"""


def _holds(data):
    with tempfile.TemporaryDirectory() as name:
        Path(name, "holds.json").write_bytes(data)
        jobs = load_held_jobs(Path(name))
        save_held_jobs(Path(name), jobs)
        assert load_held_jobs(Path(name)) == jobs
    for job in jobs.values():
        assert job.tasks_among({1, 2}) <= {1, 2}


def _revision(data):
    """The files are given plain, or no change would get past gzip's checksum."""
    header, _, files = data.partition(b"\n")
    with tempfile.TemporaryDirectory() as name:
        store = RevisionStore(Path(name))
        store.directory.mkdir()
        (store.directory / "000001.revision").write_bytes(_stored_revisions()[0])
        (store.directory / "000002.revision").write_bytes(header + b"\n" + gzip.compress(files, 1))
        log = store.log()
        for search in (find.previous, lambda log: find.named(log, "a"), lambda log: find.in_force_at(log, 1)):
            with contextlib.suppress(RevisionError):
                search(log)
        old, new = (unpack_files(store.read(number)[1]) for number in log)
    list(changes(old, new, "old", "new"))
    with contextlib.suppress(PolicyError):
        load_policy(next(iter(new)), BUILTINS, new)


def _stored_revisions():
    return [path.read_bytes() for path in sorted((ROOT / "tests/data/revisions-1").glob("*.revision"))]


def _revision_seeds():
    parts = [data.partition(b"\n") for data in _stored_revisions()]
    seeds = [header + b"\n" + gzip.decompress(packed) for header, _, packed in parts]
    return [*seeds, parts[0][0] + b"\n" + msgpack.packb([[b"/p.toml", b""]])]


def _includes(data):
    """NUL bytes separate the files."""
    paths = [_POLICY, _POLICY.parent / "policy.d/a.toml", _POLICY.parent / "more.toml"]
    policy = load_policy(_POLICY, BUILTINS, dict(zip(paths, data.split(b"\0"), strict=False)))
    decide(policy, "-pe smp 2 -l h_rt=200:00:00 job.sh")


TARGETS = {
    "holds": Target(
        _holds,
        lambda: [json.dumps({"version": 1, "jobs": {"7": _HELD | {"marks": ["a", "b", "c"]}}}).encode()],
        (HoldsError,),
    ),
    "revisions": Target(_revision, _revision_seeds, (RevisionError,)),
    "includes": Target(_includes, lambda: [_TEAM], (PolicyError,)),
}
