"""A large table costs work in proportion to its size, and a path is the one that the rule meant."""

import sys

import pytest

from jsvd.job.draft import Draft
from jsvd.job.edits import as_sent, edits_of
from jsvd.job.errors import BadEdit
from jsvd.job.job import Job
from jsvd.protocol import encode
from tests.rig.policy import decide, job_of


def large_job(size, scope=""):
    pairs = ",".join(f"k{index}=1" for index in range(size))
    args = {f"CMDARG{index}": "1" for index in range(size)}
    lists = {"ac": pairs, f"{scope}l_hard": pairs, "l_soft": pairs, "pe_name": "smp", "CMDARGS": str(size)}
    return Draft(lists | args, {f"k{index}": "1" for index in range(size)})


def lines_run(function, *args):
    count = 0

    def trace(frame, event, arg):
        nonlocal count
        count += 1
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        function(*args)
    finally:
        sys.settrace(before)
    return count


@pytest.mark.parametrize(
    ("field", "scope"), [("ac", ""), ("l", ""), ("l", "slave_"), ("soft", ""), ("env", ""), ("params", "")]
)
def test_reading_and_editing_every_item_is_linear(field, scope):
    def use(draft):
        table = getattr(Job(draft), field)
        names = [name for name in table if name in table and table[name] == "1" and len(table)]
        table.change_all(dict.fromkeys(names, "2"))
        assert len(edits_of(as_sent(draft), draft.change_log)) >= (1 if field == "params" else len(names)) > 0

    small, large = (lines_run(use, large_job(size, scope)) for size in (50, 500))
    assert large < 11 * small


def test_a_context_too_long_to_send_back_can_be_emptied_in_one_change():
    line = ["-ac", ",".join(f"k{index}=1" for index in range(3000)) + ",other=1", "job.sh"]
    decision = decide('[[rule]]\nunset = ["ac.k*"]', line)
    assert decision.params == {"ac": "other=1"} and len(decision.draft.change_log) == 1


@pytest.mark.parametrize(
    ("cwd", "sent"),
    [("/tmp/run-10:00", ":/tmp/run-10:00/log"), ("run:a", ":run:a/log"), ("/tmp/a b", "/tmp/a b/log")],
)
def test_a_colon_in_the_directory_names_no_host(cwd, sent):
    decision = decide('[[rule]]\ndefault.stdout = "{cwd}/log"', ["-wd", cwd, "job.sh"])
    assert decision.params == {"o": sent} and Job(decision.draft).stdout == f"{cwd}/log"


@pytest.mark.parametrize("cwd", ["/tmp/a,b", "/tmp/a,b:c"])
def test_a_comma_in_the_directory_is_the_rules_error(cwd):
    decision = decide('[[rule]]\ndefault.stdout = "{cwd}/log"', ["-wd", cwd, "job.sh"])
    assert decision.verdict == "defer" and "comma" in decision.results[0].error


def test_a_list_has_one_path_for_each_host():
    job = job_of()
    job.stdout = "/a,node1:/b:c"
    assert job.params["o"] == "/a,node1:/b:c"
    for twice in ("/a,/b", "n:/a,N:/b", ":/a,/b:c"):
        with pytest.raises(BadEdit, match="one path for each host"):
            job.stdout = twice


@pytest.mark.parametrize(
    ("reason", "added"), [("That is against site policy.", True), ("Submit it again tomorrow.", False)]
)
def test_only_the_word_again_stands_for_the_advice_to_try_again(reason, added):
    assert encode.refusal_text("defer", [reason]) == reason + " Please try again later." * added


@pytest.mark.parametrize("name", ["-", "+x"])
def test_a_context_name_that_the_engine_would_drop_is_refused(name):
    with pytest.raises(BadEdit, match="cannot begin with"):
        job_of().ac[name] = "1"


@pytest.mark.parametrize("cwd", [",", "node1:"])
def test_a_path_that_was_not_made_from_the_directory_does_not_depend_on_it(cwd):
    job = job_of(["-wd", cwd, "job.sh"])
    job.stdout = "node1:/a,node2:/b"
    assert job.params["o"] == "node1:/a,node2:/b"


@pytest.mark.parametrize(
    ("engine", "options", "cores"),
    [
        ("soge", "", None),
        ("soge", "-binding linear:3:0,1", 3),
        ("soge", "-binding striding:2:4", 2),
        ("soge", "-binding explicit:0,0:0,1:1,1", 3),
        ("soge", "-pe smp 4 -binding linear:slots", 4),
        ("ocs", "", None),
        ("ocs", "-pe smp 4 -bamount 2", 8),
        ("ocs", "-pe smp 4 -bamount 2 -btype host", 2),
        ("ocs", "-bamount 2 -bunit S", None),
    ],
)
def test_binding_cores_counts_the_binding_and_follows_an_edit(engine, options, cores):
    job = job_of(f"{options} job.sh", engine=engine)
    assert job.binding_cores == cores
    job.binding = "linear:5"
    assert job.binding_cores == 5
