from types import SimpleNamespace

import pytest

from jsvd.job.dialect import dialect_named
from jsvd.job.draft import Draft
from jsvd.job.errors import BadEdit
from jsvd.job.job import Job, slave_queues
from jsvd.job.resources import Resources
from tests.rig.policy import decide, edits, job_of
from tests.rig.scopes import CASES, LISTS, RESOURCES, scoped_requests

PARALLEL = {"pe_name": "smp", "pe_min": "4", "pe_max": "4"}


def decided(rules, options, engine="ocs"):
    return decide(
        f'[daemon]\nengine = "{engine}"\n{RESOURCES}[[rule]]\n{rules}', f"-pe smp 4 {options} job.sh"
    )


@pytest.mark.parametrize("engine", ["ocs-9.0", "ocs-9.2"])
@pytest.mark.parametrize(("action", "options", "expected"), CASES)
def test_each_edit_goes_to_a_scope_that_takes_it(engine, action, options, expected):
    params = decided(action, options, engine).draft.params
    assert {name: params[name] for name in LISTS if name in params} == expected


@pytest.mark.parametrize(
    "action",
    [
        *("set.queues = 'c.q'", "default.queues = 'c.q'", "unset = 'queues'"),
        *("set.master_queues = 'c.q'", "default.master_queues = 'c.q'", "unset = 'master_queues'"),
    ],
)
@pytest.mark.parametrize("options", ["", "-q a.q", "-masterq b.q", "-q a.q -masterq b.q"])
def test_the_same_policy_gives_the_same_queues_on_every_engine(action, options):
    soge, ocs = (decided(action, options, engine) for engine in ("soge", "ocs"))
    assert edits(soge) == edits(ocs)


@pytest.mark.parametrize(
    ("when", "options"),
    [
        ("l.h_vmem > '4G'", "-scope slave -l h_vmem=8G"),
        ("l.h_vmem > '4G'", "-scope master -l h_vmem=1G -scope slave -l h_vmem=8G"),
        ("not l.h_rt", "-scope slave -l h_rt=3"),
        ("'a.q' in queues", "-q a.q -masterq b.q"),
        ("'a.q' in queues", "-scope slave -q a.q"),
        ("any(q != 'a.q' for q in master_queues)", "-scope slave -q a.q"),
        ("not l.h_vmem", "-scope slave -l h_vmem=1G"),
        ("l.h_vmem is None", "-scope master -l h_vmem=1G"),
        ("l.h_vmem < '1G'", "-scope master -l h_vmem=2G -scope slave -l h_vmem=1M"),
        ("l.hostname == 'b'", "-scope master -l hostname=a -scope slave -l hostname=b"),
        ("any(q != 'a.q' for q in queues)", "-scope slave -q a.q"),
        ("not queues", "-scope slave -q a.q"),
    ],
)
def test_no_scope_gets_round_a_limit(when, options):
    assert decided(f'when = "{when}"\nreject = "No."', options).verdict == "reject"


@pytest.mark.parametrize(
    ("when", "options"),
    [
        ("not l.h_vmem", "-scope master -l h_vmem=2G -scope slave -l h_vmem=1G"),
        ("not l.h_vmem", "-l h_vmem=1G -masterq a.q"),
        ("not l.h_rt", "-scope master -l h_rt=5"),
        ("l.h_rt < 5", "-scope master -l h_rt=5 -scope slave -l h_rt=1"),
        ("not queues", "-q a.q -masterq b.q"),
        ("'a.q' in queues and not master_queues", "-q a.q -masterq a.q"),
    ],
)
def test_a_job_whose_tasks_all_keep_a_rule_passes_it(when, options):
    assert decided(f'when = "{when}"\nreject = "No."', options).verdict == "accept"


@pytest.mark.parametrize(
    ("when", "action", "expected"),
    [
        ("not l.h_vmem", "default.l.h_vmem = '1G'", {"slave_l_hard": "h_vmem=1G"}),
        ("not l.h_vmem", "set.queues = 'small.q'", {}),
        ("not l.h_vmem", "accept = true\n[[rule]]\nset.priority = -1", {"p": "-1"}),
    ],
)
def test_what_is_true_of_one_scope_only_gets_it_what_it_lacks(when, action, expected):
    assert decided(f'when = "{when}"\n{action}', "-scope master -l h_vmem=8G").params == expected


@pytest.mark.parametrize("engine", ["soge", "ocs-9.0", "ocs-9.2"])
@pytest.mark.parametrize(
    ("when", "options"),
    [
        ("'b.q' in queues", "-masterq b.q"),
        ("'b.q' in queue_names(queues)", "-q a.q -masterq b.q@node1"),
        ("'a.q' not in queues", "-q a.q -masterq b.q"),
        ("'a.q' not in queues", "-masterq a.q"),
        ("not queues", "-masterq b.q"),
    ],
)
def test_masterq_gets_round_no_test_of_queues(engine, when, options):
    assert decided(f'when = "{when}"\nreject = "No."', options, engine).verdict == "reject"


@pytest.mark.parametrize("engine", ["soge", "ocs"])
@pytest.mark.parametrize(
    ("rules", "options", "slaves", "master"),
    [
        ("set.queues = 'a.q'", "-masterq b.q", "a.q", ""),
        ("set.queues = 'a.q'", "-masterq b.q,a.q@node1", "a.q", "a.q@node1"),
        ("set.queues = 'a.q@node1'", "-masterq a.q", "a.q@node1", ""),
        ("set.queues = '?.q'", "-masterq *.q,b.q", "?.q", "b.q"),
        ("set.queues = '{queues}'", "-q a.q -masterq b.q", "a.q", "b.q"),
        ("when = 'not queues'\nset.queues = 'a.q'", "-masterq b.q", "a.q", ""),
        ("default.queues = 'a.q'", "-masterq b.q", "a.q", "b.q"),
        ("unset = 'queues'", "-q a.q -masterq b.q", "", ""),
        ("set.master_queues = 'b.q'\nset.queues = 'a.q'", "-masterq b.q", "a.q", "b.q"),
        ("set.master_queues = 'm.q'\n[[rule]]\nset.queues = 'a.q'", "-masterq b.q", "a.q", "m.q"),
    ],
)
def test_an_edit_of_queues_holds_for_the_master(engine, rules, options, slaves, master):
    job = Job(decided(rules, options, engine).draft)
    assert (",".join(slave_queues(job)), ",".join(job.master_queues)) == (slaves, master)


@pytest.mark.parametrize(
    ("consumable", "expected"),
    [("YES", {"slave_l_hard": "lic=1"}), ("JOB", {}), ("HOST", {"l_hard": "lic=2", "master_l_hard": None})],
)
def test_the_snapshot_says_which_scopes_can_have_a_default(consumable, expected):
    draft = Draft(PARALLEL | {"master_l_hard": "lic=2"}, {}, Resources({"lic": ("int", None)}))
    draft.take_from_cluster(dialect_named("ocs-9.2"), {"lic": SimpleNamespace(consumable=consumable)})
    Job(draft).l.setdefault("lic", 1)
    assert draft.changed()[0] == expected


def test_a_job_that_came_with_scopes_keeps_its_pe_and_another_loses_them_with_it():
    with pytest.raises(BadEdit, match="cannot take the PE"):
        job_of("-pe smp 2 -masterq a.q job.sh", engine="ocs").pe = None
    job = job_of("-pe smp 2 -q a.q job.sh", engine="ocs")
    job.master_queues, job.pe = "b.q", None
    assert {name: job.params[name] for name in LISTS if name in job.params} == {"q_hard": "b.q"}


def test_on_son_of_grid_engine_the_masters_queues_go_with_the_pe():
    params = decided("unset = 'pe'", "-q a.q -masterq b.q", "soge").draft.params
    assert {name: params[name] for name in LISTS if name in params} == {"q_hard": "a.q"}


def test_a_raw_edit_cannot_put_a_resource_in_two_scopes_that_overlap():
    with pytest.raises(BadEdit, match="h_rt in both l_hard and slave_l_hard"):
        Job(Draft(PARALLEL | {"slave_l_hard": "h_rt=3"}, {})).params["global_l_hard"] = "h_rt=5"


@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize("chosen", ["[affinity=true]", "(gpu0[device=/dev/a,cuda_id=0])", "(gpu0 gpu1)"])
def test_univas_choice_of_units_is_read_past_and_kept(declared, chosen):
    resources = Resources({"gpu": ("int", None)} if declared else {})
    draft = Draft({"l_hard": f"gpu=2{chosen},h_rt=5"}, {}, resources)
    job = Job(draft)
    assert dict(job.l) == {"gpu": 2 if declared else "2", "h_rt": 5}
    assert scoped_requests(draft)["global"].selecting == ("gpu",)
    job.l["h_rt"], job.l["gpu"] = 6, 1
    assert draft.changed()[0] == {"l_hard": f"gpu=1{chosen},h_rt=6"}


@pytest.mark.parametrize("opening", ["arch=1[|*", "arch=(a", "undeclared=1[|*"])
def test_brackets_cannot_hide_a_request(opening):
    assert Job(Draft({"l_hard": f"{opening},h_rt=999,hostname=*|]"}, {})).l["h_rt"] == 999


@pytest.mark.parametrize(
    ("sent", "name"), [({"bamount": "2"}, "binding_amount"), ({"binding_strategy": "linear"}, "bunit")]
)
def test_a_part_of_another_engines_binding_leaves_the_jobs_own_alone(sent, name):
    draft = Draft(sent, {})
    Job(draft).params[name] = "T"
    assert draft.changed() == ({}, {})


def test_each_scope_is_judged_as_the_rules_above_left_it():
    demand = 'when = "not l.h_vmem"\nreject = "No."\n'
    rules = f"{demand}mode = 'audit'\n[[rule]]\ndefault.l.h_vmem = '1G'\n[[rule]]\n{demand}"
    outcomes = [result.outcome for result in decided(rules, "-scope master -l h_vmem=8G").results]
    assert outcomes == ["reject", "correct", "unmatched"]
