"""The path of a job through the daemon, from the bytes of the request to the bytes of the reply.

Theory of operation

A *peer* is the process at the other end of a connection, known by the uid that the kernel reports. A
*trusted* peer (root, the daemon's user, or one of `trusted_users`) may send any user's jobs, as qmaster does.
Any other peer is *untrusted*, and `untrusted_uid` is its uid. For a trusted peer that value is None. The
*facts* are all that rules read besides the job: the time, groups, lookups, snapshot, counters, usage.

`jsvd.daemon.server` reads a frame and calls `Service.verify`. Then:

  1. The job takes the RunningPolicy that is in force, and keeps it even if a reload happens.
  2. If the reply cache has a valid reply for a trusted peer's job, that is the answer.
  3. The job is decoded. If its user's groups are needed and not cached, it waits for them.
  4. An untrusted peer's job must name that peer's own user and group, and becomes a client job.
  5. During a drain the job is deferred. Otherwise the policy is evaluated. The evaluation is a
     generator, which yields a Call whenever a worker must run the site's Python or its old JSV.
  6. A server job's decision is committed to the rate limits, and the reply is encoded.
  7. The decision is queued in the Recorder, which counts, logs and stores it once the job's Receipt says
     that the shim got the reply. If it did not, step 6 is undone, and the job is recorded as unanswered.

A *question* is a job that `qwhy` sends (`jsvd.daemon.questions`). It is answered at step 3. A question that
asks for a check goes on to step 5, without what marks it as a question, but is never committed or recorded.
Its reply is not cached, and since the job's `ac` is part of the cache's key, no cached reply fits it.

Everything runs on one event loop, so nothing here needs a lock. A job can wait only at steps 3 and 5, both
under a deadline. Most jobs wait at neither, and a task would cost them time, so `verify` is a plain function
that returns a coroutine only for a job that must wait. Such a job is counted in `RunningPolicy.in_flight`,
which keeps its policy's workers alive until it is answered.
"""

import asyncio
import functools
import logging
import time
from collections.abc import Coroutine
from pathlib import Path
from typing import Any, NamedTuple

from jsvd.daemon import questions
from jsvd.daemon.annotation import annotated
from jsvd.daemon.drain import Drain, load_drain
from jsvd.daemon.receipt import Receipt
from jsvd.daemon.recorder import Recorder
from jsvd.daemon.reply_cache import CachedReply, CacheKey
from jsvd.daemon.running_policy import RunningPolicy
from jsvd.daemon.usage import UsageWatcher
from jsvd.daemon.user_cache import UserCache
from jsvd.job.dialect import UNKNOWN_ENGINE
from jsvd.job.draft import Draft
from jsvd.job.errors import BadRequest
from jsvd.job.reserved import QUESTION
from jsvd.job.verdicts import REFUSALS, Verdict
from jsvd.lookups.users import SystemUser
from jsvd.policy.decision import Decision
from jsvd.policy.evaluate import Call, Evaluation, evaluate
from jsvd.policy.facts import Counters, Facts
from jsvd.policy.policy import Policy
from jsvd.policy.schema import job_deadline
from jsvd.process.clock import steady_time
from jsvd.protocol import encode
from jsvd.protocol.decode import decode
from jsvd.protocol.frames import VERSION, frame
from jsvd.protocol.question import Question, job_to_check, keeping_guards, read_question

# A reply frame, or a coroutine that returns one if the request has to wait.
Reply = bytes | Coroutine[Any, Any, bytes]

_NOTES, _NOTE_LENGTH = 50, 1000  # in one reply

_log = logging.getLogger(__name__)


class _Submission(NamedTuple):
    """What the daemon knows about a request, apart from the job itself."""

    running: RunningPolicy
    untrusted_uid: int | None  # None for a trusted peer
    started: float  # by time.perf_counter
    seconds: float  # the time allowed
    size: int  # in bytes
    cache_key: CacheKey | None
    receipt: Receipt
    is_check: bool = False


class Service:
    """Answers jobs, and holds the state that outlasts a reload: the drain, counters, recorder and usage."""

    def __init__(self, running: RunningPolicy, state_dir: Path) -> None:
        self.running = running
        self.state_dir = state_dir
        self.started_at = time.time()
        self.reload_succeeded = True
        self.drain: Drain | None = load_drain(state_dir)
        self.user_cache = UserCache()
        self.counters = Counters()
        self.questions = questions.Questions()
        self.recorder = Recorder(state_dir, running.policy)
        self.usage = UsageWatcher(state_dir)
        self._loop = asyncio.get_running_loop()

    def draining(self, now: float) -> Drain | None:
        drain = self.drain
        return drain if drain and (drain.until is None or now < drain.until) else None

    def verify(self, payload: bytes, uid: int, timeout_ms: float, receipt: Receipt) -> Reply:
        """Answer the job in `payload`, sent by the peer `uid`, whose shim waits for `timeout_ms`."""
        started, running = time.perf_counter(), self.running
        policy = running.policy
        untrusted_uid = None if uid in running.trusted else uid
        key = running.reply_cache.key_of(payload) if untrusted_uid is None else None
        cached = running.reply_cache.find(key) if key else None
        if cached and (facts := self._facts_if_valid(cached)):
            seconds = time.perf_counter() - started
            self.recorder.record_hit(receipt, cached.decision, payload, facts, policy, seconds)
            return cached.reply
        seconds = job_deadline(timeout_ms / 1000)
        job = _Submission(running, untrusted_uid, started, seconds, len(payload), key, receipt)
        try:
            draft = decode(payload, policy.resources, policy.dialect)
        except BadRequest as error:
            return self._refuse(job, "reject", str(error))
        if (
            QUESTION in draft.sent.get("ac", "")
            and policy.daemon.questions
            and (question := read_question(draft.sent))
        ):
            return self._answer(job, draft, question)
        return self._judge(job, draft)

    def _answer(self, job: _Submission, draft: Draft, question: Question) -> Reply:
        user, server = draft.sent["USER"], draft.sent["CONTEXT"] == "server"
        if server and job.untrusted_uid is not None:
            return questions.NOT_TRUSTED
        if server and not self.questions.may_ask(user):
            return questions.BUSY
        if question.kind == "check":
            draft.sent = job_to_check(draft.sent, question)
            draft.params = draft.sent.copy()
            return self._judge(job._replace(cache_key=None, is_check=True), draft)
        if not server:
            return questions.PASSED_ON
        if question.kind == "malformed":
            return questions.MALFORMED
        if question.kind == "usage":
            return self.questions.usage(self.usage, user)
        return self.questions.why(self.recorder.history, job.running, user, question.job_id)

    def _judge(self, job: _Submission, draft: Draft) -> Reply:
        running, untrusted_uid, user = job.running, job.untrusted_uid, None
        if untrusted_uid is not None or running.needs_groups or (self.drain and self.drain.except_groups):
            entry = self.user_cache.cached(draft.sent["USER"] if untrusted_uid is None else untrusted_uid)
            if entry is None:
                running.in_flight += 1
                return self._with_user_lookup(job, draft)
            user = entry.system_user
        return self._decide(job, draft, user)

    def _facts_if_valid(self, cached: CachedReply) -> Facts | None:
        """The current facts, or None if the cached reply is not valid under them."""
        running, groups = self.running, None
        if running.needs_groups or cached.facts.groups is not None:
            if (entry := self.user_cache.cached(cached.decision.draft.sent["USER"])) is None:
                return None
            groups = entry.system_user.groups if entry.system_user else None
        facts = self._facts(running, groups)
        return facts if cached.is_valid(facts) and not self.draining(facts.now) else None

    def _facts(self, running: RunningPolicy, groups: tuple[str, ...] | None) -> Facts:
        now, steady = time.time(), steady_time()
        snapshot, offset = running.snapshot(steady), now - steady
        past = self.usage.finder(steady) if running.policy.usage else None
        if running.ended_at:  # the job waited through a reload, and its time must lead to its own policy
            now = running.ended_at - 0.001
        return Facts(now, groups, running.readings.copy(), snapshot, self.counters, offset, past)

    async def _with_user_lookup(self, job: _Submission, draft: Draft) -> bytes:
        try:
            name_or_uid = draft.sent["USER"] if job.untrusted_uid is None else job.untrusted_uid
            reply = self._decide(job, draft, await self.user_cache.find(name_or_uid, job.seconds))
            return reply if isinstance(reply, bytes) else await reply
        finally:
            job.running.in_flight -= 1

    def _decide(self, job: _Submission, draft: Draft, user: SystemUser | None) -> Reply:
        running, sent = job.running, draft.sent
        if job.untrusted_uid is not None:
            if user is None:
                return self._refuse(job, "defer", f"Your uid ({job.untrusted_uid}) could not be looked up.")
            if sent["USER"] != user.name or sent["GROUP"] not in user.groups:
                reason = _WRONG_USER.format(user.name, sent["USER"][:40], sent["GROUP"][:40])
                return self._refuse(job, "reject", reason)
            # Only qmaster's jobs count toward rate limits and have job ids, so nobody else may act as it.
            for params in (sent, draft.params):
                params["CONTEXT"] = "client"
                params.pop("JOB_ID", None)
        groups = draft.groups = user.groups if user else None
        facts = self._facts(running, groups)
        drain = self.draining(facts.now)
        if drain and {sent["GROUP"], *(groups or ())}.isdisjoint(drain.except_groups):
            return self._finish(job, Decision.refusal(draft, "(drain)", "defer", drain.reason), facts)
        evaluation = evaluate(running.policy, draft, facts)
        try:
            call = next(evaluation)
        except StopIteration as end:
            reply = self._finish(job, end.value, facts)
            if job.cache_key:
                running.reply_cache.store(job.cache_key, end.value, facts, reply)
            return reply
        running.in_flight += 1
        return self._with_workers(job, evaluation, call, facts)

    async def _with_workers(
        self, job: _Submission, evaluation: Evaluation, call: Call, facts: Facts
    ) -> bytes:
        deadline = self._loop.time() + job.seconds - (time.perf_counter() - job.started)
        try:
            while True:
                try:
                    await job.running.workers.perform(call, deadline, job.untrusted_uid)
                except Exception as error:
                    call = evaluation.throw(error)
                else:
                    call = next(evaluation)
        except StopIteration as end:
            return self._finish(job, end.value, facts)
        finally:
            job.running.in_flight -= 1

    def _finish(self, job: _Submission, decision: Decision, facts: Facts) -> bytes:
        policy = job.running.policy
        server = decision.draft.sent["CONTEXT"] == "server"
        if job.is_check:
            reply = questions.answer_check(decision, facts, policy, job.size)
            if server:
                self.questions.charge(decision.draft.sent["USER"], job.started)
            return reply
        if server and job.receipt.delivered is None:
            decision = decision.commit(facts)
            if decision.counted:
                job.receipt.on_lost = functools.partial(decision.retract, facts)
        if decision.params and not decision.audit:
            self.usage.note_accepted(decision)
        reply = _reply_to(decision, policy, server or policy.daemon.client_notes)
        seconds = time.perf_counter() - job.started
        self.recorder.record(job.receipt, decision, facts, policy, job.untrusted_uid, seconds, job.size)
        return reply

    def _refuse(self, job: _Submission, verdict: Verdict, reason: str) -> bytes:
        """Answer a job that cannot be decoded, or whose user cannot be confirmed."""
        trusted = job.untrusted_uid is None
        peer = "a trusted peer" if trusted else f"uid {job.untrusted_uid}"
        _log.warning("a job from %s was refused before any rule ran: %s", peer, reason)
        if not job.is_check:
            self.recorder.record_refusal(job.receipt, verdict, "server" if trusted else "client")
        return frame([VERSION, b"", encode.result_line(verdict, [reason], UNKNOWN_ENGINE)])


_WRONG_USER = (
    "jsvd takes jobs from {0} only in that user's name and groups, not as {1}:{2}. "
    "If {0} runs qmaster, the administrator must add it to trusted_users under [daemon]."
)


def _reply_to(decision: Decision, policy: Policy, with_notes: bool) -> bytes:
    draft, verdict = decision.draft, decision.answer
    params, env = (decision.params, decision.env) if verdict == "correct" else ({}, {})
    if policy.daemon.annotate and verdict not in REFUSALS:
        params = annotated(decision, policy)
    if not policy.daemon.questions and read_question(draft.sent):
        params = keeping_guards(params)
    lines = encode.edit_lines(draft, params, env) if params or env else []
    verdict = "correct" if lines else verdict
    if with_notes and (notes := decision.notes):
        hide = policy.secrets.hider(draft, with_edits=True)
        lines += encode.log_lines(
            [hide.in_start(note, _NOTE_LENGTH) for note in notes[:_NOTES]], draft.dialect
        )
    result = encode.result_line(verdict, decision.reasons, draft.dialect)
    return frame([VERSION, encode.join_lines(lines), result])
