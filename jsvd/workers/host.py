"""The program that a Python worker runs: load the site's modules, then judge one job at a time."""

from __future__ import annotations

import faulthandler
import inspect
import os
import pickle
import signal
import sys
import traceback
import types
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from jsvd.job.draft import Draft
from jsvd.job.errors import BadEdit, BadRequest
from jsvd.job.job import Job
from jsvd.job.resources import Resources
from jsvd.job.text import suggest
from jsvd.policy.decision import Step
from jsvd.policy.errors import Unavailable
from jsvd.policy.facts import Counters, Facts, Reading
from jsvd.policy.policy import External
from jsvd.policy.rule import Rule
from jsvd.protocol.frames import VERSION, frame

if TYPE_CHECKING:
    from jsvd.cluster.snapshot import Snapshot

_ORPHAN_SECONDS = 30  # a rule that hangs after the daemon has died ends itself
_RECORDED = ("rejections", "deferrals", "notes", "logs", "details", "accepts")
_LINES_KEPT = 200


class _Host:
    def __init__(
        self,
        rules: Mapping[str, tuple[External, Mapping[str, Any]]],
        resources: Resources,
        data: Mapping[str, Any],
        max_ages: Mapping[str, float],
    ) -> None:
        self.rules, self.resources, self.data, self.max_ages = rules, resources, data, max_ages
        self.functions: dict[str, Callable[[Job, Rule], object]] = {}
        self.modules: dict[object, types.ModuleType | str] = {}
        self.held: dict[str, Any] = {}
        self.snapshot: Snapshot | None = None
        self.counters = Counters()

    def load(self) -> dict[str, str]:
        """The problem with each rule that has one."""
        problems = {}
        for name, (external, _) in self.rules.items():
            if external.path not in self.modules:
                self.modules[external.path] = _import(external, f"_jsvd_site_{len(self.modules)}")
            module = self.modules[external.path]
            problem = module if isinstance(module, str) else _check_function(module, external)
            if problem:
                problems[name] = problem
            else:
                self.functions[name] = getattr(module, external.function or "")
        return problems

    def judge(self, name: str, sent: tuple[Any, ...], world: tuple[Any, ...]) -> list[object]:
        params, env, engine, groups = sent
        now, times, has_cluster, news, lets, item, explaining = world
        self._learn(news)
        lookups = {key: Reading(self.held[f"lookup.{key}"], at) for key, at in times.items()}
        facts = Facts(now, groups, lookups, self.snapshot if has_cluster else None, self.counters)
        draft = Draft(params, env, self.resources, engine, groups)
        rule = Rule(facts, self.data, self.max_ages, explaining)
        rule.options, rule.item, rule._lets, rule._step = (
            self.rules[name][1],
            item,
            lets,
            Step(name, "enforce"),
        )
        try:
            if (result := self.functions[name](Job(draft), rule)) is not None:
                raise TypeError(
                    f"it returned a {type(result).__name__}; a rule calls rule.reject() and the like"
                )
        except (BadRequest, Unavailable) as error:
            return [VERSION, type(error).__name__, _sendable(str(error))]
        except BaseException as error:
            where = "".join(traceback.format_exception(error)[-12:])
            text = f"{type(error).__name__}: {error}{_line(error, self.rules[name][0])}"
            if isinstance(error, BadEdit):
                print(where, file=sys.stderr)
                return [VERSION, "BadEdit", _sendable(str(error))]
            return [VERSION, "failure", _sendable(text), _sendable(where)]
        record = {
            key: value if key == "accepts" else [_sendable(text) for text in value[:_LINES_KEPT]]
            for key, value in vars(rule._step).items()
            if key in _RECORDED
        }
        return [VERSION, None, *draft.changed(), record]

    def _learn(self, news: dict[str, Any]) -> None:
        self.held |= news
        if "cluster" in news or "usage" in news:
            from jsvd.cluster.snapshot import Snapshot
            from jsvd.cluster.usage import Usage

            snapshot = Snapshot.decode(self.held.pop("cluster")) if "cluster" in news else self.snapshot
            usage = self.held["usage"]
            self.snapshot = snapshot and snapshot.with_usage(Usage.from_document(usage) if usage else None)


def _sendable(text: str) -> str:
    try:
        text.encode(errors="surrogateescape")
    except UnicodeError:
        text = ascii(text)
    return text[:10_000]


def _line(error: BaseException, external: External) -> str:
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(external.path)]
    return f", at {external.path}:{frames[-1].lineno} in {frames[-1].name}" if frames else ""


def _import(external: External, name: str) -> types.ModuleType | str:
    """Under a name of our own, since a file called site.py would hide Python's module of that name."""
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = str(external.path)
    sys.path.append(str(external.path.parent))
    try:
        exec(compile(external.source, external.path, "exec", dont_inherit=True), module.__dict__)
    except BaseException as error:
        return (
            f"{external.path.name} does not import: {type(error).__name__}: {error}{_line(error, external)}."
        )
    return module


def _check_function(module: types.ModuleType, external: External) -> str | None:
    name = external.function or ""
    function = getattr(module, name, None)
    if not callable(function):
        functions = [key for key, value in vars(module).items() if inspect.isfunction(value)]
        return f"{external.path.name} has no function {name}.{suggest(name, functions)}"
    if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
        return f"{name} must be a plain function, with no async or yield."
    try:
        inspect.signature(function).bind(None, None)
    except (TypeError, ValueError):
        return f"{name} must take two arguments: def {name}(job, rule)."
    return None


def main() -> None:
    # The pipes move aside, so that a rule that prints or reads cannot disturb them.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    faulthandler.enable(all_threads=False)
    faulthandler.register(signal.SIGUSR1, all_threads=False, chain=True)
    host, me = None, os.getpid()
    while header := requests.read(4):
        message = pickle.loads(requests.read(int.from_bytes(header, "big")))
        signal.alarm(_ORPHAN_SECONDS)
        if host is None:
            host = _Host(*message)
            reply = [VERSION, host.load()]
        else:
            reply = host.judge(*message)
        if os.getpid() != me:  # a rule forked, and its child came back here
            os._exit(0)
        signal.alarm(0)
        replies.write(frame(reply))
        replies.flush()


if __name__ == "__main__":
    main()
