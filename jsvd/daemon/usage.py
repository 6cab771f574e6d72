"""The daemon's side of `[usage]`: keeps a child that follows the accounting file, and holds its summaries.

A job only ever reads a dictionary here. If the child fails, hangs or cannot read the file, the summaries
grow old, and after `max_age` there is no `past`.
"""

import asyncio
import functools
import logging
import sys
from pathlib import Path
from typing import Any

from jsvd.accounting.past import KIND_BYTES, SUMMARY_BYTES, Kind, Kinds, Summary, find_past
from jsvd.accounting.recent import Totals
from jsvd.accounting.settings import accounting_files, counts_per_slot
from jsvd.daemon.outcomes import KeptOutcomes
from jsvd.daemon.reader import end_child, last_line
from jsvd.daemon.running_policy import RunningPolicy
from jsvd.daemon.usage_child import State, Task
from jsvd.job.past import PastFinder
from jsvd.job.text import printable
from jsvd.policy.decision import Decision
from jsvd.policy.schema import UsageSettings
from jsvd.process.channel import Channel
from jsvd.process.child import Child, ending_text
from jsvd.process.clock import steady_time
from jsvd.protocol.frames import VERSION, FrameReader, frame

_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0  # seconds before a child that ended is replaced
_ERROR_BYTES = 2000

_log = logging.getLogger(__name__)


class UsageWatcher:
    """Outlasts a reload, so that a reload does not read the accounting again unless `[usage]` changed."""

    def __init__(self, state_dir: Path) -> None:
        self.settings: UsageSettings | None = None
        self.read_at: float | None = None  # when the file was last read to its end, on the steady clock
        self.state = State()
        self.projects: dict[str, Totals] = {}
        self._outcomes = KeptOutcomes(state_dir, self._renew_finder)
        self._summaries: dict[Kind, Summary] = {}
        self._incoming = self._summaries  # a new child fills another, while the old one is still read
        self._max_age, self._learns_outcomes = 0.0, False
        self._task: Task | None = None
        self._following: asyncio.Task[None] | None = None
        self._ending: set[asyncio.Task[None]] = set()
        self._to_child: Channel | None = None
        self._question: tuple[str, asyncio.Future[dict[str, Totals]]] | None = None

    def configure(self, running: RunningPolicy) -> None:
        """Follow the file as this policy says, from now on."""
        policy = running.policy
        self._running, self.settings = running, policy.usage
        self._max_age = float(policy.usage.max_age) if policy.usage else 0.0
        self._learns_outcomes = bool(policy.usage) and (
            policy.dependencies.past or policy.dependencies.site_code
        )
        if self._learns_outcomes:
            self._outcomes.start()
        self._kinds = Kinds(policy.resources)
        self._task_of_policy = _task_for(running)
        self._follow_task()
        self._renew_finder()

    async def close(self) -> None:
        self._stop_following()
        await asyncio.gather(self._outcomes.close(), *self._ending, return_exceptions=True)

    def finder(self, steady: float) -> PastFinder | None:
        """For `Facts.past`. It is the same object until something is learned."""
        read_at = self.read_at
        return self._finder if read_at is not None and steady - read_at <= self._max_age else None

    def note_accepted(self, decision: Decision) -> None:
        """Remember what the policy made of this submission, so that its runs count for later ones."""
        if self._learns_outcomes and not Kinds.PARAMS.isdisjoint(decision.params):
            sent, params = decision.draft.sent, decision.draft.params
            accepted = self._kinds.of(sent["USER"], params.get("N", ""), params)
            self._outcomes.add(sent["USER"], self._kinds.of_job(sent), accepted)

    async def of_user(self, user: str) -> dict[str, Totals]:
        """One at a time, under the caller's deadline. Raises TimeoutError if no child can answer now."""
        if self._to_child is None or self._to_child.unsent or self._incoming is not self._summaries:
            raise TimeoutError
        self._question = user, asyncio.get_running_loop().create_future()
        self._to_child.send(frame([VERSION, "user", user]))
        return await self._question[1]

    def status(self) -> dict[str, Any] | None:
        if self._task is None:
            return None
        now = steady_time()
        return {
            "age": None if self.read_at is None else now - self.read_at,
            "usable": self.finder(now) is not None,
            "kinds": len(self._summaries),
            "per_slot": self._task.per_slot,
            **self.state._asdict(),
        }

    def _follow_task(self) -> None:
        """Also called after each poll, since a snapshot may come to say that memory is not per slot."""
        task, watcher = self._task_of_policy, self._running.watcher
        if task and self.settings:
            complexes = watcher.snapshot.complexes if watcher and watcher.snapshot else None
            task = task._replace(per_slot=counts_per_slot(self.settings, complexes))
        if task != self._task:
            self._stop_following()
            self._task, self.state = task, State(task.paths[0] if task else "")
            self.read_at, self.projects, self._summaries = None, {}, {}
            self._following = asyncio.create_task(self._follow(task)) if task else None

    def _stop_following(self) -> None:
        if self._following:
            self._following.cancel()
            self._ending.add(self._following)
            self._following.add_done_callback(self._ending.discard)
        self._following = self._to_child = None

    def _renew_finder(self) -> None:
        """The reply cache tells by the finder's identity that `past` may have changed."""
        self._finder = functools.partial(find_past, self._kinds, self._summaries.get, self._outcomes.known)

    async def _follow(self, task: Task) -> None:
        pause = _FIRST_PAUSE
        while True:
            started = steady_time()
            try:
                problem = await self._run_child(task)
            except OSError as error:
                problem = f"its process cannot start: {error.strerror}"
            self._set_state(self.state._replace(error=problem))
            pause = _FIRST_PAUSE if steady_time() - started > _LONGEST_PAUSE else pause
            await asyncio.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE)

    async def _run_child(self, task: Task) -> str:
        """Returns, when the child ends, the reason."""
        child = Child([sys.executable, "-P", "-m", "jsvd.daemon.usage_child"])
        frames, errors, ended = FrameReader(), bytearray(), asyncio.Event()
        stdin = self._to_child = Channel(child.stdin, None)

        def on_output(data: bytes) -> None:
            frames.feed(data)
            while self._to_child is stdin and (message := frames.next()):
                self._take(*message[1:])
            if not data:
                ended.set()

        def on_errors(data: bytes) -> None:
            errors[:] = (errors + data)[-_ERROR_BYTES:]

        channels = stdin, Channel(child.stdout, on_output), Channel(child.stderr, on_errors)
        self._incoming = {}
        try:
            stdin.send(frame([VERSION, "follow", task]))
            await ended.wait()
            while (status := child.status()) is None:
                await asyncio.sleep(0.01)
            channels[2].catch_up()
        finally:
            if self._to_child is stdin:
                self._to_child = None
            for channel in channels:
                channel.close()
            await end_child(child)
        said = last_line(errors)
        return f"its process ended with {ending_text(status)}{f' ({said})' if said else ''}"

    def _take(self, kind: str, content: Any, more: Any = None) -> None:
        if kind == "summaries":
            self._take_summaries(content)
        elif kind == "user":
            if self._question and self._question[0] == content and not self._question[1].done():
                self._question[1].set_result({name: Totals(*totals) for name, totals in more.items()})
        else:
            self._set_state(State(*content))
            if self.state.error is None:
                if self._incoming is not self._summaries:
                    self._summaries = self._incoming
                    self._renew_finder()
                self.read_at = steady_time()
            if more is not None:
                self.projects = {project: Totals(*totals) for project, totals in more.items()}
            self._follow_task()

    def _take_summaries(self, data: bytes) -> None:
        summaries, step = self._incoming, KIND_BYTES + SUMMARY_BYTES
        for at in range(0, len(data), step):
            if data[at + KIND_BYTES]:  # the number of jobs
                summaries[data[at : at + KIND_BYTES]] = data[at + KIND_BYTES : at + step]
            else:
                summaries.pop(data[at : at + KIND_BYTES], None)
        self._renew_finder()

    def _set_state(self, state: State) -> None:
        before, self.state = self.state, state
        if state.error and state.error != before.error:
            _log.warning("usage: %s", printable(state.error))
        elif before.error and not state.error:
            _log.info("usage: the accounting can be read again")
        for path in state.unreadable.keys() - before.unreadable.keys():
            _log.warning("usage: the jobs in %s are left out: %s", printable(path), state.unreadable[path])


def _task_for(running: RunningPolicy) -> Task | None:
    policy = running.policy
    if (usage := policy.usage) is None:
        return None
    window, refresh = float(usage.window), float(usage.refresh)
    paths = list(map(str, accounting_files(policy)))
    return Task(paths, window, refresh, usage.memory, usage.measure, True, dict(policy.site_resources))
