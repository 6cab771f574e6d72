"""The daemon's end of a site's existing JSV."""

import os

from jsvd.cluster.engine import Cell
from jsvd.policy.errors import Mistake, PolicyError, RuleFailure
from jsvd.policy.evaluate import Call
from jsvd.policy.policy import CompiledRule, External, Policy
from jsvd.protocol.frames import JOB_LIMIT
from jsvd.protocol.legacy import Conversation, JsvError
from jsvd.workers.worker import Worker

_START_SECONDS = 10.0  # as under Grid Engine


class JsvWorker(Worker):
    def __init__(self, policy: Policy, rule: CompiledRule) -> None:
        assert isinstance(rule.action, External)
        root, cell = (policy.cluster.root, policy.cluster.cell) if policy.cluster else (None, None)
        cell_dir = Cell(root, cell).directory
        env = os.environ | {"SGE_ROOT": str(cell_dir.parent), "SGE_CELL": cell_dir.name}
        # Through the shell, as Grid Engine runs it, so that a script with no #! line works.
        argv = ["/bin/sh", "-c", 'exec "$0" "$@"', str(rule.action.path), *rule.action.arguments]
        super().__init__(f"jsv {rule.name}", policy, argv, env)
        self._rule = rule
        self._conversation = Conversation()
        self._line = b""
        self._size = 0

    async def start(self) -> None:
        try:
            await self.ask(Conversation.START, _START_SECONDS)
        except RuleFailure as failure:
            said = f" It said: {' '.join(list(self.last_lines)[-3:])}" if self.last_lines else ""
            text = f"the JSV did not answer START: {str(failure).replace(' with no verdict', '')}.{said}"
            rule = self._rule
            raise PolicyError(
                [Mistake(str(self.policy.path), rule.line, rule.name, "with.command", text)]
            ) from None

    async def perform(self, call: Call, seconds: float) -> None:
        _, draft, rule = call
        conversation, self._size = self._conversation, 0
        try:
            await self.ask(conversation.begin(draft), seconds, draft)
        except RuleFailure:
            if self.fault != "exit" or conversation.verdict is None:  # ending after a verdict is no fault
                raise
        for text in conversation.logs:
            rule.note(text)
        if conversation.verdict == "reject":
            rule.reject(conversation.text or "The site's JSV rejected the job.")
        elif conversation.verdict == "defer":
            rule.defer(conversation.text or "The site's JSV cannot take the job now.")
        elif dropped := conversation.apply(draft):
            rule.log(f"its change of {', '.join(dropped)} was dropped: Grid Engine would get it wrong")

    def received(self, data: bytes) -> None:
        self._size += len(data)
        *lines, self._line = (self._line + data).split(b"\n")
        try:
            if self._size > JOB_LIMIT:
                raise JsvError(f"it sent over {JOB_LIMIT >> 20} MiB for one job")
            was_ready = self._conversation.ready
            for line in lines:
                if reply := self._conversation.receive(line):
                    self._input.send(reply)
        except JsvError as error:
            self.fail("protocol", str(error))
        else:
            if self._conversation.ready and not was_ready:
                self.answer(None)

    async def post_mortem(self) -> str:
        ending = await self.ending() if self.fault == "exit" else ""
        return f" ({ending})" if ending else ""

    async def stop(self, farewell: bytes = b"QUIT\n") -> None:
        await super().stop(farewell)
