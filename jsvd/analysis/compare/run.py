"""One comparison, from the first job to the last."""

import contextlib
import itertools
from collections.abc import Callable, Iterable

from jsvd.analysis.compare.answers import Trial
from jsvd.analysis.compare.dispatcher import Dispatcher, JobLimitReached
from jsvd.analysis.compare.findings import Findings
from jsvd.analysis.compare.jobs import AnyJob
from jsvd.analysis.compare.pair import PolicyPair
from jsvd.analysis.compare.saved_tests import CaseChooser
from jsvd.analysis.compare.search import Search
from jsvd.analysis.compare.space import SearchSpace
from jsvd.analysis.process_pool import ProcessPool
from jsvd.job.resources import STOCK

_REAL_JOBS_HELD = 1000


class Comparison:
    """If `run` is cut short by any exception, the attributes still hold all that was found until then."""

    def __init__(self, pair: PolicyPair, jobs: int, seed: int = 0) -> None:
        self.pair, self.jobs, self.seed = pair, jobs, seed
        self.findings, self.cases = Findings(), CaseChooser(pair.resources.shortcuts.keys() - STOCK.shortcuts)
        self.real = 0
        self.search: Search | None = None
        self.finished = False

    def run(
        self, pool: ProcessPool, real: Iterable[AnyJob] = (), progress: Callable[[], None] = lambda: None
    ) -> None:
        dispatcher = Dispatcher(pool, self.findings, self.jobs, progress)
        real = iter(real)
        while some := list(itertools.islice(real, _REAL_JOBS_HELD)):
            try:
                self._keep_as_cases(dispatcher.try_jobs(some))
            finally:
                self.real = self.findings.tried
        if self.jobs:
            self.search = Search(SearchSpace(self.pair), dispatcher, self.cases, self.seed)
            with contextlib.suppress(JobLimitReached):
                self.search.run()
        self.finished = True

    def _keep_as_cases(self, trials: list[Trial]) -> None:
        for trial in trials:
            self.cases.add_traits(trial, sorted(trial.behaviour))
