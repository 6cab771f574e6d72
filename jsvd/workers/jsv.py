"""The daemon's end of a site's existing JSV."""

import contextlib
import functools
import logging
import os

from jsvd.policy.cell import cell_variables
from jsvd.policy.errors import PolicyError, RuleFailure
from jsvd.policy.evaluate import Call
from jsvd.policy.policy import CompiledRule, Policy, SiteCode
from jsvd.process.child import ending_text
from jsvd.protocol.legacy import Conversation, JsvError
from jsvd.protocol.legacy_reply import Reply
from jsvd.workers.worker import CallResult, Worker

_START_SECONDS = 10.0  # as under Grid Engine
_NOT_RUN = (126, 127)  # the shell's exit statuses for a program that it could not start
_SAVED_FOR_WINDOWS = "was saved for Windows (CRLF or a byte-order mark): run dos2unix."

_log = logging.getLogger(__name__)


class JsvWorker(Worker):
    """Runs one copy of the JSV, and talks to it as qmaster would.

    A call ends when the JSV has given its verdict and has also answered the START for the next job. So a
    stray second verdict is found while it can still be blamed on the right job.
    """

    quit_message = Conversation.QUIT

    def __init__(self, policy: Policy, rule: CompiledRule) -> None:
        assert isinstance(rule.action, SiteCode)
        self._rule, self._path, self._title = rule, rule.action.path, f"rule {rule.name}"
        self._conversation = Conversation()
        self._job: tuple[Call, Reply] | None = None
        # Through the shell, as Grid Engine runs it, so that a script with no #! line works.
        argv = ["/bin/sh", "-c", 'exec "$0" "$@"', str(self._path), *rule.action.arguments]
        super().__init__(
            self._title, policy, argv, os.environ | cell_variables(policy), directory=rule.action.directory
        )

    async def start(self) -> None:
        if failure := await self._handshake(Conversation.START, _START_SECONDS):
            rule, text = self._rule, f"the JSV did not answer START: {failure}.{self._advice()}"
            raise PolicyError([rule.mistake("with.command", text)])

    def _advice(self) -> str:
        """The likely reason why the JSV did not start, as text to append to the error."""
        if self.fault == "timeout":
            return " It must flush its output after each line."
        with contextlib.suppress(OSError):
            if self._child.status():
                with self._path.open("rb") as file:
                    first = file.readline(200)
                if first.endswith(b"\r\n") or first.startswith(b"\xef\xbb\xbf"):
                    return f" {self._path.name} {_SAVED_FOR_WINDOWS}"
                if self._child.status() in _NOT_RUN and first.startswith(b"#!"):
                    return f" Check its first line: {first.decode(errors='replace').strip()}{self._printed()}"
        return self._printed()

    def _printed(self) -> str:
        return f" It said: {' '.join(lines)}" if (lines := self._stderr_log.last_lines) else ""

    def _begin(self, call: Call) -> None:
        self._stderr_log.begin(self._title, call.draft)
        request, reply = self._conversation.begin(call.draft)
        self._job = call, reply
        outcome = functools.partial(_apply, call, reply)
        self._send(request, lambda _: self._done(outcome), call.compiled.timeout)

    def _received(self, data: bytes) -> None:
        conversation = self._conversation
        was_ready = conversation.ready
        try:
            if answer := conversation.receive(data):
                self._input.send(answer)
        except JsvError as error:
            # Secrets are hidden before the line is cut short, after which they would not be recognised.
            line = self.policy.secrets.hide_in(error.line, self._job[0].draft) if self._job else error.line
            self._fail("protocol", f"{error}: {line[:200]}" if line else str(error))
        else:
            if conversation.ready and not was_ready:
                self._answered(None)

    async def _diagnose(self, message: str) -> CallResult:
        if self.fault == "exit" and (status := await self._exit_status()) is not None:
            message += f" with {ending_text(status)}"
        if self._job and self._job[1].verdict and self.fault != "protocol":
            _log.warning("%s gave its verdict, but then %s", self._title, message)
            return functools.partial(_apply, *self._job)
        if self._job and self.fault == "timeout":
            message += ": is it slow, or does every path end in jsv_accept, jsv_correct or jsv_reject?"
        # A JSV that crashes or breaks the protocol on a job will do so again. One that was slow may not.
        return RuleFailure(message, lasting=self.fault != "timeout")


def _apply(call: Call, reply: Reply) -> None:
    """Carry out the JSV's reply on the job. All that this rule logs is a fault of the JSV."""
    _, draft, rule = call
    for text in reply.logs:
        rule.note(text)
    if reply.verdict == "reject":
        rule.reject(reply.text or "The site's JSV rejected the job.")
    elif reply.verdict == "defer":
        rule.defer(reply.text or "The site's JSV cannot take the job now.")
    else:
        reply.apply(draft, rule.timestamp)
    for fault in reply.faults:
        rule.log(fault)
