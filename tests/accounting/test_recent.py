"""The sums behind `qwhy --usage` and the metrics."""

from jsvd.accounting import recent
from jsvd.accounting.meter import Meter
from jsvd.accounting.parse import read_line
from jsvd.accounting.recent import OTHER, RecentUsage, Totals
from tests.rig.past import NOW, G, line

DAY = 86400


def learned(*lines):
    usage = RecentUsage(Meter(), 30 * DAY)
    for text in lines:
        usage.learn([read_line(text)])
    return usage


def word(number):
    return "".join(chr(ord("a") + int(digit)) for digit in str(number))


def test_sums_by_user_name_and_project():
    usage = learned(
        line(category="-l h_rt=100,h_vmem=2G -pe smp 4", slots=4, runtime=10, cpu=20, project="chem"),
        line(name="align22", category="NONE", runtime=5, cpu=5, status=1, project="chem"),
        line("bob"),
    )
    expected = Totals(2, 80 * G, 10 * G, 100, 10, 45, 25, memory_unknown=1)
    assert usage.of_user("alice") == {"align": expected} and usage.of_user("carol") == {}
    assert usage.by_project() == {"chem": expected, "none": usage.of_user("bob")["align"]}


def test_old_jobs_leave():
    usage = learned(line(end=NOW - 20 * DAY), line(), line("bob", end=NOW - 20 * DAY, project="gone"))
    usage.expire(NOW + 12 * DAY)
    assert (usage.of_user("alice")["align"].jobs, usage.of_user("bob")) == (1, {})
    assert list(usage.by_project()) == ["none"]


def test_endless_names_and_projects_are_bounded_and_still_counted(monkeypatch):
    many = [line(name=word(n), project=f"p{n}") for n in range(500)]
    usage = learned(*many[:250], line(name="wasteful", runtime=9000), *many[250:])
    names, projects = usage.of_user("alice"), usage.by_project()
    assert len(names) <= 41 and {"wasteful", OTHER} <= names.keys() and len(projects) == 201
    assert sum(one.jobs for one in names.values()) == sum(one.jobs for one in projects.values()) == 501
    monkeypatch.setattr(recent, "_MOST_NAMES", 1)
    assert list(learned(line(), line("bob")).of_user("bob")) == [OTHER]
