"""`jsvd compare` on two policies, and on the example sites' old JSVs."""

import json
import shlex
from datetime import datetime

import pytest

from jsvd.analysis.compare import pair
from jsvd.analysis.compare.jobs import Circumstances, TypedJob
from jsvd.analysis.compare.pair import PolicyPair
from jsvd.analysis.compare.report import report_of
from jsvd.analysis.compare.run import Comparison
from jsvd.analysis.jsv_policy import policy_of_jsv
from jsvd.analysis.process_pool import ProcessPool
from jsvd.policy.load import load_policy
from jsvd.rules import BUILTINS
from tests.history.tools import accounting_line, run
from tests.rig.common import ROOT
from tests.rig.daemon import running_daemon, write_files
from tests.rig.old_jsvs import SITES, site_with_jsv
from tests.rig.policy import policy_of

SHELL_JOBS = {
    "university": (Circumstances("ann", ("chem",)), "-pe smp 16 -l h_rt=48:00:00,h_vmem=9G", "-pe mpi 48"),
    "gpu-cluster": (
        Circumstances("ann"),
        "-q gpu.q -pe smp 6 -l mem_free=64G -ac app=java",
        "-wd /data/phi/a",
    ),
    "licence-farm": (Circumstances("gina"), "-P orion -t 1-200 -soft -l vcs=1", "-P vega"),
}


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rule(*lines):
    return "\n".join(['[[rule]]\nname = "r"', *lines, ""])


def limit(condition):
    return rule(f'when = "{condition}"', 'reject = "No."')


def compared(old, new, jobs=500, typed=(), seed=0, cores=1):
    policies = (policy_of(one) if isinstance(one, str) else one for one in (old, new))
    comparison = Comparison(PolicyPair(*policies, None, "server"), jobs, seed)
    with ProcessPool(comparison.pair.running, cores) as pool:
        comparison.run(pool, typed)
    return report_of(comparison)


def against_port(directory, site, language, slip=("", ""), **how):
    jsv, path = site_with_jsv(directory, site, language)
    path.write_text(path.read_text().replace(*slip))
    policy = load_policy(path, BUILTINS)
    return compared(policy_of_jsv(jsv, policy), policy, **how)


def lines(report):
    return [group["qsub"] for group in report["differences"]]


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        (limit("l.h_rt > '48h'"), limit("l.h_rt >= '48h'"), "-l h_rt=48:00:00"),
        (limit("l.h_vmem >= '8G'"), limit("l.h_vmem >= '8g'"), "-l h_vmem=8g"),
        (limit("pe == 'mpi' and slots > 9"), limit("pe == 'mpi' and slots > 10"), "-pe mpi 10"),
        (limit("ac.app == 'java'"), limit("false"), "-ac app=java"),
        (rule('default.env.A_B = "x"'), rule('set.env.A_B = "x"'), "-v A_B=7"),
        (limit("env.THREADS == '64'"), limit("false"), "-v THREADS=64"),
        (limit("project == '1234'"), limit("false"), "-P 1234"),
        (limit("project == 'bio'"), limit("matches(project, 'bio*')"), "-P biox"),
        (limit("l.h_rt == 0"), limit("false"), "-l h_rt=0"),
        (limit("l.h_vmem < '100k'"), limit("l.h_vmem <= '100k'"), "-l h_vmem=100000"),
        (*(f'resources.x = "double"\n{limit(f"l.x {sign} 0.75")}' for sign in (">", ">=")), "-l x=0.75"),
    ],
)
def test_a_slip_is_one_group_with_its_shortest_line(old, new, line):
    assert lines(compared(old, new)) == [f"qsub {line} job.sh"]


@pytest.mark.parametrize(
    ("narrower", "line"),
    [("'gpu.q' in queue_names(queues) or l.qname", "-q 'g*'"), ("queues", "-l 'qname=g*'")],
)
def test_a_queue_is_also_asked_for_by_a_pattern_and_as_a_resource(narrower, line):
    only_gpu = "may_use('gpu.q') and not may_use('cpu.q')"
    assert lines(compared(limit(only_gpu), limit(f"{only_gpu} and ({narrower})"))) == [f"qsub {line} job.sh"]


def test_a_limit_on_a_product_is_met_exactly():
    old, new = (limit(f"slots > 1 and l.h_vmem * slots {sign} '96G'") for sign in (">", ">="))
    (words,) = map(str.split, lines(compared(old, new, 2000)))
    assert int(words[3]) * int(words[5].removeprefix("h_vmem=").removesuffix("G")) == 96


def test_between_policies_the_time_is_varied():
    old, new = (limit(f"during('Mon-Fri 08:00-{end}')") for end in ("18:00", "18:30"))
    (group,) = compared(old, new)["differences"]
    assert "18:00" <= group["at"][11:16] < "18:30"


@pytest.mark.parametrize("day", [4, 9])  # a Monday and a Saturday
@pytest.mark.parametrize(
    ("old", "new", "when"),
    [
        ("tasks > 500 and during('Mon-Fri 08:00-18:00')", (">", ">="), "Mon 12"),
        ("tasks > 500 and during('Mon-Fri 08:00-09:00')", ("Fri", "Thu"), "Fri 08"),
        ("tasks > 500 and during('Sun 22:00-23:00')", (">", ">="), "Sun 22"),
        ("now.hour >= 18", (">=", ">"), " 18"),
    ],
)
def test_a_slip_that_shows_only_at_some_times_is_found_on_any_day(monkeypatch, day, old, new, when):
    class Clock(datetime):
        @classmethod
        def now(cls):
            return cls(2027, 1, day, 3)

    monkeypatch.setattr(pair, "datetime", Clock)
    (group,) = compared(limit(old), limit(old.replace(*new)), 1200)["differences"]
    assert f"{datetime.fromisoformat(group['at']):%a %H}".endswith(when)


def test_the_search_goes_on_though_no_single_change_wakes_a_rule():
    report = compared(limit("interactive and priority < 0"), limit("false"), 600)
    assert report["jobs"] == 600 and [line.split()[1] for line in lines(report)] == ["-p"]


def test_spelling_and_wording_are_no_difference_and_idle_rules_are_named():
    old = rule('set.l.h_vmem = "2G"', 'set.queues = ["a.q", "b.q"]') + limit("slots > 9").replace(
        '"r"', '"s"'
    )
    new = old.replace("2G", "2048M").replace('"a.q", "b.q"', '"b.q", "a.q"').replace("No.", "Sorry.")
    report = compared(old, new + limit("slots < 0").replace('"r"', '"idle"'))
    assert report["differences"] == [] and report["jobs"] == 500
    assert [(one["old"]["message"], one["new"]["message"]) for one in report["wording"]] == [
        ("No.", "Sorry.")
    ]
    assert report["not_reached"]["rules"] == {"old": [], "new": ["idle"]}


def test_a_seed_gives_one_result_on_any_number_of_cores():
    old, new = limit("l.h_vmem * slots > '9G'"), limit("l.h_vmem > '9G'")
    runs = [compared(old, new, 900, seed=seed, cores=cores) for seed, cores in ((1, 1), (1, 3), (2, 1))]
    one, three, other = ((report["differing"], lines(report)) for report in runs)
    assert one == three != other


@pytest.mark.parametrize("language", [pytest.param("pl", marks=pytest.mark.system), "c"])
@pytest.mark.parametrize("site", SITES)
def test_the_right_port_shows_no_difference(tmp_path, site, language):
    report = against_port(tmp_path, site, language, jobs=800, cores=2)
    assert (report["differences"], report["faults"], report["jobs"]) == ([], [], 800)
    assert len(report["not_reached"]["rules"]["new"]) < 8


@pytest.mark.system
@pytest.mark.parametrize("language", ["pl", "sh", "c"])
def test_the_gpu_sites_jsvs_take_patterns_and_qname_as_its_port_does(tmp_path, language):
    typed = [
        TypedJob(("qsub", *line.split(), "job.sh"), Circumstances()) for line in ("-q g*", "-l qname=gpu.q")
    ]
    report = against_port(tmp_path, "gpu-cluster", language, jobs=0, typed=typed)
    assert (report["differences"], report["jobs"]) == ([], 2)


@pytest.mark.system
@pytest.mark.parametrize("site", SITES)
def test_nor_does_it_against_the_shell_jsv_which_is_too_slow_for_many_jobs(tmp_path, site):
    circumstances, *options = SHELL_JOBS[site]
    typed = [TypedJob((*shlex.split(line), "job.sh"), circumstances) for line in options]
    report = against_port(tmp_path, site, "sh", jobs=0, typed=typed)
    assert (report["differences"], report["faults"], report["jobs"]) == ([], [], 2)


def test_bisection_finds_a_threshold_that_only_a_compiled_jsv_knows(tmp_path):
    report = against_port(tmp_path, "university", "c", ("l.h_vmem < '256M'", "false"), jobs=1500)
    assert [group["fields"] for group in report["differences"]] == [["l.h_vmem"]]
    jsv = policy_of_jsv(tmp_path / "old-c")
    assert "qsub -l h_rt=24:00:01 job.sh" in saved_lines(jsv)


def saved_lines(policy):
    comparison = Comparison(
        PolicyPair(policy, policy_of(limit("'chem' not in groups")), None, "server"), 1200
    )
    with ProcessPool(comparison.pair.running, 1) as pool:
        comparison.run(pool)
        return [trial.job.line for trial in comparison.cases.chosen(pool)]


def test_saved_tests_pass_for_the_jsv_and_the_port_and_fail_for_a_slip(tmp_path):
    jsv, policy = site_with_jsv(tmp_path, "gpu-cluster", "c")
    table = tmp_path / "saved.toml"
    done = run("compare", jsv, policy, "-n", 1200, "--save-tests", table)
    assert (
        done.exit_code == 0 and "No difference in 1,200 jobs." in done.stdout and "equal" not in done.stdout
    )
    assert run("test", table).exit_code == run("test", "-c", policy, table).exit_code == 0
    policy.write_text(policy.read_text().replace("tasks > 50000", "tasks >= 50000"))
    assert "qsub -t 1-50000 job.sh" in run("test", "-c", policy, table).stdout


def test_real_jobs_are_added_and_cut_down(tmp_path):
    files = {"old.toml": limit("false"), "new.toml": limit("l.h_rt == 77"), "job.sh": "#$ -l h_rt=77\n"}
    files |= {
        "lines": "# ours\n\nqsub -N a -pe smp 2 \\\n  job.sh\n",
        "acct": accounting_line(category="-l h_rt=77"),
    }
    write_files(tmp_path, files)
    with running_daemon(limit("false")) as daemon:
        daemon.verify(JOB_ID=1, l_hard="h_rt=77,h_vmem=1G", P="x")
        for source, line in (
            (("--lines", "lines"), "qsub job.sh"),
            (("--accounting", "acct"), "qsub -l h_rt=77"),
            (("--since", "1h", "--socket", daemon.socket), "qsub -l h_rt=77 job.sh"),
        ):
            done = run("compare", "old.toml", "new.toml", "-n", 0, "--json", *source)
            report = json.loads(done.stdout)
            assert done.exit_code == 1 and report["real"] == 1 and lines(report)[0].startswith(line)


def test_the_snapshot_and_the_side_shape_the_jobs(tmp_path):
    write_files(tmp_path, {"old.toml": limit("false"), "new.toml": limit("side == 'client' and pe")})
    cluster = ROOT / "examples/cluster.json"
    options = ("--side", "client", "--cluster", cluster, "-n", 100, "--json")
    (line,) = lines(json.loads(run("compare", "old.toml", "new.toml", *options).stdout))
    assert f'"{line.split()[2]}"' in cluster.read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("old.pl p.toml", "chmod +x old.pl"),
        ("p.toml p.toml --lines lines", "lines:2: qsub has no option -zz"),
        ("p.toml p.toml -n 0", "-n 0 leaves no jobs"),
        ("p.toml p.toml --save-tests p.toml", "would overwrite p.toml"),
    ],
)
def test_bad_usage_is_explained(tmp_path, arguments, message):
    policy = 'daemon.engine = "soge"\n' + limit("false")
    write_files(tmp_path, {"p.toml": policy, "lines": "qsub a\nqsub -zz a\n", "old.pl": "#!/usr/bin/perl\n"})
    (tmp_path / "old.pl").chmod(0o644)
    done = run("compare", *arguments.split())
    assert done.exit_code == 2 and message in done.stderr


def test_a_job_that_toml_cannot_hold_is_left_out_of_the_saved_tests(tmp_path):
    (tmp_path / "lines").write_bytes(b"qsub -p -1 caf\xe9.sh\nqsub job.sh\n")
    (tmp_path / "p.toml").write_text(limit("priority < 0") + '[[rule]]\nset.account = "lab"')
    run("compare", "p.toml", "p.toml", "-n", 0, "--lines", "lines", "--save-tests", "t.toml")
    assert run("test", "t.toml").exit_code == 0 and "qsub job.sh" in (tmp_path / "t.toml").read_text()
