"""`jsvd usage`"""

import json
from datetime import datetime

import pytest
from click.testing import CliRunner

from jsvd.accounting import sums
from jsvd.accounting.meter import Meter
from jsvd.accounting.reader import Reader
from jsvd.accounting.usage import usage_report
from jsvd.cli import main
from tests.history.tools import CONTROL, data, run, text
from tests.rig.accounting import FORMS, GIB, START, record, write_site

DAY = 86400
HOUR = 3600


def jobs(form):
    """Bob leaves 28 GiB-hours unused, and alice 3. Each of carol's jobs lacks something."""
    mpi = {"job": 3, "owner": "bob", "group": "chem", "project": "p", "queue": "mpi.q", "name": "mpi"}
    mpi |= {"pe": "mpi", "slots": 4, "requests": "h_rt=36000,h_vmem=4G", "runtime": 2 * HOUR}
    return [
        *(record(form, job=1, task=task, requests="h_rt=7200,h_vmem=2G") for task in (1, 2, 3)),
        record(form, **mpi, pe_task="1.n2", cpu=HOUR),
        record(form, **mpi, cpu=2 * HOUR),
        record(form, job=4, owner="carol", submitted=START + 2 * DAY),
        record(
            form, job=5, owner="carol", submitted=START + 2 * DAY, requests="h_vmem=64G", maxvmem=0, cpu=0
        ),
    ]


@pytest.fixture
def file(scratch):
    def written(lines, name="accounting"):
        (scratch / name).write_bytes("".join(f"{line}\n" for line in lines).encode(errors="surrogateescape"))
        return scratch / name

    return written


def usage(path, *options):
    return data("usage", "--accounting", path, *options)


@pytest.mark.parametrize("form", FORMS)
def test_the_rows_are_right_and_the_most_wasteful_is_first(file, form):
    report = usage(file(jobs(form)))
    keys = ["key", "jobs", "core_hours", "cpu_hours", "memory_requested_gib_hours", "memory_used_gib_hours"]
    keys += ["hours_requested", "hours_used", "slot_hours_requested", "slot_hours_used", "run_hours"]
    assert [[row[key] for key in keys] for row in report["rows"]] == [
        ["bob", 1, 8, 3, 32, 4, 10, 2, 40, 8, 2],
        ["alice", 3, 3, 1.5, 6, 3, 6, 3, 6, 3, 3],
        ["carol", 2, 2, 0.5, 0, 0, 0, 0, 0, 0, 2],
    ]
    apart = {key: count for key, count in report["rows"][2].items() if "with" in key}
    assert apart == {
        "core_hours_with_cpu_reading": 1,
        "jobs_without_memory_request": 1,
        "jobs_without_memory_reading": 1,
        "jobs_without_time_request": 2,
        "jobs_without_cpu_reading": 1,
    }
    assert report["total"] == {key: sum(row[key] for row in report["rows"]) for key in report["total"]}
    assert report["jobs_by_share_used"] == {
        "memory": [0, 1, 0, 0, 0, 3, 0, 0, 0, 0, 0],
        "time": [0, 0, 1, 0, 0, 3, 0, 0, 0, 0, 0],
    }
    assert datetime.fromisoformat(report["first"]).timestamp() == START + 60 + HOUR


def test_the_text_shows_a_dash_where_nothing_can_be_compared(file):
    lines = [line.rstrip("█ ").split() for line in plain("--accounting", file(jobs("soge")))]
    assert ["Memory", "4", "38.0", "7.0", "82%", "GiB-hours"] in lines
    assert ["bob", "1", "32.0", "88%", "10.0", "80%", "8.0", "62%"] in lines
    assert ["carol", "2", "-", "-", "-", "-", "1.0", "50%"] in lines
    for remark in ("1 job asked for no h_vmem.", "The memory request is h_vmem (assumed; see --memory)."):
        assert remark.split() in lines


def plain(*options, env=None):
    done = CliRunner().invoke(main, ["usage", *map(str, options)], env=env, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout.splitlines()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--by group", {"chem": 1, "users": 5}),
        ("--by project", {"p": 1, "NONE": 5}),
        ("--by queue", {"mpi.q": 1, "all.q": 5}),
        ("--by name --user alice", {"job.sh": 3}),
        ("--user nobody", {}),
        # Bob's job was submitted before this, and ended at it.
        (f"--since {datetime.fromtimestamp(START + 60 + 2 * HOUR).isoformat()}", {"bob": 1, "carol": 2}),
        (f"--until {datetime.fromtimestamp(START + 60 + 2 * HOUR).isoformat()}", {"alice": 3}),
    ],
)
def test_grouping_and_filters(file, options, expected):
    rows = usage(file(jobs("soge")), *options.split())["rows"]
    assert [(row["key"], row["jobs"]) for row in rows] == list(expected.items())


def test_without_memory_requests_idle_cores_decide_and_the_likely_request_is_named(file):
    path = file(
        [record(owner=user, cpu=cpu, requests="mem_free=4G") for user, cpu in (("a", 3000), ("b", 9))]
    )
    shown = "\n".join(plain("--accounting", path, "-n", "1"))
    assert "in order of unused cores" in shown and "\nb " in shown and "... and 1 more" in shown
    assert "2 jobs asked for mem_free. If that is your memory request, give --memory mem_free." in shown
    assert usage(path, "--memory", "mf")["total"]["memory_requested_gib_hours"] == 8


def test_use_beyond_the_request_is_not_shown_as_waste(file):
    path = file([record(requests="h_vmem=1G", maxvmem=3 * GIB)])
    assert ["Memory", "1", "1.0", "3.0", "over", "GiB-hours"] in map(str.split, plain("--accounting", path))
    assert usage(path)["jobs_by_share_used"]["memory"][-1] == 1


def test_the_policy_gives_the_file_and_the_meter_and_options_override_it(file):
    file([record(requests="h_vmem=8G,mem_free=2G", pe="smp", slots=4)], "elsewhere")
    keys = [
        "[usage]",
        'accounting = "elsewhere"',
        'memory = "mem_free"',
        'measure = "rss"',
        "per_slot = false",
    ]
    policy = file(keys, "policy.toml")

    def memory(*options):
        done = run("usage", "-c", policy, "--json", *options)
        assert done.stderr == ""
        total, basis = (json.loads(done.stdout)[key] for key in ("total", "basis"))
        sources = {source for key, source in basis.items() if key.endswith("_from")}
        return total["memory_requested_gib_hours"], total["memory_used_gib_hours"], sources

    assert memory() == (2, 0.5, {"policy"})
    assert memory("--memory", "h_vmem", "--measure", "maxvmem", "--per-slot") == (32, 1, {"option"})


def test_both_files_of_the_cell_are_read_by_default(scratch, file):
    env = {"SGE_ROOT": str(scratch), "SGE_CELL": "c", "PATH": str(scratch)}
    done = CliRunner().invoke(main, ["usage"], env=env)
    assert (done.exit_code, f"no accounting file in {scratch}/c/common" in done.stderr) == (2, True)
    (scratch / "c/common").mkdir(parents=True)
    file([record()], "c/common/accounting")
    file([record("ocs", job=2)], "c/common/accounting.jsonl")
    shown = plain(env=env)
    assert shown[0].startswith("2 jobs that ended")
    assert "  It counts for each slot (assumed; see --per-job)." in shown  # qconf is not to be found


def test_what_is_passed_over_is_counted_and_named(scratch, file):
    failed = record(job=4).replace(f":{START + 60}:{START + 60 + HOUR}:", ":0:0:")
    path = file([record(), record(job=2, cpu=-1), record(job=3, pe="mpi", pe_task="1.n1"), failed])
    with path.open("a") as growing:
        growing.write(record(job=5)[:-15])
    done = run("usage", "--accounting", path, scratch / "gone")
    assert (done.exit_code, f"the figures leave out {scratch}/gone" in done.stderr) == (0, True)
    for expected in (
        "1 job that ended at ",
        "1 job failed before starting.",
        f"{scratch}/gone cannot be read: No such file or directory.",
        f"1 line, first at {path}:2: a time or an amount that cannot be true.",
        f"1 line, first at {path}:5: not an accounting record, or cut off.",
        "The tasks of 1 parallel job whose end is not in the files.",
    ):
        assert expected in done.stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--accounting gone", "Cannot read gone: No such file"),
        ("--accounting junk", "No line can be used. junk:1"),
        ("accounting", "Put --accounting before accounting"),
        ("--accounting accounting --since 1d --until 2d", "--since must be earlier"),
        ("--accounting accounting --memory h_rt", "h_rt is not an amount of memory"),
        ("--accounting accounting --html accounting", "would overwrite"),
        ("--accounting accounting -c gone.toml", "gone.toml"),
    ],
)
def test_bad_usage_names_the_cause(scratch, file, monkeypatch, options, message):
    file([record()])
    file(["qname all.q"], "junk")
    monkeypatch.chdir(scratch)
    done = run("usage", *options.split())
    assert (done.exit_code, message in done.stderr) == (2, True), done.output


def test_a_jobs_name_cannot_drive_the_terminal(file):
    shown = text("usage", "--by", "name", "--accounting", file([record(name=CONTROL)]))
    assert r"\x1b[2J\x07" in shown and "\x1b[2J" not in shown


@pytest.mark.parametrize(
    ("days", "period", "count"), [(3, "day", 4), (70, "week", 11), (1096, "month", 37), (36525, "year", 101)]
)
def test_the_periods_suit_the_span_and_have_no_gap(file, days, period, count):
    noon = int(datetime(2026, 3, 11, 12).timestamp())
    report = usage(file([record(submitted=noon), record(submitted=noon + days * DAY)]))
    assert report["period"] == period
    assert [row["jobs"] for row in report["by_time"]] == [1, *[0] * (count - 2), 1]


def test_too_many_names_keep_the_totals_and_the_worst(scratch, monkeypatch):
    path = write_site(scratch / "a", 1500)

    def report(**options):
        return usage_report(Reader([path], **options), Meter(), sums.Selection("name"))

    whole = report()
    monkeypatch.setattr(sums, "MOST_KEYS", 100)
    bounded = report(part_size=30_000)
    assert (whole["others"], len(whole["rows"]) > 100 >= len(bounded["rows"])) == (None, True)
    assert bounded["total"] == pytest.approx(whole["total"])
    assert sum(row["jobs"] for row in (*bounded["rows"], bounded["others"])) == whole["total"]["jobs"]
    assert bounded["rows"][0]["key"] == whole["rows"][0]["key"]
