"""Answers the questions that `qwhy` asks. `jsvd.protocol.question` has their form.

One of qmaster's few threads waits for each answer, and an answer takes longer than a verdict. So:

  - A question waits only for our own children and our own thread, and for `_WAIT` at most. A check
    waits as its job would.
  - Only one question waits for a child at a time, so that other threads stay free for jobs.
  - Each user's questions get `_SHARE` of the time, with pauses of `_LONGEST_PAUSE` at most. A user who
    submits jobs in a loop already takes more time than that.

Beyond these limits the answer is `busy`, which is ready at once, and `qwhy` asks again.
"""

import asyncio
import time
from collections.abc import Iterable, Sequence

from jsvd.daemon.annotation import annotation, joined
from jsvd.daemon.errors import CommandRefused
from jsvd.daemon.history import History, HistoryBusy
from jsvd.daemon.running_policy import RunningPolicy
from jsvd.daemon.usage import UsageWatcher
from jsvd.daemon.usage_answer import usage_lines
from jsvd.history.explanation import explain, state_lines, was_queued
from jsvd.history.record import SIZE_LIMIT, StoredDecision, raw_entry, read_record, shortened, unpack
from jsvd.history.redaction import Redactor, without_errors
from jsvd.job.cache import BoundedCache
from jsvd.job.reserved import ANNOTATION, take
from jsvd.job.verdicts import REFUSALS
from jsvd.policy.decision import Decision
from jsvd.policy.facts import Facts
from jsvd.policy.policy import Policy
from jsvd.process.clock import steady_time
from jsvd.process.threads import in_thread
from jsvd.protocol import encode
from jsvd.protocol.frames import VERSION, frame
from jsvd.protocol.question import HOW_TO_ASK, Status, answer_line, check_entry, keeping_guards
from jsvd.queued.state import JobState

_WAIT = 0.25  # seconds
_SHARE = 0.05
_BURST = 0.1  # seconds of it that may be spent at once
_LONGEST_PAUSE = 3.0  # seconds; `qwhy` asks again for 5, so one slow check does not cost the next its answer


def _answer(status: Status, lines: Iterable[str], closing: Iterable[str] = ()) -> bytes:
    return frame([VERSION, b"", answer_line(status, lines, closing)])


PASSED_ON = frame([VERSION, b"", b"RESULT STATE ACCEPT\n"])
BUSY = _answer("busy", ["jsvd is busy with questions, yours or others'. Please ask again in a minute."])
NOT_TRUSTED = _answer(
    "error", ["jsvd does not trust qmaster. The administrator must add its user to trusted_users."]
)
MALFORMED = _answer("error", [HOW_TO_ASK])
_NO_USAGE = _answer(
    "error", ["This jsvd has no usage report. The administrator can add [usage] to its policy."]
)
_NO_FRESH_USAGE = _answer(
    "error", ["jsvd has no fresh usage. Ask again later, and tell your administrator if it persists."]
)


class Questions:
    """Answers from the history and the usage, and counts the time that each user's questions take."""

    def __init__(self) -> None:
        self._free_at = BoundedCache[str, float](4096)  # when each user may ask next
        self._waiting = False
        self._state = StateFinder()

    def may_ask(self, user: str) -> bool:
        return self._free_at.get(user, 0.0) <= time.perf_counter()

    def charge(self, user: str, started: float) -> None:
        """Count the time since `started`. Unused time is saved up, but only up to `_BURST`."""
        now = time.perf_counter()
        earliest = started - _BURST / _SHARE
        free_at = max(self._free_at.get(user, earliest), earliest) + (now - started) / _SHARE
        self._free_at.remember(user, min(free_at, now + _LONGEST_PAUSE))

    async def why(self, history: History, running: RunningPolicy, user: str, job_id: int | None) -> bytes:
        """Even root is answered from its own jobs only: on a submit host, root may be anyone."""
        if self._waiting:
            return BUSY
        self._waiting, started = True, time.perf_counter()
        try:
            async with asyncio.timeout(_WAIT):
                found = unpack(await history.query("why", {"job_id": job_id, "limit": 1}, user, False))
            if found["records"]:
                record = read_record(found["records"][0])
                state = await self._state.lines(record, running, started + _WAIT - time.perf_counter())
                lines = explain(record, running.policy.resources)
                return _answer("yes", (line.text for line in lines), [*_gap(found["error"]), *state])
            return _answer("no", [_not_found(job_id), *_gap(found["error"])])
        except (TimeoutError, HistoryBusy):
            return _answer("busy", ["jsvd's history is not answering. Please ask again in a minute."])
        except CommandRefused as refusal:
            return _answer("error", [str(refusal)])
        finally:
            self._waiting = False
            self.charge(user, started)

    async def usage(self, watcher: UsageWatcher, user: str) -> bytes:
        """As with `why`, nobody can ask about another user."""
        if (settings := watcher.settings) is None:
            return _NO_USAGE
        if watcher.finder(steady_time()) is None:
            return _NO_FRESH_USAGE
        if self._waiting:
            return BUSY
        self._waiting, started = True, time.perf_counter()
        try:
            async with asyncio.timeout(_WAIT):
                return _answer("yes", usage_lines(await watcher.of_user(user), settings))
        except TimeoutError:
            return _answer("busy", ["jsvd is reading the accounting. Please ask again in a minute."])
        finally:
            self._waiting = False
            self.charge(user, started)


class StateFinder:
    """Finds a job's state at the last scan: to run qstat while qmaster waits for us could freeze it.

    On a large cluster it can take a second to say what a job waits for, so a thread does that. A thread
    cannot be stopped, and slows the event loop. So there is only one, and a late result is kept for the
    next question about that job.
    """

    def __init__(self) -> None:
        self._work: asyncio.Future[JobState | None] | None = None
        self._subject: object = None  # the job and the scan that `_work` is about

    async def lines(self, record: Sequence[StoredDecision], running: RunningPolicy, wait: float) -> list[str]:
        if not (running.scans.states and was_queued(record)):
            return []
        subject = (record[-1].job_id, record[-1].time, running.scans.states.read_at)
        if self._work is None or (self._work.done() and subject != self._subject):
            cluster = running.snapshot(steady_time())
            self._work = in_thread(lambda: running.scans.state_of(record, cluster))
            self._subject = subject
        if subject != self._subject or not (await asyncio.wait([self._work], timeout=wait))[0]:
            return ["", "There was no time to work out the job's state. Please ask again for that."]
        work, self._work = self._work, None
        state = work.result()
        return [line.text for line in state_lines(state.lines, state.read_at)] if state else []


def _not_found(job_id: int | None) -> str:
    """The same for another user's job as for none. Even when the history begins would tell of others."""
    return f"There is no {'submission' if job_id is None else f'job {job_id}'} of yours in jsvd's history."


def _gap(error: str | None) -> list[str]:
    return ["The latest jobs are missing, because the history cannot be written."] if error else []


def answer_check(decision: Decision, facts: Facts, policy: Policy, size: int) -> bytes:
    """The reply to `qwhy --check`. A client JSV answers only if the job would get no further."""
    refused = decision.answer in REFUSALS
    if decision.draft.sent["CONTEXT"] == "client" and not refused:
        return _passed_on_with_edits(decision, policy)
    # It goes the way of a stored job, so it hides what `why` would hide.
    entry = StoredDecision.of(raw_entry(decision, facts, policy))
    redactor = Redactor(policy.secrets.visible, policy.secrets.read)
    entry = without_errors(redactor.redact(shortened(entry) if size > SIZE_LIMIT else entry))
    lines = explain([entry], policy.resources, trial=True)
    return _answer("no" if refused else "yes", (line.text for line in lines))


def _passed_on_with_edits(decision: Decision, policy: Policy) -> bytes:
    """The server must see the job as this client would leave it, but still as a question, and still held."""
    draft = decision.draft
    if decision.audit or not (claim := annotation(decision, policy)):
        return PASSED_ON
    own = take(draft.params.get("ac", ""), ANNOTATION)[1]
    params = keeping_guards(decision.params)
    params["ac"] = joined([f"{ANNOTATION}={claim}", check_entry(draft.params)], own)
    lines = encode.edit_lines(draft, params, decision.env)
    return frame([VERSION, encode.join_lines(lines), encode.result_line("correct", (), draft.dialect)])
