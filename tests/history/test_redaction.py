import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jsvd.history.record import TOO_LONG, pack, shortened
from jsvd.history.redaction import Redactor
from tests.history.tools import entry, part

SECRET = "hunter2-" + "".join(f"{number:03}" for number in range(40))


def redacted(one, visible=(), read=("*",)):
    return Redactor(visible, read).redact(one)


def test_only_listed_variables_keep_their_values():
    found = redacted(entry(env={"OMP_A": "4", "X": "5", "EMPTY": ""}), visible=["OMP_*"], read=[])
    assert found.env == {"OMP_A": "4", "X": None, "EMPTY": None}


@pytest.mark.parametrize("quoted", [SECRET, SECRET[:80], SECRET[:60]])
def test_a_value_is_hidden_whole_or_cut_short(quoted):
    found = redacted(entry(env={"X": SECRET}, results=[part(reasons=[f"not '{quoted}', sorry"])]))
    assert found.results[0].reasons == ["not '(hidden)', sorry"]


def test_a_value_is_hidden_as_an_edit_or_an_error_respells_it():
    value = "two  words\\nit's"
    result = part(changes=[(False, "A", None, "two words\\nit's")], error=f"KeyError: {value!r}")
    assert b"words" not in pack(redacted(entry(env={"X": value}, results=[result])))


def test_a_token_is_hidden_in_the_jobs_own_arguments_and_in_listed_variables():
    job = entry(env={"GH_TOKEN": SECRET, "URL": f"https://{SECRET}@host"}, CMDARG0=f"--token={SECRET}")
    found = redacted(job, visible=["URL"], read=[])
    assert (found.params["CMDARG0"], found.env["URL"]) == ("--token=(hidden)", "https://(hidden)@host")


def test_a_value_that_a_rule_sets_is_hidden_too():
    result = part(changes=[(True, "API_KEY", None, SECRET)], notes=[f"gave it {SECRET}"])
    assert b"hunter2" not in pack(redacted(entry(results=[result]), read=[]))


def test_what_the_job_shows_anyway_is_not_mangled():
    result = part(
        changes=[(False, "l_hard", "h_rt=3600", "h_rt=3600,h_vmem=2G")], notes=["alice in /home/alice"]
    )
    env = {"TMOUT": "3600", "HOME": "/home/alice", "LOGNAME": "alice"}
    job = entry(env=env, l_hard="h_rt=3600", cwd="/home/alice/run", results=[result])
    found = redacted(job, read=["*", "HOME"])
    assert (found.params, found.results) == (job.params, [result])


def test_a_token_that_begins_like_a_path_is_hidden_in_the_command():
    job = entry(env={"AWS_SECRET_ACCESS_KEY": f"/{SECRET}"}, CMDNAME=f"sync --key /{SECRET}")
    assert redacted(job, read=[]).params["CMDNAME"] == "sync --key (hidden)"


def test_a_jobs_directory_stays_whole_beside_a_token():
    env = {"HOME": "/home/alice", "GH_TOKEN": SECRET}
    job = entry(env=env, cwd="/home/alice", CMDNAME=f"/home/alice/run {SECRET}")
    found = redacted(job, read=["HOME"]).params
    assert (found["cwd"], found["CMDNAME"]) == ("/home/alice", "/home/alice/run (hidden)")


def test_a_key_of_several_lines_is_hidden_in_an_argument_where_the_engine_does_not_escape_it():
    key = f"-----BEGIN KEY-----\n{SECRET}\n\t-----END KEY-----"
    job = entry(env={"SSH_KEY": key.replace("\n", "\\n").replace("\t", "\\t")}, CMDARG0=key)
    assert redacted(job, read=[]).params["CMDARG0"] == "(hidden)"


def test_true_and_false_are_no_secrets():
    result = part(changes=[(False, "l_soft", None, "ssd=false")])
    job = entry(
        env={"TOKENIZERS_PARALLELISM": "true", "X": "false"}, l_hard="exclusive=true", results=[result]
    )
    assert (redacted(job).params, redacted(job).results) == (job.params, [result])


def test_long_names_of_variables_are_not_remembered():
    redactor = Redactor([], [])
    tracemalloc.start()
    for number in range(50):
        redactor.redact(entry(env={f"{number}{'N' * 20_000}": "x"}))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 200_000


def test_too_much_to_search_hides_every_text():
    env = {f"V{number}": f"value{number}" for number in range(5000)}
    found = redacted(entry(env=env, results=[part(notes=["y" * 20_000 + "value77"])]))
    assert found.results[0].notes == ["(hidden)"]


def test_a_huge_job_is_cut_down_without_exposing_a_secret():
    env = {f"V{number}": "v" * 5000 for number in range(1000)} | {"LAST": SECRET}
    job = entry(env=env, results=[part(reasons=[SECRET])], **{f"CMDARG{n}": "a" * 99 for n in range(9999)})
    found = redacted(shortened(job))
    assert (found.whole, found.results[0].reasons) == (False, [TOO_LONG])
    assert len(pack(found)) < 10_000


@pytest.mark.parametrize(("variables", "reason"), [(500, "No (hidden)."), (5000, TOO_LONG)])
def test_a_huge_job_hides_a_token_however_many_variables_come_before_it(variables, reason):
    env = {"URL": SECRET} | {f"V{number}": "v" for number in range(variables)} | {"GH_TOKEN": SECRET}
    job = entry(env=env, JOB_ID=7, ac=f"token={SECRET}", results=[part(reasons=[f"No {SECRET}."])])
    found = redacted(shortened(job), visible=["URL"], read=[])
    assert (b"hunter2" in pack(found), found.job_id, found.results[0].reasons) == (False, 7, [reason])


@given(st.text("ab \\'\"é\udce9", max_size=90), st.text(max_size=9), st.booleans())
def test_no_copied_value_survives(tail, around, by_name):
    secret = f"s3cr3t{tail}"
    copy = f"{around}{secret}{around}"
    changes = [(False, "A", copy, copy), (True, "Y", copy, copy), (True, copy, None, "1")]
    result = part(changes=changes, reasons=[copy], notes=[repr(copy)], error=copy)._replace(details=[copy])
    found = redacted(
        entry(env={"X": secret}, results=[result]), visible=["Y"], read=["X" if by_name else "*"]
    )
    assert b"s3cr3t" not in pack(found)
