"""From a job's bytes to its reply's, and everything that the daemon keeps between jobs."""

import asyncio
import logging
import time
from collections.abc import Coroutine
from pathlib import Path
from typing import Any, NamedTuple

from jsvd.daemon.drain import Drain, load_drain
from jsvd.daemon.recorder import Recorder
from jsvd.daemon.reply_cache import CachedReply, CacheKey
from jsvd.daemon.running_policy import RunningPolicy
from jsvd.daemon.user_cache import UserCache
from jsvd.job.dialect import (
    UNKNOWN_ENGINE,
)
from jsvd.job.draft import Draft
from jsvd.job.errors import BadRequest
from jsvd.job.verdicts import Verdict
from jsvd.lookups.users import SystemUser
from jsvd.policy.decision import Decision
from jsvd.policy.evaluate import Call, Evaluation, evaluate
from jsvd.policy.facts import Counters, Facts
from jsvd.policy.policy import Policy
from jsvd.policy.schema import job_deadline
from jsvd.protocol import encode
from jsvd.protocol.decode import decode
from jsvd.protocol.frames import VERSION, frame

_log = logging.getLogger(__name__)


class Submission(NamedTuple):
    generation: RunningPolicy
    guest: int | None  # the uid of a peer that speaks only for itself
    started: float
    seconds: float
    size: int
    likeness: CacheKey | None


class Service:
    def __init__(self, generation: RunningPolicy, state_dir: Path) -> None:
        self.generation = generation
        self.state_dir = state_dir
        self.started_at = time.time()
        self.reload_succeeded = True
        self.drain: Drain | None = load_drain(state_dir)
        self.user_cache = UserCache()
        self.counters = Counters()
        self.recorder = Recorder(state_dir, generation.policy)
        self._loop = asyncio.get_running_loop()

    def draining(self, now: float) -> Drain | None:
        drain = self.drain
        return drain if drain and (drain.until is None or now < drain.until) else None

    def verify(self, payload: bytes, uid: int, timeout_ms: float) -> bytes | Coroutine[Any, Any, bytes]:
        """The reply; or, for a job that must wait for its user's groups or a worker, a coroutine for it."""
        started, generation = time.perf_counter(), self.generation
        policy = generation.policy
        guest = None if uid in generation.trusted else uid
        likeness = generation.reply_cache.likeness(payload) if guest is None else None
        cached = generation.reply_cache.find(likeness) if likeness else None
        if cached and (facts := self._still_holding(cached)):
            self.recorder.enter_like(cached.decision, payload, facts, policy, time.perf_counter() - started)
            return cached.reply
        job = Submission(generation, guest, started, job_deadline(timeout_ms / 1000), len(payload), likeness)
        try:
            draft = decode(payload, policy.resources, policy.dialect)
        except BadRequest as error:
            return self._refuse(job, "reject", str(error))
        account = None
        if guest is not None or generation.needs_groups or (self.drain and self.drain.except_groups):
            entry = self.user_cache.cached(draft.sent["USER"] if guest is None else guest)
            if entry is None:
                generation.in_flight += 1
                return self._after_lookup(job, draft)
            account = entry.account
        return self._judge(job, draft, account)

    def _still_holding(self, cached: CachedReply) -> Facts | None:
        """The present facts, if the precedent holds under them."""
        generation, groups = self.generation, None
        if generation.needs_groups or cached.facts.groups is not None:
            if (entry := self.user_cache.cached(cached.decision.draft.sent["USER"])) is None:
                return None
            groups = entry.account.groups if entry.account else None
        facts = self._facts(generation, groups)
        return facts if cached.holds(facts) and not self.draining(facts.now) else None

    def _facts(self, generation: RunningPolicy, groups: tuple[str, ...] | None) -> Facts:
        now = time.time()
        return Facts(now, groups, generation.readings.copy(), generation.snapshot(now), self.counters)

    async def _after_lookup(self, job: Submission, draft: Draft) -> bytes:
        try:
            account = await self.user_cache.find(
                draft.sent["USER"] if job.guest is None else job.guest, job.seconds
            )
            reply = self._judge(job, draft, account)
            return reply if isinstance(reply, bytes) else await reply
        finally:
            job.generation.in_flight -= 1

    def _judge(
        self, job: Submission, draft: Draft, account: SystemUser | None
    ) -> bytes | Coroutine[Any, Any, bytes]:
        generation, sent = job.generation, draft.sent
        if job.guest is not None:
            if account is None:
                return self._refuse(job, "defer", f"Your account (uid {job.guest}) could not be looked up.")
            if sent["USER"] != account.name or sent["GROUP"] not in account.groups:
                return self._refuse(
                    job, "reject", _IMPOSTOR.format(account.name, sent["USER"][:40], sent["GROUP"][:40])
                )
            for params in (sent, draft.params):
                params["CONTEXT"] = "client"
                params.pop("JOB_ID", None)
        groups = draft.groups = account.groups if account else None
        facts = self._facts(generation, groups)
        drain = self.draining(facts.now)
        if drain and {sent["GROUP"], *(groups or ())}.isdisjoint(drain.except_groups):
            return self._finish(job, Decision.refusal(draft, "(drain)", "defer", drain.reason), facts)
        evaluation = evaluate(generation.policy, draft, facts)
        try:
            call = next(evaluation)
        except StopIteration as end:
            reply = self._finish(job, end.value, facts)
            if job.likeness:
                generation.reply_cache.keep(job.likeness, end.value, facts, reply)
            return reply
        generation.in_flight += 1
        return self._with_workers(job, evaluation, call, facts)

    async def _with_workers(self, job: Submission, evaluation: Evaluation, call: Call, facts: Facts) -> bytes:
        deadline = self._loop.time() + job.seconds - (time.perf_counter() - job.started)
        try:
            while True:
                try:
                    await job.generation.workers.perform(call, deadline, job.guest)
                except Exception as error:
                    call = evaluation.throw(error)
                else:
                    call = next(evaluation)
        except StopIteration as end:
            return self._finish(job, end.value, facts)
        finally:
            job.generation.in_flight -= 1

    def _finish(self, job: Submission, decision: Decision, facts: Facts) -> bytes:
        policy = job.generation.policy
        server = decision.draft.sent["CONTEXT"] == "server"
        if server:
            decision = decision.commit(facts)
        reply = _reply_to(decision, policy, server or policy.daemon.client_notes)
        self.recorder.enter(decision, facts, policy, job.guest, time.perf_counter() - job.started, job.size)
        return reply

    def _refuse(self, job: Submission, verdict: Verdict, reason: str) -> bytes:
        """For a job that cannot be read, or whose user is in doubt."""
        _log.warning(
            "a job from %s was refused unread: %s",
            "a trusted peer" if job.guest is None else f"uid {job.guest}",
            reason,
        )
        self.recorder.counts.submissions[verdict, "server" if job.guest is None else "client"] += 1
        return frame([VERSION, b"", encode.result_line(verdict, [reason], UNKNOWN_ENGINE)])


_IMPOSTOR = (
    "jsvd takes jobs from {0} only in that user's name and groups, not as {1}:{2}. "
    "If {0} runs qmaster, the administrator must add it to trusted_users under [daemon]."
)


def _reply_to(decision: Decision, policy: Policy, with_notes: bool) -> bytes:
    draft, verdict = decision.draft, decision.answer
    lines = encode.edit_lines(draft, decision.params, decision.env) if verdict == "correct" else []
    if with_notes and (notes := decision.notes):
        lines += encode.log_lines([policy.secrets.hide_in(note, draft) for note in notes[:50]], draft.dialect)
    return frame(
        [VERSION, encode.join_lines(lines), encode.result_line(verdict, decision.reasons, draft.dialect)]
    )
