"""A command that only helps to say why a job waits may fail, and the snapshot keeps the rest."""

import pytest
from click.testing import CliRunner

from jsvd.cli import main
from jsvd.cli import snapshot as snapshot_command
from jsvd.cluster.cell import ClusterError, ProgramFailed
from jsvd.cluster.read import read_snapshot
from jsvd.cluster.snapshot import load_snapshot
from jsvd.fit.request import Request
from jsvd.fit.waiting import waits_for
from tests.cluster.test_fuzz import USAGE
from tests.rig.offline_cluster import FakeCell
from tests.rig.simulated import example_cluster

INSTANCE = "<Queue-List><name>short.q@fzn1</name><slots_total>8</slots_total></Queue-List>"
REFUSED = ProgramFailed("denied", "", "denied")


class Cell(FakeCell):
    """Gives `answer`, a text or an error, to the command that begins with `command`."""

    def __init__(self, command="", answer=None):
        super().__init__(example_cluster())
        self.answers |= USAGE | {"qstat -f": INSTANCE}
        self._command, self._answer = command, answer

    def run(self, program, *args):
        if f"{program} {args[0]}" != self._command:
            return super().run(program, *args)
        if isinstance(self._answer, Exception):
            raise self._answer
        return self._answer


@pytest.mark.parametrize(
    ("command", "answer", "cause"),
    [
        ("qhost -F", REFUSED, "denied"),
        ("qstat -f", ClusterError("no answer in 30 s"), "no answer in 30 s"),
        ("qstat -f", INSTANCE.replace(">8<", ">many<"), "cannot be parsed"),
        ("qstat -f", "<job_info/>", "no instance of short.q"),
    ],
)
def test_the_usage_is_kept_without_the_occupancy(command, answer, cause):
    whole, snapshot = read_snapshot(Cell()), read_snapshot(Cell(command, answer))
    assert whole.occupancy and not snapshot.occupancy
    assert (snapshot.usage.queues, snapshot.usage.quotas) == (whole.usage.queues, whole.usage.quotas)
    (reason,) = waits_for(snapshot, Request("fzann", "fzphys"))
    assert reason.kind == "unknown" and cause in reason.text


@pytest.mark.parametrize("command", ["qconf -scall", "qconf -ssconf"])
def test_the_configuration_is_kept_without_calendars_or_the_schedulers(command):
    assert read_snapshot(Cell(command, REFUSED)).queues == read_snapshot(Cell()).queues


@pytest.mark.parametrize("command", ["qconf -srqs", "qquota -u"])
def test_what_rules_need_is_never_left_out(command):
    with pytest.raises(ClusterError, match="denied"):
        read_snapshot(Cell(command, REFUSED))


def test_jsvd_snapshot_saves_the_rest_and_says_what_is_missing(tmp_path, monkeypatch):
    monkeypatch.setattr(snapshot_command, "cell_of", lambda _: Cell("qhost -F", REFUSED))
    done = CliRunner().invoke(main, ["snapshot", str(tmp_path / "cluster.json")])
    assert done.exit_code == 0 and "lacks the state of each queue instance: denied" in done.output
    assert load_snapshot(tmp_path / "cluster.json").usage.queues["short.q"].used == 11
