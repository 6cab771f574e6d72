"""The three kinds of job that are compared. Each can show itself as a qsub line, and offer shorter jobs."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from jsvd.job.qsub_line import qsub_line
from jsvd.job.values import UNITS

Settings = Mapping[str, str]
"""The parts of a generated job. A key is a plain option (`-P`), an item of a list (`l.h_rt`, `soft.gpu`,
`env.HOME`, `ac.app`), or one of: pe, slots, most (the top of a range), tasks, step, soft-q, client,
command, arg, and the circumstances below."""

USER, SCRIPT = "user", "job.sh"
_CIRCUMSTANCES = ("user", "group", "other-group", "at")
_NEEDS = {"slots": "pe", "most": "pe", "-masterq": "pe", "step": "tasks", "-tc": "tasks"}
_NOT_OPTIONS = frozenset((*_CIRCUMSTANCES, "slots", "most", "step", "client", "command", "arg"))
_KEPT_PARAMS = re.compile("VERSION|CONTEXT|CLIENT|USER|GROUP|JOB_ID|CMDNAME|N|A|M")
_PARAM_FAMILY = re.compile("pe_|t_|binding_|c_|CMDARG|.*")


class Circumstances(NamedTuple):
    """The circumstances of a job. What is None or empty is filled in when the job is tried."""

    user: str = USER
    groups: tuple[str, ...] = ()  # the primary first
    at: float | None = None


@dataclass(frozen=True, slots=True)
class GeneratedJob:
    items: tuple[tuple[str, str], ...] = ()  # its settings, sorted

    @classmethod
    def of(cls, settings: Settings) -> GeneratedJob:
        """Settings that mean nothing without another are left out."""
        kept = {key: value for key, value in settings.items() if _NEEDS.get(key, key) in settings}
        if kept.get("most") and int(kept["most"]) <= int(kept.get("slots", 1)):
            del kept["most"]
        return cls(tuple(sorted(kept.items())))

    @property
    def settings(self) -> dict[str, str]:
        return dict(self.items)

    def changed(self, change: Settings) -> GeneratedJob:
        return self.of({**self.settings, **change})

    @property
    def circumstances(self) -> Circumstances:
        get = self.settings.get
        user, at = get("user", USER), get("at")
        groups = (get("group", user), get("other-group")) if get("other-group") else (get("group"),)
        return Circumstances(user, tuple(filter(None, groups)), float(at) if at else None)

    @property
    def argv(self) -> list[str]:
        settings = self.settings
        get = settings.get
        words = [get("client", "qsub")]
        lists: dict[str, list[str]] = {"l": [], "soft": [], "env": [], "ac": []}
        if "pe" in settings:
            words += ["-pe", settings["pe"], "-".join(_present(get("slots", "1"), get("most")))]
        if "tasks" in settings:
            words += ["-t", ":".join(_present(f"1-{settings['tasks']}", get("step")))]
        for key, value in self.items:
            table, dot, name = key.partition(".")
            if dot:
                lists[table].append(f"{name}={value}")
            elif key[0] == "-":
                words += [key, value] if value else [key]
        for table, option in (("l", "-l"), ("env", "-v"), ("ac", "-ac")):
            words += [option, ",".join(lists[table])] if lists[table] else []
        soft = ["-l", ",".join(lists["soft"])] if lists["soft"] else []
        soft += ["-q", settings["soft-q"]] if "soft-q" in settings else []
        words += ["-soft", *soft] if soft else []
        return words if words[0] == "qlogin" else [*words, *_present(get("command", SCRIPT), get("arg"))]

    @property
    def line(self) -> str:
        return shlex.join(self.argv)

    @property
    def options(self) -> int:
        """Each request, variable and context entry counts as one."""
        return sum(key not in _NOT_OPTIONS for key, _ in self.items)

    @property
    def size(self) -> tuple[int, ...]:
        return self.options, len(self.items), sum(len(value) for _, value in self.items)

    def shorter(self) -> Iterator[GeneratedJob]:
        """With a setting left out, and then with a plainer number."""
        settings = self.settings
        for dropped in settings:
            yield self.of({key: value for key, value in self.items if key != dropped})
        for key, value in self.items:
            if value.isdigit() and key not in ("at", "-a"):
                number = int(value)
                rounded = [f"{number // UNITS[unit] + up}{unit}" for unit in "GM" for up in (0, 1)]
                for plain in rounded if number > UNITS["M"] and "." in key else ("2", "10", "100", "1000"):
                    if len(plain) < len(value) and plain[0] != "0":
                        yield self.changed({key: plain})


@dataclass(frozen=True, slots=True)
class TypedJob:
    """A line of `--lines`."""

    argv: tuple[str, ...]
    circumstances: Circumstances
    script: str | None = None  # the text of its script, if that could be read

    @property
    def line(self) -> str:
        return shlex.join(self.argv)

    @property
    def options(self) -> int:
        return sum(word.startswith("-") for word in self.argv)

    @property
    def size(self) -> tuple[int, ...]:
        return self.options, len(self.argv), len(self.line)

    def shorter(self) -> Iterator[TypedJob]:
        """With an option or an item of a list left out. A cut in the wrong place makes a line that fails."""
        argv = self.argv
        for at, word in enumerate(argv[:-1]):
            if word.startswith("-"):
                values = 2 if word == "-pe" else 0 if argv[at + 1][:1] == "-" and word != "-p" else 1
                if at + 1 + values < len(argv):
                    yield replace(self, argv=argv[:at] + argv[at + 1 + values :])
                for rest in _without_an_item(argv[at + 1]) if word in ("-l", "-v", "-q", "-ac") else ():
                    yield replace(self, argv=(*argv[: at + 1], rest, *argv[at + 2 :]))


@dataclass(frozen=True, slots=True)
class RecordedJob:
    """A job from the history or an accounting file, as its JSV was sent it."""

    params: dict[str, str]
    env: dict[str, str]
    circumstances: Circumstances

    @property
    def line(self) -> str:
        return qsub_line(self.params, self.env)

    @property
    def options(self) -> int:
        return self.line.count(" -")

    @property
    def size(self) -> tuple[int, ...]:
        return self.options, len(self.params) + len(self.env), len(self.line)

    def shorter(self) -> Iterator[RecordedJob]:
        params = self.params
        families = {name: _PARAM_FAMILY.findall(name)[0] for name in params}
        families |= dict.fromkeys(("tc", "hold_jid_ad"), "t_") | {"masterq": "pe_"}
        for dropped in dict.fromkeys(families[name] for name in params if not _KEPT_PARAMS.fullmatch(name)):
            kept = {name: value for name, value in params.items() if families[name] != dropped}
            if (kept := kept | {"CMDARGS": kept.get("CMDARGS", "0")}) != params:
                yield replace(self, params=kept)
        for name in ("l_hard", "l_soft"):
            for rest in _without_an_item(params.get(name, "")):
                yield replace(self, params=params | {name: rest})
        variables = list(self.env.items())
        for half in (variables[: len(variables) // 2], variables[len(variables) // 2 :]):
            if len(half) < len(variables):
                yield replace(self, env=dict(half))


AnyJob = GeneratedJob | TypedJob | RecordedJob


def _present(*parts: str | None) -> list[str]:
    return [part for part in parts if part is not None]


def _without_an_item(text: str) -> list[str]:
    items = text.split(",")
    return [",".join(items[:at] + items[at + 1 :]) for at in range(len(items))] if len(items) > 1 else []
