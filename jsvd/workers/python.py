"""The daemon's end of a worker that runs a site's Python rules."""

import contextlib
import functools
import os
import re
import signal
import sys
import tempfile
from typing import Any

from jsvd.expression.budget import OverBudget
from jsvd.job.errors import BadEdit, BadRequest, Unavailable
from jsvd.policy.errors import PolicyError, RuleFailure
from jsvd.policy.evaluate import Call
from jsvd.policy.policy import Policy, SiteCode
from jsvd.policy.secrets import hide_in_cut
from jsvd.process.child import ending_text
from jsvd.protocol.frames import FrameError, FrameReader
from jsvd.workers.modules import Sources
from jsvd.workers.readonly import read_only
from jsvd.workers.shared_values import SharedValue, SharedValues, packed
from jsvd.workers.texts import TEXT_LENGTH
from jsvd.workers.worker import Worker

_LOAD_SECONDS = 20.0  # to import the site's modules, or to unpack a shared value
_ERRORS = {error.__name__: error for error in (BadEdit, BadRequest, OverBudget, Unavailable)}
_FRAME = re.compile(r'  File "(.*)", line (\d+) in (.*)')
_OWN_FILES = ("<frozen ", os.path.dirname(__file__))


class PythonRules:
    """What all the Python workers of a policy share."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.rules = {
            rule.name: (rule.action, read_only(rule.options))
            for rule in policy.rules
            if isinstance(rule.action, SiteCode) and rule.action.function is not None
        }
        self.data = read_only(policy.data) if self.rules else {}
        self.sources: Sources = dict(policy.modules)
        self.shared = SharedValues()


class PythonWorker(Worker):
    """Runs python_child.py, which describes the messages. It can run any Python rule of the policy."""

    def __init__(self, site: PythonRules) -> None:
        self._site, self._frames = site, FrameReader()
        with contextlib.ExitStack() as on_error, tempfile.TemporaryFile() as file:
            self._stack = os.dup(file.fileno())  # the child writes its stack here if it dies or hangs
            on_error.callback(os.close, self._stack)
            argv = [sys.executable, "-P", "-u", "-m", "jsvd.workers.python_child", str(self._stack)]
            super().__init__("a Python module", site.policy, argv, inherited=[self._stack])
            on_error.pop_all()

    async def start(self) -> None:
        site, policy = self._site, self.policy
        setup = packed((site.rules, site.sources, policy.resources, site.data, policy.max_ages))
        answer = await self._handshake(setup, _LOAD_SECONDS)
        if isinstance(answer, RuleFailure):
            problems = {next(iter(site.rules)): f"the Python rules did not load: {answer}."}
        else:
            _, problems, sources = answer
        if problems:
            failed = [rule for rule in policy.rules if rule.name in problems]
            raise PolicyError([rule.mistake("use", problems[rule.name]) for rule in failed])
        site.sources = sources | site.sources  # later workers run what the first one read

    async def stop(self) -> None:
        os.close(self._stack)
        await super().stop()

    def _begin(self, call: Call) -> None:
        compiled, draft, rule = call
        facts, lets = rule.facts, rule.lets
        shared = self._site.shared.for_job(facts.lookups, lets, facts.cluster)
        times = {name: reading.at + facts.clock_step for name, reading in facts.lookups.items()}
        stamps = {key: value.stamp for key, value in shared.items()}
        if lets:
            lets = {name: None if f"let.{name}" in shared else value for name, value in lets.items()}
        job = (draft.params, draft.env, draft.dialect.name, draft.groups)
        context = (facts.now, times, stamps, lets, read_only(rule.item), rule.explaining, rule.past or None)
        self._stderr_log.begin(f"rule {compiled.name}", draft)
        then = functools.partial(self._on_reply, call, shared)
        self._send(packed((compiled.name, job, context)), then, compiled.timeout)

    def _on_reply(self, call: Call, shared: dict[str, SharedValue], reply: list[Any]) -> None:
        _, kind, *details = reply
        if kind == "done":
            self._done(functools.partial(self._apply, call, *details))
        elif kind == "need":
            used = self._allowed - (self._due - self._loop.time())
            self._continue_with(self._deliver(call, shared, details[0], used))
        else:
            text, *where = (self._hide(text, call) for text in details)
            failure = RuleFailure(text, "\n".join(where), lasting=kind == "lasting")
            self._done(_ERRORS[kind](text) if kind in _ERRORS else failure)

    def _apply(self, call: Call, params: Any, env: Any, record: dict[Any, list[str]], accepts: bool) -> None:
        """The edits are checked again here, so nothing that a worker sends can harm the engine."""
        if params or env:
            call.draft.merge(params, env)
        result = call.rule.result
        result.accepts |= accepts
        for name, texts in record.items():
            result.add(name, *(self._hide(text, call) for text in texts))

    def _hide(self, text: str, call: Call) -> str:
        """Hide the secrets in a text that the worker truncated.

        Other texts have theirs hidden when they are logged, but a truncated secret would be missed then.
        """
        if len(text) < TEXT_LENGTH:
            return text
        return hide_in_cut(text, self.policy.secrets.hider(call.draft))

    async def _deliver(self, call: Call, shared: dict[str, SharedValue], key: str, used: float) -> None:
        """Send a shared value that the rule needs. The transfer does not count against its timeout."""
        try:
            data = await shared[key].pack()
        except Exception as error:
            return self._fail("protocol", f"{key} cannot be sent to it: {type(error).__name__}: {error}")
        then = functools.partial(self._on_reply, call, shared)
        self._send(data, lambda _: self._send(packed(None), then, call.compiled.timeout, used), _LOAD_SECONDS)

    def _received(self, data: bytes) -> None:
        self._frames.feed(data)
        try:
            message = self._frames.next()
        except FrameError as error:
            self._fail("protocol", str(error))
        else:
            if message is not None:
                self._answered(message)

    async def _diagnose(self, message: str) -> RuleFailure:
        """Find the line that the rule had reached. SIGUSR1 makes a hung worker write its stack and end."""
        if self.fault != "exit":
            os.ftruncate(self._stack, 0)  # a rule's forked child may have left its own there
            os.lseek(self._stack, 0, os.SEEK_SET)
            os.kill(self._child.pid, signal.SIGUSR1)
        status = await self._exit_status()
        if self.fault == "exit" and status is not None:
            message += f" with {ending_text(status)}"
        stack = _FRAME.findall(os.pread(self._stack, 1 << 16, 0).decode(errors="replace"))
        frames = [frame for frame in stack if not frame[0].startswith(_OWN_FILES)]
        directories = tuple(os.path.normpath(code.path.parent) for code, _ in self._site.rules.values())
        if frames:
            file, line, function = next((one for one in frames if one[0].startswith(directories)), frames[0])
            message += f", at {file}:{line} in {function}"
        lines = [f'  File "{file}", line {line}, in {name}' for file, line, name in reversed(frames[:12])]
        return RuleFailure(message, "\n".join(lines))
