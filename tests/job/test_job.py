import itertools
import math

import pytest
from hypothesis import given

from jsvd.job.draft import Draft
from jsvd.job.errors import BadEdit, BadRequest
from jsvd.job.job import Job
from jsvd.job.resources import Resources
from tests.rig.edits import apply, edit_lists
from tests.rig.jobs import comparable
from tests.rig.policy import decide, draft_of, job_of


def test_a_plain_job_has_the_documented_defaults():
    job = Job(Draft({"USER": "a", "GROUP": "g", "A": "sge"}, {}))
    assert (job.slots, job.max_slots, job.priority, job.tasks) == (1, 1, 0, 1)
    assert (job.account, job.pe, job.binding, job.queues, dict(job.l)) == (None, None, None, (), {})


def test_fields_are_typed():
    job = job_of("-pe smp 4- -t 1-1000:5 -l h_rt=1:00:00,mf=2.5g,rerun -ac app=java -a 202703021800 j.sh x")
    assert (job.slots, job.max_slots, job.tasks, job.args) == (4, math.inf, 200, ("x",))
    assert dict(job.l) == {"h_rt": 3600, "mem_free": 2.5e9, "rerun": True}
    assert job.l["mf"] == "2.5g" and job.ac["app"] == "java" and job.start_after.month == 3


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"pe_name": "smp"}, ("1", "1")),
        ({"pe_name": "smp", "pe_min": 4}, ("4", "4")),
        ({"pe_name": "smp", "pe_max": 8}, ("1", "8")),
        ({"pe_name": "smp", "pe_min": 4, "pe_max": 8}, ("4", "8")),
    ],
)
def test_a_pe_given_through_params_has_slots_in_whatever_order_its_parts_come(given, expected):
    for order in itertools.permutations(given):
        job = job_of("job.sh")
        for name in order:
            job.params[name] = given[name]
        assert (job.params["pe_min"], job.params["pe_max"]) == expected, order


def test_a_rule_that_sets_only_the_name_of_a_pe_sends_one_slot():
    decision = decide('[[rule]]\nset.params.pe_name = "smp"\n')
    assert decision.params == {"pe_name": "smp", "pe_min": "1", "pe_max": "1"}


def test_a_field_that_was_read_follows_later_changes():
    job = job_of("-pe smp 4 job.sh")
    assert job.slots == 4
    job.params["pe_min"] = "2"
    assert (job.slots, job.max_slots) == (2, 4)
    del job.pe
    assert (job.slots, job.max_slots) == (1, 1)


@pytest.mark.parametrize(
    ("slots", "field", "value", "expected"),
    [("4", "slots", 8, (8, 8)), ("4-16", "slots", 8, (8, 16)), ("4-16", "max_slots", 2, (2, 2))],
)
def test_a_range_stays_in_order(slots, field, value, expected):
    job = job_of(f"-pe smp {slots} job.sh")
    setattr(job, field, value)
    assert (job.slots, job.max_slots) == expected


@pytest.mark.parametrize("request_", ["h_rt=nan", "h_rt=-5", "h_vmem=lots"])
def test_a_request_that_would_pass_every_limit_is_the_submitters_fault(request_):
    with pytest.raises(BadRequest, match=f"-l {request_} cannot be read"):
        Job(Draft({"l_hard": request_}, {})).l[request_.partition("=")[0]]


def test_on_ocs_a_resource_is_the_largest_of_its_scopes_and_none_stays_above_a_new_value():
    lists = {"l_hard": "h_vmem=1G", "master_l_hard": "h_vmem=8G", "slave_l_hard": "h_vmem=4G"}
    draft = Draft({"bamount": "0", **lists}, {})
    assert Job(draft).l["h_vmem"] == "8G"
    Job(draft).l["h_vmem"] = "2G"
    assert draft.changed()[0] == {"master_l_hard": "h_vmem=2G", "slave_l_hard": "h_vmem=2G"}


def test_a_job_class_marker_is_looked_past_and_kept():
    draft = Draft({"l_hard": "{~}h_rt=60"}, {})
    Job(draft).l["h_rt"] *= 2
    assert draft.params["l_hard"] == "{~}h_rt=120"


def test_a_sites_shortcut_reads_as_the_full_name():
    assert dict(job_of("-l vcs=2 job.sh", resources=Resources({"lic_vcs": ("int", "vcs")})).l) == {
        "lic_vcs": 2
    }


def test_a_limit_on_tasks_leaves_a_job_that_is_no_array_alone():
    job = job_of()
    job.task_limit = 5
    assert job.task_limit is None


def test_a_misspelt_field_is_named():
    with pytest.raises(AttributeError, match="Did you mean slots"):
        job_of().slot = 4


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        *[("user", "x", "read-only"), ("name", None, "cannot be removed"), ("name", "1st", "no digit first")],
        *[("account", "a b", "a word"), ("account", "NONE", "other than none"), ("slots", 2, "set pe too")],
        *[
            ("priority", 2000, "-1023 to 1024"),
            ("cwd", "/" * 4097, "4096"),
            ("mail_to", "a@b@c", "addresses"),
        ],
        *[("args", ["x"], "had none"), ("binding", "explicit:0,0", "crash"), ("cwd", "a\nb", "line break")],
    ],
)
def test_an_edit_that_the_engine_cannot_take_says_why(field, value, message):
    with pytest.raises(BadEdit, match=message):
        setattr(job_of(), field, value)


@given(edit_lists)
def test_any_edits_can_be_rolled_back(edits):
    draft = draft_of("-pe smp 2-4 -t 1-5 -l h_rt=60 -binding linear:1 -ac a=b -v A=1 job.sh x y")
    before = comparable(draft)
    apply(Job(draft), edits)
    assert comparable(draft) == comparable(draft.as_if_submitted())
    draft.roll_back(0)
    assert comparable(draft) == before and draft.changed() == ({}, {})


@pytest.mark.parametrize(("name", "value"), [("\ud800", "x"), ("X", "\ud800")])
def test_a_variable_that_cannot_be_sent_is_refused(name, value):
    with pytest.raises(BadEdit, match="not valid Unicode"):
        job_of().env[name] = value
