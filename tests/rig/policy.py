"""Policies and jobs without a daemon."""

import shlex
from datetime import datetime
from pathlib import Path

import pytest

from jsvd.analysis.offline import OfflineEvaluator
from jsvd.job.dialect import dialect_named
from jsvd.job.job import Job
from jsvd.job.qsub import Submitter, parse_qsub
from jsvd.job.resources import STOCK
from jsvd.job.text import show
from jsvd.policy.errors import PolicyError
from jsvd.policy.facts import Facts
from jsvd.policy.load import load_policy
from jsvd.rules import BUILTINS
from tests.rig.common import open_directory
from tests.rig.daemon import write_files

TUESDAY = "2027-03-02 10:00"


def draft_of(
    line="job.sh", resources=STOCK, engine="auto", user="alice", group="chem", side="server", env=None
):
    who = Submitter(user, group, datetime.fromisoformat(TUESDAY), side, "/home/alice", env or {})
    return parse_qsub(
        shlex.split(line) if isinstance(line, str) else line, who, resources, dialect_named(engine)
    )


def job_of(line="job.sh", **options):
    return Job(draft_of(line, **options))


def policy_of(text, files=None):
    with open_directory() as directory:
        write_files(directory, {"policy.toml": text, **(files or {})})
        return load_policy(Path(directory, "policy.toml"), BUILTINS)


def mistakes_of(text):
    with pytest.raises(PolicyError) as caught:
        policy_of(text)
    return caught.value.mistakes


def decide(
    policy, line="job.sh", *, at=TUESDAY, groups=("chem",), user="alice", side="server", env=None, **facts
):
    """`policy` is a Policy or its text; `facts` are further fields of Facts (lookups, cluster, counters)."""
    policy = policy_of(policy) if isinstance(policy, str) else policy
    draft = draft_of(line, policy.resources, policy.daemon.engine, user, (groups or ["chem"])[0], side, env)
    with OfflineEvaluator(policy) as judge:
        return judge.decide(
            draft, Facts(datetime.fromisoformat(at).timestamp(), groups, **facts), explaining=True
        )


def edits(decision):
    """The net edits, as field -> the new value's text, or None for a removal."""
    return {edit.field: None if edit.after in (None, ()) else show(edit.after) for edit in decision.edits()}
