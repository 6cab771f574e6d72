"""The daemon's end of a worker that runs a site's Python rules."""

import pickle
import re
import signal
import sys
from typing import Any

from jsvd.job.errors import BadEdit, BadRequest
from jsvd.policy.errors import Mistake, PolicyError, RuleFailure, Unavailable
from jsvd.policy.evaluate import Call
from jsvd.policy.policy import External, Policy
from jsvd.protocol.frames import FrameError, FrameReader
from jsvd.workers.worker import START_SECONDS, Worker

_ERRORS = {error.__name__: error for error in (BadEdit, BadRequest, Unavailable)}
_FRAME = re.compile(r' +File "(.*)", line (\d+) in (.*)')


def _framed(message: object) -> bytes:
    body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return len(body).to_bytes(4, "big") + body


class PythonWorker(Worker):
    def __init__(self, policy: Policy) -> None:
        super().__init__("python", policy, [sys.executable, "-P", "-u", "-m", "jsvd.workers.host"])
        self._frames = FrameReader()
        self._has: dict[str, object] = {}  # the large values that it was last sent
        self._rules = {
            rule.name: rule
            for rule in policy.rules
            if isinstance(rule.action, External) and rule.action.function
        }

    async def start(self) -> None:
        policy = self.policy
        rules = {name: (rule.action, rule.options) for name, rule in self._rules.items()}
        try:
            reply = await self.ask(
                _framed((rules, policy.resources, policy.data, policy.max_ages)), START_SECONDS
            )
            problems = reply[1]
        except RuleFailure as failure:
            problems = dict.fromkeys(self._rules, f"the Python rules did not load: {failure}.")
        if problems:
            file = str(policy.path)
            raise PolicyError(
                [Mistake(file, self._rules[name].line, name, "use", text) for name, text in problems.items()]
            )

    async def perform(self, call: Call, seconds: float) -> None:
        compiled, draft, rule = call
        facts = rule._facts
        fresh = {f"lookup.{name}": reading.value for name, reading in facts.lookups.items()}
        if cluster := facts.cluster:
            fresh |= {"cluster": cluster.index, "usage": cluster.usage and cluster.usage.document}
        news = {name: value for name, value in fresh.items() if self._has.get(name, self) is not value}
        self._has |= news
        if cluster and "cluster" in news:
            news["cluster"] = cluster.encode()
        times = {name: reading.at for name, reading in facts.lookups.items()}
        job = (draft.params, draft.env, draft.engine, draft.groups)
        world = (facts.now, times, cluster is not None, news, rule._lets, rule.item, rule.explaining)
        _, error, *outcome = await self.ask(_framed((compiled.name, job, world)), seconds, draft)
        if error:
            raise _ERRORS[error](outcome[0]) if error in _ERRORS else RuleFailure(*outcome)
        params, env, record = outcome
        draft.merge(params, env)
        for name, value in record.items():
            setattr(rule._step, name, value if name == "accepts" else (*getattr(rule._step, name), *value))

    def received(self, data: bytes) -> None:
        self._frames.feed(data)
        try:
            message: Any = self._frames.next()
        except FrameError as error:
            self.fail("protocol", str(error))
        else:
            if message is not None:
                self.answer(message)

    async def post_mortem(self) -> str:
        if self.fault == "timeout":
            self.last_lines.clear()
            self.signal(signal.SIGUSR1)  # it prints its stack, and dies
        ending = await self.ending()
        frames = [match for line in self.last_lines if (match := _FRAME.fullmatch(line))]
        folder = str(self.policy.path.absolute().parent)
        frame = next((frame for frame in frames if frame[1].startswith(folder)), next(iter(frames), None))
        how = f" ({ending})" if self.fault == "exit" and ending else ""
        return f"{how}, at {frame[1]}:{frame[2]} in {frame[3]}" if frame else how
