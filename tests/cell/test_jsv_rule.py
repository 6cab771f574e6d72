"""A site's JSV behind the `jsv` rule, against the same JSV directly under a real qmaster."""

import os
import re
import shlex

import pytest

from tests.rig.cell import running_cell
from tests.rig.common import ROOT, wait_for
from tests.rig.daemon import running_daemon, write_files
from tests.rig.engine import ENGINE

SAMPLES = "/usr/share/gridengine/util/resources/jsv"
POLICY = '[[rule]]\nname = "old"\nuse = "jsv"\nwith.command = "{}"\ntimeout = 2.4\n'
TIMES_AS_TYPED = ENGINE.name == "ocs-9.2"  # the others show a time in seconds
LINES = [
    "job.sh",
    "-b y /bin/true",
    "-b n job.sh one two",
    "-pe smp 4 job.sh",
    "-pe smp 16 job.sh",
    "-pe smp 32-64 job.sh",
    "-pe smp 16- -R y job.sh",
    "-l h_vmem=1G job.sh",
    "-l h_data=1G job.sh",
    "-l h_data=1G,h_rt=1:00:00,mf=2.5g job.sh",
    "-l h_data=1G,h_vmem=2G job.sh",
    "-l h_rt=600 -soft -l h_data=1G,h_vmem=2G job.sh",
    "-ac b=1 job.sh",
    "-ac b=1,x=y,z -l h_data=1M job.sh",
    "-ac c=old,d=old job.sh",
    "-ac a=41 job.sh",
    "-t 1-10:2 -tc 2 -ac x=1 job.sh",
    "-N named -A account -p -10 -h -r y -j y -notify job.sh",
    "-q all.q -soft -q all.q@localhost -cwd job.sh",
    "-a 203001021000 -ac x=1 job.sh",
    "-o /tmp/out -e localhost:/tmp/err -i /dev/null -S /bin/sh job.sh",
    "-m be -M ann@example.org,bob@example.org -hold_jid other job.sh",
    "-v A=1,B='two  words',C= -l h_data=1G job.sh",
    "-binding linear:2 -l h_data=1G job.sh 'an  argument' '' é",
]
# Debian's jsv.tcl reads a misspelt variable for this job, and dies.
FATAL = {("jsv.tcl", "-ac a=41 job.sh")}


@pytest.fixture(scope="module")
def cell():
    with running_cell() as started:
        yield started


@pytest.fixture(scope="module")
def daemon(cell):
    with running_daemon("", cell=cell) as started:
        yield started


def behind_jsvd(cell, daemon, jsv):
    daemon.load(f'daemon.engine = "{cell.engine}"\n{POLICY.format(jsv)}')
    cell.configure(jsv_url=daemon.shim)


def outcome(cell, line):
    """qsub's exit status and words for a refused job; else what qstat shows of it."""
    done = cell.qsub(*shlex.split(line))
    if done.returncode:
        # Open Cluster Scheduler's qsub adds a full stop, and jsvd keeps it from showing two.
        words = done.stderr if ENGINE.family == "soge" else done.stderr.replace("..\n", ".\n")
        return done.returncode, words.replace(" Please try again later.", "")
    shown = cell.show(done.stdout.split(".")[0].strip())
    for key in ("context", "hard resource_list", "hard_resource_list"):  # Perl writes them in no fixed order
        shown[key] = sorted(shown.get(key, "").split(","))
    passing = (
        "job_number",
        "exec_file",
        "submission_time",
        "category_id",
        "effective_submit_cmd_line",  # the other lines again, with Perl's order
        "scheduling info",
        "All queues",
        "queue instance",
    )
    return {key: value for key, value in shown.items() if not key.startswith(passing)}


def in_time(cell, line):
    """The shell library starts hundreds of processes for a job, which a busy machine may not do in time."""
    return wait_for(lambda: "could not be checked" not in str(result := outcome(cell, line)) and result)


@pytest.mark.parametrize("sample", ["jsv.pl", "jsv.sh", "jsv.tcl"])
def test_debians_samples_give_the_same_jobs_and_verdicts(cell, daemon, sample):
    lines = [line for line in LINES if (sample, line) not in FATAL]
    cell.configure(jsv_url=f"{SAMPLES}/{sample}")
    direct = {line: outcome(cell, line) for line in lines}
    behind_jsvd(cell, daemon, f"{SAMPLES}/{sample}")
    assert {line: in_time(cell, line) for line in lines} == direct
    assert "Binary job is rejected" in direct["-b y /bin/true"][1]
    assert "might be submitted later" in direct["-l h_vmem=1G job.sh"][1]
    assert direct["-l h_data=1G,h_rt=1:00:00,mf=2.5g job.sh"]["hard resource_list"] == [
        "h_rt=1:00:00" if TIMES_AS_TYPED else "h_rt=3600",
        "mem_free=2.5g",
    ]


def test_the_job_that_kills_the_tcl_sample_is_refused_either_way_and_the_log_says_why(cell, daemon):
    ((sample, line),) = FATAL
    cell.configure(jsv_url=f"{SAMPLES}/{sample}")
    assert outcome(cell, line)[0] != 0
    behind_jsvd(cell, daemon, f"{SAMPLES}/{sample}")
    assert "rule old failed" in outcome(cell, line)[1]
    daemon.wait_for_log('can\'t read "c_a_value"')
    cell.submit("job.sh")


def perl_jsv(daemon, name, body):
    script = f"""#!/usr/bin/perl
        use lib "{SAMPLES}";
        use JSV qw(:ALL);
        jsv_on_start(sub {{ jsv_send_env() }});
        jsv_on_verify(sub {{ {body}; jsv_correct("done") }});
        jsv_main();
    """
    write_files(daemon.directory, {name: script})
    return daemon.directory / name


EDITS = [
    ("", "PARAM l_hard ,h_rt=60, h_vmem=1G,"),
    ("-l h_rt=60", "PARAM l_hard"),
    ("", "PARAM q_hard all.q,|PARAM hold_jid 1,|PARAM M a@b,|PARAM ac ,a=x y"),
    ("", "PARAM p -010|PARAM js 2.5|PARAM R y|PARAM j y|PARAM h s|PARAM m be"),
    ("-R y -j y -A x", "PARAM R n|PARAM j n|PARAM A y|PARAM N renamed"),
    ("", "PARAM a 3003021000.30|PARAM o /tmp/a b|PARAM cwd /tmp|PARAM S /bin/sh"),
    ("", "PARAM pe_name smp|PARAM pe_min 4.0|PARAM pe_max 8"),
    ("-pe smp 4", "PARAM pe_name"),
    ("-t 1-9", "PARAM t_max 4|PARAM tc 2"),
    ("-v A=1,B=2", "ENV DEL A|ENV ADD B 3|ENV MOD C c  d|ENV DEL ABSENT"),
    ("", "PARAM CMDARGS 3|PARAM CMDARG2 z|PARAM CMDARG0"),
    ("", "PARAM CMDARGS 1|PARAM CMDNAME other|PARAM unknown 1|PARAM not-a-name 1"),
]
# Open Cluster Scheduler refuses or ignores these, when they come from a JSV directly.
BINDINGS = [
    (
        "",
        "PARAM binding_strategy striding_automatic|PARAM binding_type pe|"
        "PARAM binding_amount 2|PARAM binding_step 2",
    ),
    ("-binding linear:2", "PARAM binding_amount 4"),
]


def test_each_kind_of_edit_has_the_same_effect(cell, daemon):
    jsv = perl_jsv(daemon, "echo.pl", 'jsv_send_command($_) for split /\\|/, jsv_get_env("SAY") =~ tr/;/,/r')
    edits = EDITS + BINDINGS if ENGINE.name == "soge" else EDITS
    lines = [f"{options} -v 'SAY={said.replace(',', ';')}' job.sh x y" for options, said in edits]
    cell.configure(jsv_url=jsv)
    direct = [outcome(cell, line) for line in lines]
    assert direct[0]["hard resource_list"] == ["h_rt=60", "h_vmem=1G"]
    assert [one for one in zip(lines, direct, strict=True) if not isinstance(one[1], dict)] == []
    behind_jsvd(cell, daemon, jsv)
    assert [outcome(cell, line) for line in lines] == direct


@pytest.mark.not_on("ocs-9.1", "ocs-9.2", reason="it ignores binding_*, and so does the rule")
def test_binding_exp_n_0_gives_the_binding_and_qmaster_lives(cell, daemon):
    parts = {"type": "set", "strategy": "linear_automatic", "amount": 2, "socket": 0, "core": 0, "exp_n": 0}
    body = ";".join(f"jsv_set_param('binding_{part}', '{value}')" for part, value in parts.items())
    behind_jsvd(cell, daemon, perl_jsv(daemon, "binds.pl", body))
    assert cell.show(cell.submit("-l", "h_rt=60", "job.sh"))["binding"] == "set linear:2"
    os.kill(cell.pid, 0)


def test_a_jsv_that_rejects_and_falls_through_to_accept_affects_no_later_job(cell, daemon):
    behind_jsvd(
        cell, daemon, perl_jsv(daemon, "falls.pl", 'jsv_reject("too wide") if jsv_get_param("pe_min") > 8')
    )
    for _ in range(3):
        assert "too wide" in cell.qsub("-pe", "smp", "9", "job.sh").stderr
        cell.submit("job.sh")
    daemon.wait_for_log("rule old: it gave a second verdict")


@pytest.mark.parametrize(
    ("options", "edits", "shown"),
    [
        (
            "-pe smp 4-",
            "binding_strategy linear_automatic|binding_type set|binding_amount 9999999",
            "smp range: 4-9999999",
        ),
        ("-pe smp 2", "CMDARGS 1|CMDARG0 extra", "smp range: 2"),
        ("", "pe_name smp", "smp range: 1"),
    ],
)
def test_a_careless_edit_that_qmaster_takes_does_not_cost_the_job(cell, daemon, options, edits, shown):
    body = ";".join(f"jsv_send_command('PARAM {edit}')" for edit in edits.split("|"))
    behind_jsvd(cell, daemon, perl_jsv(daemon, "careless.pl", body))
    job = cell.show(cell.submit(*options.split(), "job.sh"))
    assert job["parallel environment"] == shown and "job_args" not in job


@pytest.mark.not_on("soge", reason="it has no scopes")
def test_it_reads_and_extends_the_lists_under_their_scoped_names(cell, daemon):
    body = """my @seen = map { jsv_get_param($_) =~ tr/,/;/r } qw(global_q_hard master_q_hard slave_l_hard);
        jsv_add_env('SEEN', join('+', @seen));
        jsv_set_param('global_l_hard', join(',', grep { $_ } jsv_get_param('global_l_hard'), 's_rt=50'))"""
    jsv = perl_jsv(daemon, "scoped.pl", body)
    lines = [
        "-l h_rt=60 -q all.q job.sh",
        "job.sh",
        "-pe smp 2 -scope master -q all.q -scope slave -l h_rt=60 job.sh",
    ]
    cell.configure(jsv_url=jsv)
    direct = [outcome(cell, line) for line in lines]
    assert [job["hard resource_list"] for job in direct] == [["h_rt=60", "s_rt=50"], ["s_rt=50"], ["s_rt=50"]]
    behind_jsvd(cell, daemon, jsv)
    assert [outcome(cell, line) for line in lines] == direct


def test_a_warning_on_stderr_no_longer_fails_jobs(cell, daemon):
    jsv = perl_jsv(daemon, "warns.pl", 'warn "uninitialized value"; select(undef, undef, undef, 0.1)')
    cell.configure(jsv_url=jsv)
    assert cell.qsub("job.sh").returncode != 0
    behind_jsvd(cell, daemon, jsv)
    cell.submit("job.sh")
    daemon.wait_for_log("rule old printed: uninitialized value")


def test_an_argument_with_line_breaks_reaches_it_escaped_and_the_job_whole(cell, daemon):
    behind_jsvd(cell, daemon, perl_jsv(daemon, "args.pl", "jsv_add_env('SEEN', jsv_get_param('CMDARG0'))"))
    shown = cell.must("qstat", "-j", cell.submit("job.sh", "a\nBEGIN\nb"))
    assert "SEEN=a\\nBEGIN\\nb" in shown and "a\nBEGIN\nb" in shown


def test_its_log_lines_reach_qmasters_messages(cell, daemon):
    behind_jsvd(cell, daemon, perl_jsv(daemon, "logs.pl", "jsv_log_warning('from the old JSV')"))
    cell.configure(loglevel="log_info")
    cell.submit("job.sh")
    wait_for(lambda: "from the old JSV" in cell.messages)


def test_the_guides_jsv_and_its_port_do_to_real_jobs_what_compare_says(cell, daemon):
    page = (ROOT / "docs/jsv-rule.md").read_text()
    (script,), policies = (re.findall(f"(?s)```{kind}\n(.*?)```", page) for kind in ("perl", "toml"))
    write_files(daemon.directory, {"old.pl": script})
    cell.configure(jsv_url=daemon.shim)
    for policy, seconds, reserves in zip(policies, (3600, 60, 3600), (True, False, True), strict=True):
        daemon.load(policy)
        job = cell.show(cell.submit("-pe", "smp", 8, "job.sh"))
        assert job["hard resource_list"] == f"h_rt={seconds}" and ("reserve" in job) == reserves


def test_as_a_client_jsv_it_gives_the_same_job_and_words(cell, daemon):
    daemon.load("daemon.client_notes = true\n" + POLICY.format(f"{SAMPLES}/jsv.pl"))
    cell.configure(jsv_url="none")
    for jsv in (f"{SAMPLES}/jsv.pl", daemon.shim):
        *said, job = cell.qsub("-jsv", jsv, "-l", "h_data=1G,h_rt=0:1:0", "job.sh").stdout.splitlines()
        assert said == ["h_data as hard resource requirement has been deleted"]
        assert cell.show(job)["hard resource_list"] == ("h_rt=0:1:0" if TIMES_AS_TYPED else "h_rt=60")
