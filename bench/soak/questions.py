"""Users who ask questions all through a round. None may be queued, or tell of another user's job.

They ask with qsub, since `qwhy` would delete a question that was queued, and so hide it.
"""

import random
import re
import threading
from collections import Counter

from bench.soak.jobs import Submitted
from bench.soak.policy import USERS
from tests.rig.cell import Cell

_ANSWER = re.compile(r"jsvd answers \((\w+)\):")
# What a run must have seen, or the checks would prove nothing.
_EXPECTED = ("own job: yes", "another's job: no", "last: yes", "check: yes", "check: no", "usage: yes")


class Questions:
    def __init__(self, cell: Cell) -> None:
        self._cell = cell
        self._random = random.Random(2)
        self.counts: Counter[str] = Counter()

    def run(self, earlier: list[Submitted], stopping: threading.Event) -> None:
        """`earlier` are the jobs of the last round."""
        accepted = [job for job in earlier if job.answer.isdigit()]
        while accepted and not stopping.wait(0.03):
            user, job = self._random.choice(list(USERS)), self._random.choice(accepted)
            match self._random.choice(["job", "job", "last", "usage", "check"]):
                case "job" if job.user == user:
                    status, text = self._ask("own job", user, job.answer)
                    assert status != "yes" or f'"{job.name}"' in text, f"{job} is answered with: {text}"
                case "job":
                    status, text = self._ask("another's job", user, job.answer)
                    assert f'"{job.name}"' not in text, f"{user} is told of {job}: {text}"
                case "check":
                    tag = f"asked{self._random.choice('67')}"
                    status, text = self._ask("check", user, f"check,tag={tag}")
                    if "No sevens" in text or status == "yes":
                        assert (status == "no") == tag.endswith("7"), f"{tag} is misjudged: {text}"
                case kind:
                    self._ask(kind, user, kind)

    def _ask(self, kind: str, user: str, question: str) -> tuple[str, str]:
        done = self._cell.qsub("-h", "-N", "qwhy", "-ac", f"jsvd_ask={question}", "job.sh", user=user)
        text = done.stdout + done.stderr
        assert done.returncode, f"the question {question} was taken as job {text}"
        others = [other for other in USERS if other != user and other in text]
        assert not others, f"{user} is told of {others}: {text}"
        status = found[1] if (found := _ANSWER.search(text)) else "refused by a fault"
        self.counts[f"{kind}: {status}"] += 1
        return status, text

    def check_queue(self, queued: dict[str, dict[str, str]]) -> None:
        for job in queued.values():
            assert job["job_name"] != "qwhy", f"a question is queued: {job}"

    def check_coverage(self) -> None:
        missing = [kind for kind in _EXPECTED if not self.counts[kind]]
        assert not missing, f"no question got these answers: {missing}"
