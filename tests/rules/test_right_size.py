"""`right-size`, and `past` in tables of tests."""

import pytest

from jsvd import Past
from jsvd.testing import Site, assert_table
from tests.rig.policy import mistakes_of, policy_of

POLICY = '[usage]\n{usage}\n[[rule]]\nname = "advice"\nuse = "right-size"\nwith = {{ {options} }}\n'
MEMORY = "Your last {} used at most {} of the {} that you ask for; consider -l {}."


@pytest.fixture
def notes(tmp_path):
    def submit(line, past, options="", usage="", head=""):
        (tmp_path / "policy.toml").write_text(head + POLICY.format(usage=usage, options=options))
        outcome = Site(tmp_path / "policy.toml").submit(f"qsub {line} job.sh", past=past)
        assert (outcome.verdict, outcome.errors) == ("accept", {})
        return [note for note in outcome.notes if note.startswith("Your last")]

    return submit


@pytest.mark.parametrize(
    ("line", "used", "shown", "asked", "advised"),
    [
        ("-l h_vmem=16G", "1.2G", "1.2G", "16G", "3G"),
        ("-l h_vmem=16G", "1.21G", "1.3G", "16G", "3G"),
        ("-l h_vmem=4G", "2600K", "2.6M", "4G", "256M"),
        ("-l h_vmem=4G", "300M", "300M", "4G", "768M"),
        ("-pe smp 8 -l h_vmem=8G", "7G", "7G", "64G over 8 slots", "2G"),
        ("-pe smp 4-16 -l h_vmem=8G", "7G", "7G", "32G over 4 slots", "4G"),
    ],
)
def test_memory(notes, line, used, shown, asked, advised):
    assert notes(line, Past(40, used)) == [MEMORY.format("40 such jobs", shown, asked, f"h_vmem={advised}")]


def test_run_time(notes):
    assert notes("-l h_rt=24:00:00", Past(12, runtime="2:10:00")) == [
        "Your last 12 such jobs ran for at most 2:10:00 of the 24:00:00 that you ask for; "
        "consider -l h_rt=5:00:00."
    ]
    assert notes("-l s_rt=4:00:00", Past(12, runtime=0))[0].endswith("-l s_rt=0:15:00.")


@pytest.mark.parametrize(
    ("line", "past"),
    [
        ("-l h_vmem=16G,h_rt=9999", None),
        ("-l h_vmem=16G,h_rt=9999", Past(9, "1G", 1)),
        ("-l h_vmem=16G", Past(40, "1G", measured=9)),
        ("-l h_vmem=16G", Past(40)),
        ("-l h_vmem=16G,h_rt=40000", Past(40, "4G", 10000)),
        ("-l h_vmem=256M,h_rt=600", Past(40, "1M", 1)),
        ("-l h_vmem=INFINITY,h_rt=INFINITY", Past(40, "1G", 1)),
        ("-soft -l h_vmem=16G", Past(40, "1G", 1)),
    ],
)
def test_when_it_says_nothing(notes, line, past):
    assert notes(line, past) == []


def test_its_options_and_the_sites_memory_request(notes):
    options, usage = "min_jobs = 1, threshold = 0.5, margin = 1.25", 'memory = "mf"\nper_slot = false'
    assert notes("-pe smp 4 -l mem_free=16G", Past(1, "7G"), options, usage) == [
        MEMORY.format("such job", "7G", "16G", "mem_free=9G")
    ]
    assert "min_jobs" in str(mistakes_of(POLICY.format(usage="", options="min_jobs = 41"))[0])


def test_it_guards_nothing_that_qalter_could_get_round():
    assert not policy_of(POLICY.format(usage="", options="")).dependencies.guards


TABLE = """
[defaults]
past = { jobs = 40, memory = "1.2G", runtime = "10m", cores = 1 }
[[case]]
qsub = "-l h_vmem=16G job.sh"
verdict = "accept"
notes = "consider -l h_vmem=3G"
[[case]]
qsub = "-l h_vmem=16G job.sh"
past = false
verdict = "accept"
notes = "consider"
"""


def test_a_table_gives_the_past_and_a_case_can_take_it_away(tmp_path):
    (tmp_path / "policy.toml").write_text(POLICY.format(usage="", options=""))
    (tmp_path / "tests.toml").write_text(TABLE)
    with pytest.raises(AssertionError, match="FAIL case-2") as failure:
        assert_table(tmp_path / "tests.toml")
    assert "case-1" not in str(failure.value)
