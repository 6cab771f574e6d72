"""One comparison, from the first job to the last."""

import contextlib
import itertools
from collections.abc import Callable, Iterable

from jsvd.analysis.compare.answers import Trial
from jsvd.analysis.compare.court import Court
from jsvd.analysis.compare.crew import Crew
from jsvd.analysis.compare.docket import Docket, Enough
from jsvd.analysis.compare.findings import Findings
from jsvd.analysis.compare.jobs import AnyJob
from jsvd.analysis.compare.saved_tests import Cases
from jsvd.analysis.compare.search import Search
from jsvd.analysis.compare.space import Space
from jsvd.job.resources import STOCK

_REAL_JOBS_HELD = 1000


class Comparison:
    """If `run` is cut short by any exception, the attributes still hold all that was found until then."""

    def __init__(self, court: Court, jobs: int, seed: int = 0) -> None:
        self.court, self.jobs, self.seed = court, jobs, seed
        self.findings, self.cases = Findings(), Cases(court.resources.shortcuts.keys() - STOCK.shortcuts)
        self.real = 0
        self.search: Search | None = None
        self.finished = False

    def run(
        self, crew: Crew, real: Iterable[AnyJob] = (), progress: Callable[[], None] = lambda: None
    ) -> None:
        docket = Docket(crew, self.findings, self.jobs, progress)
        real = iter(real)
        while some := list(itertools.islice(real, _REAL_JOBS_HELD)):
            try:
                self._keep_as_cases(docket.hear(some))
            finally:
                self.real = self.findings.tried
        if self.jobs:
            self.search = Search(Space(self.court), docket, self.cases, self.seed)
            with contextlib.suppress(Enough):
                self.search.run()
        self.finished = True

    def _keep_as_cases(self, trials: list[Trial]) -> None:
        for trial in trials:
            self.cases.add_traits(trial, sorted(trial.behaviour))
