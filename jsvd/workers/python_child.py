"""The program that a Python worker runs: load the site's modules, then run one rule at a time.

    The daemon sends              The worker answers
    rules, sources, data, ...     the rules that did not load, and the sources that it read
    rule name, job, context       "done" with the edits and messages; or an error's name and text;
                                  or "need" with the key of a shared value
    that shared value             "has", once it is unpacked
    None                          as for a job: the rule has continued

The daemon sends pickles, but the worker answers in msgpack frames, because the daemon must not unpickle
anything that a site's code may have touched.

The one argument is a file descriptor. The worker writes its stack there if it crashes or gets SIGUSR1.
"""

import faulthandler
import io
import os
import pickle
import signal
import sys
import threading
import traceback
from collections.abc import Mapping
from typing import Any, NoReturn

from jsvd.expression.budget import OverBudget
from jsvd.job.dialect import dialect_named
from jsvd.job.draft import Draft
from jsvd.job.errors import BadEdit, BadRequest, JsvdError, Unavailable
from jsvd.job.job import Job
from jsvd.job.resources import Resources
from jsvd.policy.decision import RuleResult
from jsvd.policy.facts import Counters, Facts, LookupReading
from jsvd.policy.policy import SiteCode
from jsvd.policy.rule import Rule
from jsvd.protocol.frames import VERSION, frame
from jsvd.workers.modules import SiteModules, Sources
from jsvd.workers.texts import sendable

_TEXTS = {"rejections", "deferrals", "notes", "logs", "details"}
_MAX_TEXTS = 200
# Mistakes in the site's code, which trying the same job again will not cure.
_MISTAKES = (
    *(NameError, TypeError, AttributeError, LookupError, ValueError, ArithmeticError),
    *(AssertionError, ImportError, SyntaxError, RecursionError, JsvdError),
)


class _DaemonLink:
    """The pipes to the daemon, moved aside so that a rule that prints or reads cannot disturb them."""

    def __init__(self) -> None:
        self._requests, self._replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        self._cache: dict[str, tuple[int, Any]] = {}
        self._lock, self._pid = threading.Lock(), os.getpid()
        nothing = os.open(os.devnull, os.O_RDWR)
        os.dup2(nothing, 0)
        os.dup2(2, 1)
        for stream in (sys.stdout, sys.stderr):
            assert isinstance(stream, io.TextIOWrapper)
            stream.reconfigure(encoding="utf-8", errors="surrogateescape")
        # A child that kept the pipe open would hide this process's end from the daemon.
        os.register_at_fork(after_in_child=lambda: os.dup2(nothing, self._replies.fileno()))

    def receive(self) -> Any:
        if not (header := self._requests.read(4)):
            sys.exit()
        return pickle.loads(self._requests.read(int.from_bytes(header, "big")))

    def exchange(self, *reply: object) -> Any:
        if os.getpid() != self._pid:  # a rule forked, and its child came back here
            os._exit(0)
        self._replies.write(frame((VERSION, *reply)))
        self._replies.flush()
        return self.receive()

    def fetch(self, key: str, stamp: int) -> Any:
        """A shared value, from the cache if it is current. The timeout is paused from `need` to `has`."""
        with self._lock:
            if key not in self._cache or self._cache[key][0] != stamp:
                self._cache.pop(key, None)
                make, value = self.exchange("need", key)
                try:
                    self._cache[key] = stamp, make(value) if make else value
                finally:
                    self.exchange("has")
            return self._cache[key][1]


class _WorkerRule(Rule):
    """The `rule` that a site's function gets. It fetches large values when they are first read."""

    _link: _DaemonLink
    _stamps: Mapping[str, int]

    @property
    def cluster(self) -> Any:
        if self._facts.cluster is None and "cluster" in self._stamps:
            usage = self._fetch("usage") if "usage" in self._stamps else None
            self._facts.cluster = self._fetch("cluster").with_usage(usage)
        return self._facts.cluster

    def _lookup(self, name: str) -> Any:
        super()._lookup(name)
        return self._fetch(f"lookup.{name}")

    def _let(self, name: str) -> Any:
        if (key := f"let.{name}") in self._stamps:
            self._lets[name] = self._fetch(key)
        return super()._let(name)

    def _fetch(self, key: str) -> Any:
        return self._link.fetch(key, self._stamps[key])


class _Runner:
    """Holds the site's functions. In `functions`, one that did not load is the text of its error."""

    def __init__(
        self,
        link: _DaemonLink,
        rules: Mapping[str, tuple[SiteCode, Mapping[str, Any]]],
        sources: Sources,
        resources: Resources,
        data: Mapping[str, Any],
        max_ages: Mapping[str, float],
    ) -> None:
        self._link, self._rules = link, rules
        self._resources, self._data, self._max_ages = resources, data, max_ages
        self._counters = Counters()
        self.modules = SiteModules(sources, (code for code, _ in rules.values()))
        self.functions: dict[str, Any] = {name: self.modules.function(one[0]) for name, one in rules.items()}

    def run(self, name: str, sent: tuple[Any, ...], context: tuple[Any, ...]) -> tuple[object, ...]:
        """Run one rule on one job, and return the message for the daemon."""
        params, env, engine, groups = sent
        now, times, stamps, lets, item, explaining, past = context
        lookups = {key: LookupReading(None, at) for key, at in times.items()}
        facts = Facts(now, groups, lookups, None, self._counters)
        draft = Draft(params, env, self._resources, dialect_named(engine), groups)
        rule = _WorkerRule(facts, self._data, self._max_ages, explaining)
        rule.options, rule.item, rule._past = self._rules[name][1], item, past
        rule._link, rule._stamps, rule._lets = self._link, stamps, lets
        result = rule._result = RuleResult(name, "enforce")
        try:
            if (returned := self.functions[name](Job(draft), rule)) is not None:
                advice = "a rule returns nothing, and calls rule.reject() and the like"
                return "lasting", f"it returned a value of type {type(returned).__name__}: {advice}"
        except OverBudget as error:
            return "OverBudget", sendable(str(error))
        except BadRequest as error:
            return "BadRequest", sendable(str(error))
        except Unavailable as error:
            return "Unavailable", sendable(str(error))
        except BaseException as error:
            return self._failure(error, result)
        members = vars(result).items()
        record = {key: list(map(sendable, texts[:_MAX_TEXTS])) for key, texts in members if key in _TEXTS}
        return "done", *draft.changed(), record, result.accepts

    def _failure(self, error: BaseException, result: RuleResult) -> tuple[object, ...]:
        assert error.__traceback__
        error.__traceback__ = error.__traceback__.tb_next  # without this file's frame
        text = sendable(self.modules.describe(error))
        if isinstance(error, BadEdit):  # the submitter reads this error, so only the log gets its line
            print(text, file=sys.__stderr__)
            return "BadEdit", sendable(str(error))
        lines = [f"logged: {line}" for line in result.logs[-20:]]
        lines += [text.removesuffix("\n") for text in traceback.format_exception(error, limit=-12)]
        lasting = isinstance(error, _MISTAKES) and not isinstance(error, OSError)
        return "lasting" if lasting else "RuleFailure", text, *map(sendable, lines[-60:])


def _dump_stack_on_death(fd: int) -> None:
    """Write the stack to `fd` on a crash, a signal or os._exit, so the log can name the rule's line."""
    os.set_inheritable(fd, False)
    faulthandler.enable(fd, all_threads=False)
    for number in (signal.SIGUSR1, signal.SIGTERM):
        faulthandler.register(number, fd, all_threads=False, chain=True)
    pid, plain_exit = os.getpid(), os._exit

    def exit_with_stack(status: int) -> NoReturn:
        if os.getpid() == pid:
            faulthandler.dump_traceback(fd, all_threads=False)
        plain_exit(status)

    os._exit = exit_with_stack


def main() -> None:
    _dump_stack_on_death(int(sys.argv.pop()))
    link = _DaemonLink()
    runner = _Runner(link, *link.receive())
    problems = {name: sendable(one) for name, one in runner.functions.items() if isinstance(one, str)}
    request = link.exchange(problems, runner.modules.sources)
    while True:
        request = link.exchange(*runner.run(*request))


if __name__ == "__main__":
    main()
