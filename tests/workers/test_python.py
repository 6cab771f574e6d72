"""What a Python rule can read and do, and how a module that cannot serve is refused."""

import subprocess
import sys
import textwrap
from datetime import datetime

import pytest

from jsvd.analysis.offline import OfflineEvaluator
from jsvd.cluster.read import read_usage
from jsvd.job.draft import Draft
from jsvd.policy.errors import PolicyError
from jsvd.policy.facts import Facts, LookupReading
from jsvd.policy.load import load_policy
from jsvd.rules import BUILTINS
from jsvd.workers.pools import WorkerPools
from tests.rig.common import ROOT
from tests.rig.daemon import jsvd
from tests.rig.offline_cluster import FakeCell, changed, offline_snapshot
from tests.rig.policy import TUESDAY, decide, draft_of, edits
from tests.rig.simulated import example_cluster

RULE = '[[rule]]\nname = "mine"\nuse = "site.py:judge"\n'
NOW = datetime.fromisoformat(TUESDAY).timestamp()


@pytest.fixture
def load(scratch):
    def load(site, policy=RULE, **others):
        for name, text in {"policy.toml": policy, "site.py": site, **others}.items():
            (scratch / name).parent.mkdir(exist_ok=True)
            (scratch / name).write_bytes(text.encode())
        return load_policy(scratch / "policy.toml", BUILTINS)

    return load


@pytest.fixture
def run(load):
    def run(body, line="job.sh", policy=RULE, **facts):
        site = "def judge(job, rule):\n" + textwrap.indent(textwrap.dedent(body), "    ")
        return decide(load(site, policy), line, **facts)

    return run


def test_it_sees_earlier_edits_and_later_rules_see_its_own(run):
    policy = f'[[rule]]\nset.l.h_rt = "1:00:00"\n{RULE}[[rule]]\nset.ac.seen = "{{l.h_rt}}"\n'
    decision = run("job.l['h_rt'] *= 2", policy=policy)
    assert edits(decision) == {"l.h_rt": "2:00:00", "ac.seen": "2:00:00"}


def test_every_kind_of_edit_comes_back(run):
    body = """
        job.pe, job.slots, job.binding = "smp", 4, "linear:4"
        job.args = ["z"]
        job.start_after = rule.now.replace(hour=18)
        job.hold, job.project = True, None
        job.env["NEW"] = job.env.pop("OLD")
    """
    assert edits(run(body, "-P x -v OLD=é job.sh a b")) == {
        **{"pe": "smp", "slots": "4", "max_slots": "4", "binding": "linear:4", "args": "z", "hold": "true"},
        **{"start_after": "2027-03-02 18:00", "project": None, "env.OLD": None, "env.NEW": "é"},
    }


def test_verdicts_and_texts_are_recorded_and_the_function_goes_on(run):
    decision = run("rule.defer('d'); rule.reject('r'); rule.note('n'); rule.log('l'); rule.explain('e')")
    result = decision.results[0]
    assert (decision.verdict, decision.reasons) == ("reject", ["r", "d"])
    assert (result.notes, result.logs, result.details) == (("n",), ("l",), ("e",))


def test_accept_skips_the_rules_below(run):
    assert run("rule.accept()", policy=RULE + '[[rule]]\nreject = "No."').verdict == "accept"


def test_it_reads_what_expressions_read(run):
    policy = f"""
        data.limits = {{ gpu = [1, 2] }}
        lookup.hours.file = "hours.json"
        [[rule]]
        let = {{ half = "l.h_rt / 2", table = "lookup.hours", requests = "l", when = "now" }}
        {RULE}
        each = ["a", "b"]
        with.top = 3
    """
    body = """
        seen = [rule.item, rule.name, rule.options["top"], rule.data.limits["gpu"], rule.lookup.hours["chem"]]
        seen += [rule.let.half, rule.let.table, rule.let.requests, rule.let.when == rule.now, job.groups]
        rule.note(" ".join(map(str, seen)))
    """
    decision = run(body, "-l h_rt=60 job.sh", policy, lookups={"hours": LookupReading({"chem": 7}, NOW)})
    rest = "mine 3 (1, 2) 7 0:00:30 {'chem': 7} {'h_rt': Duration('0:01:00')} True ('chem',)"
    assert decision.results[1].notes == (f"a {rest}", f"b {rest}")


@pytest.mark.parametrize("reading", ["rule.lookup.hours", "rule.let.hours"])
def test_a_lookup_that_never_loaded_is_told_as_could_not_ask(run, reading):
    policy = f'lookup.hours.file = "hours.json"\n{RULE}let.hours = "lookup.hours"'
    assert "could not be checked: the hours lookup has not loaded" in run(reading, policy=policy).reasons[0]
    assert run("assert 'hours' in rule.lookup", policy=policy).verdict == "accept"


@pytest.mark.parametrize("table", ["rule.options", "rule.data.t", "rule.lookup.t['inner']"])
def test_the_policys_tables_cannot_be_changed_for_the_next_job(run, table):
    policy = f'data.t = {{}}\nlookup.t.file = "t.json"\n{RULE}'
    decision = run(f"{table}['x'] = 1", policy=policy, lookups={"t": LookupReading({"inner": {}}, NOW)})
    assert "read-only" in decision.results[0].error


@pytest.mark.parametrize(
    ("on_error", "verdict"), [("defer", "defer"), ("skip", "accept"), ("reject", "reject")]
)
def test_an_exception_takes_on_error_and_leaves_no_edit(run, on_error, verdict):
    body = "job.name = 'changed'\nrule.log('so far')\nraise KeyError('private')"
    decision = run(body, policy=f'{RULE}on_error = "{on_error}"')
    result = decision.results[0]
    assert (decision.verdict, edits(decision)) == (verdict, {})
    assert "private" not in " ".join(decision.reasons)
    assert result.error.startswith("KeyError: 'private', at ") and result.error.endswith("site.py:4 in judge")
    assert "logged: so far" in result.traceback and "python_child.py" not in result.traceback


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("return False", "a rule returns nothing"),
        ("job.porject = 'x'", "Did you mean project?"),
        ("job.user = 'root'", "user is read-only"),
        ("job.l['h_rt'] = '4G'", "h_rt takes a time"),
        ("job._draft.put(False, 'N', 'a\\nRESULT STATE ACCEPT')", "line break"),
        ("rule.lookup.absent", "the policy has no lookup.absent"),
        ("judge(job, rule)", "RecursionError"),
        ("raise ValueError('\\ud800')", "\\ud800"),
        ("input()", "EOFError"),
    ],
)
def test_a_misuse_is_named(run, body, cause):
    assert cause in run(body).results[0].error


@pytest.mark.parametrize("table", ["job.l", "rule.let.all"])
def test_an_unreadable_request_is_the_submitters_fault_whatever_on_error_says(load, table):
    draft, policy = Draft({"l_hard": "h_rt=-5"}, {}), RULE + 'on_error = "skip"\nlet.all = "l"'
    with OfflineEvaluator(load(f"def judge(job, rule): {table}['h_rt']", policy)) as evaluator:
        decision = evaluator.decide(draft, Facts(NOW))
    assert decision.verdict == "reject" and "h_rt=-5 cannot be read" in decision.reasons[0]


def test_it_reads_the_cluster_and_sees_each_new_snapshot(load):
    site = """def judge(job, rule):
        if rule.cluster:
            assert rule.cluster.pes == rule.let.all.pes
            usage = rule.cluster.usage
            rule.note([rule.let.all.pes["smp"].slots, rule.let.pe.slots, usage and usage.taken_at])
    """
    small, large = (offline_snapshot(changed("pe", "smp", slots=slots)) for slots in (7, 70))
    busy = large.with_usage(usage := read_usage(FakeCell(example_cluster())))
    with OfflineEvaluator(
        load(site, RULE + 'let = { pe = "cluster.pes.smp", all = "cluster" }')
    ) as evaluator:
        notes = [
            evaluator.decide(draft_of(), Facts(NOW, cluster=one)).notes for one in (small, large, busy, None)
        ]
    assert notes == [["[7, 7, None]"], ["[70, 70, None]"], [f"[70, 70, {usage.taken_at}]"], []]


def test_text_that_is_not_utf8_can_be_printed_and_passed_on(run):
    decision = run("print(job.args[0]); job.env['A'] = job.args[0]", ["job.sh", "caf\udce9"])
    assert decision.env == {"A": "caf\udce9"}


@pytest.mark.parametrize(
    ("site", "cause"),
    [
        ("def judge(job, rule)\n", "site.py does not import: SyntaxError: expected ':', at {}/site.py:1"),
        ("\nimport absent", "ModuleNotFoundError: No module named 'absent', at {}/site.py:2"),
        ("import broken", "ZeroDivisionError: division by zero, at {}/broken.py:1"),
        ("raise SystemExit(3)", "does not import: SystemExit: 3"),
        ("import os\nos.abort()", "did not load: it ended with signal 6, Aborted, at {}/site.py:2"),
        ("def jugde(job, rule): pass", "site.py has no function judge. Did you mean jugde?"),
        ("def judge(job): pass", "judge must take two arguments"),
        ("def judge(rule, job): pass", "the wrong way round"),
        ("async def judge(job, rule): pass", "plain function"),
        ("def judge(job, rule): yield", "plain function"),
    ],
)
def test_a_module_that_cannot_serve_is_a_load_error(load, scratch, site, cause):
    with pytest.raises(PolicyError) as caught:
        decide(load(site, **{"broken.py": "1 / 0"}))
    (mistake,) = caught.value.mistakes
    assert mistake.rule == "mine" and cause.format(scratch) in mistake.message


def test_lint_names_a_missing_module(scratch):
    (scratch / "policy.toml").write_text(RULE)
    done = jsvd("lint", "-c", scratch / "policy.toml")
    assert done.returncode == 2 and f"cannot read {scratch}/site.py" in done.stderr


def test_a_module_saved_on_windows_runs(load):
    assert decide(load("\ufeffdef judge(job, rule):\r\n    rule.reject('é')\r\n")).reasons == ["é"]


def test_modules_import_their_neighbours_and_each_loads_once(load, scratch):
    files = {
        "shared.py": "seen = []\ndef judge(job, rule): rule.note(seen)",
        "pack/__init__.py": "from . import inner",
        "pack/inner.py": "import shared\nshared.seen.append('inner')",
    }
    site = "import pack, shared, site\nshared.seen.append(site.PREFIXES > [])\ndef judge(job, rule): pass"
    policy = f'{RULE}[[rule]]\nuse = "./site.py:judge"\n[[rule]]\nuse = "shared.py:judge"'
    assert decide(load(site, policy, **files)).notes == ["['inner', True]"]
    assert not list(scratch.rglob("__pycache__"))


def test_a_policy_without_a_sites_code_has_no_workers(load):
    assert WorkerPools(load("", '[[rule]]\nuse = "bind"'), 4).pools == {}


TYPED = """
from dataclasses import dataclass
from jsvd import Duration, Job, Rule, Size

@dataclass
class Limit:
    memory: "Size"

def judge(job: Job, rule: Rule) -> None:
    runtime: Duration = job.l.setdefault("h_rt", Duration("1h"))
    if runtime > "24:00:00" or job.l.get("h_vmem", Size(0)) * job.slots > Limit(Size("1T")).memory:
        rule.reject(f"{job.user} asked too much at {rule.now:%H:%M}.")
    job.queues += ("long.q",)
    job.start_after = rule.now + Duration("2h")
    job.env["WHO"] = job.project or job.groups[0]
    if rule.cluster is not None and "mpi" in rule.cluster.pes:
        job.pe = "mpi"
"""


def test_an_annotated_module_runs_and_passes_mypy_strict_which_finds_its_slips(load, scratch):
    assert edits(decide(load(TYPED)))["start_after"] == "2027-03-02 12:00"
    (scratch / "slips.py").write_text(
        TYPED + "    job.porject = 'x'\n    job.slots = 'four'\n    rule.rejet('')\n"
    )
    argv = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "site.py", "slips.py"]
    done = subprocess.run(argv, cwd=scratch, env={"MYPYPATH": str(ROOT)}, capture_output=True, text=True)
    assert [line.split(":")[:2] for line in done.stdout.splitlines() if ": error:" in line] == [
        ["slips.py", str(line)] for line in (18, 19, 20)
    ], done.stdout
