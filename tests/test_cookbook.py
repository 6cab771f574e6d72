"""Each recipe of docs/cookbook.md does to the jobs in its table what the table says."""

import re
import tomllib

import pytest

from jsvd import Past
from jsvd.job.text import show
from jsvd.testing import Site
from tests.rig.common import ROOT, wait_for
from tests.rig.daemon import running_daemon, write_files
from tests.rig.manual import fenced_blocks, sections

PAGE = (ROOT / "docs/cookbook.md").read_text()
RECIPES = {heading: text for heading, text in sections(PAGE).items() if "```toml" in text}
ROW = re.compile(r"(?m)^\| `(q.*?)`(.*?) \| (.*) \|$")
# What a table may say after a job's command, and the arguments of `Site.submit` that it stands for.
CIRCUMSTANCES = {
    r"": lambda: {},
    r", at `(.*)`": lambda time: {"at": time},
    r", (\d+) times": lambda count: {"repeat": int(count)},
    r", by a member of `(.*)`": lambda group: {"groups": [group]},
    r", after (\d+) such jobs that used `(.*)`": lambda jobs, memory: {"past": Past(int(jobs), memory)},
}


def submit(site, line, circumstance):
    for pattern, arguments in CIRCUMSTANCES.items():
        if found := re.fullmatch(pattern, circumstance):
            given = {"user": "alice", "at": "2027-03-02 10:00", "script": ""} | arguments(*found.groups())
            return site.submit(line, **given)
    raise AssertionError(f"cannot read {circumstance!r}")


def in_the_tables_words(outcome):
    if outcome.verdict in ("reject", "defer"):
        return f"{'Rejected' if outcome.verdict == 'reject' else 'Deferred'}: {outcome.message}"
    gets = ", ".join(f"`{key} = {show(value)}`" for key, value in outcome.edits.items() if value is not None)
    loses = "".join(f"; loses `{key}`" for key, value in outcome.edits.items() if value is None)
    if outcome.edits:
        return f"Gets {gets}{loses}"
    notes = [note for result in outcome._decision.results for note in result.notes]
    return f"Noted: {' '.join(notes)}" if notes else "Unchanged"


def pasted(texts, directory, cluster=None):
    """A site whose policy is these recipes, one after the other."""
    blocks = [block for text in texts for block in fenced_blocks(text)]
    files = dict(block[2:].split("\n", 1) for language, block in blocks if language != "toml")
    policy = "\n".join(block for language, block in blocks if language == "toml")
    write_files(directory, files | {"policy.toml": policy})
    site = Site(directory / "policy.toml", cluster)
    assert not site._policy.warnings
    return site


def needed_by(text):
    anchors = re.findall(r"This needs \[.*?\]\(#(.*?)\)", text)
    by_anchor = {heading.lower().replace(" ", "-"): recipe for heading, recipe in RECIPES.items()}
    return [by_anchor[anchor] for anchor in anchors]


@pytest.mark.parametrize("heading", RECIPES)
def test_a_recipe_catches_some_jobs_and_leaves_others(heading, tmp_path):
    text = RECIPES[heading]
    cluster = ROOT / "examples/cluster.json" if "cluster.json" in text else None
    site = pasted([*needed_by(text), text], tmp_path, cluster)
    rows = ROW.findall(text)
    assert len(rows) == text.count("\n| `")
    assert {result == "Unchanged" for _, _, result in rows} == {True, False}
    for line, circumstance, result in rows:
        outcome = submit(site, line, circumstance)
        assert (line, in_the_tables_words(outcome), outcome.errors) == (line, result, {})
        if outcome.verdict == "correct":
            assert outcome.again().verdict == "accept"


@pytest.fixture(scope="module")
def whole_page(tmp_path_factory):
    return pasted(RECIPES.values(), tmp_path_factory.mktemp("cookbook"))


@pytest.mark.parametrize(
    ("options", "result"),
    [
        ("", "`queues = short.q`"),
        ("-l gpu=1", "`queues = gpu.q`"),
        ("-pe smp 4-", "`max_slots = 32`"),
        ("-pe smp 16 -l mem_job=256G", "`queues = highmem.q`"),
        ("-l mem_job=4T", "Rejected: A slot may have 16G"),
        ("-l h_rt=100:00:00", "Rejected: Jobs of orion may run for 72h."),
    ],
)
def test_the_recipes_work_together_in_the_order_of_the_page(whole_page, options, result):
    assert result in in_the_tables_words(
        submit(whole_page, f"qsub {options} job.sh", ", by a member of `chem`")
    )


def test_all_recipes_together_change_no_job_twice(whole_page):
    for line in [*(line for line, _, _ in ROW.findall(PAGE)), "qsub -pe smp 8- -l gpu=1 job.sh", "qlogin"]:
        outcome = submit(whole_page, line, ", by a member of `chem`")
        assert not outcome.errors, line
        assert outcome.verdict == "reject" or outcome.again().verdict == "accept", line


def test_the_real_scheduler_keeps_a_plain_job_off_the_gpu_queue(cell):
    """The scheduler would choose gpu.q first, by its `seq_no`."""
    cell.add_complexes("gpu gpu INT <= YES JOB 0 0")
    cell.start_execd()
    cell.load("-Aq", cell.must("qconf", "-sq", "all.q").replace("all.q", "gpu.q"))
    cell.must("qconf", "-mattr", "queue", "seq_no", "10", "all.q")
    cell.must("qconf", "-mattr", "queue", "complex_values", "gpu=4", "gpu.q")
    scheduler = cell.must("qconf", "-ssconf")
    cell.load("-Msconf", re.sub(r"(?m)^queue_sort_method.*", "queue_sort_method seqno", scheduler))
    [(_, policy)] = fenced_blocks(RECIPES["Keep the GPU queue for GPU jobs"])
    with running_daemon(policy, cell=cell):
        jobs = {
            cell.submit(*options.split(), "-b", "y", "sleep", "600"): queue
            for options, queue in {
                "": "all.q",
                "-q *@localhost -pe smp 2": "all.q",
                "-l gpu=1": "gpu.q",
            }.items()
        }

    def running():
        return dict(re.findall(r"(?m)^ *(\d+) .* (\S+)@", cell.must("qstat", "-u", "*")))

    wait_for(lambda: len(running()) == len(jobs), "the jobs to start", 120)
    assert running() == jobs


def test_no_two_recipes_use_one_rule_name():
    policies = [tomllib.loads(block) for language, block in fenced_blocks(PAGE) if language == "toml"]
    names = [rule["name"] for policy in policies for rule in policy["rule"]]
    assert len(policies) == len(RECIPES) >= 20
    assert len(names) == len(set(names))
