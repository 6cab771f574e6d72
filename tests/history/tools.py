"""What the tests of the history share."""

import contextlib
import json
import sqlite3
import time

from click.testing import CliRunner

from jsvd.cli import main
from jsvd.history.record import StoredDecision, StoredRuleResult, read_record, unpack
from tests.rig.common import wait_for

MARKUP = "<script>document.title='ran'</script><img src=x onerror=\"document.title='ran'\">[bold]x[/]"
CONTROL = "\x1b[2J\x07\r\x9b\u202e\udce9"
ESCAPED = r"\x1b[2J\x07\r\x9b\u202e\xe9"


def run(*args, daemon=None):
    """A `jsvd` command, in this process."""
    env = {"JSVD_SOCKET": str(daemon.socket), "JSVD_POLICY": str(daemon.policy)} if daemon else {}
    return CliRunner().invoke(main, list(map(str, args)), env=env, catch_exceptions=False, color=True)


def text(*args, daemon=None):
    done = run(*args, daemon=daemon)
    assert done.exit_code == 0, done.output
    return done.stdout


def data(*args, daemon=None):
    return json.loads(text(*args, "--json", daemon=daemon))


def ask(daemon, command, uid=None, **arguments):
    """The daemon's answer, with its records read; or the text of its refusal."""
    with daemon.connect(uid) as client:
        succeeded, answer = client.control(command, **arguments)
    if not succeeded:
        return answer
    answer = unpack(answer)
    return answer | {"jobs": list(map(read_record, answer["records"]))} if "records" in answer else answer


def state(daemon):
    with daemon.connect() as client:
        return client.control("status")[1]["history"]


def wait_until_written(daemon, count):
    wait_for(lambda: state(daemon)["written"] >= count, f"{count} decisions in the history")


def rows(path, query, *values):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db:
        return db.execute(query, values).fetchall()


def part(rule="rule", outcome="correct", changes=(), reasons=(), notes=(), error=None):
    return StoredRuleResult(rule, "enforce", outcome, changes, reasons, notes, (), error)


def entry(at=None, verdict="accept", env=None, results=(), **params):
    base = {"CONTEXT": "server", "USER": "alice", "GROUP": "chem", "CMDNAME": "job.sh", "N": "job.sh"}
    params = base | {name: str(value) for name, value in params.items()}
    return StoredDecision(
        at or time.time(), "r1", verdict, False, params, env or {}, None, False, True, results
    )


def accounting_line(job=1, owner="alice", category="NONE", at=1772445600, task=0, name="job.sh", pe="NONE:1"):
    return (
        f"all.q:n1:users:{owner}:{name}:{job}:sge:0:{at}:{at + 60}:{at + 160}:0:0:100{':0' * 17}:"
        f"NONE:defaultdepartment:{pe}:{task}:2.0:0.1:0.0:{category}:0.0:NONE:1048576.0:0:0"
    )
