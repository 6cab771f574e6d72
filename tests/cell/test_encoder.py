"""Arbitrary edits and messages, through the encoder, to a real qmaster."""

import contextlib
import html
import itertools
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jsvd.job.dialect import dialect_named
from jsvd.job.fields import FIELDS
from jsvd.job.job import Job
from jsvd.job.resources import STOCK
from jsvd.policy.decision import Decision, RuleResult
from jsvd.protocol import encode
from jsvd.protocol.decode import decode
from tests.rig.cell import running_cell
from tests.rig.common import alive
from tests.rig.edits import BINDINGS, PATH, TEXT, apply, edit_lists
from tests.rig.engine import ENGINE
from tests.rig.jobs import comparable
from tests.rig.shim import install_shim
from tests.shim.stand_in import StandIn, reply

DIALECT = dialect_named(ENGINE.name)
OPTIONS = [
    *("-l h_rt=1:00:00,mf=2.5g", "-soft -l arch=lx* -hard", "-pe smp 2-4", "-t 1-10 -tc 3", "-p -5", "-R y"),
    *("-ac a=b,c", "-v A=1,B=2", "-o out", "-q all.q", "-h", "-a 203703021800", "-m be", "-A acct", "-j y"),
    *(f"-binding {binding}" for binding in BINDINGS if not DIALECT.binding_options),
    *["-bamount 2 -bunit T"] * bool(DIALECT.binding_options),
]


class Bench:
    """A cell whose client JSV edits a job, and whose server JSV sees what the engine then holds.

    With `side = "server"` the server JSV edits, and `qstat -j -xml` is compared with that of the same job
    edited at the client.
    """

    def __init__(self, cell):
        self.cell = cell
        self.editor = StandIn(cell.root / "edit.sock", self.edit).start()
        self.shim = install_shim(cell.root / "edit", socket=self.editor.path)
        self.watcher = StandIn(cell.root / "watch.sock", self.watch).start()
        cell.configure(jsv_url=install_shim(cell.root / "watch", socket=self.watcher.path))

    def edit(self, messages):
        draft = self.draft = decode(b"\0".join(messages), STOCK, DIALECT)
        apply(Job(draft), self.edits)
        result = RuleResult("rule", "enforce")
        result.rejections = self.reasons
        decision = Decision.of(draft, [result])
        lines = encode.edit_lines(draft, decision.params, decision.env)
        lines += encode.log_lines(self.notes, DIALECT)
        return reply(encode.join_lines(lines), encode.result_line(decision.verdict, self.reasons, DIALECT))

    def watch(self, messages):
        self.held = decode(b"\0".join(messages), STOCK, DIALECT)
        return self.edit(messages) if self.side == "server" else reply()

    def qsub(self, side, options, edits, notes=(), reasons=()):
        self.side, self.edits, self.notes, self.reasons = side, edits, notes, tuple(reasons)
        jsv = ["-jsv", self.shim] * (side == "client")
        done = self.cell.qsub(*jsv, *" ".join(options).split(), "job.sh", "first", "second")
        assert alive(self.cell.pid) and done.returncode in (0, 1), done
        return done

    def stored(self, done):
        xml = self.cell.must("qstat", "-xml", "-j", done.stdout.splitlines()[-1].split(".")[0])
        # OCS shows an empty argument in two ways.
        job = re.sub(r"<ST_name></ST_name>\s*", "", xml.partition("<messages>")[0])
        return re.sub(
            r"<(JB_job_number|JB_submission_time|JB_exec_file|JB_submission_command_line)>.*", "", job
        )


@pytest.fixture(scope="module")
def bench():
    with running_cell() as cell, contextlib.ExitStack() as stack:
        cell.must("qconf", "-au", "root", "deadlineusers")
        bench = Bench(cell)
        stack.callback(bench.editor.stop)
        stack.callback(bench.watcher.stop)
        yield bench


@settings(max_examples=150)
@given(st.lists(st.sampled_from(OPTIONS), max_size=4, unique=True), edit_lists, st.lists(TEXT, max_size=2))
def test_qmaster_holds_exactly_the_edited_job(bench, options, edits, notes):
    if DIALECT.family == "ocs":  # its qsub takes only one binding
        last = [option for option in options if option.startswith("-binding")][-1:]
        options = [option for option in options if not option.startswith("-binding")] + last
        if DIALECT.binding_needs_empty_list:  # there the two sides differ, which test_fields.py shows
            edits = [edit for edit in edits if edit != ("binding", None, None)]
    at_client = bench.qsub("client", options, edits, notes)
    assert at_client.returncode == 0, at_client.stderr
    bench.draft.params["CONTEXT"] = "server"
    assert comparable(bench.held) == comparable(bench.draft.as_if_submitted())
    at_server = bench.qsub("server", options, edits, notes)
    assert at_server.returncode == 0, at_server.stderr
    assert bench.stored(at_server) == bench.stored(at_client)


@settings(max_examples=60)
@given(st.sampled_from(["server", "client"]), st.lists(TEXT, max_size=3), st.lists(TEXT, max_size=3))
def test_any_reason_reaches_the_user_as_one_line(bench, side, reasons, notes):
    reasons = ["No.", *reasons]
    done = bench.qsub(side, [], [], notes, reasons)
    sent = encode.result_line("reject", reasons, DIALECT).decode().removeprefix("RESULT STATE REJECT ")
    if DIALECT.family == "ocs":  # it reads the text as a format, and may add a full stop
        sent = sent.replace("%%", "%")
        done.stderr = done.stderr.replace(f"{sent[:-1]}.\n", sent)
    assert done.stderr == f"Unable to run job: {sent}Exiting.\n"


@settings(max_examples=80)
@given(
    st.sampled_from(["server", "client"]), st.sampled_from(["stdin", "stdout", "stderr", "shell_path"]), PATH
)
def test_a_path_that_we_take_is_the_path_that_qmaster_holds(bench, side, field, path):
    done = bench.qsub(side, [], [(field, None, path)])
    assert done.returncode == 0, done.stderr
    held = re.findall("<PN_path>(.*)</PN_path>", bench.stored(done))
    written = bench.draft.params.get(FIELDS[field].params[0])
    if written is None or (written.isascii() and written.isprintable()):
        meant = [entry.split(":", 1)[-1] for entry in written.split(",")] if written else []
        assert list(map(html.unescape, held)) == meant


@pytest.mark.not_on("ocs", reason="test_scopes.py has its bindings")
@pytest.mark.parametrize(("old", "new"), list(itertools.product(BINDINGS, [None, *BINDINGS])))
def test_any_binding_can_follow_any_other_or_is_refused_by_us(bench, old, new):
    done = bench.qsub("server", [f"-binding {old}"], [("binding", None, new)])
    refused = new and new.startswith("explicit") and not old.startswith("explicit")
    held = bench.cell.show(done.stdout.strip())["binding"].removeprefix("set ")
    assert held == (old if refused else new or "NONE")
