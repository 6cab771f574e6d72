"""What jobs can be made of: the changes and the axes that follow from the constants and the snapshot."""

import contextlib
import grp
import itertools
import pwd
import re
from collections.abc import Iterable, Iterator

from jsvd.analysis.compare import axes
from jsvd.analysis.compare.constants import BARE, DATA, QUOTED, Constants
from jsvd.analysis.compare.jobs import Settings
from jsvd.analysis.compare.outside_inputs import outside_inputs
from jsvd.analysis.compare.pair import PolicyPair
from jsvd.cluster.snapshot import Snapshot
from jsvd.job.edits import Edit
from jsvd.job.text import show

_WORD_LIMIT = 600
_NAME = re.compile(r"[A-Za-z_][\w.-]*")
_VALUE = re.compile(r"\w[\w.-]*")
_VARIABLE = re.compile(r"[A-Z_*][A-Z0-9_*]{2,}")
_ROLES = ("user", "group", "-P", "pe", "-q", "command", "-N", "-A")
_EDITED_KEYS = {"project": "-P", "queues": "-q", "pe": "pe", "account": "-A"}
_SPELLINGS = {"memory": ("4G", "3g", "1.5G", "0", "INFINITY"), "time": ("2:00:00", "90", "0", "INFINITY")}
_SPELLINGS |= {"bool": ("true", "false"), "int": ("1", "2"), "double": ("1", "0.5")}
# Options that take no constant. Like words, they are kept for the search if they turn out to matter.
_OPTIONS: list[Settings] = [
    *({option: "y"} for option in ("-R", "-r", "-j", "-b")),
    *({option: ""} for option in ("-h", "-notify", "-cwd")),
    *(
        {option: "other"}
        for option in ("-N", "-A", "-P", "-ckpt", "-hold_jid", "arg", "env.OTHER", "ac.other")
    ),
    *({option: "/tmp/other"} for option in ("-o", "-e", "-i", "-wd")),
    *({"-binding": "linear:3"}, {"-bamount": "3"}, {"-M": "other@example.org"}),
    *({"-m": events} for events in ("abe", "n", "a", "b", "e")),
    *({"-S": "/bin/sh"}, {"-b": "y", "-shell": "n"}, {"-ar": "1"}, {"-js": "10"}, {"client": "qlogin"}),
    *({"pe": "smp", "slots": "2", "-masterq": "other.q"}, {"tasks": "1000", "-tc": "0"}),
]
_USUAL: list[Settings] = [
    *({"client": "qrsh"}, {"-q": "other.q"}, {"soft-q": "other.q"}, {"-p": "-500"}, {"tasks": "10"}),
    *({"tasks": "1000", "-tc": "7"}, {"tasks": "1000", "step": "20"}),
]


class SearchSpace:
    """`relevant` starts with the changes that probably matter, and grows as the policies are seen at work."""

    def __init__(self, pair: PolicyPair) -> None:
        self._pair, self._found = pair, Constants()
        self.relevant: dict[tuple[tuple[str, str], ...], Settings] = {}
        self.axes: dict[str, axes.Axis] = {}
        self.pes: dict[str, None] = {}
        self._looks_up_groups = any("groups" in outside_inputs(compared.policy) for compared in pair.both)
        found = self._found
        for compared in pair.both:
            found.read_policy(compared.policy, compared.lookups)
        self._snapshot_changes = list(self._read_snapshot(pair.cluster)) if pair.cluster else []
        for key, least, most in (
            ("slots", 1, 9999),
            ("most", 2, 9999),
            ("tasks", 1, 10**6),
            ("-tc", 1, 10**5),
        ):
            self.axes[key] = axes.count_axis(key, found, least, most)
        self.axes["-p"] = axes.count_axis("-p", found, -1023, 1024)
        if found.dates or found.clocks:
            self.axes["-a"] = axes.moment_axis("-a", found, pair.usual_time)
        reads_now = any(compared.policy.dependencies.clock for compared in pair.both)
        names_a_time = found.dates or found.clocks or any(map(_is_weekday, found.words))
        if not pair.has_jsv and (reads_now or names_a_time):
            if reads_now and any(word.endswith("hour") for word in found.words):  # as in `now.hour >= 18`
                found.clocks |= {count * 3600: None for count in found.counts if 0 <= count < 24}
            self.axes["at"] = axes.moment_axis("at", found, pair.usual_time)
        if "js" in found.words or "job_share" in found.words:
            self.axes["-js"] = axes.count_axis("-js", found, 0, 10**6)
        for change in self._likely():
            self.keep(change)

    def keep(self, change: Settings) -> None:
        """Use the change from now on. A resource or a PE in it is then tried in all its forms."""
        if (key := tuple(sorted(change.items()))) in self.relevant:
            return
        self.relevant[key] = change
        for name, value in change.items():
            if name.startswith("l.") and name not in self.axes:
                self._add_resource(name[2:])
            elif name == "pe" and value not in self.pes:
                self.pes[value] = None
                for slots in ({"slots": "1"}, {"slots": "2", "most": "8"}, {"slots": "2", "most": ""}):
                    self.keep({"pe": value, **slots})

    def learn(self, edits: Iterable[Edit]) -> None:
        """What a policy gives a job, a user may give it too, with that value or another."""
        for field, _, after in edits:
            table, _, name = field.partition(".")
            if field in _EDITED_KEYS and after and _NAME.fullmatch(text := show(after)):
                self._keep_all(self._in_role(_EDITED_KEYS[field], text))
            elif table in ("env", "ac") and _NAME.fullmatch(name):
                self.keep({field: "7"})
            elif table == "l" and field not in self.axes and after is not None:
                self.keep({field: show(after)})

    def _keep_all(self, changes: Iterable[Settings]) -> None:
        for change in changes:
            self.keep(change)

    def _add_resource(self, name: str) -> None:
        key, found, resources = f"l.{name}", self._found, self._pair.resources
        kind = resources.types.get(name) or ("memory" if re.search("mem|tmp|scratch|disk", name) else "int")
        if kind in ("memory", "time"):
            self.axes[key] = (axes.size_axis if kind == "memory" else axes.time_axis)(key, found)
        elif kind in ("int", "double"):
            self.axes[key] = axes.count_axis(key, found, 0, 10**5)
        named = (value for word, value in found.pairs if word == name)
        values = _SPELLINGS.get(kind) or ["other", *named, *found.ranked(DATA)[:6]]
        if kind == "double":
            near = (number + step for number in list(found.decimals)[:10] for step in (-0.001, 0, 0.001))
            values = [*values, *(str(round(number, 6)) for number in near if number >= 0)]
        changes = [{f"soft.{name}": values[0]}, *({key: value} for value in values)]
        if self._pair.side == "client":  # qmaster spells a shortcut out
            changes += [
                {f"l.{short}": values[0]} for short, full in resources.shortcuts.items() if full == name
            ]
        self.relevant |= {tuple(change.items()): change for change in changes}

    def _likely(self) -> Iterator[Settings]:
        found, types = self._found, self._pair.resources.types
        for role in _ROLES:
            for word in list(found.roles[role])[:12]:
                if word not in types and word.endswith(".q") == (role == "-q"):
                    yield from self._in_role(role, word)
        pes = self._pair.cluster.pes if self._pair.cluster else ("smp", "mpi")
        yield from ({"pe": name, "slots": "4"} for name in list(pes)[:6])
        named = {name for compared in self._pair.both for name in compared.policy.dependencies.resources}
        for name in dict.fromkeys(("h_rt", "h_vmem", *sorted(named))):
            self._add_resource(name)
        for word in found.ranked(BARE):
            if word in types and word != "slots" and f"l.{word}" not in self.axes:
                self._add_resource(word)
            elif word.endswith(".q"):
                yield {"-q": word}
        yield from ({f"ac.{name}": value} for (name, value), in_context in found.pairs.items() if in_context)
        yield from _USUAL

    def _read_snapshot(self, cluster: Snapshot) -> Iterator[Settings]:
        """Its limits become constants, and its names changes."""
        found = self._found
        for queue in cluster.queues.values():
            yield {"-q": queue.name}
            for same in queue.instances[:20]:
                found.counts[same.slots] = None
                for name, value in (*same.built_in.items(), *same.resources.items()):
                    kind = self._pair.resources.types.get(name, "")
                    numbers = {"memory": found.sizes, "time": found.times, "int": found.counts}.get(kind, {})
                    with contextlib.suppress(ValueError, OverflowError):
                        numbers[int(value)] = None
        yield from ({"pe": name, "slots": "4"} for name in cluster.pes)
        yield from ({"-P": name} for name in cluster.projects)
        for userset in cluster.usersets.values():
            yield from ({"user": name} for name in sorted(userset.users)[:2])
            yield from ({"group": name} for name in sorted(userset.groups)[:2])
        for name, resource in cluster.complexes.items():
            if resource.requestable != "NO" and name != "slots":
                yield {f"l.{name}": _SPELLINGS.get(self._pair.resources.types[name], ("other",))[0]}
            if resource.consumable != "NO":
                found.words.setdefault(name, BARE)

    def _in_role(self, role: str, word: str) -> Iterator[Settings]:
        """The changes that use a word in a role."""
        word = word.replace("*", "x")
        if not _VALUE.fullmatch(word):
            return
        if role == "pe":
            yield {"pe": word, "slots": "4"}
        elif role == "group" and self._looks_up_groups and (members := _members(word)):
            yield from ({"user": name} for name in members[:2])  # an invented member would be unknown to it
        else:
            yield {role: word}
            if role == "group" and not self._pair.has_jsv:
                yield {"other-group": word}

    def changes_for_acceptance(self) -> list[Settings]:
        """Changes that may get a job accepted where a plain one is not."""
        words = self._found.ranked(QUOTED)[:60]
        named = [change for role in _ROLES[:3] for word in words for change in self._in_role(role, word)]
        requests = {
            key: value for change in reversed(self.relevant.values()) for key, value in change.items()
        }
        usual: Settings = {
            key: requests[key] for key in ("l.h_rt", "l.h_vmem", "l.mem_free") if key in requests
        }
        return [*named, *self._snapshot_changes, usual]

    def projects(self) -> list[Settings]:
        names = [*self._found.ranked(DATA)[:30], *self._found.roles["-P"], *self._found.ranked(QUOTED)]
        return [change for word in list(dict.fromkeys(names))[:40] for change in self._in_role("-P", word)]

    def guesses(self) -> list[Settings]:
        """Every word in every role, the surest first."""
        found, resources = self._found, self._pair.resources
        words = found.ranked(BARE)[:_WORD_LIMIT]
        changes = [*_OPTIONS, *self._snapshot_changes]
        for word in words:
            if word.startswith("/"):
                changes += [{"-wd": word + end} for end in ("", "/x", "x")]
                changes += [{key: f"{word}/x"} for key in ("-o", "command", "arg")]
            elif _VARIABLE.fullmatch(word):  # it may be a pattern, or the start or the end of a name
                changes.append({"env." + re.sub(r"\*|^(?=_)|(?<=_)$", "X", word): "7"})
            elif word.endswith(".q"):
                changes += [{"-q": f"{word}@node1"}, {"-q": f"other.q,{word}"}, {"soft-q": word}]
        changes += [{"pe": f"{name}x", "slots": "4"} for name in self.pes]
        for name, value in itertools.islice(found.pairs, _WORD_LIMIT):
            if _NAME.fullmatch(name) and name in found.words:
                changes.append({f"{'env' if name.isupper() else 'ac'}.{name}": value})
        for word in filter(_NAME.fullmatch, words):
            changes += [change for role in _ROLES for change in self._in_role(role, word)]
            if word not in resources.types and word not in resources.shortcuts:
                changes += [{f"{table}.{word}": "1"} for table in ("l", "ac", "env")]
        return changes

    def queue_spellings(self) -> list[Settings]:
        """The other ways to ask for a queue that matters: by a pattern, and as a resource."""
        named = [one["-q"] for one in self.relevant.values() if _NAME.fullmatch(one.get("-q", ""))]
        named += [word for word in self._found.ranked(BARE) if word.endswith(".q") and "*" not in word]
        queues = list(dict.fromkeys(named))[:12]
        patterns = dict.fromkeys(("*", *(f"{queue[0]}*" for queue in queues)))
        return [*({"-q": one} for one in patterns), *({"l.qname": one} for one in (*queues, *patterns))]

    def longer_names(self) -> list[Settings]:
        """A name that matters may be meant whole by one policy, and as a start or an end by the other."""
        named = [item for one in self.relevant.values() if len(one) == 1 for item in one.items()]
        named = [(key, word) for key, word in named if key in _ROLES and _NAME.fullmatch(word)][:40]
        return [{key: longer} for key, word in named for longer in (f"{word}x", f"x{word}")]

    def wrapped_commands(self) -> list[Settings]:
        """A command that matters, by its full path and as the argument of another that may be a wrapper."""
        commands = [one["command"] for one in self.relevant.values() if one.keys() == {"command"}][:12]
        pairs = [{"command": one, "arg": other} for one, other in itertools.permutations(commands, 2)]
        return [*({"command": f"/opt/{name}", "-b": "y"} for name in commands), *pairs]


def _is_weekday(word: str) -> bool:
    return word[:3] in ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


def _members(group: str) -> list[str]:
    """On this host."""
    try:
        entry = grp.getgrnam(group)
    except KeyError:
        return []
    return [*entry.gr_mem[:1], *(one.pw_name for one in pwd.getpwall() if one.pw_gid == entry.gr_gid)]
