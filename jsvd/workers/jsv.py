"""The daemon's end of a site's existing JSV."""

import contextlib
import functools
import logging
import os

from jsvd.policy.cell import cell_variables
from jsvd.policy.errors import Mistake, PolicyError, RuleFailure
from jsvd.policy.evaluate import Call
from jsvd.policy.policy import CompiledRule, External, Policy
from jsvd.protocol.legacy import Conversation, JsvError, Reply
from jsvd.workers.child import ending_text
from jsvd.workers.worker import Outcome, Worker

_START_SECONDS = 10.0  # as under Grid Engine
_NOT_RUN = (126, 127)  # the shell's exit statuses for a program that it could not start

_log = logging.getLogger(__name__)


class JsvWorker(Worker):
    farewell = Conversation.QUIT

    def __init__(self, policy: Policy, rule: CompiledRule) -> None:
        assert isinstance(rule.action, External)
        self._rule, self._path, self._title = rule, rule.action.path, f"rule {rule.name}"
        self._conversation = Conversation()
        self._call: Call | None = None
        # Through the shell, as Grid Engine runs it, so that a script with no #! line works.
        argv = ["/bin/sh", "-c", 'exec "$0" "$@"', str(self._path), *rule.action.arguments]
        super().__init__(self._title, policy, argv, os.environ | cell_variables(policy))

    async def start(self) -> None:
        try:
            await self._ask(Conversation.START, _START_SECONDS)
        except RuleFailure as failure:
            rule, text = self._rule, f"the JSV did not answer START: {failure}.{self._advice()}"
            mistake = Mistake(str(self.policy.path), rule.line, rule.name, "with.command", text)
            raise PolicyError([mistake]) from None

    def _advice(self) -> str:
        if self.fault == "timeout":
            return " It must flush its output after each line."
        with contextlib.suppress(OSError):
            if self._child.status():
                with self._path.open("rb") as file:
                    first = file.readline(200)
                if first.endswith(b"\r\n") or first.startswith(b"\xef\xbb\xbf"):
                    return (
                        f" {self._path.name} was saved for Windows (CRLF or a byte-order mark): run dos2unix."
                    )
                if self._child.status() in _NOT_RUN and first.startswith(b"#!"):
                    return f" Check its first line: {first.decode(errors='replace').strip()}{self._said()}"
        return self._said()

    def _said(self) -> str:
        return f" It said: {' '.join(lines)}" if (lines := self._chatter.last_lines) else ""

    async def run(self, call: Call) -> Outcome:
        self._call = call
        self._chatter.begin(self._title, call.draft)
        request, reply = self._conversation.begin(call.draft)
        try:
            await self._ask(request, call.compiled.timeout)
        except RuleFailure as failure:
            if reply.verdict is None and self.fault == "timeout":
                advice = "does every path end in jsv_accept, jsv_correct or jsv_reject?"
                raise RuleFailure(f"{failure}: is it slow, or {advice}") from None
            if reply.verdict is None or self.fault == "protocol":
                raise
            _log.warning("%s gave its verdict, but then %s", self._title, failure)
        return functools.partial(_apply, call, reply)

    def _received(self, data: bytes) -> None:
        conversation = self._conversation
        was_ready = conversation.ready
        try:
            if answer := conversation.receive(data):
                self._input.send(answer)
        except JsvError as error:
            # Secrets are hidden before the line is cut short, after which they would not be recognised.
            line = self.policy.hide_secrets(error.line, self._call.draft) if self._call else error.line
            self._fail("protocol", f"{error}: {line[:200]}" if line else str(error))
        else:
            if conversation.ready and not was_ready:
                self._answered(None)

    async def _post_mortem(self, message: str) -> RuleFailure:
        status = await self._ending() if self.fault == "exit" else None
        return RuleFailure(message if status is None else f"{message} with {ending_text(status)}")


def _apply(call: Call, reply: Reply) -> None:
    _, draft, rule = call
    for text in reply.logs:
        rule.note(text)
    if reply.verdict == "reject":
        rule.reject(reply.text or "The site's JSV rejected the job.")
    elif reply.verdict == "defer":
        rule.defer(reply.text or "The site's JSV cannot take the job now.")
    elif dropped := reply.apply(draft, rule._facts.now):
        rule.log(f"its change of {', '.join(dropped)} was dropped: Grid Engine would get it wrong")
