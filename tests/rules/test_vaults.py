import posixpath
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jsvd.analysis.offline import OfflineEvaluator
from jsvd.job.job import Job
from jsvd.policy.facts import Facts
from tests.rig.policy import decide, draft_of, mistakes_of, policy_of
from tests.rig.routing import plain_snapshot

STRIP = "strip_letters = true\nstrip_zeros = true\nstrip_decimal = true\n"
CLUSTER = plain_snapshot(
    {"a.q": {}},
    complexes=[
        "dv7io d7 INT <= YES JOB 0 0",
        "dv8io dv8io RESTRING == YES NO NONE 0",
        "dv6io dv6io INT <= NO YES 0 0",
    ],
)


def policy(more=STRIP, prefix="/star/data", resource="dv{vault}io"):
    return f'[[rule]]\nuse = "vaults"\n[rule.with]\nprefix = "{prefix}"\nresource = "{resource}"\n{more}\n'


STAR = policy_of(policy())


def request(line, text=STAR, **facts):
    decision = decide(text, line, **facts)
    assert not decision.reasons
    return decision.params.get("l_hard")


def in_daemon(text, line, **who):
    return OfflineEvaluator(policy_of(text)).decide(draft_of(line, **who), Facts(0)).results[0]


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        ("/star/data07/a /star/data07/b /star/data9/c", "dv7io=4,dv9io=2"),
        ("/star/data01.2/a /star/data1b/b", "dv1io=4"),
        ("/star/data00/a /star/dataold/b", "dv0io=2,dvoldio=2"),
        (" ".join(f"/star/data07/{n}" for n in range(30)), "dv7io=50"),
        ("/star/data07 /home/star/data07/a", None),
        ("/star/data07/ /star/data07/a/.. /star/dat/a", None),
    ],
)
def test_inputs_become_a_request_for_each_vault(inputs, expected):
    assert request(f"job.sh {inputs}") == expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("job.sh --in=/star/data7/a -f=/star/data7/b=c", "dv7io=4"),
        ("job.sh I=/star/data07/a -I/star/data07/b @/star/data07/c", "dv7io=6"),
        ("job.sh /star/data07/a,/star/data08/b --in=/star/data07/a:/star/data08/c", "dv7io=2,dv8io=4"),
        ("""-b y sh -c 'cat "/star/data07/a" </star/data08/b|wc /home/star/data9/c'""", "dv7io=2,dv8io=2"),
        ("-b y 'cat /star/data07/a'", "dv7io=2"),
        ("-wd /star/work job.sh I=../data07/a ../data07/a,../data08/b", "dv7io=2,dv8io=2"),
        ("job.sh '/star/data07/a b' '/star/data07/a c' u=root://host//star/data08/a", "dv7io=4"),
        ("-i /star/data7/a job.sh", "dv7io=2"),
        ("-i node1:/star/data7/a job.sh", "dv7io=2"),
        ("-o /star/data7/out /star/data7/job.sh", None),
        (
            "-wd /star/data7/run -i in job.sh a --list=../../data9/b -v '' '~/c' '$HOME/d' root://h//e",
            "dv7io=4,dv9io=2",
        ),
        ("-wd /star job.sh data7/a", "dv7io=2"),
        ("job.sh star/data7/a", None),
        ("-wd star job.sh data7/a", None),
        ("-wd /star/data7 -i a job.sh ./a //star//data7/x/../a /star/data7/a/", "dv7io=2"),
        ("job.sh /star/data7/../../etc/passwd /tmp/../star/data9/a", "dv9io=2"),
        ("job.sh '/star/data7/a file, with: all; sorts'", "dv7io=2"),
    ],
)
def test_paths_are_found_resolved_and_counted_once(line, expected):
    assert request(line) == expected


PARTS = st.lists(st.sampled_from(["star", "data7", "a", ".", "..", ""]), max_size=5).map("/".join)


@given(PARTS, PARTS)
def test_a_relative_path_is_the_same_file_as_its_absolute_form(directory, tail):
    cwd, word = f"/star/data7/{directory}", f"./{tail}"
    absolute = posixpath.normpath(f"{cwd}/{word}")
    assert request(["-wd", cwd, "job.sh", word]) == request(["job.sh", absolute])
    assert request(["-wd", cwd, "job.sh", word, absolute]) == request(["job.sh", absolute])


def test_long_paths_that_differ_only_at_the_end_are_different_files():
    assert request(["-wd", "/star/data7/" + "x" * 900, "job.sh", "a", "b", "./a"]) == "dv7io=4"


@pytest.mark.parametrize("between", [" ", ":", ";", ",", "\n", "\t", ", "])
def test_a_variable_holds_a_list_of_inputs(between):
    env = {"IN": between.join(["/star/data7/a", "/star/data7/b", ""]), "OTHER": "/star/data9/c"}
    assert request("-V job.sh /star/data7/a", policy('inputs_from = "IN"'), env=env) == "dv7io=4"


def test_a_url_in_a_variable_is_passed_over():
    env = {"IN": "root://xrd:1094//star/data7/a\nfile:///star/data9/b c"}
    assert request("-V -wd /star/data7 job.sh", policy('inputs_from = "IN"'), env=env) == "dv7io=2"


def test_a_context_variable_holds_inputs_too():
    line = "-ac IN=/star/data7/a:/star/data7/b -v IN=/star/data7/c job.sh"
    assert request(line, policy('inputs_from = "IN"')) == "dv7io=6"
    assert request(line) is None


@pytest.mark.parametrize(
    ("steps", "vault", "name"),
    [
        ("", "07b.2", "dv07b.2io"),
        ("letters", "a07b.2", "dv07.2io"),
        ("letters", "Old", "dvOldio"),
        ("zeros", "0070", "dv70io"),
        ("zeros", "000", "dv0io"),
        ("zeros", "a07", "dva07io"),
        ("decimal", "07.2.1", "dv07io"),
        ("letters zeros", "a07", "dv7io"),
        ("zeros decimal", "00.5", "dv0io"),
    ],
)
def test_each_cleaning_step_is_optional(steps, vault, name):
    text = policy("".join(f"strip_{step} = true\n" for step in steps.split()))
    assert request(f"job.sh /star/data{vault}/a", text) == f"{name}=2"


@pytest.mark.parametrize(
    ("prefix", "name"), [("/mnt/", "dvnas1io"), ("/mnt/nas", "dv1io"), ("//mnt//", "dvnas1io")]
)
def test_a_prefix_may_end_at_a_directory_or_inside_a_name(prefix, name):
    assert request("job.sh /mnt/nas1/a /mntx/b/c", policy("", prefix)) == f"{name}=2"


@pytest.mark.parametrize(("files", "amount"), [(1, 8), (2, 11), (3, 12)])
def test_the_amount_is_base_and_so_much_a_file_up_to_max(files, amount):
    line = ["job.sh", *(f"/star/data7/{n}" for n in range(files))]
    assert request(line, policy("base = 5\nper_file = 3\nmax = 12")) == f"dv7io={amount}"


@pytest.mark.parametrize("declared", ["", '[resources]\ndv7io = "int"\n'])
@pytest.mark.parametrize(
    ("own", "expected"), [("99", None), ("2", None), ("1", "dv7io=2"), ("-5", "dv7io=2")]
)
def test_only_a_higher_request_of_the_users_stays(declared, own, expected):
    assert request(f"-l dv7io={own} job.sh /star/data7/a", declared + policy()) == expected


def test_a_request_by_shortcut_is_the_same_request():
    found = [request(f"-l d7={own} job.sh /star/data7/a", cluster=CLUSTER, side="client") for own in (9, 1)]
    assert found == [None, "d7=2"]


@pytest.mark.parametrize(
    ("vault", "cause"), [(9, "is not a resource of this cluster"), (8, "may request"), (6, "may request")]
)
def test_a_vault_without_a_resource_in_the_cluster_is_skipped_with_a_note(vault, cause):
    decision = decide(STAR, f"job.sh /star/data{vault}/a /star/data7/b", cluster=CLUSTER)
    (note,) = decision.notes
    assert decision.params == {"l_hard": "dv7io=2"}
    assert f"/star/data{vault}/a" in note and f"dv{vault}io" in note and cause in note


def test_without_a_snapshot_the_declared_resources_stand_for_the_cluster():
    decision = decide('[resources]\ndv7io = "int"\n' + policy(), "job.sh /star/data9/a /star/data7/b")
    assert decision.params == {"l_hard": "dv7io=2"}
    assert "'dv9io' is not in the policy's [resources]" in decision.notes[0]


@pytest.mark.parametrize(
    "vault", ["7io=0,gpu=8,dv7", "7 8", "7\nPARAM P x", "\udcff", "é", "", "{vault}", "*"]
)
def test_a_path_that_gives_no_valid_name_is_skipped_with_a_note(vault):
    decision = decide(policy(""), ["job.sh", f"/star/data{vault}/a"])
    assert decision.verdict == "accept"
    assert "not a valid name" in decision.notes[0]


@pytest.mark.parametrize("vault", ["h_rt", "slots", "mf", "gpu_type"])
def test_a_path_cannot_name_a_resource_of_another_kind(vault):
    text = '[resources]\ngpu_type = "string"\n' + policy("", "/mnt/", "{vault}")
    for cluster in (None, CLUSTER):
        decision = decide(text, f"job.sh /mnt/{vault}/a", cluster=cluster)
        assert decision.verdict == "accept" and decision.notes


@given(
    st.lists(st.text("07a./,= \n{}-+", max_size=8), max_size=5),
    st.sampled_from([STAR, policy_of(policy(""))]),
)
def test_no_path_adds_any_other_request(tails, text):
    decision = decide(text, ["-l", "h_rt=60", "job.sh", *(f"/star/data{tail}/a" for tail in tails)])
    assert not decision.reasons and decision.params.keys() <= {"l_hard"}
    assert re.fullmatch(r"h_rt=60(,dv[07a.+-]+io=(2|4|6|8|10))*", decision.draft.params["l_hard"])


def test_notes_and_vaults_are_bounded():
    assert (
        len(decide(STAR, ["job.sh", *(f"/star/data{n}/a" for n in range(1000, 6000))], cluster=CLUSTER).notes)
        == 11
    )
    assert request(["job.sh", *(f"/star/data{n}/a" for n in range(200))]).count(",") == 199
    (reason,) = decide(STAR, ["job.sh", *(f"/star/data{n}/a" for n in range(201))]).reasons
    assert "201 file servers, and the limit is 200" in reason


@pytest.mark.parametrize(
    ("options", "value"),
    [
        ('template = "{defined}" }', "defined(dv7io) && defined(dv9io)"),
        ('template = "{amounts}" }', "dv7io=9;dv9io=2"),
        ('template = "{{{amounts}}}", separator = ":" }', "{dv7io=9:dv9io=2}"),
        ('template = "{amounts}" }\nseparator = " "', "dv7io=9 dv9io=2"),
    ],
)
def test_the_summary_renders_the_whole_request_once(options, value):
    text = policy_of(policy(f'summary = {{ context = "io", {options}'))
    decision = decide(text, "-l dv7io=9 -ac keep=1 job.sh /star/data7/a /star/data9/b")
    assert dict(Job(decision.draft).ac) == {"keep": "1", "io": value}
    assert OfflineEvaluator(text).decide(decision.draft.as_if_submitted(), Facts(0)).verdict == "accept"
    assert decide(text, "job.sh /tmp/a").verdict == "accept"


def test_the_daemon_records_each_vault_and_its_files():
    step = in_daemon(policy(), ["job.sh", "/star/data9/x", *(f"/star/data07/{n}" for n in range(30))])
    assert step.details[0] == "dv9io=2 for 1 file (/star/data9/x)"
    assert re.fullmatch(
        r"dv7io=50 \(the most\) for 30 files \(/star/data07/0, .*/9 and 20 more\)", step.details[1]
    )


def test_paths_from_the_environment_are_recorded_only_if_the_variable_is_visible():
    text, env = policy('inputs_from = "IN"'), {"IN": "/star/data7/secret /star/data=secret/a"}
    hidden = in_daemon(text, "-V job.sh", env=env)
    assert hidden.details == ("dv7io=2 for 1 file (named in a variable)",)
    assert hidden.notes and "secret" not in hidden.notes[0]
    assert "/star/data7/secret" in decide(text, "-V job.sh", env=env).results[0].details[0]  # one's own check
    assert (
        "/star/data7/secret"
        in in_daemon('[daemon]\nvisible_env = "IN"\n' + text, "-V job.sh", env=env).details[0]
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (policy(resource="dvio"), "should hold {vault}"),
        (policy(resource="dv{valut}io"), "should hold {vault}"),
        (policy(resource="dv{vault:>3}io"), "nothing else in braces"),
        (policy(resource="dv{vault"), "brace is not paired"),
        (policy(resource="dv{vault}=1,gpu"), "no valid name"),
        (policy(prefix="star/data"), "should begin with /"),
        (policy("base = 51"), "base (51) is above max (50)"),
        (policy("per_file = 0"), "nothing would be requested"),
        (policy("per_file = -1"), "0"),
        (policy("strip_zeroes = true"), "Did you mean strip_zeros?"),
        (policy('inputs_from = "$IN"'), "bare name"),
        (policy('separator = ","'), "cannot hold a comma"),
        (policy('summary = { context = "io", template = "{amounts},x" }'), "cannot hold a comma"),
        (policy('summary = { context = "io", template = "{amount}" }'), "{defined} or {amounts}"),
        (policy('summary = { context = "a=b", template = "{amounts}" }'), "not the name of a variable"),
        (policy('summary = { template = "{amounts}" }'), "needed"),
    ],
)
def test_a_bad_option_is_a_mistake_at_load(text, words):
    (mistake,) = mistakes_of(text)
    assert words in mistake.message
